//! The duty cycle, and what to do between cycles.

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use super::hub::{Command, Hub};
use super::network::{self, NodeInfo};
use crate::protocol::Participant;
use crate::protocol::app::{Inbox, Outbox, Shared};
use crate::protocol::notice::Notice;
use crate::protocol::settings::group_hash;
use crate::protocol::time::Time;
use crate::transport::{Arrival, Transport};
use crate::wire::envelope::peek_group;
use crate::{Config, Error, Join, Keyring};

/// How long after the last message the engine stays awake.
const SPIN: Duration = Duration::from_micros(60);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// One item of a node's event queue, with the number of the group that it is about.
pub enum Item {
    Opened(u32, Box<Inbox>),
    Notice(u32, Notice),
}

struct Seat {
    number: u32,
    name: String,
    hash: u32,
    participant: Participant,
    /// Until it is queued.
    inbox: Option<Box<Inbox>>,
    log_bytes: u64,
}

impl Seat {
    fn pop(&mut self) -> Option<Item> {
        match self.inbox.take() {
            Some(inbox) => Some(Item::Opened(self.number, inbox)),
            None => self.participant.pop_notice().map(|notice| Item::Notice(self.number, notice)),
        }
    }
}

/// What an engine starts with.
pub struct Parts {
    pub hub: Arc<Hub>,
    pub commands: Receiver<Command>,
    pub queue: rtrb::Producer<Item>,
    pub config: Config,
    pub keys: Option<Keyring>,
    pub seeds: Option<Vec<SocketAddr>>,
}

pub struct Engine {
    parts: Parts,
    info: NodeInfo,
    transport: Box<dyn Transport>,
    seats: Vec<Seat>,
    joins: u32,
    /// The other end of the queue, once the application has dropped its events.
    abandoned: Option<rtrb::Consumer<Item>>,
    closing: bool,
    origin: Instant,
    /// When the latest cycle ran.
    now: Time,
    awake_until: Time,
}

impl Engine {
    pub fn new(parts: Parts, transport: Box<dyn Transport>, info: NodeInfo) -> Self {
        let (origin, now) = (Instant::now(), Time(0));
        Self {
            parts,
            info,
            transport,
            seats: Vec::new(),
            joins: 0,
            abandoned: None,
            closing: false,
            origin,
            now,
            awake_until: now,
        }
    }

    fn clock(&self) -> Time {
        Time(0) + self.origin.elapsed()
    }

    pub fn join(&mut self, name: String, join: Join) -> Result<Outbox, Error> {
        if self.closing {
            return Err(Error::Closed);
        }
        if let Some(seat) = self.seats.iter().find(|seat| seat.hash == group_hash(&name) && !seat.participant.is_done())
        {
            return Err(if seat.name == name {
                Error::AlreadyJoined(name)
            } else {
                Error::NameCollision(name, seat.name.clone())
            });
        }
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let settings =
            network::settings(&self.parts.config, &self.info, &name, join, date.saturating_sub(self.origin.elapsed()));
        if let Some(group) = settings.multicast {
            self.transport.join(group.ip())?;
        }
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
        let (mut participant, outbox, inbox) = Participant::new(self.clock(), settings, self.parts.keys.clone(), seed)?;
        if let Some(seeds) = &self.parts.seeds {
            participant.set_seeds(seeds.clone());
        }
        self.joins = self.joins.wrapping_add(1);
        self.seats.push(Seat {
            number: self.joins,
            hash: group_hash(&name),
            name,
            participant,
            inbox: Some(Box::new(inbox)),
            log_bytes: 0,
        });
        Ok(outbox)
    }

    pub fn participant(&mut self, shared: &Arc<Shared>) -> Option<&mut Participant> {
        self.seats
            .iter_mut()
            .map(|seat| &mut seat.participant)
            .find(|participant| Arc::ptr_eq(participant.shared(), shared))
    }

    pub fn set_keys(&mut self, keys: Keyring) {
        self.seats.iter_mut().for_each(|seat| seat.participant.set_keys(&keys));
        self.parts.keys = Some(keys);
    }

    pub fn set_seeds(&mut self, seeds: Vec<SocketAddr>) {
        self.seats.iter_mut().for_each(|seat| seat.participant.set_seeds(seeds.clone()));
        self.parts.seeds = Some(seeds);
    }

    /// Discards events from now on, so that they hold nobody up.
    pub fn abandon(&mut self, queue: rtrb::Consumer<Item>) {
        self.abandoned = Some(queue);
    }

