//! A node's seats, one for each group or topic, and which of them need the engine now.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::app::{Cause, Domain, Fences, Inbox, Item, Shared};
use super::audit::{Mark, Rule, obey, reach};
use super::context::Wakes;
use super::link::Outlet;
use super::merger::{self, Merger};
use super::role::Role;
use super::snapshot::{self, GroupState, totals};
use super::time::Time;
use crate::wire::envelope::peek_group;

/// A seat that the application stirred is attended to in every cycle for one or two of these.
const COOLING: Duration = Duration::from_millis(10);
/// How many notices in a row a seat may queue while others have some too.
const TURN: usize = 64;
/// With this many seats active, those that are not lively send together.
const CROWD: usize = 8;

struct Seat {
    number: u32,
    hash: u32,
    name: String,
    role: Box<dyn Role>,
    /// Until it is queued.
    inbox: Option<Box<Inbox>>,
    log_bytes: u64,
    /// None while it is active.
    rests_until: Option<Time>,
    /// When it next cools, while it is lively.
    cools_at: Option<Time>,
}

impl Seat {
    fn pop(&mut self) -> Option<Item> {
        match self.inbox.take() {
            Some(inbox) => Some(Item::Opened(self.number, inbox)),
            None => self.role.pop_notice().map(|notice| Item::Notice(self.number, notice)),
        }
    }

    fn is_fenced(&mut self) -> bool {
        self.role.member().is_some_and(|member| member.current_life().fences.first() != Fences::NONE)
    }

    fn has_items(&self) -> bool {
        self.inbox.is_some() || self.role.has_notices()
    }
}

#[derive(Default)]
pub struct Roster {
    pub domain: Arc<Domain>,
    /// By hash, and the newest first where a name was left and taken again.
    seats: Vec<Seat>,
    /// The seats that every cycle attends to.
    active: Vec<usize>,
    /// No resting seat is due before this.
    earliest: Time,
    stirrings: u64,
    added: u32,
    /// The place in `active` whose notices go next, and how many have.
    turn: (usize, usize),
    /// Whether a seat waits for causes, and whether notices were taken since that was looked at.
    fenced: bool,
    popped: bool,
    abandoned: bool,
    wakes: Wakes,
    /// The multicast addresses of seats that have gone.
    vacated: Vec<SocketAddr>,
    merged: merger::Store,
}

impl Roster {
    /// `hash` is what the role's datagrams name.
    pub fn add(&mut self, hash: u32, name: String, role: Box<dyn Role>, inbox: Inbox) {
        self.added = self.added.wrapping_add(1);
        let (number, inbox) = (self.added, Some(Box::new(inbox)));
        let seat = Seat { number, hash, name, role, inbox, log_bytes: 0, rests_until: None, cools_at: None };
        self.seats.insert(self.seats.partition_point(|seat| seat.hash < hash), seat);
        self.list_active();
    }

    fn list_active(&mut self) {
        self.active.clear();
        self.active.extend((0..self.seats.len()).filter(|&index| self.seats[index].rests_until.is_none()));
    }

    #[inline]
    fn activate(&mut self, index: usize) -> &mut dyn Role {
        let seat = &mut self.seats[index];
        if seat.rests_until.take().is_some() {
            self.active.push(index);
        }
        &mut *seat.role
    }

    #[inline]
    fn find(&self, hash: u32) -> Option<usize> {
        let index = self.seats.partition_point(|seat| seat.hash < hash);
        self.seats.get(index).is_some_and(|seat| seat.hash == hash).then_some(index)
    }

    /// The name that has `hash`, if one is in use.
    pub fn name_of(&self, hash: u32) -> Option<&str> {
        self.find(hash).map(|index| &self.seats[index]).filter(|seat| !seat.role.is_done()).map(|seat| &*seat.name)
    }

    /// The role that a datagram with `hash` is for.
    #[inline]
    pub fn addressee(&mut self, hash: u32) -> Option<&mut dyn Role> {
        Some(self.activate(self.find(hash)?))
    }

