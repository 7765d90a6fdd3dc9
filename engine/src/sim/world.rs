//! The hosts, their network and the virtual clock.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::engine::Engine;
use super::machine::Machine;
use super::network::{Network, Port};
use super::schedule::Schedule;
use super::socket::BURST_BYTES;
use super::{Host, Outcome, TICK};
use crate::protocol::time::Time;

/// A world that takes longer than this to do what it must is hung.
const PATIENCE: Duration = TICK.saturating_mul(1500);

/// What the processes of a world do. A value of this type holds what outlives them, such as their histories.
pub trait Workload {
    /// All that a host's process is started with.
    type Setup;
    type Application;

    fn start(&mut self, now: Time, host: Host, setup: &Self::Setup, rng: Rng) -> Result<Process<Self>, String>;

    /// Looks at the engine after each of its cycles. `has_sent` says whether that cycle sent anything.
    fn observe(&mut self, _process: &mut Process<Self>, _has_sent: bool) {}

    /// Gives the application a turn. It gets one whenever its engine has run, and at its own deadline.
    fn run(&mut self, now: Time, process: &mut Process<Self>) -> Outcome;

    /// When the application next needs a turn.
    fn deadline(process: &Process<Self>) -> Time;

    /// Whether the process exits now.
    fn has_finished(_process: &Process<Self>) -> bool {
        false
    }

    /// Takes note of a process that has crashed or exited.
    fn end(&mut self, _host: Host, _application: Self::Application) {}

    /// Says what an application waits for, in the report of a hang.
    fn describe(_application: &Self::Application) -> String {
        String::new()
    }

    /// Checks the guarantees that must hold at any time. A broken one explains a hang better than a description.
    fn check(&self) -> Outcome {
        Ok(())
    }
}

pub struct Process<W: Workload + ?Sized> {
    pub engine: Engine,
    pub application: W::Application,
}

pub struct World<W: Workload> {
    pub workload: W,
    pub setups: Vec<W::Setup>,
    /// To change a process, use [`with`](Self::with), which wakes it.
    pub processes: Vec<Option<Process<W>>>,
    pub machines: Vec<Machine>,
    pub rng: Rng,
    now: Time,
    network: Network,
    schedule: Schedule,
    /// The sockets of all hosts take turns with this buffer.
    buffer: Vec<u8>,
}

impl<W: Workload> World<W> {
    /// A world with a host for each of `setups`, and no process started yet.
    pub fn new(workload: W, setups: Vec<W::Setup>, mut rng: Rng) -> Self {
        let mut world = Self {
            workload,
            setups: Vec::new(),
            processes: Vec::new(),
            machines: Vec::new(),
            now: Time(0),
            network: Network::new(rng.fork()),
            schedule: Schedule::new(),
            buffer: vec![0; BURST_BYTES],
            rng,
        };
        for setup in setups {
            world.add_host(setup);
        }
        world
    }

    pub fn add_host(&mut self, setup: W::Setup) -> Host {
        self.setups.push(setup);
        self.processes.push(None);
        self.machines.push(Machine::default());
        self.network.ports.push(Port::default());
        self.setups.len() - 1
    }

