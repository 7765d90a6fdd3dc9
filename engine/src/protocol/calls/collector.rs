//! The calls whose replies a member waits for: its own, and those of its clients.

use std::sync::Arc;
use std::time::Duration;

use super::OWN;
use super::numbered::CallMap;
use crate::protocol::app::{Conclusion, Promise, Replies, ReplyList};
use crate::protocol::report::CallId;
use crate::protocol::time::Time;
use vcast_wire::channel_message::{Collect, Key, Outcome, RequestHeader, replies_needed};
use vcast_wire::control::{Decision, Member};
use vcast_wire::ids::Incarnation;

/// How many tallies are kept for later calls, and the most bytes of replies that one of them has room for.
const SPARE_TALLIES: usize = 8192;
const SPARE_BYTES: usize = 4 << 10;

/// What a call has had that did not end it.
#[derive(Default)]
struct Tally {
    replies: ReplyList,
    failed: Vec<Member>,
}

struct Call {
    collect: Collect,
    weight: u32,
    deadline: Time,
    /// The view that its request was delivered in.
    asked: Option<Arc<Decision>>,
    /// A call that ends with its first reply never has one.
    tally: Option<Box<Tally>>,
    promise: Option<Promise>,
}

impl Call {
    /// How the call ends with so many `replies` and `failed` members, if it does.
    #[inline]
    fn outcome_with(&self, replies: usize, failed: usize) -> Option<Outcome> {
        let asked = self.asked.as_ref().map(|view| view.members.len());
        let needed = replies_needed(self.collect, asked, failed)?;
        let hopeless = asked.is_some_and(|asked| asked < failed + needed);
        if replies >= needed { Some(Outcome::Answered) } else { hopeless.then_some(Outcome::Failed) }
    }

    #[inline]
    fn counts(&self) -> (usize, usize) {
        self.tally.as_ref().map_or((0, 0), |tally| (tally.replies.len(), tally.failed.len()))
    }

    fn note_departures(&mut self, view: &Decision) {
        let Tally { replies, failed } = &mut **self.tally.get_or_insert_default();
        let asked = self.asked.iter().flat_map(|asked| &asked.members).map(|member| &member.profile.member);
        let silent = asked.filter(|&member| !replies.has(member));
        *failed = silent.filter(|member| view.rank_of(member.incarnation()).is_none()).cloned().collect();
    }
}

/// A call that has ended, and whose caller has yet to be told.
pub struct Ended {
    pub caller: Incarnation,
    pub conclusion: Conclusion,
    pub promise: Option<Promise>,
}

/// Such calls, in the order in which they ended.
#[derive(Default)]
pub struct EndedCalls {
    /// Each with the number of its replies.
    calls: Vec<(Ended, usize)>,
    replies: ReplyList,
}

impl EndedCalls {
    /// Takes each call, with its replies.
    #[inline]
    pub fn drain(&mut self) -> impl Iterator<Item = (Ended, impl Replies<'_> + ExactSizeIterator)> {
        let (replies, mut taken) = (&self.replies, 0);
        self.calls.drain(..).map(move |(ended, count)| {
            taken += count;
            (ended, replies.range(taken - count, count))
        })
    }

    #[inline]
    fn push<'a>(&mut self, ended: Ended, replies: impl Replies<'a>) {
        if self.calls.is_empty() {
            self.replies.clear();
        }
        self.calls.push((ended, self.replies.extend(replies)));
    }
}

#[derive(Default)]
pub struct Collector {
    calls: CallMap<Call>,
    /// No call times out before this.
    earliest: Option<Time>,
    pub ended_own: EndedCalls,
    pub ended_for_clients: EndedCalls,
    #[allow(clippy::vec_box, reason = "the boxes are what is used again")]
    spare: Vec<Box<Tally>>,
}

