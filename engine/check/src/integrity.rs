//! Integrity: every account of a message matches, and nobody delivers it twice.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Guarantee::{Integrity, VirtualSynchrony};
use crate::history::ViewId;
use crate::report::Report;
use crate::{History, MemberId, MessageId, Order, Record};

/// One member's account of a message.
#[derive(Clone, Copy)]
struct Account {
    witness: MemberId,
    order: Order,
    digest: u64,
    sent_in: Option<u32>,
}

struct Message {
    /// The sender's if there is one, or else the first receiver's.
    account: Account,
    /// The last member seen to deliver it, and in which view.
    delivery: Option<(MemberId, ViewId)>,
}

/// Every message that anyone sent or delivered.
#[derive(Default)]
pub(crate) struct Messages {
    table: FxHashMap<MessageId, Message>,
    last: FxHashMap<MemberId, u64>,
}

pub(crate) fn check(histories: &[History], report: &Report) -> Messages {
    let mut messages = Messages::default();
    for history in histories {
        messages.add_sends(history, report);
    }
    let complete = histories.iter().filter(|h| h.complete).map(|h| h.member).collect();
    for history in histories {
        messages.add_deliveries(history, &complete, report);
    }
    messages
}

impl Messages {
    /// The number of the last message that `sender` is known to have sent.
    pub fn last(&self, sender: MemberId) -> u64 {
        self.last.get(&sender).copied().unwrap_or(0)
    }

    /// The view in which `id` was delivered, if it was.
    pub fn view(&self, id: MessageId) -> Option<ViewId> {
        Some(self.table.get(&id)?.delivery?.1)
    }

    fn entry(&mut self, id: MessageId, account: Account) -> &mut Message {
        self.table.entry(id).or_insert_with(|| {
            let last = self.last.entry(id.sender).or_default();
            *last = id.seq.max(*last);
            Message { account, delivery: None }
        })
    }

    fn add_sends(&mut self, history: &History, report: &Report) {
        let sender = history.member;
        let mut handed_back = 0;
        for (view, record) in history.in_views() {
            match *record {
                Record::Delivered { id, .. } if id.sender == sender => handed_back = id.seq,
                Record::Sent { seq, order, digest } => {
                    let last = self.last(sender);
                    if seq <= last {
                        let what = format!("sent its message {seq} after its message {last}");
                        report.add(Integrity, sender, what);
                    } else if seq <= handed_back {
                        let what = format!("delivered its message {handed_back} before sending it");
                        report.add(Integrity, sender, what);
                    }
                    let sent_in = Some(view.map_or(0, |view| view.number));
                    let account = Account { witness: sender, order, digest, sent_in };
                    self.entry(MessageId { sender, seq }, account);
                }
                _ => {}
            }
        }
    }

    fn add_deliveries(&mut self, history: &History, complete: &FxHashSet<MemberId>, report: &Report) {
        let member = history.member;
        for (view, record) in history.in_views() {
            let Record::Delivered { id, order, digest, sent_in } = *record else {
                continue;
            };
            let blame = |guarantee, how: String| {
                report.add(guarantee, member, format!("delivered {} {how}", report.message(id)));
            };
            let Some(view) = view else {
                blame(VirtualSynchrony, "before its first view".into());
                continue;
            };
            if complete.contains(&id.sender) && !self.table.contains_key(&id) {
                blame(Integrity, "though it was never sent".into());
            }

            let account = Account { witness: member, order, digest, sent_in };
            let message = self.entry(id, account);
            let known = message.account;
            if (digest, order) != (known.digest, known.order) {
                let part = if digest == known.digest { "another order" } else { "other bytes" };
                blame(Integrity, format!("with {part} than {} had", report.name(known.witness)));
            }
            match (sent_in, known.sent_in) {
                (Some(shown), Some(actual)) if shown != actual => {
                    blame(VirtualSynchrony, format!("as sent in view {shown}, not {actual}"));
                }
                (Some(sent), _) | (_, Some(sent)) if sent > view.number => {
                    blame(VirtualSynchrony, format!("in {view}, but it was sent in view {sent}"));
                }
                _ => {}
            }
            match message.delivery.replace((member, view)) {
                Some((other, _)) if other == member => blame(Integrity, "twice".into()),
                Some((other, theirs)) if theirs != view => {
                    let other = report.name(other);
                    blame(VirtualSynchrony, format!("in {view}, but {other} did in {theirs}"));
                }
                _ => {}
            }
        }
    }
}
