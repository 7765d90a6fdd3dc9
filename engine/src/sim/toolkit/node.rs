//! A simulated node: the engine's duty cycle over a roster, and an application with one event queue.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;

use super::GROUPS;
use super::ledger::Ledger;
use super::seat::{Part, Seat, Wish};
use crate::Collect::{All, First, Majority, Responsible};
use crate::Order;
use crate::protocol::app::{Inboxes, Item, Next, Queue, StateSource};
use crate::protocol::roster::Roster;
use crate::protocol::settings::{MemberOptions, Settings, group_hash};
use crate::protocol::time::Time;
use crate::protocol::{Outsider, Participant, Purpose, Role};
use crate::sim::application::ORDERS;
use crate::sim::network::{Arrival, Datagram, GROUP, Network};
use crate::sim::process::{Setup, Socket, Surroundings};
use crate::sim::{Draw, Host, Outcome};
use vcast_wire::sealer::peek_group;

/// An engine that asks this often in a row to run at once, and then does nothing, is spinning.
const IDLE_CYCLES: u32 = 16;
const LAG: Duration = Duration::from_micros(20);

#[derive(Clone)]
pub struct Plan {
    /// Its part in each of its groups, with the group's size and whether that has state.
    pub parts: Vec<(usize, Part, usize, bool)>,
    pub settings: Settings,
    /// The chance that it sends something when it is handed a message.
    pub chatter: f64,
    /// The longest that it takes over an event.
    pub reading: Duration,
    pub queue: usize,
    /// The chance that as a donor it keeps the writer for ever, and writes nothing.
    pub mute: f64,
}

impl Plan {
    pub fn new(host: Host, parts: Vec<(usize, Part, usize, bool)>) -> Self {
        Self {
            parts,
            settings: Setup::new(host, 1).settings,
            chatter: 0.0,
            reading: Duration::ZERO,
            queue: 4096,
            mute: 0.0,
        }
    }
}

#[derive(Default)]
struct Events {
    items: VecDeque<Item>,
    rang: bool,
}

impl Queue for Events {
    fn pop(&mut self) -> Option<Item> {
        self.items.pop_front()
    }

    fn peek(&self) -> Option<&Item> {
        self.items.front()
    }

    fn wake_engine(&mut self) {
        self.rang = true;
    }
}

pub struct Node {
    pub host: Host,
    pub plan: Plan,
    pub seats: Vec<Seat>,
    pub paused_until: Time,
    /// The application reads nothing before then.
    pub busy_until: Time,
    roster: Roster,
    events: Events,
    inboxes: Inboxes,
    dropped_events: bool,
    unwritten: Vec<StateSource>,
    born: Time,
    due: Time,
    /// Whether the application may have something to do.
    awake: bool,
    idle_cycles: u32,
    rng: Rng,
}

impl Node {
    pub fn start(host: Host, plan: Plan, around: &mut Surroundings, ledger: &mut Ledger, mut rng: Rng) -> Self {
        let (mut roster, mut seats, now) = (Roster::default(), Vec::new(), around.now);
        for &(group, part, size, stateful) in &plan.parts {
            let (mut settings, mut seed) = (plan.settings.clone(), [0; 32]);
            rng.fill(&mut seed);
            (settings.group, settings.epoch) = (GROUPS[group].into(), settings.epoch + (now - Time(0)));
            let options = MemberOptions { founders: size as u8, stateful, service: true, ..MemberOptions::default() };
            let purpose =
                if part == Part::Client { Purpose::Client } else { Purpose::Listener { with_state: stateful } };
            let (mut role, call_queue, inbox): (Box<dyn Role>, _, _) = if part == Part::Member {
                let (mut member, outbox, inbox) =
                    Participant::new(Time(0), settings, options, &roster.domain, None, seed).unwrap();
                let call_queue = member.serve(outbox);
                (Box::new(member), call_queue, inbox)
            } else {
                let (outsider, call_queue, inbox) =
                    Outsider::new(Time(0), settings, purpose, &roster.domain, None, seed);
                (Box::new(outsider), call_queue, inbox)
            };
            role.set_seeds(Vec::new().into());
            let incarnation = role.progress().map(|member| member.incarnation);
            seats.push(Seat::new(&plan.settings.name, (group, part, stateful), call_queue, incarnation, ledger));
            roster.add(group_hash(GROUPS[group]), GROUPS[group].into(), role, inbox);
        }
        while around.network.take(now, host).is_some() {}
        around.network.ports[host].listening = Some(plan.settings.address);
        let (events, inboxes) = Default::default();
        let (paused_until, busy_until, born, due) = (now, now, now, now);
        Self {
            host,
            plan,
            seats,
            paused_until,
            busy_until,
            roster,
            events,
            inboxes,
            dropped_events: false,
            unwritten: Vec::new(),
            born,
            due,
            awake: false,
            idle_cycles: 0,
            rng,
        }
    }

    pub fn wish(&mut self, now: Time, group: usize, wish: Wish) {
        self.seats.iter_mut().filter(|seat| seat.group == group).for_each(|seat| seat.wish(wish));
        (self.awake, self.busy_until) = (true, self.busy_until.max(now));
    }

    /// Plans a message or a call in one of its groups.
    pub fn wish_anything(&mut self, now: Time) {
        let (rng, seats) = (&mut self.rng, &self.seats);
        let (group, order, len) =
            (seats[rng.usize(..seats.len())].group, rng.pick(ORDERS), rng.pick(&[0, 0, 100, 1800]));
        let call =
            rng.chance(0.4).then(|| (rng.pick(&[First, Majority, All, Responsible, Responsible]), rng.chance(0.15)));
        self.wish(now, group, Wish { order, len, call });
    }

