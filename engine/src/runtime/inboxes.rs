//! Sorts a node's event queue into its groups' inboxes, and picks the one to hand over from.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::engine::Item;
use super::hub::Hub;
use crate::protocol::app::{Inbox, Next};

/// How many notices an inbox takes at once.
const CHUNK: usize = 64;

pub struct Inboxes {
    pub queue: Option<rtrb::Consumer<Item>>,
    inboxes: Vec<(u32, Box<Inbox>)>,
    /// The inbox that was handed from last, and whether that was its last event.
    current: usize,
    ended: bool,
    /// The groups that read state or a backlog. Their notices wait their turn outside the queue.
    catching_up: Vec<u32>,
    taken: u64,
}

impl Inboxes {
    pub fn new(queue: rtrb::Consumer<Item>) -> Self {
        Self { queue: Some(queue), inboxes: Vec::new(), current: 0, ended: false, catching_up: Vec::new(), taken: 0 }
    }

    /// The inbox of the event that [`next`](Self::next) returned.
    #[inline]
    pub fn current(&mut self) -> Option<&mut Inbox> {
        self.inboxes.get_mut(self.current).map(|(_, inbox)| &mut **inbox)
    }

    fn find(&self, group: u32) -> Option<usize> {
        self.inboxes.iter().position(|(number, _)| *number == group)
    }

    fn pop(&mut self, hub: &Hub) -> Option<Item> {
        let (stopped, queue) = (hub.stopped().is_some(), self.queue.as_mut()?);
        // The engine sleeps on what did not fit.
        let was_full = queue.slots() == queue.buffer().capacity();
        let item = queue
            .pop()
            .ok()
            .or_else(|| stopped.then(|| hub.rest.lock().unwrap_or_else(PoisonError::into_inner).pop_front())?);
        if was_full {
            hub.engine_bell.ring();
        }
        self.taken += u64::from(item.is_some());
        item
    }

    /// Takes notices from the queue until one is for a group that is not catching up, and returns its inbox.
    fn sort(&mut self, hub: &Hub) -> Option<usize> {
        loop {
            let (group, notice) = match self.pop(hub)? {
                Item::Opened(group, inbox) => {
                    self.inboxes.push((group, inbox));
                    continue;
                }
                Item::Notice(group, notice) => (group, notice),
            };
            let Some(index) = self.find(group) else {
                continue;
            };
            self.inboxes[index].1.accept(notice);
            if self.catching_up.contains(&group) {
                continue;
            }
            for _ in 1..CHUNK {
                let same = matches!(self.queue.as_ref()?.peek(), Ok(Item::Notice(next, _)) if *next == group);
                let Some(Item::Notice(_, notice)) = same.then(|| self.pop(hub)).flatten() else {
                    break;
                };
                self.inboxes[index].1.accept(notice);
            }
            return Some(index);
        }
    }

    fn next_from(&mut self, hub: &Hub, index: usize) -> Option<Next> {
        let (group, inbox) = self.inboxes.get_mut(index)?;
        let next = inbox.next();
        if inbox.take_wake() {
            hub.engine_bell.ring();
        }
        self.catching_up.retain(|other| other != group);
        self.ended = matches!(next, Some(Next::Left(_) | Next::Refused(_)));
        if inbox.is_catching_up() && !self.ended {
            self.catching_up.push(*group);
        }
        self.current = index;
        next
    }

    /// Frees what was handed over before, and moves on.
    pub fn next(&mut self, hub: &Hub) -> Option<Next> {
        hub.receiver.thread.store(Hub::this_thread(), Relaxed);
        hub.receiver.looks.store(hub.receiver.looks.load(Relaxed) + 1, Relaxed);
        if std::mem::take(&mut self.ended) {
            self.inboxes.swap_remove(self.current);
        }
        let in_turn = self.inboxes.get(self.current).is_some_and(|(group, _)| !self.catching_up.contains(group));
        if in_turn && let Some(next) = self.next_from(hub, self.current) {
            return Some(next);
        }
        // Groups that catch up take turns with the others, so that neither starves.
        if in_turn && let Some(next) = self.next_catching_up(hub) {
            return Some(next);
        }
        while let Some(index) = self.sort(hub) {
            if let Some(next) = self.next_from(hub, index) {
                return Some(next);
            }
        }
        let next = self.next_catching_up(hub);
        if next.is_none() {
            hub.receiver.drained.store(self.taken, Release);
        }
        next
    }

    fn next_catching_up(&mut self, hub: &Hub) -> Option<Next> {
        (0..self.catching_up.len()).find_map(|_| self.next_from(hub, self.find(*self.catching_up.first()?)?))
    }
}
