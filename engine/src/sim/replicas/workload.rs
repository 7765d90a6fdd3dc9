//! Starts the processes of a cluster, and gives them their turns.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use vcast_journal::job::Start;
use vcast_journal::store;

use super::auditor::Auditor;
use super::client::{Bell, ClientApplication, History};
use super::failure::Failure;
use super::plan::Plan;
use super::replica::ReplicaApplication;
use crate::protocol::Role;
use crate::protocol::app::{ClientPort, OwnQueue, RunnerPort};
use crate::protocol::journal::{JournalMember, JournalOptions, OpenStore};
use crate::protocol::replica::{Driver, Machine, Member, Runner};
use crate::protocol::sessions::{SessionClient, Sessions};
use crate::protocol::settings::{Settings, group_hash};
use crate::protocol::time::Time;
use crate::sim::disk::Disk;
use crate::sim::engine::{self, Engine};
use crate::sim::world::{Process, Workload};
use crate::sim::{Host, Outcome};

/// The date at which every cluster starts: the first second of 2030.
const FIRST_DATE: Duration = Duration::from_secs(1_893_456_000);
/// The library's default.
const SLOW_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Setup {
    Replica { disk: Disk, version: u32, skew: Duration },
    Client,
}

pub enum Application<M> {
    Replica(Box<ReplicaApplication<M>>),
    Client(Box<ClientApplication>, Host),
}

pub struct Service<M> {
    pub plan: Plan,
    make: Rc<dyn Fn() -> M>,
    /// Only a test of the replicas' own checks does without.
    pub auditor: Option<Auditor<M>>,
    /// By host. Those of replicas stay empty.
    pub histories: Vec<History>,
    /// How far the date has been moved on, besides the time that has passed.
    pub skipped: Duration,
    pub failure: Option<Failure>,
}

impl<M: Machine> Service<M> {
    pub fn new(plan: Plan, make: Rc<dyn Fn() -> M>) -> Self {
        let auditor = Some(Auditor::new(make.clone(), plan.limits));
        Self { plan, make, auditor, histories: Vec::new(), skipped: Duration::ZERO, failure: None }
    }

    /// The time since the Unix epoch.
    pub fn date(&self, now: Time) -> Duration {
        FIRST_DATE + self.skipped + (now - Time(0))
    }

    fn start_replica(
        &self,
        now: Time,
        engine: &mut Engine,
        settings: Settings,
        disk: &Disk,
        version: u32,
        rng: &mut Rng,
    ) -> Result<Application<M>, String> {
        let Plan { replicas, durable, session_timeout, snapshot_every, limits, .. } = self.plan;
        let name = settings.group.clone();
        let files = store::Options { needs_snapshots: true, ..store::Options::simulated(&name, rng.u64(..)) };
        let store = if durable { disk.open(now, files, rng.fork()) } else { OpenStore::in_memory(files) };
        let store = store.map_err(|error| error.to_string())?;
        let handle = store.handle.clone();
        let options = JournalOptions {
            founders: replicas as u8,
            durable,
            start: Start::Snapshot,
            stateful: true,
            version,
            ..JournalOptions::default()
        };
        let (port, engine_port) = RunnerPort::new();
        let sessions = Box::new(Sessions::new(engine_port, session_timeout, self.plan.max_sessions));
        let (domain, seed) = (&engine.roster.domain, seed(rng));
        let (mut role, outbox, inbox) =
            JournalMember::new(Time(0), settings, options, store, Some(sessions), domain, None, seed)
                .map_err(|refusal| refusal.to_string())?;
        role.set_seeds(Vec::new().into());
        let (queue, notices) = OwnQueue::new();
        engine.roster.add_with_queue(group_hash(&name), name, Box::new(role), queue);
        let runner = Runner::new(port, limits, version, snapshot_every);
        let driver = Driver::new(runner, Member::new(inbox, notices, outbox), handle);
        Ok(Application::Replica(Box::new(ReplicaApplication::new((self.make)(), driver, self.plan, now))))
    }
}

fn seed(rng: &mut Rng) -> [u8; 32] {
    std::array::from_fn(|_| rng.u8(..))
}

fn start_client(engine: &mut Engine, settings: Settings, rng: &mut Rng) -> Result<ClientApplication, String> {
    let (bell, name) = (Arc::<Bell>::default(), settings.group.clone());
    let (port, boundary) = ClientPort::new(&engine.roster.domain, settings.ring_size, bell.clone().into())
        .map_err(|error| error.to_string())?;
    let mut role = SessionClient::new(Time(0), settings, None, seed(rng), boundary);
    role.set_seeds(Vec::new().into());
    engine.roster.add(role.hash(), name, Box::new(role), None);
    Ok(ClientApplication { port, bell, is_reading: true })
}

impl<M: Machine> Workload for Service<M> {
    type Setup = Setup;
    type Application = Application<M>;

    fn start(&mut self, now: Time, host: Host, setup: &Setup, mut rng: Rng) -> Result<Process<Self>, String> {
        let Plan { ring_size, failure_timeout, tuning, .. } = self.plan;
        let mut settings = Settings {
            ring_size,
            failure_timeout,
            slow_timeout: SLOW_TIMEOUT,
            epoch: self.date(now),
            ..engine::settings(host)
        };
        self.histories.resize_with(self.histories.len().max(host + 1), History::default);
        match setup {
            Setup::Replica { disk, version, skew } => {
                settings.epoch += *skew;
                let mut engine = Engine::new(now, &settings, tuning);
                let application = self.start_replica(now, &mut engine, settings, disk, *version, &mut rng)?;
                Ok(Process { engine, application })
            }
            Setup::Client => {
                let mut engine = Engine::new(now, &Settings { multicast: None, ..settings.clone() }, tuning);
                let client = start_client(&mut engine, settings, &mut rng)?;
                Ok(Process { engine, application: Application::Client(Box::new(client), host) })
            }
        }
    }

    fn run(&mut self, now: Time, process: &mut Process<Self>) -> Outcome {
        let wakes_engine = match &mut process.application {
            Application::Client(client, host) => client.run(now, &mut self.histories[*host])?,
            Application::Replica(replica) => {
                if let Err(failure) = replica.run(now, self.auditor.as_mut()) {
                    replica.end = Some(Some(failure.to_string()));
                    self.failure.get_or_insert(failure);
                }
                replica.driver.member.take_wake()
            }
        };
        if wakes_engine {
            process.engine.ring();
        }
        Ok(())
    }

    fn deadline(process: &Process<Self>) -> Time {
        match &process.application {
            Application::Replica(replica) => replica.deadline,
            Application::Client(..) => Time::NEVER,
        }
    }
}
