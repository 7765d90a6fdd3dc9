//! The hosts, their network and the virtual clock.

use std::time::Duration;

use fastrand::Rng;

use super::application::{Application, Told};
use super::network::Network;
use super::process::{Process, Setup, Surroundings};
use super::recorder::Recorder;
use super::{Host, Outcome, TICK};
use crate::protocol::Role;
use crate::protocol::time::Time;
use crate::{Order, Refusal};

/// A group that takes longer than this to do what it must is hung.
pub const PATIENCE: Duration = TICK.saturating_mul(1500);

pub struct World {
    pub around: Surroundings,
    pub setups: Vec<Setup>,
    pub processes: Vec<Option<Process>>,
    /// What the last process to end on each host had been told.
    pub ended: Vec<Told>,
    /// Every refusal so far.
    pub refusals: Vec<Refusal>,
    pub rng: Rng,
    /// When each host next runs.
    wakes: Vec<Time>,
    winding_down: bool,
}

impl World {
    pub fn new(setups: Vec<Setup>, mut rng: Rng) -> Self {
        let (hosts, network) = (0..setups.len(), Network::new(setups.len(), rng.fork()));
        let (mut recorder, options) = (Recorder::default(), setups[0].options);
        recorder.custody.least_floor = if options.available { 1 } else { options.min_members.unwrap_or(2).into() };
        Self {
            around: Surroundings { now: Time(0), network, recorder, buffer: vec![0; 65_000] },
            processes: hosts.clone().map(|_| None).collect(),
            ended: hosts.map(|_| Told::default()).collect(),
            wakes: vec![Time::NEVER; setups.len()],
            setups,
            refusals: Vec::new(),
            rng,
            winding_down: false,
        }
    }

    pub fn now(&self) -> Time {
        self.around.now
    }

    pub fn network(&mut self) -> &mut Network {
        &mut self.around.network
    }

    pub fn running(&self) -> impl Iterator<Item = (Host, &Application)> + Clone {
        self.processes.iter().enumerate().filter_map(|(host, process)| Some((host, &process.as_ref()?.application)))
    }

    /// What the latest process on `host` has been told.
    pub fn told(&self, host: Host) -> &Told {
        self.processes[host].as_ref().map_or(&self.ended[host], |process| &process.application.told)
    }

    /// How many views the running processes have been handed.
    pub fn views(&self) -> usize {
        self.running().map(|(_, application)| application.told.views).sum()
    }

    /// Changes the process on `host`, if there is one, and lets it run.
    pub fn with(&mut self, host: Host, change: impl FnOnce(&mut Process)) {
        if let Some(process) = &mut self.processes[host] {
            change(process);
            self.wakes[host] = self.around.now.max(process.paused_until);
        }
    }

    /// Starts a process on `host`, unless one is running.
    pub fn start(&mut self, host: Host) {
        if self.processes[host].is_none() {
            trace!(1, self.now(), "{host} starts");
            let mut process = Process::start(host, self.setups[host].clone(), &mut self.around, self.rng.fork());
            process.application.winding_down = self.winding_down;
            (self.processes[host], self.wakes[host]) = (Some(process), self.now());
        }
    }

    /// Ends the process on `host`. Its port is reported closed, unless the whole host goes `silent`.
    pub fn crash(&mut self, host: Host, silent: bool) {
        if let Some(process) = self.processes[host].take() {
            trace!(1, self.now(), "{host} ends{}", if silent { " silently" } else { "" });
            self.around.recorder.close(process.application.me);
            let port = &mut self.around.network.ports[host];
            (port.listening, port.reports_closed) = (None, !silent);
            (self.ended[host], self.wakes[host]) = (process.application.told, Time::NEVER);
        }
    }

    pub fn leave(&mut self, host: Host) {
        let now = self.now();
        self.with(host, |process| {
            process.participant.shared().activity.domain.losses.begin_close();
            process.participant.leave();
            process.leaving = true;
            process.ring(now);
        });
    }

    pub fn force(&mut self, host: Host) {
        let now = self.now();
        self.with(host, |process| {
            process.participant.force(None);
            process.ring(now);
        });
    }

    pub fn pause(&mut self, host: Host, span: Duration) {
        let until = self.now() + span;
        self.with(host, |process| process.paused_until = until);
    }

