//! The calls whose replies a member waits for: its own, and those of its clients.

use std::sync::Arc;
use std::time::Duration;

use super::numbered::CallMap;
use crate::protocol::app::{Conclusion, Promise, ReplyList};
use crate::protocol::report::CallId;
use crate::protocol::time::Time;
use vcast_wire::channel_message::{Collect, Key, Outcome, RequestHeader, replies_needed};
use vcast_wire::control::{Decision, Member};
use vcast_wire::ids::Incarnation;

/// How many lists of replies are kept for later calls, and the largest that is.
const SPARE_LISTS: usize = 8192;
const SPARE_BYTES: usize = 4 << 10;

struct Call {
    collect: Collect,
    deadline: Time,
    weight: usize,
    /// The view that its request was delivered in.
    asked: Option<Arc<Decision>>,
    replies: ReplyList,
    failed: Vec<Member>,
    promise: Option<Promise>,
}

impl Call {
    fn outcome(&self) -> Option<Outcome> {
        let (replies, failed) = (self.replies.len(), self.failed.len());
        let asked = self.asked.as_ref().map(|view| view.members.len());
        let needed = replies_needed(self.collect, asked, failed)?;
        let hopeless = asked.is_some_and(|asked| asked < failed + needed);
        if replies >= needed { Some(Outcome::Answered) } else { hopeless.then_some(Outcome::Failed) }
    }

    fn note_departures(&mut self, view: &Decision) {
        let asked = self.asked.iter().flat_map(|asked| &asked.members).map(|member| &member.profile.member);
        let silent = asked.filter(|&member| !self.replies.has(member));
        self.failed = silent.filter(|member| view.rank_of(member.incarnation()).is_none()).cloned().collect();
    }
}

/// A call that has ended, and whose caller has yet to be told.
pub struct Ended {
    pub caller: Incarnation,
    pub conclusion: Conclusion,
    pub replies: ReplyList,
    pub promise: Option<Promise>,
}

#[derive(Default)]
pub struct Collector {
    calls: CallMap<Call>,
    /// No call times out before this.
    earliest: Option<Time>,
    pub ended: Vec<Ended>,
    spare: Vec<ReplyList>,
}

impl Collector {
    pub fn open(
        &mut self,
        now: Time,
        caller: Incarnation,
        header: RequestHeader,
        weight: usize,
        promise: Option<Promise>,
    ) {
        let (deadline, replies) =
            (now + Duration::from_millis(header.timeout.into()), self.spare.pop().unwrap_or_default());
        let call =
            Call { collect: header.collect, deadline, weight, asked: None, replies, failed: Vec::new(), promise };
        self.calls.of(caller).insert(header.id, call);
        self.earliest = Some(self.deadline().min(deadline));
    }

    pub fn end(&mut self, key: Key, outcome: Outcome) {
        if let Some(Call { weight, replies, failed, promise, .. }) = self.calls.remove(key) {
            let conclusion = Conclusion { call: CallId(key.id), outcome, failed, weight };
            self.ended.push(Ended { caller: key.caller, conclusion, replies, promise });
        }
    }

    /// Hands the ended calls of the callers that pass `test` to `tell`, which must take their conclusions elsewhere.
    pub fn drain(
        &mut self,
        test: impl Fn(Incarnation) -> bool,
        mut tell: impl FnMut(Incarnation, Conclusion, &mut ReplyList, Option<Promise>),
    ) {
        for Ended { caller, conclusion, mut replies, promise } in self.ended.extract_if(.., |ended| test(ended.caller))
        {
            tell(caller, conclusion, &mut replies, promise);
            if self.spare.len() < SPARE_LISTS && replies.capacity() <= SPARE_BYTES {
                replies.clear();
                self.spare.push(replies);
            }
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
        if let Some(outcome) = call.outcome() {
            self.end(key, outcome);
        }
    }

    /// The request was delivered in `asked`, and `view` is the current one.
    pub fn on_delivery(&mut self, key: Key, asked: &Arc<Decision>, view: &Arc<Decision>) {
        self.change(key, |call| {
            call.asked = Some(asked.clone());
            if !Arc::ptr_eq(asked, view) {
                call.note_departures(view);
            }
        });
    }

    pub fn on_reply(&mut self, key: Key, from: &Member, bytes: &[u8]) {
        self.change(key, |call| {
            if !call.replies.has(from) {
                call.failed.retain(|member| member != from);
                call.replies.push(from, bytes);
            }
        });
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
