//! A node's slots, one for each group or topic, and which of them need the engine now.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::app::Wakes;
use super::app::{Cause, Domain, Fences, Inbox, Item, OwnQueue, Shared};
use super::audit::{Mark, Rule, obey, reach};
use super::coalescer::{self, Coalescer};
use super::link::Outlet;
use super::role::Role;
use super::status::{self, GroupSummary, totals};
use super::time::Time;
use vcast_wire::sealer::peek_group;

/// A slot in which the application has acted gets a turn in every cycle, for two or three of these periods.
const COOLING: Duration = Duration::from_millis(10);
/// How many notices in a row a slot may queue while others have some too.
const TURN: usize = 64;
/// With this many slots active, those in which the application is not acting send together.
const CROWD: usize = 8;

struct Slot {
    number: u32,
    hash: u32,
    name: String,
    role: Box<dyn Role>,
    /// The inbox waits here until it is put on the event queue.
    inbox: Option<Box<Inbox>>,
    /// Where the role's notices go, if not on the event queue.
    own_queue: Option<OwnQueue>,
    /// When the slot next needs a turn, or `None` while it is active.
    rests_until: Option<Time>,
    /// When to look again whether the application still acts in the slot, or `None` if it does not.
    cools_at: Option<Time>,
}

impl Slot {
    fn pop(&mut self) -> Option<Item> {
        match self.inbox.take() {
            Some(inbox) => Some(Item::Opened(self.number, inbox)),
            None if self.own_queue.is_some() => None,
            None => self.role.pop_notice().map(|notice| Item::Notice(self.number, notice)),
        }
    }

    /// Takes the wakes that are for the node. One that is for the reader of its own queue is left with that.
    #[inline]
    fn take_wakes(&mut self) -> Wakes {
        let mut wakes = self.role.take_wakes();
        if let Some(queue) = &mut self.own_queue {
            queue.has_news |= std::mem::take(&mut wakes.state);
        }
        wakes
    }

    fn is_fenced(&self) -> bool {
        self.role.app().life.fences.first() != Fences::NONE
    }

    fn has_items(&self) -> bool {
        self.inbox.is_some() || self.role.has_notices() || self.own_queue.as_ref().is_some_and(|queue| queue.has_news)
    }
}

/// Whose notices go on the event queue next.
#[derive(Default)]
struct Turn {
    /// A place in the list of active slots.
    place: usize,
    /// How many notices that slot has queued in a row.
    queued: usize,
}

#[derive(Default)]
pub struct Roster {
    pub domain: Arc<Domain>,
    /// By hash, and the newest first where a name was left and taken again.
    slots: Vec<Slot>,
    /// The slots that every cycle attends to.
    active: Vec<usize>,
    /// No resting slot is due before this.
    earliest: Time,
    activations: u64,
    added: u32,
    turn: Turn,
    /// Whether a slot has a message that waits for its causes in another group.
    fenced: bool,
    /// Whether notices have been taken since the fences were checked, which may have freed such a message.
    popped: bool,
    abandoned: bool,
    wakes: Wakes,
    /// The multicast addresses of slots that have gone.
    vacated: Vec<SocketAddr>,
    held: coalescer::Store,
}

impl Roster {
    /// `hash` is what the datagrams for the role name. A role that has no events needs no inbox.
    pub fn add(&mut self, hash: u32, name: String, role: Box<dyn Role>, inbox: impl Into<Option<Inbox>>) {
        self.insert(hash, name, role, inbox.into(), None);
    }

    /// Adds a role whose notices go to `queue`, whatever becomes of the node's events.
    pub fn add_with_queue(&mut self, hash: u32, name: String, role: Box<dyn Role>, queue: OwnQueue) {
        self.insert(hash, name, role, None, Some(queue));
    }

    fn insert(
        &mut self,
        hash: u32,
        name: String,
        role: Box<dyn Role>,
        inbox: Option<Inbox>,
        own_queue: Option<OwnQueue>,
    ) {
        self.added = self.added.wrapping_add(1);
        let (number, inbox) = (self.added, inbox.map(Box::new));
        let slot = Slot { number, hash, name, role, inbox, own_queue, rests_until: None, cools_at: None };
        self.slots.insert(self.slots.partition_point(|slot| slot.hash < hash), slot);
        self.list_active();
    }

    fn list_active(&mut self) {
        self.active.clear();
        self.active.extend((0..self.slots.len()).filter(|&index| self.slots[index].rests_until.is_none()));
    }

    #[inline]
    fn activate(&mut self, index: usize) -> &mut dyn Role {
        let slot = &mut self.slots[index];
        if slot.rests_until.take().is_some() {
            self.active.push(index);
        }
        &mut *slot.role
    }

    #[inline]
    fn find(&self, hash: u32) -> Option<usize> {
        let index = self.slots.partition_point(|slot| slot.hash < hash);
        self.slots.get(index).is_some_and(|slot| slot.hash == hash).then_some(index)
    }