    /// Leaves every group.
    pub fn close(&mut self) {
        self.closing = true;
        for seat in &mut self.seats {
            seat.participant.shared().close();
            seat.participant.leave();
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closing && self.seats.iter().all(|seat| seat.participant.is_done())
    }

    pub fn since_last_cycle(&self) -> Duration {
        self.clock() - self.now
    }

    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.transport.fds()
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
        let mut carried_data = false;
        for seat in &mut self.seats {
            seat.participant.advance(self.now);
            seat.participant.transmit(self.now, &mut self.transport);
            let log_bytes = seat.participant.shared().tally.log_bytes.get();
            carried_data |= std::mem::replace(&mut seat.log_bytes, log_bytes) != log_bytes;
        }
        let mut queued = self.publish();
        let arrivals = self.receive(&mut carried_data)?;
        if arrivals > 0 {
            self.seats.iter_mut().for_each(|seat| seat.participant.advance(self.now));
            queued |= self.publish();
        }
        if carried_data {
            self.now = self.clock();
            self.awake_until = self.now + SPIN;
        }
        Ok(arrivals > 0 || queued || commanded)
    }

    fn receive(&mut self, carried_data: &mut bool) -> io::Result<usize> {
        let (seats, tally, now) = (&mut self.seats, &self.parts.hub.tally, self.now);
        let arrivals = self.transport.receive(&mut |arrival| match arrival {
            Arrival::Datagrams { from, multicast, bytes, segment } => {
                for datagram in bytes.chunks_mut(segment) {
                    let Some(hash) = peek_group(datagram) else {
                        tally.malformed.add(1);
                        continue;
                    };
                    match seats.iter_mut().find(|seat| seat.hash == hash && !seat.participant.is_done()) {
                        Some(seat) => *carried_data |= seat.participant.receive(now, from, multicast, datagram),
                        None => tally.foreign.add(1),
                    }
                }
            }
            Arrival::PortClosed(address) => seats.iter_mut().for_each(|seat| seat.participant.on_port_closed(address)),
        })?;
        tally.send_errors.add((self.transport.send_errors() - tally.send_errors.get()) as usize);
        Ok(arrivals)
    }

    /// Moves notices to the event queue, and wakes whoever waits. Returns whether there were any.
    fn publish(&mut self) -> bool {
        let Parts { hub, queue, .. } = &mut self.parts;
        let (mut count, mut state) = (0, false);
        for seat in &mut self.seats {
            while !queue.is_full()
                && let Some(item) = seat.pop()
            {
                count += u64::from(queue.push(item).is_ok());
            }
            let wakes = seat.participant.take_wakes();
            for (_, signal) in
                [(wakes.room, &hub.room), (wakes.stable, &hub.stable)].into_iter().filter(|(wake, _)| *wake)
            {
                signal.notify();
            }
            state |= wakes.state;
            // Nobody would hear of the exclusion, so there is no rejoining after it.
            if self.abandoned.is_some() && seat.participant.is_dormant() {
                seat.participant.leave();
            }
        }
        self.seats.retain(|seat| !seat.participant.is_done() || seat.participant.has_notices());
        if let Some(unread) = &mut self.abandoned {
            while unread.pop().is_ok() {}
            hub.queued.store(hub.receiver.drained.load(Relaxed), Release);
        } else if count > 0 || state {
            hub.queued.store(hub.queued.load(Relaxed) + count, Release);
            hub.events_bell.ring();
        }
        count > 0 || state
    }

    /// How long the engine can be left alone, unless a datagram or the application comes first.
    pub fn rest(&self) -> Duration {
        let deadline = self.seats.iter().map(|seat| seat.participant.deadline(self.now)).min();
        (deadline.unwrap_or(Time::NEVER) - self.clock()).min(LONGEST_SLEEP)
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
        self.transport.flush()
    }

    /// Ends the engine, and gives the application the events that are left.
    pub fn stop(mut self, outcome: io::Result<()>) {
        let hub = self.parts.hub.clone();
        for seat in &mut self.seats {
            hub.rest.lock().unwrap_or_else(PoisonError::into_inner).extend(std::iter::from_fn(|| seat.pop()));
        }
        hub.stop(outcome.err().map(|error| error.to_string()));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.parts.hub.stop(Some("the engine ended unexpectedly".to_owned()));
        self.seats.iter().for_each(|seat| seat.participant.shared().close());
    }
}
