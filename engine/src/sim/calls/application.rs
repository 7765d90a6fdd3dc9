//! A simulated application that takes part in several groups, and reads all their events from one queue.

use std::io;
use std::time::Duration;

use fastrand::Rng;

use super::handle::{Handle, Outgoing, Part};
use super::ledger::{Footprint, Ledger};
use super::{Calls, GROUPS};
use crate::Collect::{All, First, Majority, Responsible};
use crate::Order;
use crate::protocol::app::{Next, StateSource};
use crate::protocol::settings::{MemberOptions, Settings, group_hash};
use crate::protocol::time::Time;
use crate::protocol::{Outsider, Participant, Purpose, Role};
use crate::sim::engine::{self, Engine, Tuning};
use crate::sim::groups::application::ORDERS;
use crate::sim::world::Process;
use crate::sim::{Draw, Host, Outcome, TICK};

/// All that a process is started with.
#[derive(Clone)]
pub struct Setup {
    /// Its part in each of its groups, with the group's size and whether that has state.
    pub parts: Vec<(usize, Part, usize, bool)>,
    pub settings: Settings,
    pub tuning: Tuning,
    /// The chance that it sends something when it is handed a message.
    pub chatter: f64,
    /// The longest that it takes over an event.
    pub reading: Duration,
    /// The chance that as a donor it keeps the writer for ever, and writes nothing.
    pub mute: f64,
}

impl Setup {
    pub fn new(host: Host, parts: Vec<(usize, Part, usize, bool)>) -> Self {
        let tuning = Tuning { lag: TICK / 50, interleaved: true, ..Tuning::default() };
        Self { parts, settings: engine::settings(host), tuning, chatter: 0.0, reading: Duration::ZERO, mute: 0.0 }
    }
}

pub struct Application {
    pub setup: Setup,
    pub handles: Vec<Handle>,
    /// It does nothing before then.
    pub busy_until: Time,
    /// Whether its process is to end once it has left all its groups.
    pub is_exiting: bool,
    pub unwritten: Vec<StateSource>,
    rng: Rng,
}

impl Application {
    pub(super) fn start(now: Time, setup: &Setup, ledger: &mut Ledger, mut rng: Rng) -> io::Result<Process<Calls>> {
        let (mut engine, mut handles) = (Engine::new(now, &setup.settings, setup.tuning), Vec::new());
        for &(group, part, size, stateful) in &setup.parts {
            let (mut settings, mut seed) = (setup.settings.clone(), [0; 32]);
            rng.fill(&mut seed);
            settings.epoch += now - Time(0);
            settings.group = GROUPS[group].into();
            let domain = &engine.roster.domain;
            let (role, call_queue, inbox): (Box<dyn Role>, _, _) = if part == Part::Member {
                let options =
                    MemberOptions { founders: size as u8, stateful, service: true, ..MemberOptions::default() };
                let (mut member, outbox, inbox) = Participant::new(Time(0), settings, options, domain, None, seed)?;
                let call_queue = member.serve(outbox);
                (Box::new(member), call_queue, inbox)
            } else {
                let purpose =
                    if part == Part::Client { Purpose::Client } else { Purpose::Listener { with_state: stateful } };
                let (outsider, call_queue, inbox) = Outsider::new(Time(0), settings, purpose, domain, None, seed);
                (Box::new(outsider), call_queue, inbox)
            };
            let incarnation = role.progress().map(|member| member.incarnation);
            handles.push(Handle::new(&setup.settings.name, (group, part, stateful), call_queue, incarnation, ledger));
            engine.add(group_hash(GROUPS[group]), role, inbox, &[]);
        }
        let application =
            Self { setup: setup.clone(), handles, busy_until: now, is_exiting: false, unwritten: Vec::new(), rng };
        Ok(Process { engine, application })
    }