impl Collector {
    /// Opens calls from the number in `header` on: one for each weight and promise.
    #[inline]
    pub fn open(
        &mut self,
        now: Time,
        caller: Incarnation,
        RequestHeader { id, collect, timeout }: RequestHeader,
        calls: impl IntoIterator<Item = (usize, Option<Promise>)>,
    ) {
        let (deadline, open) = (now + Duration::from_millis(timeout.into()), self.calls.of(caller));
        for (id, (weight, promise)) in (id..=u64::MAX).zip(calls) {
            open.insert(id, Call { collect, weight: weight as u32, deadline, asked: None, tally: None, promise });
        }
        self.earliest = Some(self.deadline().min(deadline));
    }

    pub fn end(&mut self, key: Key, outcome: Outcome) {
        self.end_with(key, outcome, None);
    }

    /// Ends a call, whose `last` reply is not in its tally.
    #[inline]
    fn end_with(&mut self, key: Key, outcome: Outcome, last: Option<(&Member, &[u8])>) {
        let Some(Call { weight, mut tally, promise, .. }) = self.calls.remove(key) else { return };
        let failed = tally.as_mut().map(|tally| std::mem::take(&mut tally.failed)).unwrap_or_default();
        let conclusion = Conclusion { call: CallId(key.id), outcome, failed, weight: weight as usize };
        let ended = Ended { caller: key.caller, conclusion, promise };
        let queue = if key.caller == OWN { &mut self.ended_own } else { &mut self.ended_for_clients };
        let Some(mut tally) = tally else { return queue.push(ended, last.into_iter()) };
        queue.push(ended, tally.replies.iter().chain(last));
        if self.spare.len() < SPARE_TALLIES && tally.replies.capacity() <= SPARE_BYTES {
            tally.replies.clear();
            self.spare.push(tally);
        }
    }

    fn keys(&self, test: impl Fn(&Key, &Call) -> bool) -> Vec<Key> {
        self.calls.iter().filter(|(key, call)| test(key, call)).map(|(key, _)| key).collect()
    }

    /// Ends the calls that pass `test` as in doubt.
    pub fn abandon(&mut self, test: impl Fn(&Key) -> bool) {
        for key in self.keys(|key, _| test(key)) {
            self.end(key, Outcome::InDoubt);
        }
        self.calls.trim();
    }

    #[inline]
    fn change(&mut self, key: Key, change: impl FnOnce(&mut Call)) {
        let Some(call) = self.calls.get_mut(key) else { return };
        change(call);
        let (replies, failed) = call.counts();
        if let Some(outcome) = call.outcome_with(replies, failed) {
            self.end(key, outcome);
        }
    }

    /// The request was delivered in `asked`, and `view` is the current one.
    #[inline]
    pub fn on_delivery(&mut self, key: Key, asked: &Arc<Decision>, view: &Arc<Decision>) {
        self.change(key, |call| {
            call.asked = Some(asked.clone());
            if !Arc::ptr_eq(asked, view) {
                call.note_departures(view);
            }
        });
    }

    /// Whether any call of `caller` is open here.
    pub fn has_calls_of(&self, caller: Incarnation) -> bool {
        self.calls.has_any_of(caller)
    }

    #[inline]
    pub fn on_reply(&mut self, key: Key, from: &Member, bytes: &[u8]) {
        let Some(call) = self.calls.get_mut(key) else { return };
        if let Some(tally) = &mut call.tally {
            if tally.replies.has(from) {
                return;
            }
            tally.failed.retain(|member| member != from);
        }
        let (replies, failed) = call.counts();
        match call.outcome_with(replies + 1, failed) {
            Some(outcome) => self.end_with(key, outcome, Some((from, bytes))),
            None => call.tally.get_or_insert_with(|| self.spare.pop().unwrap_or_default()).replies.push(from, bytes),
        }
    }

    pub fn on_view(&mut self, view: &Decision) {
        for key in self.keys(|_, _| !view.left.is_empty()) {
            self.change(key, |call| call.note_departures(view));
        }
    }

    pub fn deadline(&self) -> Time {
        self.earliest.unwrap_or(Time::NEVER)
    }

    pub fn expire(&mut self, now: Time) {
        if self.deadline() <= now {
            for key in self.keys(|_, call| call.deadline <= now) {
                self.end(key, Outcome::TimedOut);
            }
            self.earliest = self.calls.iter().map(|(_, call)| call.deadline).min();
        }
    }
}
