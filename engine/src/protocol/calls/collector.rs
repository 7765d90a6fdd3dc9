//! The calls whose replies a process waits for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::protocol::report::{Answer, CallId, Reply};
use crate::protocol::time::Time;
use vcast_wire::channel_message::{Collect, Key, Outcome, RequestHeader, replies_needed};
use vcast_wire::control::{Decision, Member};
use vcast_wire::ids::Incarnation;

struct Call {
    collect: Collect,
    deadline: Time,
    /// The view that its request was delivered in.
    asked: Option<Arc<Decision>>,
    answer: Box<Answer>,
}

impl Call {
    fn outcome(&self) -> Option<Outcome> {
        let (replies, failed) = (self.answer.replies.len(), self.answer.failed.len());
        let asked = self.asked.as_ref().map(|view| view.members.len());
        let needed = replies_needed(self.collect, asked, failed)?;
        let hopeless = asked.is_some_and(|asked| asked < failed + needed);
        if replies >= needed { Some(Outcome::Answered) } else { hopeless.then_some(Outcome::Failed) }
    }

    fn note_departures(&mut self, view: &Decision) {
        let Answer { replies, failed, .. } = &mut *self.answer;
        let asked = self.asked.iter().flat_map(|asked| &asked.members).map(|member| &member.profile.member);
        let silent = asked.filter(|&member| !replies.iter().any(|reply| reply.from == *member));
        *failed = silent.filter(|member| view.rank_of(member.incarnation()).is_none()).cloned().collect();
    }
}

#[derive(Default)]
pub struct Collector {
    calls: BTreeMap<Key, Call>,
    /// No call times out before this.
    earliest: Option<Time>,
    /// With their callers.
    pub ended: Vec<(Incarnation, Box<Answer>)>,
}

impl Collector {
    pub fn open(&mut self, now: Time, group: &Arc<str>, caller: Incarnation, header: RequestHeader, weight: usize) {
        let (key, deadline) = (Key { caller, id: header.id }, now + Duration::from_millis(header.timeout.into()));
        let (group, call, outcome) = (group.clone(), CallId(header.id), Outcome::InDoubt);
        let answer = Box::new(Answer { group, call, outcome, replies: Vec::new(), failed: Vec::new(), weight });
        self.calls.insert(key, Call { collect: header.collect, deadline, asked: None, answer });
        self.earliest = Some(self.deadline().min(deadline));
    }

    /// When the call times out, if it is open.
    pub fn deadline_of(&self, key: Key) -> Option<Time> {
        self.calls.get(&key).map(|call| call.deadline)
    }

    pub fn end(&mut self, key: Key, outcome: Outcome) -> Option<&mut Answer> {
        let mut call = self.calls.remove(&key)?;
        call.answer.outcome = outcome;
        self.ended.push((key.caller, call.answer));
        self.ended.last_mut().map(|(_, answer)| &mut **answer)
    }

    /// Ends the calls that pass `test` as in doubt.
    pub fn abandon(&mut self, test: impl Fn(&Key) -> bool) {
        let keys: Vec<_> = self.calls.keys().copied().filter(test).collect();
        for key in keys {
            self.end(key, Outcome::InDoubt);
        }
    }

    fn change(&mut self, key: Key, change: impl FnOnce(&mut Call)) {
        let Some(call) = self.calls.get_mut(&key) else { return };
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

    pub fn on_reply(&mut self, key: Key, from: &Member, bytes: Vec<u8>) {
        self.change(key, |Call { answer, .. }| {
            if !answer.replies.iter().any(|reply| reply.from.incarnation() == from.incarnation()) {
                answer.failed.retain(|member| member != from);
                answer.replies.push(Reply { from: from.clone(), bytes });
            }
        });
    }

    pub fn on_view(&mut self, view: &Decision) {
        let keys: Vec<_> = self.calls.keys().copied().filter(|_| !view.left.is_empty()).collect();
        for key in keys {
            self.change(key, |call| call.note_departures(view));
        }
    }

    pub fn deadline(&self) -> Time {
        self.earliest.unwrap_or(Time::NEVER)
    }

    pub fn expire(&mut self, now: Time) {
        if self.deadline() <= now {
            let late: Vec<_> =
                self.calls.iter().filter(|(_, call)| call.deadline <= now).map(|(&key, _)| key).collect();
            for key in late {
                self.end(key, Outcome::TimedOut);
            }
            self.earliest = self.calls.values().map(|call| call.deadline).min();
        }
    }
}
