//! Causal order, from the way each history interleaves sends and deliveries.
//!
//! A message is checked only against what its sender was handed since its previous causal send.
//! That is exact. FIFO puts that previous message first, which was checked against the rest; and a
//! cause that is itself causal was checked when it was delivered, which gives transitivity.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::history::ViewId;
use crate::report::Report;
use crate::{Guarantee, History, MemberId, MessageId, Order, Record};

/// A message, and the view in which the sender of its effect was handed it.
type Cause = (MessageId, Option<ViewId>);

#[derive(Default)]
struct Causes {
    all: Vec<Cause>,
    of: FxHashMap<MessageId, Range<usize>>,
}

pub(crate) fn check(histories: &[History], report: &Report) {
    let mut causes = Causes::default();
    histories.iter().for_each(|history| causes.collect(history));
    histories.iter().for_each(|history| causes.check(history, report));
}

impl Causes {
    fn collect(&mut self, history: &History) {
        let sender = history.member;
        let mut latest = FxHashMap::<MemberId, Cause>::default();
        for (view, record) in history.in_views() {
            match *record {
                Record::Delivered { id, .. } if id.sender != sender => {
                    latest.insert(id.sender, (id, view));
                }
                Record::Sent { seq, order, .. } if order >= Order::Causal && !latest.is_empty() => {
                    let first = self.all.len();
                    self.all.extend(latest.drain().map(|(_, cause)| cause));
                    self.of.insert(MessageId { sender, seq }, first..self.all.len());
                }
                _ => {}
            }
        }
    }

    fn check(&self, history: &History, report: &Report) {
        let Some(joined) = history.in_views().find_map(|(view, _)| view) else {
            return;
        };
        let mut reach = FxHashMap::<MemberId, u64>::default();
        for record in &history.records {
            let Record::Delivered { id, .. } = *record else {
                continue;
            };
            let causes = self.of.get(&id).map_or(&[][..], |range| &self.all[range.clone()]);
            let missing = causes.iter().find(|(cause, view)| {
                reach.get(&cause.sender).is_none_or(|&last| last < cause.seq)
                    && view.is_some_and(|view| view.number >= joined.number)
            });
            if let Some(&(cause, _)) = missing {
                let (effect, cause) = (report.message(id), report.message(cause));
                let what = format!("delivered {effect} before or without its cause, {cause}");
                return report.add(Guarantee::Causal, history.member, what);
            }
            let last = reach.entry(id.sender).or_default();
            *last = id.seq.max(*last);
        }
    }
}
