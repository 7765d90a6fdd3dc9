//! The members and listeners of one journaled group, each with a disk.

mod application;
pub mod chaos;
mod ledger;
mod stories;

use std::time::Duration;

use fastrand::Rng;
use vcast_journal::disk::Crash;
use vcast_journal::job::Start;
use vcast_journal::store::Options;

use application::{Application, Behaviour};
pub use ledger::Ledger;

use super::disk::Disk;
use super::engine::{self, Engine, Tuning};
use super::network::address;
use super::world::{Process, Workload};
use super::{Host, Outcome, TICK};
use crate::View;
use crate::protocol::journal::{JournalMember, JournalOptions, OpenStore};
use crate::protocol::settings::{Settings, TICKS_TO_SUSPECT, group_hash};
use crate::protocol::time::Time;
use crate::protocol::{Outsider, Purpose};

const TIMEOUT: Duration = TICK.saturating_mul(TICKS_TO_SUSPECT);

type World = super::world::World<Journals>;

#[derive(Clone)]
pub struct Setup {
    settings: Settings,
    tuning: Tuning,
    options: JournalOptions,
    behaviour: Behaviour,
    disk: Disk,
    retain_bytes: Option<u64>,
    /// The rule that the store breaks.
    broken: Option<vcast_journal::store::Rule>,
    /// How many hosts, from the first, are its `peers`.
    seeds: usize,
}

impl Setup {
    fn new(host: Host, founders: usize, seed: u64) -> Self {
        Self {
            settings: engine::settings(host),
            tuning: Tuning::default(),
            options: JournalOptions { founders: founders as u8, durable: true, ..JournalOptions::default() },
            behaviour: Behaviour::default(),
            disk: Disk::new(seed),
            retain_bytes: None,
            broken: None,
            seeds: 0,
        }
    }

    fn store(&self, now: Time, rng: &mut Rng) -> Result<OpenStore, vcast_journal::Error> {
        let options = Options {
            retain_bytes: self.retain_bytes,
            needs_snapshots: self.options.stateful,
            broken: self.broken,
            ..Options::simulated(&self.settings.group, rng.u64(..))
        };
        if self.options.durable { self.disk.open(now, options, rng.fork()) } else { OpenStore::in_memory(options) }
    }
}

#[derive(Default)]
pub struct Journals {
    pub ledger: Ledger,
    /// Why each process has stopped that did so by itself, the latest last.
    stops: Vec<(Host, String)>,
}

impl Workload for Journals {
    type Setup = Setup;
    type Application = Application;

    fn start(&mut self, now: Time, host: Host, setup: &Setup, mut rng: Rng) -> Result<Process<Self>, String> {
        let (settings, options) = (setup.settings.clone(), setup.options);
        let (mut engine, mut seed) = (Engine::new(now, &settings, setup.tuning), [0; 32]);
        rng.fill(&mut seed);
        let settings = Settings { epoch: settings.epoch + (now - Time(0)), ..settings };
        let (hash, domain) = (group_hash(&settings.group), engine.roster.domain.clone());
        let seeds: Vec<_> = (0..setup.seeds).map(|host| address(host, 1)).collect();
        let application = if options.is_listener() {
            let purpose = match options.start {
                Start::Index(index) => Purpose::ListenerFrom(index),
                start => Purpose::Listener { with_state: start == Start::Snapshot },
            };
            let (listener, queue, inbox) = Outsider::new(Time(0), settings, purpose, &domain, None, seed);
            engine.add(hash, Box::new(listener), inbox, &seeds);
            Application::new(host, setup, queue.shared.clone(), None, rng)
        } else {
            let store = setup.store(now, &mut rng).map_err(|error| error.to_string())?;
            let handle = store.handle.clone();
            let (member, outbox, inbox) =
                JournalMember::new(Time(0), settings, options, store, None, &domain, None, seed)
                    .map_err(|refusal| refusal.to_string())?;
            engine.add(hash, Box::new(member), inbox, &seeds);
            Application::new(host, setup, outbox.shared().clone(), Some((outbox, handle)), rng)
        };
        Ok(Process { engine, application })
    }

    fn run(&mut self, now: Time, process: &mut Process<Self>) -> Outcome {
        process.application.run(now, &mut process.engine, &mut self.ledger)
    }

    fn deadline(process: &Process<Self>) -> Time {
        process.application.deadline(&process.engine)
    }

    fn has_finished(process: &Process<Self>) -> bool {
        process.application.end.is_some()
    }

    fn end(&mut self, host: Host, application: Application) {
        self.ledger.note_stable(application.id, application.stable());
        self.stops.extend(application.end.flatten().map(|cause| (host, cause)));
    }

    fn describe(application: &Application) -> String {
        application.describe()
    }
}

impl World {
    /// A quiet network of `hosts`, with no process started yet.
    fn of(hosts: usize, founders: usize, adjust: impl Fn(Host, &mut Setup)) -> Self {
        let mut setups: Vec<_> = (0..hosts).map(|host| Setup::new(host, founders, host as u64)).collect();
        for (host, setup) in setups.iter_mut().enumerate() {
            adjust(host, setup);
        }
        Self::new(Journals::default(), setups, Rng::with_seed(1))
    }

    /// Ends the process on `host`, and leaves its disk as `crash` does. A host without power is silent.
    fn strike(&mut self, host: Host, crash: Crash) {
        self.setups[host].disk.files.crash(crash);
        self.crash(host, crash == Crash::PowerCut);
    }

    /// The latest view that the application on `host` has been handed.
    fn view(&self, host: Host) -> Option<&View> {
        self.processes[host].as_ref()?.application.view.as_ref()
    }

    /// The latest view that any running application has been handed.
    fn latest_view(&self) -> Option<&View> {
        self.hosts().filter_map(|host| self.view(host)).max_by_key(|view| view.index())
    }

    fn host_named(&self, name: &str) -> Option<Host> {
        self.setups.iter().position(|setup| setup.settings.name == name)
    }

    fn leader(&self) -> Option<Host> {
        self.host_named(self.latest_view()?.leader()?.name())
    }

    /// Has the application on `host` send `count` more messages.
    fn send(&mut self, host: Host, count: u64) {
        self.with(host, |process| process.application.quota += count);
    }

    /// Whether `hosts` have been handed all that anyone has, all their messages are committed, and those that are
    /// members are the latest view.
    fn agree(&self, hosts: &[Host]) -> bool {
        let members = hosts.iter().filter(|&&host| !self.setups[host].options.is_listener()).count();
        let is_settled = |application: &Application| {
            let is_present =
                |view: &View| view.members().len() == members && (application.is_listener() || view.rank() < members);
            application.is_idle()
                && application.next_index > self.workload.ledger.last_index()
                && application.view.as_ref().is_some_and(is_present)
        };
        hosts.iter().all(|&host| {
            self.processes[host]
                .as_ref()
                .is_some_and(|process| !process.engine.has_events() && is_settled(&process.application))
        })
    }

    fn settle(&mut self, hosts: &[Host]) -> Outcome {
        self.until(&format!("{hosts:?} agree"), |world| world.agree(hosts))
            .map_err(|hang| format!("{hang}\n  stops: {:?}", self.workload.stops))
    }

    /// Judges the whole history, once every process that is running has settled.
    fn judge(&mut self) -> Outcome {
        let running: Vec<_> = self.running().map(|(_, application)| (application.id, application.stable())).collect();
        for (sender, stable) in running {
            self.workload.ledger.note_stable(sender, stable);
        }
        self.workload.ledger.check()
    }
}
