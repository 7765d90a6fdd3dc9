//! The workload of nodes in several groups, with calls, clients and listeners.
//!
//! `vcast-check` judges each group as it does a single one, and the [`ledger`] judges the rest.

mod application;
pub mod chaos;
mod handle;
mod ledger;
mod stories;

use std::time::Duration;

use fastrand::Rng;

use self::application::{Application, Setup};
use self::handle::{Handle, Outgoing, Part};
use self::ledger::Ledger;
use super::recorder::Recorder;
use super::world::{Process, Workload};
use super::{Host, Outcome};
use crate::protocol::time::Time;

const GROUPS: [&str; 3] = ["a", "b", "c"];

type World = super::world::World<Calls>;

#[derive(Default)]
struct Calls {
    ledger: Ledger,
}

impl Workload for Calls {
    type Setup = Setup;
    type Application = Application;

    fn start(&mut self, now: Time, _: Host, setup: &Setup, rng: Rng) -> Result<Process<Self>, String> {
        Application::start(now, setup, &mut self.ledger, rng).map_err(|error| error.to_string())
    }

    fn observe(&mut self, Process { engine, application }: &mut Process<Self>, _: bool) {
        for handle in &mut application.handles {
            handle.follow(engine.roster.peek(&handle.call_queue.shared), &mut self.ledger);
        }
    }

    fn run(&mut self, now: Time, process: &mut Process<Self>) -> Outcome {
        process.application.run(now, &mut process.engine, &mut self.ledger)
    }

    fn deadline(process: &Process<Self>) -> Time {
        process.application.deadline(&process.engine)
    }

    fn end(&mut self, _: Host, application: Application) {
        for handle in &application.handles {
            handle.close(&mut self.ledger);
        }
    }

    fn describe(application: &Application) -> String {
        application.handles.iter().map(|handle| format!("\n    {}", handle.describe())).collect()
    }
}

impl World {
    fn with_setups(setups: Vec<Setup>, rng: Rng) -> Self {
        Self::new(Calls::default(), setups, rng)
    }

    /// Starts a process on each host that has none, or whose process has finished leaving.
    fn start_all(&mut self) {
        for host in self.hosts() {
            if self.processes[host].as_ref().is_some_and(|process| process.application.has_left()) {
                self.crash(host, false);
            }
            self.start(host);
        }
    }

    fn handles(&self) -> impl Iterator<Item = &Handle> + Clone {
        self.running().flat_map(|(_, application)| &application.handles)
    }

    fn send(&mut self, host: Host, group: usize, outgoing: Outgoing) {
        self.with(host, |process| process.application.plan(group, outgoing));
    }

    fn leave(&mut self, host: Host, group: usize) {
        self.with(host, |process| process.application.leave(&mut process.engine, group));
    }

    /// Keeps the application on `host` from reading and sending.
    fn stall(&mut self, host: Host, span: Duration) {
        let until = self.now() + span;
        self.with(host, |process| process.application.busy_until = until);
    }

    /// Whether each group is in one view of all its members, and its members and listeners have one state.
    fn agrees(&self) -> bool {
        (0..GROUPS.len()).all(|group| {
            let handles = self.handles().filter(|handle| handle.group == group && !handle.has_left);
            let members = handles.clone().filter(|handle| handle.part == Part::Member);
            let Some(first) = members.clone().next() else { return true };
            handles.clone().all(|handle| handle.is_in(members.clone().count(), first))
        })
    }

    /// Heals the network, waits until everything that was sent has had its effect, and judges the run.
    fn conclude(mut self) -> Result<Recorder, String> {
        self.heal();
        self.until("the leavers have left", |world| {
            world.running().all(|(_, application)| !application.is_exiting || application.has_left())
        })?;
        self.start_all();
        for process in self.processes.iter_mut().flatten() {
            (process.application.setup.chatter, process.application.setup.mute) = (0.0, 0.0);
        }
        let is_calm =
            |world: &mut Self| world.agrees() && world.handles().all(|handle| handle.has_left || handle.is_drained());
        loop {
            self.until("the healed groups settle", is_calm)?;
            let views = self.workload.ledger.views;
            self.workload.ledger.healed = true;
            for host in self.hosts() {
                self.with(host, |process| process.application.call_everyone());
            }
            self.until("the last calls end", is_calm)?;
            let ledger = &mut self.workload.ledger;
            ledger.healed = false;
            if views == ledger.views {
                return self.workload.ledger.judge();
            }
            ledger.unanswered = None;
        }
    }
}
