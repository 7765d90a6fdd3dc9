//! A simulated engine. It does in virtual time what the runtime does around the duty cycle.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::network::{GROUP, Network, address};
use super::socket::Socket;
use super::{Host, TICK};
use crate::protocol::Role;
use crate::protocol::app::{Inbox, Inboxes, Item, Next, Queue, Shared, Wakes};
use crate::protocol::cycle::{self, EventQueue};
use crate::protocol::roster::Roster;
use crate::protocol::settings::{Settings, TICKS_TO_SUSPECT};
use crate::protocol::time::Time;

/// An engine that asks this often in a row to run at once, and then does nothing, is spinning.
const MAX_IDLE_CYCLES: u32 = 16;
/// So is one that runs this many cycles in a row while no time passes.
const MAX_CYCLES_AT_ONCE: u32 = 1000;

/// The settings of a node on `host`, with small rings and short time-outs.
pub fn settings(host: Host) -> Settings {
    Settings {
        group: "g".into(),
        name: format!("n{host:03}"),
        address: address(host, 1),
        host_addresses: Default::default(),
        advertised: false,
        multicast: Some(GROUP),
        buffer: 1 << 20,
        max_datagram: 1472,
        ring_size: 4096,
        order_log_size: 4096,
        backlog: 1 << 20,
        failure_timeout: TICKS_TO_SUSPECT * TICK,
        slow_timeout: 40 * TICK,
        token_priority: 0,
        user_key: false,
        epoch: Duration::from_secs(1),
    }
}

/// How an engine is scheduled, and how much its transport and its event queue take.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// How long the engine takes to wake. What arrives meanwhile makes one batch.
    pub lag: Duration,
    /// Whether the application gets a turn after each cycle. Otherwise it gets one when the engine goes to sleep.
    pub interleaved: bool,
    /// How many bursts the transport takes in one cycle.
    pub bursts: usize,
    /// How many items the event queue holds.
    pub queue: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { lag: TICK / 200, interleaved: false, bursts: 256, queue: 4096 }
    }
}

/// Both ends of the event queue, and the bells that each side rings for the other.
#[derive(Default)]
struct Events {
    items: VecDeque<Item>,
    capacity: usize,
    /// Whether the application has been woken, and has not run out of events since.
    is_readable: bool,
    has_room: bool,
    wakes_engine: bool,
}

impl EventQueue for Events {
    fn is_full(&self) -> bool {
        self.items.len() >= self.capacity
    }

    fn push(&mut self, item: Item) {
        self.items.push_back(item);
    }

    fn wake(&mut self, wakes: Wakes, pushed: u64) {
        self.is_readable |= pushed > 0 || wakes.state;
        self.has_room |= wakes.room;
    }
}

impl Queue for Events {
    fn pop(&mut self) -> Option<Item> {
        self.wakes_engine |= self.is_full();
        self.items.pop_front()
    }

    fn peek(&self) -> Option<&Item> {
        self.items.front()
    }

    fn wake_engine(&mut self) {
        self.wakes_engine = true;
    }
}

pub struct Engine {
    pub roster: Roster,
    pub(super) tuning: Tuning,
    pub(super) address: SocketAddr,
    receive_buffer: usize,
    groups: Vec<SocketAddr>,
    events: Events,
    inboxes: Inboxes,
    /// When the engine started. Its roles have a clock of their own, which starts there.
    born: Time,
    /// The world's time, as of the latest turn of this process.
    now: Time,
    /// When the engine wants to run, unless a datagram comes first.
    due: Time,
    /// Whether its latest cycle needs another at once.
    pub(super) is_awake: bool,
    idle_cycles: u32,
    cycles_at_once: u32,
}

impl Engine {
    /// An engine with no role yet, whose socket has the address and the buffer of `settings`.
    pub fn new(now: Time, settings: &Settings, tuning: Tuning) -> Self {
        Self {
            roster: Roster::default(),
            tuning,
            address: settings.address,
            receive_buffer: settings.buffer,
            groups: settings.multicast.into_iter().collect(),
            events: Events { capacity: tuning.queue, ..Events::default() },
            inboxes: Inboxes::default(),
            born: now,
            now,
            due: now,
            is_awake: false,
            idle_cycles: 0,
            cycles_at_once: 0,
        }
    }