    /// Lets every process map rings again.
    pub fn restore_memory(&mut self) {
        for process in self.processes.iter_mut().flatten() {
            process.out_of_memory_until = Time(0);
        }
    }

    /// Keeps the application on `host` from reading.
    pub fn stall(&mut self, host: Host, span: Duration) {
        let until = self.now() + span;
        self.with(host, |process| (process.application.busy_until, process.application.was_stalled) = (until, true));
    }

    /// Makes the receiving thread on `host` panic, unless that member is send-only and so has no use for one.
    pub fn drop_events(&mut self, host: Host) {
        let now = self.now();
        if !self.setups[host].options.send_only {
            self.with(host, |process| {
                process.application.drop_events(&mut process.participant);
                process.leaving = true;
                process.ring(now);
            });
        }
    }

    pub fn send(&mut self, host: Host, order: Order, len: usize) {
        self.with(host, |process| process.application.wishes.push_back((order, len)));
    }

    /// Runs the next host that has something to do by `limit`, and returns it.
    pub fn step(&mut self, limit: Time) -> Result<Option<Host>, String> {
        while let Some(host) = self.around.network.woken.pop() {
            if let Some(process) = &self.processes[host] {
                self.wakes[host] = self.wakes[host].min(process.deadline(&self.around.network));
            }
        }
        let next = self.wakes.iter().copied().zip(0..).min().filter(|&(at, _)| at <= limit);
        self.around.now = self.now().max(next.map_or(limit, |(at, _)| at));
        let Some((_, host)) = next else {
            return Ok(None);
        };
        let process = self.processes[host].as_mut().expect("only a running process wakes");
        process.step(&mut self.around)?;
        self.wakes[host] = process.deadline(&self.around.network);
        if process.application.has_ended() && process.participant.is_done() {
            self.refusals.extend(process.application.told.refusal.clone());
            self.crash(host, false);
        }
        Ok(Some(host))
    }

    pub fn run(&mut self, span: Duration) -> Outcome {
        let limit = self.now() + span;
        while self.step(limit)?.is_some() {}
        Ok(())
    }

    /// Runs until `done`, which is asked every tick.
    pub fn until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) -> Outcome {
        let limit = self.now() + PATIENCE;
        while !done(self) {
            if self.now() > limit {
                self.around.recorder.judge(false)?;
                return Err(format!("Hang: waited in vain until {what}.{}", self.describe()));
            }
            self.run(TICK)?;
        }
        Ok(())
    }

    fn describe(&self) -> String {
        self.running().take(16).map(|(host, application)| format!("\n  {host}: {}", application.describe())).collect()
    }

    /// Whether `hosts` are in one view of exactly themselves, and have their state.
    pub fn agree(&self, hosts: &[Host]) -> bool {
        let view_of = |host: Host| {
            let process = self.processes[host].as_ref().filter(|process| !process.leaving)?;
            let Told { view, blocked, .. } = &process.application.told;
            let view = view.as_ref().filter(|view| view.members().len() == hosts.len())?;
            (process.application.has_state() && !blocked).then(|| view.id())
        };
        hosts.iter().all(|&host| view_of(host).is_some() && view_of(host) == view_of(hosts[0]))
    }

    /// Whether each process has sent all that it wanted to, or has been told what it waits for.
    pub fn none_hangs(&self) -> bool {
        self.running().all(|(_, application)| match &application.told {
            Told { view: None, waiting, .. } => *waiting,
            Told { blocked, .. } => *blocked || (application.has_state() && application.is_drained()),
        })
    }

    /// From now on each application sends one message now and one after each view, and no others.
    pub fn wind_down(&mut self) {
        self.winding_down = true;
        for host in 0..self.setups.len() {
            self.with(host, |process| {
                process.application.winding_down = true;
                process.application.wish(1);
            });
        }
    }

    /// Whether the running processes are in one view, and have been handed each other's last messages.
    pub fn is_settled(&self) -> bool {
        let has_all = |reader: &Application| {
            self.running()
                .all(|(_, sender)| reader.told.latest.get(&sender.me) == Some(&self.around.recorder.count(sender.me)))
        };
        self.agree(&self.running().map(|(host, _)| host).collect::<Vec<_>>())
            && self
                .running()
                .all(|(host, reader)| reader.is_drained() && (self.setups[host].options.send_only || has_all(reader)))
    }
}
