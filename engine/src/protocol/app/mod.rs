//! The half of the protocol that runs on the application's threads: writing messages and
//! stamps into the member's log, and reading the runs that the engine has queued.

mod allowance;
mod answers;
mod backlog;
mod call_queue;
mod call_table;
mod claims;
mod client_port;
mod domain;
mod draft;
mod inbox;
mod inboxes;
mod losses;
pub mod notice;
mod outbox;
mod output;
mod own_queue;
mod port;
mod readers;
mod requests;
mod runner_port;
mod shared;
mod slot;
mod source;

pub use allowance::{Allowance, weight};
pub use answers::{Conclusion, Promise, Replies, ReplyList};
pub use call_queue::{CallQueue, Posted, Posts};
pub use call_table::{CallTable, Push, Replied, ReplySlot, Subscription};
pub use client_port::ClientPort;
pub use domain::{Cause, Domain, Fences};
pub use draft::{BatchDraft, Draft};
pub use inbox::{Inbox, Next, Origin};
pub use inboxes::{Inboxes, Item, Queue};
pub use losses::Loss;
pub use outbox::{Outbox, Reservation, SendError, Stability};
pub use output::{Output, SharedLog};
pub use own_queue::{OwnQueue, OwnQueueReader};
pub use port::{AppPort, Wakes};
pub use readers::Readers;
pub use requests::{ClientBoundary, Consumer, RequestDraft, RequestKind, SessionState};
pub use runner_port::{ANSWERS_AT_ONCE, Answers, Change, Charge, EnginePort, LONGEST_SAVE, QueryRun, RunnerPort};
pub use shared::{Life, OwnLog, Shared};
pub use slot::Slot;
pub use source::{Recipient, StateSource, Transfer};