    /// Takes in an ICMP "port unreachable", if it quotes a datagram that this node sent to `to`.
    /// Every role is told, because a host sends only a few such errors a second.
    pub fn on_port_closed(&mut self, to: SocketAddr, quote: &[u8]) {
        let sender = peek_group(quote).and_then(|hash| self.find(hash));
        if sender.is_some_and(|index| self.seats[index].role.take_sent(to, quote)) {
            for role in self.roles() {
                role.on_port_closed(to);
            }
        }
    }

    pub fn role(&mut self, shared: &Arc<Shared>) -> Option<&mut dyn Role> {
        Some(self.activate(self.seats.iter().position(|seat| Arc::ptr_eq(seat.role.shared(), shared))?))
    }

    pub fn numbered(&mut self, number: u32) -> Option<&mut dyn Role> {
        Some(self.activate(self.seats.iter().position(|seat| seat.number == number)?))
    }

    /// Every seat, as an operator sees it. Those that rest go on resting.
    pub fn show(&self, now: Time) -> Vec<snapshot::Seat> {
        let show = |seat: &Seat| {
            let counters = totals(seat.role.shared().tally.snapshot().iter());
            let group = GroupState { seat: seat.number, name: seat.name.clone(), counters, ..GroupState::default() };
            let mut shown = snapshot::Seat { group, ..snapshot::Seat::default() };
            seat.role.show(now, &mut shown);
            shown
        };
        self.seats.iter().map(show).collect()
    }

    /// A member, without giving it a turn.
    #[cfg(test)]
    pub fn peek(&mut self, shared: &Arc<Shared>) -> Option<&super::Participant> {
        Some(self.seats.iter_mut().find(|seat| Arc::ptr_eq(seat.role.shared(), shared))?.role.member()?)
    }

    /// Every role, to be changed.
    pub fn roles(&mut self) -> impl Iterator<Item = &mut Box<dyn Role>> {
        (0..self.seats.len()).for_each(|index| _ = self.activate(index));
        self.seats.iter_mut().map(|seat| &mut seat.role)
    }

    /// Every member of a group. Those that rest go on resting.
    pub fn members(&mut self) -> impl Iterator<Item = &mut super::Participant> {
        self.seats.iter_mut().filter_map(|seat| seat.role.member())
    }

    pub fn is_done(&self) -> bool {
        self.seats.iter().all(|seat| seat.role.is_done())
    }

    /// Nobody reads the events any more, so nobody would hear of an exclusion: there is no rejoining after one.
    /// The seats that are of no use without a reader leave now.
    pub fn abandon(&mut self, panicked: bool) {
        self.abandoned = true;
        self.roles().for_each(|role| role.abandon(panicked));
    }

    /// Drops an item of the event queue that nobody will read.
    pub fn discard(&self, item: Item) {
        if let Item::Notice(number, notice) = item
            && let Some(seat) = self.seats.iter().find(|seat| seat.number == number)
        {
            notice.discard(seat.role.shared());
        }
    }

    pub fn advance(&mut self, now: Time) {
        let stirrings = self.domain.stirrings();
        if stirrings != self.stirrings || now >= self.earliest {
            self.rouse(now);
            self.stirrings = stirrings;
        }
        self.lower_fences();
        for &index in &self.active {
            let role = &mut self.seats[index].role;
            if self.abandoned && role.is_dormant() {
                role.leave();
            }
            role.advance(now);
        }
    }

    /// Activates the seats that are due or stirred.
    fn rouse(&mut self, now: Time) {
        let (stirred, mut earliest) = (self.domain.stirrings() != self.stirrings, Time::NEVER);
        for index in 0..self.seats.len() {
            let seat = &mut self.seats[index];
            if stirred && seat.role.shared().activity.stirred_at() > self.stirrings {
                seat.cools_at = Some(now + COOLING);
            }
            match seat.rests_until {
                Some(due) if due > now && seat.cools_at.is_none() => earliest = earliest.min(due),
                _ => _ = self.activate(index),
            }
        }
        self.earliest = earliest;
    }

