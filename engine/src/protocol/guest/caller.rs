//! A client's calls. Each is kept until it ends, and is sent again to each new host.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::protocol::app::{Counter, Posted};
use crate::protocol::calls::{Collector, OWN, Reply};
use crate::protocol::context::Context;
use crate::protocol::line::Line;
use crate::protocol::notice::Notice;
use crate::protocol::time::Time;
use crate::wire::control::Decision;
use crate::wire::ids::{Incarnation, MAX_MEMBERS, ViewNumber};
use crate::wire::note::{Key, Note, Terms};

pub struct Caller {
    /// What members know the client by, through all its lines.
    pub id: Incarnation,
    pub attempt: u32,
    counter: Arc<Counter>,
    collector: Collector,
    /// Each with the founding date and the view in which it was first sent.
    open: BTreeMap<u64, (Posted, Option<(u64, ViewNumber)>)>,
    /// The first call that has not been sent on this line.
    next: u64,
    /// Of the call that ends next.
    replies: Vec<Reply>,
}

impl Caller {
    pub fn new(counter: Arc<Counter>, id: Incarnation) -> Self {
        let (collector, open, replies) = Default::default();
        Self { id, attempt: 0, counter, collector, open, next: 0, replies }
    }

    pub fn has_retries(&self) -> bool {
        self.open.values().any(|(_, first)| first.is_some())
    }

    pub fn on_host_lost(&mut self) {
        (self.attempt, self.next, self.replies) = (self.attempt.saturating_add(1), 0, Vec::new());
    }

    pub fn on_note(&mut self, note: Note, bytes: &[u8]) {
        match note {
            Note::Collected(from) if self.replies.len() < MAX_MEMBERS => {
                self.replies.push(Reply { from, bytes: bytes.into() })
            }
            Note::Ended { id, outcome, failed } => {
                let replies = std::mem::take(&mut self.replies);
                if let Some(answer) = self.collector.end(Key { caller: OWN, id }, outcome) {
                    (answer.replies, answer.failed) = (replies, failed);
                }
            }
            _ => {}
        }
    }

    pub fn advance(&mut self, now: Time, cx: &mut Context, host: Option<(&mut Line, &Decision)>) {
        for call in self.counter.take_calls() {
            self.collector.open(now, &cx.group, OWN, call.terms, call.weight);
            self.open.insert(call.terms.id, (call, None));
        }
        self.collector.expire(now);
        self.answer(cx);
        let (Some((line, view)), Some(&low)) = (host, self.open.keys().next()) else { return };
        for (&id, (call, first)) in self.open.range_mut(self.next..) {
            if line.is_backed_up() {
                return;
            }
            // The host gives up a little sooner, so that the replies which it has by then still arrive.
            let left = self.collector.deadline_of(Key { caller: OWN, id }).unwrap_or(now) - now;
            let timeout = (left - (left / 8).min(cx.settings.tick())).as_micros().div_ceil(1000) as u32;
            let request =
                Note::Request { terms: Terms { timeout, ..call.terms }, order: call.order, low, first: *first };
            line.post(&request, &call.bytes);
            first.get_or_insert((view.lineage.founded, view.id().number));
            self.next = id + 1;
        }
    }

    fn answer(&mut self, cx: &mut Context) {
        for (_, answer) in self.collector.ended.drain(..) {
            self.open.remove(&answer.call.0);
            cx.notices.push(Notice::Answer(answer));
        }
    }

    pub fn abandon(&mut self, cx: &mut Context) {
        self.advance(Time(0), cx, None);
        self.collector.abandon(|_| true);
        self.answer(cx);
    }

    pub fn deadline(&self) -> Time {
        self.collector.deadline()
    }
}
