//! Checks what a group's members saw against the guarantees of vcast.
//!
//! The checker knows nothing of the protocol. It is given one [`History`] per member and reports
//! only what those prove: a history may stop anywhere, and a member may have none.
//!
//! ```
//! use vcast_check::{Guarantee, History, MemberId, MessageId, Options, Order, Record, View, check};
//!
//! let sender = MemberId(0);
//! let message = Record::Delivered {
//!     id: MessageId { sender, seq: 1 },
//!     order: Order::Total,
//!     digest: 7,
//!     sent_in: None,
//! };
//! let mut history = History::new(sender);
//! history.records = vec![View::new(9, 1, vec![sender]).into(), message.clone(), message];
//!
//! let violations = check(&[history], &Options::default());
//! assert_eq!(violations[0].guarantee, Guarantee::Integrity);
//! ```
//!
//! Time and memory are linear in the number of records, but for causal order, where a delivery
//! costs up to one comparison per member of the view.
#![forbid(unsafe_code)]

mod agreement;
mod causal;
mod completion;
mod fifo;
mod history;
mod integrity;
pub mod linearizable;
mod numbering;
mod report;
mod state;
mod timeline;
mod uniform;
mod views;

use std::collections::HashMap;

pub use history::{History, MemberId, MessageId, Order, Record, View};
pub use numbering::number_messages;
pub use report::{Guarantee, Violation};

/// What is known about a run beyond its histories.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The run ended healed and drained, so the [`running`](History::running) members must be in
    /// one view of exactly themselves, and have delivered all that they sent.
    pub settled: bool,
    /// No view change was under way when the histories stopped. Members that stop in a view with no
    /// known successor, and were not blocked, must then agree on its total order as far as each
    /// got. Without this or `settled`, only members that finish a view are compared.
    pub quiet_end: bool,
    /// What to call members in a [`Violation`]. The others go by number.
    pub names: HashMap<MemberId, String>,
}

/// Returns the violations that `histories` prove: the first of each guarantee at each member.
///
/// No two histories may have the same member.
pub fn check(histories: &[History], options: &Options) -> Vec<Violation> {
    let report = report::Report::new(&options.names);
    let mut timeline = timeline::Timeline::new(histories, &report);
    views::check(&timeline, &report);
    let messages = integrity::check(histories, &report);
    fifo::check(&mut timeline, &report);
    causal::check(histories, &report);
    agreement::check(&timeline, options, &report);
    uniform::check(&timeline, &messages, &report);
    state::check(histories, &timeline, &report);
    completion::check_leavers(histories, &timeline, &messages, &report);
    if options.settled {
        completion::check_settled(histories, &timeline, &messages, &report);
    }
    report.finish()
}
