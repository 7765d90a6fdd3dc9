//! The half of the protocol that runs on the application's threads: writing messages and
//! stamps into the member's log, and reading the runs that the engine has queued.

mod backlog;
mod inbox;
mod outbox;
mod shared;
mod source;

pub use inbox::{Inbox, Next, Origin};
pub use outbox::{Draft, Outbox, SendError, Slot, Stability};
pub use shared::{Life, OwnLog, Shared};
pub use source::{Signals, StateSource};