    /// The name that has `hash`, if one is in use.
    pub fn name_of(&self, hash: u32) -> Option<&str> {
        self.find(hash).map(|index| &self.slots[index]).filter(|slot| !slot.role.is_done()).map(|slot| &*slot.name)
    }

    /// The role with `hash`, if it has been asked to leave and has not finished.
    pub fn leaver(&self, hash: u32) -> Option<&dyn Role> {
        let role = &*self.slots[self.find(hash)?].role;
        (role.shared().is_closed() && !role.is_done()).then_some(role)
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
        if sender.is_some_and(|index| self.slots[index].role.take_sent(to, quote)) {
            self.on_peer_closed(to);
        }
    }

    /// Tells every role that nothing listens at `address` any more.
    pub fn on_peer_closed(&mut self, address: SocketAddr) {
        for role in self.roles() {
            role.on_port_closed(address);
        }
    }

    pub fn role(&mut self, shared: &Arc<Shared>) -> Option<&mut dyn Role> {
        Some(self.activate(self.slots.iter().position(|slot| Arc::ptr_eq(slot.role.shared(), shared))?))
    }

    pub fn numbered(&mut self, number: u32) -> Option<&mut dyn Role> {
        Some(self.activate(self.slots.iter().position(|slot| slot.number == number)?))
    }

    /// Every slot, as an operator sees it. Those that rest go on resting.
    pub fn show(&self, now: Time) -> Vec<status::GroupStatus> {
        let show = |slot: &Slot| {
            let counters = totals(slot.role.shared().tally.totals().iter());
            let group =
                GroupSummary { slot: slot.number, name: slot.name.clone(), counters, ..GroupSummary::default() };
            let mut shown = status::GroupStatus { group, ..status::GroupStatus::default() };
            slot.role.show(now, &mut shown);
            shown
        };
        self.slots.iter().filter(|slot| slot.role.is_shown()).map(show).collect()
    }

    /// A member, without giving it a turn.
    #[cfg(test)]
    pub fn peek(&self, shared: &Arc<Shared>) -> Option<super::MemberProgress> {
        self.slots.iter().find(|slot| Arc::ptr_eq(slot.role.shared(), shared))?.role.progress()
    }

    /// The role with `shared`, if it is an `R`, without giving it a turn.
    #[cfg(test)]
    pub fn peek_as<R: Role>(&self, shared: &Arc<Shared>) -> Option<&R> {
        let slot = self.slots.iter().find(|slot| Arc::ptr_eq(slot.role.shared(), shared))?;
        (&*slot.role as &dyn std::any::Any).downcast_ref()
    }

    /// Every role, to be changed.
    pub fn roles(&mut self) -> impl Iterator<Item = &mut Box<dyn Role>> {
        for index in 0..self.slots.len() {
            self.activate(index);
        }
        self.slots.iter_mut().map(|slot| &mut slot.role)
    }

    /// Has each role check the absent members that it was asked about. Those that rest go on resting.
    pub fn check_absent(&mut self, has_ended: &dyn Fn(&str) -> bool) {
        for slot in &mut self.slots {
            slot.role.check_absent(has_ended);
        }
    }

    pub fn is_done(&self) -> bool {
        self.slots.iter().all(|slot| slot.role.is_done())
    }

    /// Nobody reads the events any more, so nobody would hear of an exclusion: there is no rejoining after one.
    /// The slots that are of no use without a reader leave now.
    pub fn abandon(&mut self, panicked: bool) {
        self.abandoned = true;
        for index in 0..self.slots.len() {
            if self.slots[index].own_queue.is_none() {
                self.activate(index).abandon(panicked);
            }
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned
    }

    /// Drops an item of the event queue that nobody will read.
    pub fn discard(&self, item: Item) {
        if let Item::Notice(number, notice) = item
            && let Some(slot) = self.slots.iter().find(|slot| slot.number == number)
        {
            notice.discard(slot.role.shared());
        }
    }

    pub fn advance(&mut self, now: Time) {
        let activations = self.domain.activations();
        if activations != self.activations || now >= self.earliest {
            self.activate_due(now);
            self.activations = activations;
        }
        self.lower_fences();
        for &index in &self.active {
            let role = &mut self.slots[index].role;
            if self.abandoned && role.is_dormant() {
                role.leave();
            }
            role.advance(now);
            if let Some(successor) = role.take_successor() {
                *role = successor;
            }
        }
    }

    /// Activates the slots that are due, or in which the application has acted.
    fn activate_due(&mut self, now: Time) {
        let (any_acted, mut earliest) = (self.domain.activations() != self.activations, Time::NEVER);
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            if any_acted && slot.role.shared().activity.activated_at() > self.activations {
                slot.cools_at = Some(now + COOLING);
            }
            match slot.rests_until {
                Some(due) if due > now && slot.cools_at.is_none() => earliest = earliest.min(due),
                _ => _ = self.activate(index),
            }
        }
        self.earliest = earliest;
    }

