//! The duty cycle, and what to do between cycles.

mod host;
mod monitor;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use self::host::Host;
use self::monitor::Monitor;
use super::hub::{Command, Hub};
use super::name::Name;
use super::network::{self, NodeInfo};
use crate::protocol::app::{CallQueue, Inbox, Item, Outbox};
use crate::protocol::roster::Roster;
use crate::protocol::seeds::Seeds;
use crate::protocol::settings::{Settings, group_hash};
use crate::protocol::time::Time;
use crate::protocol::topic::{Gossiper, TopicConfig, topic_hash};
use crate::protocol::{Outsider, Participant, Role, Wakes};
use crate::{Config, Error, Founders, Join, Keyring, Start};
use vcast_transport::{Arrival, Interface, SEND_RETRY, Transport};
use vcast_wire::sealer::peek_group;

/// How long after the last message the engine stays awake.
const SPIN: Duration = Duration::from_micros(60);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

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
    /// The other end of the queue, once the application has dropped its events.
    abandoned: Option<rtrb::Consumer<Item>>,
    monitor: Monitor,
    host: Host,
    closing: bool,
    origin: Instant,
    /// When the latest cycle ran.
    now: Time,
    awake_until: Time,
}

impl Engine {
    pub fn new(parts: Parts, transport: Box<dyn Transport>, info: NodeInfo) -> Self {
        let (origin, now) = (Instant::now(), Time(0));
        let mut roster = Roster::default();
        roster.domain = parts.hub.domain.clone();
        Self {
            parts,
            info,
            transport,
            roster,
            abandoned: None,
            monitor: Monitor::new(),
            host: Host::default(),
            closing: false,
            origin,
            now,
            awake_until: now,
        }
    }

    fn clock(&self) -> Time {
        Time(0) + self.origin.elapsed()
    }

    /// `take` says what the application gets of the member's sending side.
    pub fn join<T>(&mut self, name: String, join: Join, take: fn(&mut Participant, Outbox) -> T) -> Result<T, Error> {
        let (settings, seed) = self.prepare(&name, group_hash(&name), join)?;
        let (mut participant, outbox, inbox) =
            Participant::new(self.clock(), settings, &self.roster.domain, self.parts.keys.clone(), seed)?;
        self.check_reader(&participant)?;
        let taken = take(&mut participant, outbox);
        self.slot(group_hash(&name), name, Box::new(participant), inbox);
        Ok(taken)
    }

    pub fn attach(&mut self, name: String, join: Join) -> Result<Arc<CallQueue>, Error> {
        let (settings, seed) = self.prepare(&name, group_hash(&name), join)?;
        let (outsider, call_queue, inbox) =
            Outsider::new(self.clock(), settings, &self.roster.domain, self.parts.keys.clone(), seed);
        self.check_reader(&outsider)?;
        self.slot(group_hash(&name), name, Box::new(outsider), inbox);
        Ok(call_queue)
    }

    /// Publishes to a topic and, with a `start`, subscribes.
    pub fn open_topic(&mut self, name: String, start: Option<Start>) -> Result<Outbox, Error> {
        let (settings, seed) = self.prepare(&name, topic_hash(&name), Founders(1).into())?;
        let config = (settings, TopicConfig::new(&self.parts.config, start));
        let (gossiper, outbox, inbox) =
            Gossiper::new(self.clock(), config, &self.roster.domain, self.parts.keys.clone(), seed)?;
        self.slot(topic_hash(&name), name, Box::new(gossiper), inbox);
        Ok(outbox)
    }

    /// Makes sure that the node can take a slot under `name`, and hears its multicast. Returns its settings and a seed.
    fn prepare(&mut self, name: &str, hash: u32, join: Join) -> Result<(Settings, [u8; 32]), Error> {
        match self.roster.name_of(hash) {
            _ if self.closing => return Err(Error::Closed),
            Some(taken) if taken == name => return Err(Error::AlreadyJoined(name.to_owned())),
            Some(taken) => return Err(Error::NameCollision(name.to_owned(), taken.to_owned())),
            None => {}
        }
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut settings =
            network::settings(&self.parts.config, &self.info, name, join, date.saturating_sub(self.origin.elapsed()));
        settings.host_addresses = self.parts.interface.host_addresses.clone();
        if let Some(group) = settings.multicast {
            self.transport.join(group.ip())?;
        }
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
        Ok((settings, seed))
    }

    fn check_reader(&self, role: &dyn Role) -> Result<(), Error> {
        if self.abandoned.is_some() && role.needs_reader(false) { Err(Error::EventsDropped) } else { Ok(()) }
    }

    fn slot(&mut self, hash: u32, name: String, mut role: Box<dyn Role>, inbox: Inbox) {
        role.set_seeds(self.parts.seeds.clone());
        self.roster.add(hash, name, role, inbox);
    }