    /// Lets messages go whose causes in other groups have spread.
    fn lower_fences(&mut self) {
        (self.fenced, self.popped) = (false, false);
        for at in 0..self.active.len() {
            let seat = &mut self.seats[self.active[at]];
            let fenced = seat.is_fenced();
            let Some(life) = fenced.then(|| Some(seat.role.member()?.current_life().clone())).flatten() else {
                continue;
            };
            reach(Mark::Fenced);
            life.fences.lower(|cause| {
                let late = (!obey(Rule::CaptureAtSend)).then(|| Cause::capture(&cause.group));
                let member = self.role(&cause.group).and_then(Role::member);
                member.is_none_or(|member| member.has_spread(late.as_ref().unwrap_or(cause)))
            });
            self.fenced |= life.fences.first() != Fences::NONE;
        }
    }

    /// Sends what the active seats have, and lets those rest that need nothing more. Returns whether any carried a log's bytes.
    pub fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        let (mut carried_data, mut any_gone) = (false, false);
        let (crowded, mut merger) = (self.active.len() >= CROWD, Merger::new(out, &mut self.merged));
        let mut filled_by = None;
        self.active.retain(|&index| {
            let seat = &mut self.seats[index];
            let had_room = !merger.out.is_full();
            seat.role.transmit(now, if crowded && seat.cools_at.is_none() { &mut merger } else { merger.out });
            if had_room && merger.out.is_full() {
                filled_by = Some(index);
            }
            let (shared, wakes) = (seat.role.shared(), &mut self.wakes);
            let log_bytes = shared.tally.log_bytes.get();
            carried_data |= std::mem::replace(&mut seat.log_bytes, log_bytes) != log_bytes;
            if seat.cools_at.is_some_and(|at| at <= now) {
                seat.cools_at = shared.activity.cool().then(|| now + COOLING);
            }
            *wakes |= seat.role.take_wakes();
            let gone = seat.role.is_done() && !seat.has_items();
            if gone {
                any_gone = true;
                self.vacated.extend(seat.role.context().settings.multicast);
                seat.role.shared().activity.retire();
            }
            if !(gone || seat.cools_at.is_some() || seat.has_items() || seat.is_fenced()) {
                seat.rests_until = Some(seat.role.deadline(now)).filter(|&due| due > now);
            }
            seat.rests_until.inspect(|&due| self.earliest = self.earliest.min(due)).is_none()
        });
        merger.flush();
        // The seat that filled the outlet goes last next time, so that it cannot mute the others.
        if let Some(at) = filled_by.and_then(|index| self.active.iter().position(|&active| active == index)) {
            self.active[at..].rotate_left(1);
        }
        if any_gone {
            self.seats.retain(|seat| !seat.role.is_done() || seat.has_items());
            self.list_active();
        }
        carried_data
    }

    /// Takes a multicast address that a seat has used, and that none uses any more.
    #[inline]
    pub fn pop_vacated(&mut self) -> Option<SocketAddr> {
        while let Some(address) = self.vacated.pop() {
            if self.seats.iter().all(|seat| seat.role.context().settings.multicast != Some(address)) {
                return Some(address);
            }
        }
        None
    }

    /// The next item for the event queue. The seats take turns, so a busy one cannot starve another.
    pub fn pop(&mut self) -> Option<Item> {
        for _ in 0..=self.active.len() {
            let (at, count) = self.turn;
            let seat = self.active.get(at).filter(|_| count < TURN).map(|&index| &mut self.seats[index]);
            if let Some(item) = seat.and_then(Seat::pop) {
                (self.turn.1, self.popped) = (count + 1, true);
                return Some(item);
            }
            self.turn = (if at + 1 < self.active.len() { at + 1 } else { 0 }, 0);
        }
        None
    }

    pub fn take_wakes(&mut self) -> Wakes {
        self.active.iter().for_each(|&index| self.wakes |= self.seats[index].role.take_wakes());
        std::mem::take(&mut self.wakes)
    }

    pub fn deadline(&self, now: Time) -> Time {
        let active = self.active.iter().map(|&index| self.seats[index].role.deadline(now));
        active
            .fold(if (self.fenced && self.popped) || !self.merged.is_empty() { now } else { self.earliest }, Time::min)
    }
}