    pub fn hosts(&self) -> Range<Host> {
        0..self.setups.len()
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn network(&mut self) -> &mut Network {
        &mut self.network
    }

    pub fn port(&self, host: Host) -> &Port {
        &self.network.ports[host]
    }

    pub fn running(&self) -> impl Iterator<Item = (Host, &W::Application)> + Clone {
        self.processes.iter().enumerate().filter_map(|(host, process)| Some((host, &process.as_ref()?.application)))
    }

    /// The application on `host`, which must be running.
    pub fn application(&self, host: Host) -> &W::Application {
        &self.processes[host].as_ref().expect("the host runs a process").application
    }

    /// Changes the process on `host`, if there is one, and gives its application a turn.
    pub fn with(&mut self, host: Host, change: impl FnOnce(&mut Process<W>)) {
        if let Some(process) = &mut self.processes[host] {
            process.engine.set_time(self.now);
            change(process);
            self.schedule.set(host, self.now.max(self.machines[host].paused_until));
        }
    }

    /// Starts a process on `host`, unless one is running.
    pub fn try_start(&mut self, host: Host) -> Outcome {
        if self.processes[host].is_none() {
            trace!(1, self.now, "{host} starts");
            let process = self.workload.start(self.now, host, &self.setups[host], self.rng.fork())?;
            while self.network.take(self.now, host).is_some() {}
            self.network.ports[host].listening = Some(process.engine.address);
            self.machines[host].on_process_start();
            self.processes[host] = Some(process);
            self.schedule.set(host, self.now);
        }
        Ok(())
    }

    /// The same, where the rings are too few and small for the start to fail.
    pub fn start(&mut self, host: Host) {
        self.try_start(host).expect("a process can start");
    }

    /// Ends the process on `host`. Its port is reported closed, unless the whole host goes `silent`.
    pub fn crash(&mut self, host: Host, silent: bool) {
        if let Some(process) = self.processes[host].take() {
            trace!(1, self.now, "{host} ends{}", if silent { " silently" } else { "" });
            self.workload.end(host, process.application);
            let port = &mut self.network.ports[host];
            (port.listening, port.reports_closed) = (None, !silent);
            self.schedule.set(host, Time::NEVER);
        }
    }

    /// Stops the process on `host`, engine and application alike, for `span`.
    pub fn pause(&mut self, host: Host, span: Duration) {
        self.machines[host].paused_until = self.now + span;
        self.with(host, |_| {});
    }

    /// Ends the faults of the network and of the machines.
    pub fn heal(&mut self) {
        trace!(1, self.now, "all heals");
        self.network.heal();
        self.machines.iter_mut().for_each(Machine::heal);
    }

    /// When the process on `host` next has something to do.
    fn deadline(&self, host: Host) -> Time {
        let Some(process) = &self.processes[host] else { return Time::NEVER };
        let engine = process.engine.deadline(self.port(host).next_arrival());
        engine.min(W::deadline(process)).max(self.machines[host].paused_until)
    }

    /// Runs the next host that has something to do by `limit`, and returns it.
    pub fn step(&mut self, limit: Time) -> Result<Option<Host>, String> {
        while let Some(host) = self.network.woken.pop() {
            self.schedule.advance(host, self.deadline(host));
        }
        let Some((at, host)) = self.schedule.first().filter(|&(at, _)| at <= limit) else {
            self.now = self.now.max(limit);
            return Ok(None);
        };
        self.now = self.now.max(at);
        let process = self.processes[host].as_mut().expect("only a running process is scheduled");
        process.engine.set_time(self.now);
        let mut is_due = process.engine.deadline(self.network.ports[host].next_arrival()) <= self.now;
        while is_due {
            let cycle = || process.engine.cycle(host, &mut self.network, &mut self.buffer);
            let has_sent = self.machines[host].run(self.now, cycle)?;
            self.workload.observe(process, has_sent);
            is_due = process.engine.is_awake && !process.engine.tuning.interleaved;
        }
        self.workload.run(self.now, process)?;
        if W::has_finished(process) {
            self.crash(host, false);
        }
        self.schedule.set(host, self.deadline(host));
        Ok(Some(host))
    }

    pub fn run(&mut self, span: Duration) -> Outcome {
        let limit = self.now + span;
        while self.step(limit)?.is_some() {}
        Ok(())
    }

    /// Runs until `done`, which is asked every tick.
    pub fn until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) -> Outcome {
        let limit = self.now + PATIENCE;
        while !done(self) {
            if self.now > limit {
                self.workload.check()?;
                let describe = |(host, application)| format!("\n  {host}: {}", W::describe(application));
                let states: String = self.running().take(16).map(describe).collect();
                return Err(format!("Hang: waited in vain until {what}.{states}"));
            }
            self.run(TICK)?;
        }
        Ok(())
    }
}
