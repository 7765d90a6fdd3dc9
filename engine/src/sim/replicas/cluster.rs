//! The test kit: a user's machine and its clients, under the control of a test.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use vcast_journal::disk::Crash;
use vcast_wire::ids::MAX_MEMBERS;

use super::client::{Call, ClientApplication, History, Told};
use super::failure::Failure;
use super::faults::Faults;
use super::plan::Plan;
use super::replica::ReplicaApplication;
use super::workload::{Application, Service, Setup};
use crate::protocol::app::{Push, RequestKind, Subscription};
use crate::protocol::replica::{Machine, SessionId};
use crate::protocol::report::NoReply;
use crate::protocol::time::Time;
use crate::sim::Host;
use crate::sim::disk::Disk;
use crate::sim::world::World;

/// A wait fails after this much simulated time.
const PATIENCE: Duration = Duration::from_secs(60);

/// A client of a [`Cluster`]: one session, on a host of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client(pub(super) Host);

/// A call that a [`Client`] has made, for [`Cluster::wait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending(Client, usize);

/// Replicas of a machine and their clients, with a simulated network, disks and clock. It runs the library's own
/// protocol, on the calling thread, and the same seed and calls always give the same run.
///
/// Time passes only inside the methods that return a `Result`. Any of those fails if the machine has panicked, is not
/// deterministic, or is not restored by its snapshots. To tell, the cluster runs a few more copies of the machine.
///
/// Replicas are numbered from 0. A method that is given a replica or client that the cluster does not have panics.
pub struct Cluster<M: Machine> {
    pub(super) world: World<Service<M>>,
    pub(super) faults: Faults,
    /// How many clients there are, including those that have been killed.
    pub(super) clients: usize,
}

impl<M: Machine> Cluster<M> {
    /// Starts `replicas` voters with empty disks. `make` gives the machine in its first state.
    pub fn new(replicas: usize, seed: u64, make: impl Fn() -> M + 'static) -> Self {
        Self::with_plan(Plan::new(replicas), Rng::with_seed(seed), make)
    }

    pub(super) fn with_plan(plan: Plan, mut rng: Rng, make: impl Fn() -> M + 'static) -> Self {
        let setup = |_| Setup::Replica { disk: Disk::new(rng.u64(..)), version: 0, skew: Duration::ZERO };
        let setups = (0..plan.replicas.min(MAX_MEMBERS)).map(setup).collect();
        let (faults, world) = (Faults::new(rng.fork()), World::new(Service::new(plan, Rc::new(make)), setups, rng));
        let mut cluster = Self { world, faults, clients: 0 };
        if (1..=MAX_MEMBERS).contains(&plan.replicas) {
            cluster.start_all();
        } else {
            cluster.fail(Failure::Misuse(format!("a cluster has from 1 to {MAX_MEMBERS} replicas")));
        }
        cluster
    }

    /// Adds a client, which opens its session as time passes.
    pub fn client(&mut self) -> Client {
        let host = self.world.add_host(Setup::Client);
        self.clients += 1;
        if let Err(cause) = self.world.try_start(host) {
            self.fail(Failure::Internal(cause));
        }
        Client(host)
    }

    /// Waits until the client's session is open, and returns what the machine knows it by.
    pub fn session(&mut self, client: Client) -> Result<SessionId, Failure> {
        self.until("the session opens", |cluster| cluster.history(client).session.map(SessionId))
    }

    /// Sends a command, and waits for its reply.
    pub fn call(&mut self, client: Client, command: &[u8]) -> Result<Vec<u8>, Failure> {
        let pending = self.send(client, command);
        self.wait(pending)
    }

    /// Sends a query, and waits for its answer.
    pub fn query(&mut self, client: Client, question: &[u8]) -> Result<Vec<u8>, Failure> {
        let pending = self.send_query(client, question);
        self.wait(pending)
    }

    /// Subscribes to the feed, and waits for its snapshot. Publications then come among the [pushes](Self::pushes).
    pub fn subscribe(&mut self, client: Client) -> Result<Subscription, Failure> {
        let pending = self.request(client, RequestKind::Subscription, &[]);
        self.wait_numbered(pending).map(|(snapshot, sequence)| Subscription { sequence, snapshot })
    }

    /// Sends a command, and does not wait.
    pub fn send(&mut self, client: Client, command: &[u8]) -> Pending {
        self.request(client, RequestKind::Command, command)
    }

    /// Sends a query, and does not wait.
    pub fn send_query(&mut self, client: Client, question: &[u8]) -> Pending {
        self.request(client, RequestKind::Query, question)
    }

    /// Waits for the reply to a call.
    pub fn wait(&mut self, pending: Pending) -> Result<Vec<u8>, Failure> {
        Ok(self.wait_numbered(pending)?.0)
    }

    /// Whether a call has its reply, or is known to get none.
    pub fn has_ended(&self, Pending(client, call): Pending) -> bool {
        self.history(client).calls[call].end.is_some()
    }

    /// All that has been pushed or published to the client so far.
    pub fn pushes(&self, client: Client) -> &[Push] {
        &self.history(client).pushes
    }

