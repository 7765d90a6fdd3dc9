//! Runs the duty cycle on a real transport and clock, and decides what to do between cycles.

mod adapters;
mod host;
mod journal;
mod monitor;
mod spin;

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::mpsc::Receiver;
use std::time::{Duration, SystemTime};

use self::adapters::Events;
use self::host::Host;
pub use self::journal::NewStore;
use self::monitor::Monitor;
use self::spin::Spin;
use super::credentials::NodeKeys;
use super::hub::{Command, Hub};
use super::name::Name;
use super::network::{self, NodeInfo};
use crate::protocol::app::{CallQueue, ClientBoundary, Inbox, Item, Outbox};
use crate::protocol::cycle::Work;
use crate::protocol::roster::Roster;
use crate::protocol::seeds::Seeds;
use crate::protocol::sessions::SessionClient;
use crate::protocol::settings::{Settings, group_hash};
use crate::protocol::time::Time;
use crate::protocol::topic::{Gossiper, TopicConfig, topic_hash};
use crate::protocol::{Errand, Inquirer, Outcome, Outsider, Participant, Purpose, Role, cycle};
use crate::user_key::UserKey;
use crate::{Config, Error, Join, Keyring, Start};
use nix::time::{ClockId, clock_gettime};
use vcast_sync::lock;
use vcast_transport::{Interface, SEND_RETRY, Transport};

pub const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// What an engine starts with.
pub struct Parts {
    pub hub: Arc<Hub>,
    pub commands: Receiver<Command>,
    pub queue: rtrb::Producer<Item>,
    pub config: Config,
    pub keys: Option<Keyring>,
    pub name: Name,
    pub interface: Interface,
    pub seeds: Seeds,
}

pub struct Engine {
    parts: Parts,
    info: NodeInfo,
    transport: Box<dyn Transport>,
    pub roster: Roster,
    monitor: Monitor,
    host: Host,
    closing: bool,
    /// When the latest cycle ran.
    now: Time,
    spin: Spin,
}

impl Engine {
    pub fn new(parts: Parts, transport: Box<dyn Transport>, info: NodeInfo) -> Self {
        let mut roster = Roster::default();
        roster.domain = parts.hub.domain.clone();
        Self {
            parts,
            info,
            transport,
            roster,
            monitor: Monitor::new(),
            host: Host::default(),
            closing: false,
            now: Time(0),
            spin: Spin::default(),
        }
    }

    fn clock(&self) -> Time {
        self.parts.hub.clock()
    }

    /// `take` says what the application gets of the member's sending side.
    pub fn join<T>(&mut self, name: String, join: Join, take: fn(&mut Participant, Outbox) -> T) -> Result<T, Error> {
        let (settings, seed) = self.prepare(&name, group_hash(&name))?;
        let options = network::member_options(&self.parts.config, join);
        let (mut participant, outbox, inbox) =
            Participant::new(self.clock(), settings, options, &self.roster.domain, self.parts.keys.clone(), seed)?;
        self.check_reader(&participant)?;
        let taken = take(&mut participant, outbox);
        self.slot(group_hash(&name), name, Box::new(participant), inbox)?;
        Ok(taken)
    }

    pub fn attach(&mut self, name: String, purpose: Purpose) -> Result<Arc<CallQueue>, Error> {
        let (settings, seed) = self.prepare(&name, group_hash(&name))?;
        let (outsider, call_queue, inbox) =
            Outsider::new(self.clock(), settings, purpose, &self.roster.domain, self.parts.keys.clone(), seed);
        self.check_reader(&outsider)?;
        self.slot(group_hash(&name), name, Box::new(outsider), inbox)?;
        Ok(call_queue)
    }

    /// Starts a session with the replicas of `name`. It joins no multicast address, which would bring the whole journal.
    pub fn open_session(&mut self, name: String, boundary: ClientBoundary) -> Result<(), Error> {
        let (settings, seed) = self.settings_for(&name)?;
        let multicast = settings.multicast;
        let mut client = SessionClient::new(self.clock(), settings, self.parts.keys.clone(), seed, boundary);
        while self.roster.name_of(client.hash()).is_some() {
            client.rehash();
        }
        self.slot_without_traffic(client.hash(), name, Box::new(client), multicast)
    }