    pub fn call_everyone(&mut self, now: Time) {
        for (group, collect) in (0..GROUPS.len()).flat_map(|group| [(group, All), (group, Responsible)]) {
            self.wish(now, group, Wish { order: Order::Total, len: 0, call: Some((collect, false)) });
        }
    }

    pub fn leave(&mut self, now: Time, group: usize) {
        for seat in self.seats.iter_mut().filter(|seat| seat.group == group) {
            seat.call_queue.shared.close();
            self.roster.role(&seat.call_queue.shared).into_iter().for_each(|role| role.leave());
        }
        self.due = now;
    }

    /// Its only thread panics, and the engine runs on.
    pub fn drop_events(&mut self, now: Time) {
        self.roster.abandon(true);
        (self.inboxes, self.dropped_events, self.due) = (Inboxes::default(), true, now);
    }

    /// Does what the runtime does with events that nobody reads. The process can end once only its clients are left.
    fn discard_events(&mut self) {
        self.events.items.drain(..).for_each(|item| self.roster.discard(item));
        for seat in &mut self.seats {
            let role = self.roster.role(&seat.call_queue.shared);
            seat.has_left = seat.part == Part::Client || role.is_none_or(|role| role.is_done());
        }
        self.awake = false;
    }

    fn engine_deadline(&self, network: &Network) -> Time {
        self.due.min(network.next_arrival(self.host)) + LAG
    }

    pub fn deadline(&self, network: &Network) -> Time {
        let application = if self.awake { self.busy_until } else { Time::NEVER };
        self.engine_deadline(network).min(application).max(self.paused_until)
    }

    pub fn step(&mut self, around: &mut Surroundings, ledger: &mut Ledger) -> Outcome {
        if self.engine_deadline(&around.network) <= around.now {
            self.cycle(around);
            self.follow(ledger);
            if self.idle_cycles >= IDLE_CYCLES {
                return Err(format!("Spin: the engine of {} asks to run, and does nothing", self.host));
            }
        }
        if self.dropped_events {
            self.discard_events();
        }
        while self.awake && around.now >= self.busy_until {
            self.act(around.now, ledger)?;
        }
        Ok(())
    }

    fn follow(&mut self, ledger: &mut Ledger) {
        self.seats.iter_mut().for_each(|seat| seat.follow(self.roster.peek(&seat.call_queue.shared), ledger));
    }

    /// Handles one event, and sends what it can.
    fn act(&mut self, now: Time, ledger: &mut Ledger) -> Outcome {
        let was_full = self.events.items.len() >= self.plan.queue;
        let next = self.inboxes.next(&mut self.events);
        self.awake = next.is_some();
        let next = match next {
            Some(Next::StateRequest(source)) if self.rng.chance(self.plan.mute) => {
                self.unwritten.push(*source);
                None
            }
            other => other,
        };
        if let Some((next, inbox)) = next.zip(self.inboxes.current()) {
            let chats = matches!(next, Next::Messages | Next::Request(_)) && self.rng.chance(self.plan.chatter);
            let gives = matches!(next, Next::StateRequest(_) | Next::Writable);
            let at = self.seats.iter().position(|seat| *GROUPS[seat.group] == *inbox.group).expect("it has that seat");
            let incarnation = self.roster.peek(&self.seats[at].call_queue.shared).map(|member| member.incarnation);
            let footprints = self.seats.iter().map(Seat::footprint).collect::<Vec<_>>();
            self.seats[at].handle(now, next, inbox, incarnation, &footprints, ledger)?;
            self.events.rang |= gives;
            self.busy_until = now + self.rng.span(self.plan.reading);
            if chats {
                self.wish_anything(now);
            }
        }
        for at in 0..self.seats.len() {
            while self.seats[at].has_work() {
                let footprints: Vec<_> = self.seats.iter().map(Seat::footprint).collect();
                self.seats[at].work(now, &footprints, ledger);
                self.events.rang = true;
            }
        }
        if std::mem::take(&mut self.events.rang) || was_full {
            self.due = self.due.min(now);
        }
        Ok(())
    }

    /// The steps of the runtime's duty cycle, in its order.
    fn cycle(&mut self, around: &mut Surroundings) {
        let now = Time(around.now.0 - self.born.0);
        let mut socket = Socket { around, address: self.plan.settings.address, buffers: 256 };
        self.roster.advance(now);
        self.roster.transmit(now, &mut socket);
        let (sent, mut worked) = (socket.buffers < 256, self.publish());
        while let Some(arrival) = around.network.take(around.now, self.host) {
            worked = true;
            match arrival {
                Arrival::PortClosed { to, quote } => self.roster.on_port_closed(to, &quote),
                Arrival::Datagram(Datagram { from, to, bytes }) => {
                    let role = peek_group(&bytes).and_then(|hash| self.roster.addressee(hash));
                    role.map(|role| role.receive(now, from, to == GROUP, &mut bytes.to_vec()));
                }
            }
        }
        if worked {
            self.roster.advance(now);
            self.publish();
        }
        let deadline = if worked { now } else { self.roster.deadline(now) };
        self.due = around.now + (deadline - now);
        self.idle_cycles = if deadline <= now && !sent && !worked { self.idle_cycles + 1 } else { 0 };
    }

    fn publish(&mut self) -> bool {
        let room = self.plan.queue - self.events.items.len();
        self.events.items.extend(std::iter::from_fn(|| self.roster.pop()).take(room));
        let any = self.roster.take_wakes().state || self.plan.queue - self.events.items.len() < room;
        self.awake |= any;
        any
    }
}