    /// Closes the client's session after the calls that it has sent, and waits for that.
    pub fn close(&mut self, client: Client) -> Result<(), Failure> {
        self.begin_close(client);
        self.until("the session closes", |cluster| cluster.ending(client)).map(drop)
    }

    /// Why the client's session has ended, if the client has been told that it has.
    pub fn ending(&self, client: Client) -> Option<NoReply> {
        self.history(client).ending
    }

    /// Kills the client. The replicas close its session after their time-out.
    pub fn kill_client(&mut self, client: Client) {
        self.world.crash(client.0, true);
    }

    /// Lets `span` pass. Each simulated second costs some milliseconds.
    pub fn advance(&mut self, span: Duration) -> Result<(), Failure> {
        let end = self.world.now() + span;
        while self.step(end)? {}
        Ok(())
    }

    /// Moves every clock on by `span` at once, and [settles](Self::settle). Timers fire, but no session times out.
    pub fn skip(&mut self, span: Duration) -> Result<(), Failure> {
        self.world.workload.skipped += span;
        for host in self.world.hosts() {
            self.world.with(host, |process| {
                for role in process.engine.roster.roles() {
                    role.parts_mut().0.settings.epoch += span;
                }
                process.engine.ring();
            });
        }
        self.settle()
    }

    /// The simulated date.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.world.workload.date(self.world.now())
    }

    /// Waits until there is a leader, and then until what was under way has arrived: every replica that runs has
    /// applied all that the leader has, and so have the clients their pushes.
    pub fn settle(&mut self) -> Result<(), Failure> {
        self.leader()?;
        self.advance(self.world.workload.plan.failure_timeout / 10)?;
        let applied = |replica: &ReplicaApplication<M>| replica.driver.runner.applied();
        let target = self.running().map(applied).max().unwrap_or(0);
        let has_arrived =
            |replica: &ReplicaApplication<M>| applied(replica) >= target && replica.driver.runner.is_present();
        self.until("every replica has caught up", |cluster| cluster.running().all(has_arrived).then_some(()))
    }

    /// Waits until exactly one replica takes itself for the leader, and returns it.
    pub fn leader(&mut self) -> Result<usize, Failure> {
        self.until("there is one leader", |cluster| {
            let leads = |&host: &Host| cluster.replica(host).is_some_and(|replica| replica.driver.runner.leads());
            let mut leaders = cluster.replicas().filter(leads);
            leaders.next().filter(|_| leaders.next().is_none())
        })
    }

    /// The machine of a replica, unless that is down.
    pub fn machine(&self, replica: usize) -> Option<&M> {
        self.replica(replica).map(|replica| &replica.machine)
    }

    /// Has a replica save a snapshot, and waits for that. Replicas also do so by themselves, far more often than real ones.
    pub fn snapshot(&mut self, replica: usize) -> Result<(), Failure> {
        let newest = |cluster: &Self| cluster.replica(replica)?.driver.store.status().snapshot_index;
        let before = newest(self);
        self.with_replica(replica, |replica| replica.driver.request_snapshot());
        self.until("the snapshot is saved", |cluster| (newest(cluster) > before).then_some(()))
    }

    /// Kills a replica's process. Its disk keeps all that was written.
    pub fn kill(&mut self, replica: usize) {
        self.crash(replica, Crash::Kill);
    }

    /// Cuts the power of a replica's host. What its disk had not synced is lost or torn.
    pub fn cut_power(&mut self, replica: usize) {
        self.crash(replica, Crash::PowerCut);
    }

    /// Cuts the power of a replica's host, and gives it an empty disk.
    pub fn wipe(&mut self, replica: usize) {
        self.cut_power(replica);
        self.disk(replica).files.wipe();
    }

    /// Starts a replica that is down, from its disk.
    pub fn start(&mut self, replica: usize) {
        if let Err(cause) = self.world.try_start(replica) {
            self.fail(Failure::Internal(cause));
        }
    }

    /// Starts all replicas that are down.
    pub fn start_all(&mut self) {
        for replica in self.replicas() {
            self.start(replica);
        }
    }

    /// Kills a replica, and starts it again with this `version` of the application. All start with 0.
    pub fn upgrade(&mut self, replica: usize, version: u32) {
        self.kill(replica);
        if let Setup::Replica { version: own, .. } = &mut self.world.setups[replica] {
            *own = version;
        }
        self.start(replica);
    }

    /// Stops a replica's process for `span`.
    pub fn pause(&mut self, replica: usize, span: Duration) {
        self.world.pause(replica, span);
    }

    /// Cuts these replicas and clients off from all others, until [`heal`](Self::heal).
    pub fn partition(&mut self, replicas: &[usize], clients: &[Client]) {
        let side: Vec<_> = replicas.iter().copied().chain(clients.iter().map(|client| client.0)).collect();
        self.world.network().partition(&side);
    }

    /// Lets the seed choose faults as time passes, until [`heal`](Self::heal): kills, power cuts, pauses, partitions,
    /// lost and reordered datagrams, failing and damaged disks, and snapshots. Each ends by itself, so calls still
    /// get their replies.
    pub fn random_faults(&mut self) {
        self.begin_faults();
    }

    /// Ends all partitions and random faults. If there were random faults, it starts all replicas that are down.
    pub fn heal(&mut self) {
        self.end_faults();
        self.world.heal();
    }
}