    /// Starts to list the group `name`, or to evict a member of it.
    pub fn inquire(&mut self, name: String, errand: Errand) -> Result<Outcome, Error> {
        let (settings, seed) = self.settings_for(&name)?;
        let (address, multicast, keys) = (self.info.local_address, settings.multicast, self.parts.keys.clone());
        let inquirer = Inquirer::new(self.clock(), settings, address, errand.clone(), &self.roster.domain, keys, seed);
        if self.roster.name_of(inquirer.hash()).is_some() {
            // The random hash would take another slot's datagrams.
            return self.inquire(name, errand);
        }
        let outcome = inquirer.outcome();
        self.slot_without_traffic(inquirer.hash(), name, Box::new(inquirer), multicast)?;
        Ok(outcome)
    }

    /// The host's monotonic clock at time 0, if the node's key confines its peers to this host and this boot.
    fn host_clock(&self) -> Option<Duration> {
        UserKey::for_node(&self.parts.config, &self.parts.interface)?;
        let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).ok()?);
        now.checked_sub(self.clock() - Time(0))
    }

    /// Publishes to a topic and, with a `start`, subscribes.
    pub fn open_topic(&mut self, name: String, start: Option<Start>) -> Result<Outbox, Error> {
        let (settings, seed) = self.prepare(&name, topic_hash(&name))?;
        let config = (
            settings,
            TopicConfig { host_clock: self.host_clock(), ..network::topic_config(&self.parts.config, start) },
        );
        let (gossiper, outbox, inbox) =
            Gossiper::new(self.clock(), config, &self.roster.domain, self.parts.keys.clone(), seed)?;
        self.slot(topic_hash(&name), name, Box::new(gossiper), inbox)?;
        Ok(outbox)
    }

    /// Makes sure that the node can take a slot under `name`. Returns its settings and a seed.
    fn prepare(&self, name: &str, hash: u32) -> Result<(Settings, [u8; 32]), Error> {
        match self.roster.name_of(hash) {
            Some(taken) if !self.closing && taken == name => Err(Error::AlreadyJoined(name.to_owned())),
            Some(taken) if !self.closing => Err(Error::NameCollision(name.to_owned(), taken.to_owned())),
            _ => self.settings_for(name),
        }
    }

    /// The settings and a seed for a new role.
    fn settings_for(&self, name: &str) -> Result<(Settings, [u8; 32]), Error> {
        if self.closing {
            return Err(Error::Closed);
        }
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut settings =
            network::settings(&self.parts.config, &self.info, name, date.saturating_sub(self.clock() - Time(0)));
        settings.host_addresses = self.parts.interface.host_addresses.clone();
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
        Ok((settings, seed))
    }

    fn check_reader(&self, role: &dyn Role) -> Result<(), Error> {
        if self.roster.is_abandoned() && role.needs_reader(false) { Err(Error::EventsDropped) } else { Ok(()) }
    }

    /// Joins the role's multicast address and gives the role a slot. Only the end of a slot leaves that address.
    fn slot(&mut self, hash: u32, name: String, mut role: Box<dyn Role>, inbox: Inbox) -> Result<(), Error> {
        self.connect(&mut *role)?;
        self.roster.add(hash, name, role, inbox);
        Ok(())
    }

    /// Lets a role that is about to get its slot find the others.
    fn connect(&mut self, role: &mut dyn Role) -> Result<(), Error> {
        if let Some(group) = role.settings().multicast {
            self.transport.join(group.ip())?;
        }
        role.set_seeds(self.parts.seeds.clone());
        Ok(())
    }

    /// Gives a slot to a role that has no events, and that sends to the group's `multicast` address but need not hear it.
    fn slot_without_traffic(
        &mut self,
        hash: u32,
        name: String,
        mut role: Box<dyn Role>,
        multicast: Option<SocketAddr>,
    ) -> Result<(), Error> {
        // Linux keeps a datagram with a hop limit of 0 on the host only if the host has joined its address.
        if let Some(group) = multicast
            && self.parts.config.ttl == 0
        {
            self.transport.join(group.ip())?;
            role.parts_mut().0.settings.multicast = multicast;
        }
        role.set_seeds(self.parts.seeds.clone());
        self.roster.add(hash, name, role, None);
        Ok(())
    }

    pub fn set_keys(&mut self, keys: Keyring) {
        for role in self.roster.roles() {
            role.set_keys(&keys);
        }
        self.transport.set_credentials(Box::new(NodeKeys(Some(keys.clone()))));
        self.parts.keys = Some(keys);
    }

    pub fn set_seeds(&mut self, seeds: Seeds) {
        for role in self.roster.roles() {
            role.set_seeds(seeds.clone());
        }
        self.parts.seeds = seeds;
    }

    /// Discards events from now on, so that they hold nobody up.
    pub fn abandon(&mut self, mut unread: rtrb::Consumer<Item>, panicked: bool) {
        self.roster.abandon(panicked);
        while let Ok(item) = unread.pop() {
            self.roster.discard(item);
        }
        let hub = &self.parts.hub;
        hub.queued.store(hub.receiver.drained.load(Relaxed), Release);
    }

    /// Leaves every group as a node whose application has panicked.
    pub fn fail(&mut self) {
        for role in self.roster.roles() {
            role.shared().close();
            role.fail();
        }
    }

    /// Leaves every group.
    pub fn close(&mut self) {
        self.closing = true;
        for role in self.roster.roles() {
            role.shared().close();
            role.close();
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closing && self.roster.is_done()
    }

    /// When the latest cycle ran.
    pub fn now(&self) -> Time {
        self.now
    }

    pub fn since_last_cycle(&self) -> Duration {
        self.clock() - self.now
    }

    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.transport.fds()
    }

    /// Must come between a cycle and any thread's sleep on those descriptors.
    pub fn arm(&mut self) {
        self.transport.arm();
    }

    /// The descriptors of a transport that has been opened since the last call.
    pub fn take_new_fds(&mut self) -> Vec<BorrowedFd<'_>> {
        if std::mem::take(&mut self.host.has_new_fds) { self.fds() } else { Vec::new() }
    }

    /// Runs the commands that wait, and one duty cycle. Returns whether the next must follow at once.
    pub fn cycle(&mut self) -> io::Result<bool> {
        let commanded = self.attend();
        Ok(self.exchange()?.needs_another_cycle() || commanded)
    }

    /// Does what only the engine's own thread may: commands, the counters file, and the care of the host.
    /// Returns whether there were commands.
    pub fn attend(&mut self) -> bool {
        let hub = &self.parts.hub;
        let commanded = hub.has_commands.load(Relaxed) && hub.has_commands.swap(false, AcqRel);
        while commanded && let Ok(command) = self.parts.commands.try_recv() {
            command(self);
        }
        self.now = self.clock();
        self.watch();
        self.tend_host();
        commanded
    }

    /// Runs one duty cycle on any thread, without [`attend`](Self::attend).
    pub fn cycle_as_stand_in(&mut self) -> io::Result<Work> {
        self.now = self.clock();
        self.exchange()
    }

    /// The same, but receives nothing.
    pub fn send_as_stand_in(&mut self) -> io::Result<Work> {
        self.now = self.clock();
        let Parts { hub, queue, .. } = &mut self.parts;
        let events = &mut Events { queue, hub };
        let work = cycle::respond(&mut self.roster, self.now, &mut self.transport, events, Work::default())?;
        self.account(work);
        Ok(work)
    }

    /// Runs one duty cycle. The clock has just been read.
    pub fn exchange(&mut self) -> io::Result<Work> {
        let Parts { hub, queue, .. } = &mut self.parts;
        let work = cycle::run(&mut self.roster, self.now, &mut self.transport, &mut Events { queue, hub })?;
        self.account(work);
        Ok(work)
    }

    #[inline]
    fn account(&mut self, work: Work) {
        let hub = &self.parts.hub;
        hub.tally.cycles.add(1);
        let pulse = self.now.0 >> 20;
        if hub.pulse.load(Relaxed) != pulse {
            hub.pulse.store(pulse, Relaxed);
        }
        let send_errors = self.host.earlier_send_errors + self.transport.send_errors();
        hub.tally.send_errors.add((send_errors - hub.tally.send_errors.get()) as usize);
        hub.tally.malformed.add(work.malformed);
        hub.tally.foreign.add(work.foreign);
        if work.sent_data || work.received_data {
            self.now = hub.clock();
            self.spin.note(self.now, work.sent_data, if work.received_data { work.datagrams } else { 0 });
        }
    }

    /// Whether whoever runs the engine should go on doing so, although the latest cycle found nothing.
    pub fn stays_awake(&self) -> bool {
        self.polls_busily() || self.spin.lasts(self.now)
    }

    /// Watches shared memory for the answer to what has just been sent, as long as such answers come at once.
    /// Returns whether something has arrived. A yield and an empty cycle would each take longer than that hop.
    pub fn watch_for_answer(&mut self) -> bool {
        let Some(until) = self.transport.peek_shared().and_then(|_| self.spin.begin_watch()) else { return false };
        let mut has_arrived = false;
        while !has_arrived && self.clock() < until {
            std::hint::spin_loop();
            has_arrived = self.transport.peek_shared() == Some(true);
        }
        self.spin.end_watch(has_arrived);
        has_arrived
    }

    pub fn polls_busily(&self) -> bool {
        self.parts.config.busy_poll
    }

    /// When bytes of a log were last sent or received.
    pub fn last_message(&self) -> Time {
        self.spin.last_message
    }

    /// Whether only the engine's own thread can go on: it closes, or it waits for room in the transport.
    pub fn needs_own_thread(&self) -> bool {
        self.closing || self.transport.is_full()
    }

    /// When the next cycle is due, unless a datagram or the application comes first.
    pub fn deadline(&self) -> Time {
        self.roster.deadline(self.now)
    }

    /// How long the engine can be left alone, unless a datagram or the application comes first.
    pub fn rest(&self) -> Duration {
        let (deadline, now) = (self.roster.deadline(self.now), self.clock());
        // While the transport is full, what waits to be sent is always due, and cannot go.
        let rest = if self.transport.is_full() { SEND_RETRY } else { (deadline - now).min(LONGEST_SLEEP) };
        self.monitor.expected.set(now + rest);
        rest
    }

    /// Runs a cycle. If that finds nothing, and `done` is false, it pauses for at most `limit`.
    pub fn turn(&mut self, limit: Duration, done: &mut dyn FnMut() -> bool) -> io::Result<()> {
        if self.cycle()? || limit.is_zero() {
            return Ok(());
        }
        if self.stays_awake() {
            // Without a core of its own, a spinner may be keeping out the thread that it waits for.
            match self.parts.config.pin {
                Some(_) => std::hint::spin_loop(),
                None => std::thread::yield_now(),
            }
            return Ok(());
        }
        self.parts.hub.engine_bell.arm();
        let slept = self.cycle().and_then(|worked| {
            let rest = self.rest().min(limit);
            if worked || rest.is_zero() || self.is_closed() || done() {
                return Ok(());
            }
            self.parts.hub.tally.sleeps.add(1);
            self.transport.wait(rest)
        });
        self.parts.hub.engine_bell.disarm();
        slept
    }

    /// Runs until every group has been left, after a [`close`](Self::close).
    pub fn run(&mut self) -> io::Result<()> {
        while !self.is_closed() {
            self.turn(LONGEST_SLEEP, &mut || false)?;
        }
        self.finish()
    }

    /// Sends what is still queued.
    pub fn finish(&mut self) -> io::Result<()> {
        self.transport.flush()?;
        while self.transport.is_full() {
            std::thread::sleep(SEND_RETRY);
            self.transport.flush()?;
        }
        Ok(())
    }

    /// Ends the engine, and gives the application the events that are left.
    pub fn stop(mut self, outcome: io::Result<()>) {
        let hub = self.parts.hub.clone();
        lock(&hub.rest).extend(std::iter::from_fn(|| self.roster.pop()));
        hub.stop(outcome.err().map(|error| error.to_string()));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.parts.hub.stop(Some("the engine ended unexpectedly".to_owned()));
        for role in self.roster.roles() {
            role.shared().close();
        }
    }
}
