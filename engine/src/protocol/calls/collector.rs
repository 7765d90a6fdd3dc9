//! The calls whose replies a member waits for: its own, and those of its clients.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::OWN;
use super::numbered::CallMap;
use crate::protocol::app::{Conclusion, Promise, Replies, ReplyList, Spares};
use crate::protocol::report::CallId;
use crate::protocol::time::Time;
use vcast_wire::channel_message::{Collect, Key, Outcome, RequestHeader, replies_needed};
use vcast_wire::control::{Decision, Member};
use vcast_wire::ids::Incarnation;

/// How many tallies are kept for later calls.
const SPARE_TALLIES: usize = 8192;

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
    /// How many members its request was delivered to, once it has been.
    asked: Option<u8>,
    /// The view that it was delivered in. That may be absent while it is the current one, which saves counting references.
    earlier_view: Option<Arc<Decision>>,
    /// A call that ends with its first reply never has one.
    tally: Option<Box<Tally>>,
    promise: Option<Promise>,
}

impl Call {
    /// How the call ends with so many `replies` and `failed` members, if it does.
    #[inline]
    fn outcome_with(&self, replies: usize, failed: usize) -> Option<Outcome> {
        let asked = self.asked.map(usize::from);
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
        let asked = self.earlier_view.iter().flat_map(|asked| &asked.members).map(|member| &member.profile.member);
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
    spare_tallies: Vec<Box<Tally>>,
    spare_bytes: Spares<u8>,
}

impl Collector {
    /// Opens calls from the number in `header` on: one for each weight and promise. Returns the sum of the weights.
    #[inline]
    pub fn open(
        &mut self,
        now: Time,
        caller: Incarnation,
        RequestHeader { id, collect, timeout }: RequestHeader,
        calls: impl IntoIterator<Item = (usize, Option<Promise>)>,
    ) -> usize {
        let (deadline, open) = (now + Duration::from_millis(timeout.into()), self.calls.of(caller));
        let mut sum = 0;
        for (id, (weight, promise)) in (id..=u64::MAX).zip(calls) {
            sum += weight;
            let weight = weight as u32;
            open.insert(id, Call { collect, weight, deadline, asked: None, earlier_view: None, tally: None, promise });
        }
        self.earliest = Some(self.deadline().min(deadline));
        sum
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
        if self.spare_tallies.len() < SPARE_TALLIES {
            tally.replies.clear_into(&mut self.spare_bytes);
            self.spare_tallies.push(tally);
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

    /// The requests of `caller` with `ids` are delivered in the current `view`.
    pub fn on_delivery(&mut self, caller: Incarnation, ids: RangeInclusive<u64>, view: &Decision) {
        let Some(calls) = self.calls.get_all_mut(caller) else { return };
        let mut has_replies = false;
        for (_, call) in calls.iter_mut_from(*ids.start()).take_while(|(id, _)| id <= ids.end()) {
            (call.asked, call.earlier_view) = (Some(view.members.len() as u8), None);
            has_replies |= call.tally.is_some();
        }
        // Other members' replies can overtake the delivery here, and may be enough by now.
        if has_replies {
            for id in ids {
                self.change(Key { caller, id }, |_| {});
            }
        }
    }

    /// The request was delivered in `asked` and has now been relayed again, and `view` is the current one.
    pub fn on_retry(&mut self, key: Key, asked: &Arc<Decision>, view: &Arc<Decision>) {
        self.change(key, |call| {
            (call.asked, call.earlier_view) = (Some(asked.members.len() as u8), Some(asked.clone()));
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
            None => {
                let tally = call.tally.get_or_insert_with(|| self.spare_tallies.pop().unwrap_or_default());
                tally.replies.push_in(&mut self.spare_bytes, from, bytes);
            }
        }
    }

    /// `view` follows `before`, if this member has had one.
    pub fn on_view(&mut self, before: Option<&Arc<Decision>>, view: &Decision) {
        for call in self.calls.values_mut().filter(|call| call.asked.is_some() && call.earlier_view.is_none()) {
            call.earlier_view = before.cloned();
        }
        for key in self.keys(|_, _| !view.left.is_empty()) {
            self.change(key, |call| call.note_departures(view));
        }
    }

    pub fn free_spares(&mut self) {
        (self.spare_tallies, self.spare_bytes) = Default::default();
        for ended in [&mut self.ended_own, &mut self.ended_for_clients] {
            if ended.calls.is_empty() {
                *ended = EndedCalls::default();
            }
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