impl<M: Machine> Cluster<M> {
    pub(super) fn replicas(&self) -> std::ops::Range<Host> {
        0..self.world.setups.len() - self.clients
    }

    pub(super) fn replica(&self, host: Host) -> Option<&ReplicaApplication<M>> {
        match &self.world.processes[host].as_ref()?.application {
            Application::Replica(replica) => Some(replica),
            Application::Client(..) => None,
        }
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &ReplicaApplication<M>> {
        self.replicas().filter_map(|host| self.replica(host))
    }

    pub(super) fn with_replica(&mut self, host: Host, change: impl FnOnce(&mut ReplicaApplication<M>)) {
        self.world.with(host, |process| {
            if let Application::Replica(replica) = &mut process.application {
                change(replica);
            }
        });
    }

    pub(super) fn with_client(&mut self, client: Client, change: impl FnOnce(&mut ClientApplication)) {
        self.world.with(client.0, |process| {
            if let Application::Client(client, _) = &mut process.application {
                change(client);
            }
        });
    }

    pub(super) fn begin_close(&mut self, client: Client) {
        self.world.with(client.0, |process| {
            if let Application::Client(client, _) = &process.application {
                process.engine.leave(&client.port.requests.state.shared);
            }
        });
    }

    pub(super) fn history(&self, client: Client) -> &History {
        &self.world.workload.histories[client.0]
    }

    pub(super) fn disk(&self, replica: Host) -> &Disk {
        match &self.world.setups[replica] {
            Setup::Replica { disk, .. } => disk,
            Setup::Client => panic!("the cluster has no replica {replica}"),
        }
    }

    pub(super) fn crash(&mut self, replica: Host, crash: Crash) {
        self.disk(replica).files.crash(crash);
        self.world.crash(replica, crash == Crash::PowerCut);
    }

    /// Makes the next step fail.
    pub(super) fn fail(&mut self, failure: Failure) {
        self.world.workload.failure.get_or_insert(failure);
    }

    pub(super) fn request(&mut self, client: Client, kind: RequestKind, bytes: &[u8]) -> Pending {
        let (start, workload) = (self.world.now(), &mut self.world.workload);
        let calls = &mut workload.histories[client.0].calls;
        calls.push(Call { kind, request: bytes.to_vec(), start, end: None });
        let (pending, max) = (Pending(client, calls.len() - 1), workload.plan.ring_size / 2);
        if bytes.len() > max {
            self.fail(Failure::Misuse(format!("a call of {} bytes is over the limit of {max}", bytes.len())));
        }
        self.with_client(client, |_| {});
        pending
    }

    fn wait_numbered(&mut self, Pending(client, place): Pending) -> Result<(Vec<u8>, u64), Failure> {
        let (_, told) = self.until("the reply comes", |cluster| cluster.history(client).calls[place].end.clone())?;
        let call = &self.history(client).calls[place];
        if let Some(auditor) = self.world.workload.auditor.as_ref().filter(|_| call.kind == RequestKind::Query) {
            auditor.compare_answers(&call.request)?;
        }
        match told {
            Told::Reply(bytes, sequence) => Ok((bytes, sequence)),
            Told::NoReply(fate, cause) => Err(Failure::NoReply { fate, cause }),
        }
    }

    /// Lets time pass until `find` finds something.
    pub(super) fn until<T>(&mut self, what: &str, find: impl Fn(&Self) -> Option<T>) -> Result<T, Failure> {
        let end = self.world.now() + PATIENCE;
        loop {
            if let Some(failure) = self.world.workload.failure.take() {
                return Err(failure);
            }
            if let Some(found) = find(self) {
                return Ok(found);
            }
            if !self.step(end)? {
                return Err(Failure::TimedOut(what.to_owned()));
            }
        }
    }

    /// Runs one process or fault. Returns false if none is due by `end`, which is then the time.
    fn step(&mut self, end: Time) -> Result<bool, Failure> {
        let fault_due = self.faults.deadline();
        let host = self.world.step(end.min(fault_due)).map_err(Failure::Internal)?;
        if let Some(host) = host {
            self.check_replica(host);
        } else if fault_due <= end {
            self.run_fault();
        }
        self.world.workload.failure.take().map_or(Ok(host.is_some() || fault_due <= end), Err)
    }

    /// Ends the process of a replica that has stopped.
    fn check_replica(&mut self, host: Host) {
        let Some(cause) = self.replica(host).and_then(|replica| replica.end.clone()) else { return };
        self.kill(host);
        if self.excuse_stop(host) {
            return;
        }
        match cause {
            Some(cause) => self.fail(Failure::Internal(format!("replica {host} stopped: {cause}"))),
            // Only a rolling restart makes a replica leave.
            None => self.start(host),
        }
    }
}

impl<M: Machine> std::fmt::Debug for Cluster<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cluster").field("replicas", &self.replicas().len()).finish_non_exhaustive()
    }
}