    /// Adds a role that was made at time 0. `hash` is what its datagrams name.
    pub fn add(&mut self, hash: u32, mut role: Box<dyn Role>, inbox: Inbox, seeds: &[SocketAddr]) {
        role.set_seeds(seeds.to_vec().into());
        self.roster.add(hash, inbox.group.to_string(), role, inbox);
    }

    /// The time as its roles see it.
    pub fn clock(&self) -> Time {
        Time(0) + (self.now - self.born)
    }

    /// Makes the engine run soon.
    pub fn ring(&mut self) {
        self.due = self.due.min(self.now);
    }

    /// Has the role with `shared` leave, if it is still there.
    pub fn leave(&mut self, shared: &Arc<Shared>) {
        shared.close();
        if let Some(role) = self.roster.role(shared) {
            role.leave();
        }
        self.ring();
    }

    /// Has the member with `shared` refound its group, if it has no quorum.
    pub fn force(&mut self, shared: &Arc<Shared>) {
        if let Some(role) = self.roster.role(shared) {
            role.force(None);
        }
        self.ring();
    }

    /// Drops the application's end of the event queue, as a panic of its receiving thread does.
    pub fn drop_events(&mut self) {
        self.inboxes = Inboxes::default();
        self.roster.abandon(true);
        for item in self.events.items.drain(..) {
            self.roster.discard(item);
        }
        self.ring();
    }

    /// Whether the application has been woken to read, and has not run out of events since.
    pub fn has_events(&self) -> bool {
        self.events.is_readable && !self.roster.is_abandoned()
    }

    /// Whether the writers that wait for room have been woken since the last call.
    pub fn take_room(&mut self) -> bool {
        std::mem::take(&mut self.events.has_room)
    }

    /// Frees what the application was handed before, and hands it the next event.
    pub fn next_event(&mut self) -> Option<Next> {
        let next = self.inboxes.next(&mut self.events);
        self.events.is_readable = next.is_some();
        if std::mem::take(&mut self.events.wakes_engine) {
            self.ring();
        }
        next
    }

    /// The inbox of the latest event.
    pub fn inbox(&mut self) -> &mut Inbox {
        self.inboxes.current().expect("an event has its inbox")
    }

    /// When the engine next runs, if the next datagram comes at `arrival`.
    pub(super) fn deadline(&self, arrival: Time) -> Time {
        if self.is_awake { self.now } else { self.due.min(arrival) + self.tuning.lag }
    }

    /// Runs one duty cycle. Returns whether it sent anything.
    pub(super) fn cycle(&mut self, host: Host, network: &mut Network, buffer: &mut [u8]) -> Result<bool, String> {
        let clock = self.clock();
        let mut socket = Socket {
            now: self.now,
            network,
            buffer,
            host,
            address: self.address,
            groups: &mut self.groups,
            bursts_left: self.tuning.bursts,
            receive_buffer: self.receive_buffer,
        };
        let work = cycle::run(&mut self.roster, clock, &mut socket, &mut self.events);
        self.is_awake = work.map_err(|error| error.to_string())?.needs_another_cycle();
        let has_sent = socket.bursts_left < self.tuning.bursts;
        let rest = if self.is_awake { Duration::ZERO } else { self.roster.deadline(clock) - clock };
        self.due = self.now + rest;

        let is_idle = rest.is_zero() && !has_sent && !self.is_awake;
        self.idle_cycles = if is_idle { self.idle_cycles + 1 } else { 0 };
        self.cycles_at_once = if rest.is_zero() { self.cycles_at_once + 1 } else { 0 };
        if self.idle_cycles >= MAX_IDLE_CYCLES {
            return Err(format!("Spin: the engine of {host} asks to run, and does nothing"));
        }
        if self.cycles_at_once > MAX_CYCLES_AT_ONCE {
            return Err(format!("Spin: the engine of {host} never rests"));
        }
        Ok(has_sent)
    }

    /// Moves the engine's clock on to `now`.
    pub(super) fn set_time(&mut self, now: Time) {
        if now > self.now {
            (self.now, self.cycles_at_once) = (now, 0);
        }
    }
}