    /// Lets messages go whose causes in other groups have spread.
    fn lower_fences(&mut self) {
        (self.fenced, self.popped) = (false, false);
        for at in 0..self.active.len() {
            let slot = &self.slots[self.active[at]];
            if !slot.is_fenced() {
                continue;
            }
            let life = slot.role.app().life.clone();
            reach(Mark::Fenced);
            life.fences.lower(|cause| {
                let late = (!obey(Rule::CaptureAtSend)).then(|| Cause::capture(&cause.group));
                self.role(&cause.group).is_none_or(|role| role.has_spread(late.as_ref().unwrap_or(cause)))
            });
            self.fenced |= life.fences.first() != Fences::NONE;
        }
    }

    /// Sends what the active slots have, and lets those rest that need nothing more.
    /// Returns whether any sent new bytes of its own log.
    pub fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        let (mut sent_data, mut any_gone) = (false, false);
        let (crowded, mut coalescer) = (self.active.len() >= CROWD, Coalescer::new(out, &mut self.held));
        let mut filled_by = None;
        self.active.retain(|&index| {
            let slot = &mut self.slots[index];
            let had_room = !coalescer.out.is_full();
            let coalesces = crowded && slot.cools_at.is_none();
            sent_data |= slot.role.transmit(now, if coalesces { &mut coalescer } else { coalescer.out });
            if had_room && coalescer.out.is_full() {
                filled_by = Some(index);
            }
            if slot.cools_at.is_some_and(|at| at <= now) {
                slot.cools_at = slot.role.shared().activity.cool().then(|| now + COOLING);
            }
            self.wakes |= slot.take_wakes();
            let gone = slot.role.is_done() && !slot.has_items();
            if gone {
                any_gone = true;
                self.vacated.extend(slot.role.settings().multicast);
                slot.role.shared().activity.retire();
            }
            if !(gone || slot.cools_at.is_some() || slot.has_items() || slot.is_fenced()) {
                slot.rests_until = Some(slot.role.deadline(now)).filter(|&due| due > now);
            }
            if let Some(due) = slot.rests_until {
                self.earliest = self.earliest.min(due);
            }
            slot.rests_until.is_none()
        });
        coalescer.flush();
        // The slot that filled the outlet goes last next time, so that it cannot mute the others.
        if let Some(at) = filled_by.and_then(|index| self.active.iter().position(|&active| active == index)) {
            self.active[at..].rotate_left(1);
        }
        if any_gone {
            self.slots.retain(|slot| !slot.role.is_done() || slot.has_items());
            self.list_active();
        }
        sent_data
    }

    /// Takes a multicast address that a slot has used, and that none uses any more.
    #[inline]
    pub fn pop_vacated(&mut self) -> Option<SocketAddr> {
        while let Some(address) = self.vacated.pop() {
            if self.slots.iter().all(|slot| slot.role.settings().multicast != Some(address)) {
                return Some(address);
            }
        }
        None
    }

    /// The next item for the event queue. The slots take turns, so a busy one cannot starve another.
    pub fn pop(&mut self) -> Option<Item> {
        for _ in 0..=self.active.len() {
            let Turn { place, queued } = self.turn;
            if let Some(&index) = self.active.get(place)
                && queued < TURN
                && !self.waits_for_predecessor(index)
                && let Some(item) = self.slots[index].pop()
            {
                (self.turn.queued, self.popped) = (queued + 1, true);
                return Some(item);
            }
            self.turn = Turn { place: if place + 1 < self.active.len() { place + 1 } else { 0 }, queued: 0 };
        }
        None
    }

    /// Whether the slot at `index` is new, and one that has left the same group has yet to queue its last event.
    fn waits_for_predecessor(&self, index: usize) -> bool {
        let slot = &self.slots[index];
        let mut predecessors = self.slots[index + 1..].iter().take_while(|other| other.hash == slot.hash);
        slot.inbox.is_some() && predecessors.any(|other| other.own_queue.is_none() && other.has_items())
    }

    pub fn take_wakes(&mut self) -> Wakes {
        for &index in &self.active {
            self.wakes |= self.slots[index].take_wakes();
        }
        std::mem::take(&mut self.wakes)
    }

    /// Moves notices to the queues of the slots that have their own. Returns whether any reader has something new.
    #[inline]
    pub fn fill_own_queues(&mut self) -> bool {
        let mut has_news = false;
        for &index in &self.active {
            if let Slot { own_queue: Some(queue), role, .. } = &mut self.slots[index] {
                has_news |= queue.fill(|| role.pop_notice());
            }
        }
        has_news
    }

    pub fn deadline(&self, now: Time) -> Time {
        let active = self.active.iter().map(|&index| self.slots[index].role.deadline(now));
        active.fold(if (self.fenced && self.popped) || !self.held.is_empty() { now } else { self.earliest }, Time::min)
    }
}