    pub fn set_keys(&mut self, keys: Keyring) {
        self.roster.roles().for_each(|role| role.set_keys(&keys));
        self.parts.keys = Some(keys);
    }

    pub fn set_seeds(&mut self, seeds: Seeds) {
        self.roster.roles().for_each(|role| role.set_seeds(seeds.clone()));
        self.parts.seeds = seeds;
    }

    /// Discards events from now on, so that they hold nobody up.
    pub fn abandon(&mut self, queue: rtrb::Consumer<Item>, panicked: bool) {
        self.abandoned = Some(queue);
        self.roster.abandon(panicked);
    }

    /// Leaves every group.
    pub fn close(&mut self) {
        self.closing = true;
        for role in self.roster.roles() {
            role.shared().close();
            role.leave();
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closing && self.roster.is_done()
    }

    pub fn since_last_cycle(&self) -> Duration {
        self.clock() - self.now
    }

    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.transport.fds()
    }

    /// The descriptors of a transport that has been opened since the last call.
    pub fn take_new_fds(&mut self) -> Vec<BorrowedFd<'_>> {
        if std::mem::take(&mut self.host.has_new_fds) { self.fds() } else { Vec::new() }
    }

    /// Sends what has accumulated, takes in what has arrived, and queues what can be delivered.
    /// Returns whether anything arrived or was queued.
    pub fn cycle(&mut self) -> io::Result<bool> {
        let hub = &self.parts.hub;
        hub.tally.cycles.add(1);
        let commanded = hub.has_commands.load(Relaxed) && hub.has_commands.swap(false, AcqRel);
        while commanded && let Ok(command) = self.parts.commands.try_recv() {
            command(self);
        }
        self.now = self.clock();
        self.watch();
        self.tend_host();
        self.roster.advance(self.now);
        let mut carried_data = self.roster.transmit(self.now, &mut self.transport);
        if carried_data {
            // Publishing may have to wake a thread, which the datagram should not wait for.
            self.transport.flush()?;
        }
        while let Some(group) = self.roster.pop_vacated() {
            self.transport.leave(group.ip());
        }
        let mut queued = self.publish();
        let arrivals = self.receive(&mut carried_data)?;
        if arrivals > 0 {
            self.roster.advance(self.now);
            queued |= self.publish();
        }
        if carried_data {
            self.now = self.clock();
            self.awake_until = self.now + SPIN;
        }
        Ok(arrivals > 0 || queued || commanded)
    }

    fn receive(&mut self, carried_data: &mut bool) -> io::Result<usize> {
        let (roster, tally, now) = (&mut self.roster, &self.parts.hub.tally, self.now);
        let arrivals = self.transport.receive(&mut |arrival| match arrival {
            Arrival::Datagrams { from, multicast, bytes, segment } => {
                for datagram in bytes.chunks_mut(segment) {
                    match peek_group(datagram).map(|hash| roster.addressee(hash)) {
                        Some(Some(role)) => *carried_data |= role.receive(now, from, multicast, datagram),
                        Some(None) => tally.foreign.add(1),
                        None => tally.malformed.add(1),
                    }
                }
            }
            Arrival::PortClosed { to, quote } => roster.on_port_closed(to, quote),
        })?;
        let send_errors = self.host.earlier_send_errors + self.transport.send_errors();
        tally.send_errors.add((send_errors - tally.send_errors.get()) as usize);
        Ok(arrivals)
    }

    /// Moves notices to the event queue, and wakes whoever waits. Returns whether there were any.
    fn publish(&mut self) -> bool {
        let Parts { hub, queue, .. } = &mut self.parts;
        let mut count = 0;
        while !queue.is_full()
            && let Some(item) = self.roster.pop()
        {
            count += u64::from(queue.push(item).is_ok());
        }
        let Wakes { room, stable, state } = self.roster.take_wakes();
        [(room, &hub.room), (stable, &hub.stable)]
            .iter()
            .filter(|(wake, _)| *wake)
            .for_each(|(_, signal)| signal.notify());
        if let Some(unread) = &mut self.abandoned {
            while let Ok(item) = unread.pop() {
                self.roster.discard(item);
            }
            hub.queued.store(hub.receiver.drained.load(Relaxed), Release);
        } else if count > 0 || state {
            hub.queued.store(hub.queued.load(Relaxed) + count, Release);
            hub.events_bell.ring();
        }
        count > 0 || state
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
        if self.parts.config.busy_poll || self.now < self.awake_until {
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
        hub.rest.lock().unwrap_or_else(PoisonError::into_inner).extend(std::iter::from_fn(|| self.roster.pop()));
        hub.stop(outcome.err().map(|error| error.to_string()));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.parts.hub.stop(Some("the engine ended unexpectedly".to_owned()));
        self.roster.roles().for_each(|role| role.shared().close());
    }
}