    /// Plans a message or a call in `group`.
    pub fn plan(&mut self, group: usize, outgoing: Outgoing) {
        if let Some(handle) = self.handles.iter_mut().find(|handle| handle.group == group) {
            handle.plan(outgoing);
        }
    }

    /// Plans a message or a call in one of its groups, or if it `may_repeat` several like calls, which travel as a run.
    pub fn plan_anything(&mut self, may_repeat: bool) {
        let rng = &mut self.rng;
        let group = self.handles[rng.usize(..self.handles.len())].group;
        let (order, len) = (rng.pick(ORDERS), rng.pick(&[0, 0, 100, 1800]));
        let call =
            rng.chance(0.4).then(|| (rng.pick(&[First, Majority, All, Responsible, Responsible]), rng.chance(0.15)));
        let count = if call.is_some() && may_repeat { rng.pick(&[1, 1, 2, 5]) } else { 1 };
        for _ in 0..count {
            self.plan(group, Outgoing { order, len, call });
        }
    }

    pub fn call_everyone(&mut self) {
        for group in 0..GROUPS.len() {
            for collect in [All, Responsible] {
                self.plan(group, Outgoing { order: Order::Total, len: 0, call: Some((collect, false)) });
            }
        }
    }

    pub fn leave(&mut self, engine: &mut Engine, group: usize) {
        if let Some(handle) = self.handles.iter().find(|handle| handle.group == group) {
            engine.leave(&handle.call_queue.shared);
        }
    }

    /// Whether its process is to end, and can.
    pub fn has_left(&self) -> bool {
        self.is_exiting && self.handles.iter().all(|handle| handle.has_left)
    }

    pub fn deadline(&self, engine: &Engine) -> Time {
        let has_work = engine.has_events() || self.handles.iter().any(Handle::has_work);
        if has_work && !engine.roster.is_abandoned() { self.busy_until } else { Time::NEVER }
    }

    pub fn run(&mut self, now: Time, engine: &mut Engine, ledger: &mut Ledger) -> Outcome {
        if engine.roster.is_abandoned() {
            // Its only thread has panicked. The process can end once only its clients are left.
            for handle in &mut self.handles {
                let role = engine.roster.role(&handle.call_queue.shared);
                handle.has_left = handle.part == Part::Client || role.is_none_or(|role| role.is_done());
            }
        }
        while self.deadline(engine) <= now {
            if let Some(next) = engine.next_event() {
                self.on_event(now, next, engine, ledger)?;
            }
            for index in 0..self.handles.len() {
                while self.handles[index].has_work() {
                    let footprints = self.footprints();
                    self.handles[index].work(now, &footprints, ledger);
                    engine.ring();
                }
            }
        }
        Ok(())
    }

    fn footprints(&self) -> Vec<Option<Footprint>> {
        self.handles.iter().map(Handle::footprint).collect()
    }

    fn on_event(&mut self, now: Time, next: Next, engine: &mut Engine, ledger: &mut Ledger) -> Outcome {
        let next = match next {
            Next::StateRequest(source) if self.rng.chance(self.setup.mute) => {
                self.unwritten.push(*source);
                return Ok(());
            }
            other => other,
        };
        let chats = matches!(next, Next::Messages | Next::Request(_)) && self.rng.chance(self.setup.chatter);
        if matches!(next, Next::StateRequest(_) | Next::Writable) {
            engine.ring();
        }
        let (footprints, group) = (self.footprints(), engine.inbox().group.clone());
        let handle = self.handles.iter_mut().find(|handle| *GROUPS[handle.group] == *group);
        let handle = handle.expect("an event is of one of its groups");
        let incarnation = engine.roster.peek(&handle.call_queue.shared).map(|member| member.incarnation);
        handle.on_event(now, next, engine.inbox(), incarnation, &footprints, ledger)?;
        self.busy_until = now + self.rng.span(self.setup.reading);
        if chats {
            self.plan_anything(false);
        }
        Ok(())
    }
}
