//! The application's end of a node's event queue.

use std::sync::atomic::Ordering::{Relaxed, Release};

use vcast_sync::lock;

use super::hub::Hub;
use crate::protocol::app::{Inbox, Inboxes, Item, Next, Queue};

pub struct Receiver {
    pub queue: Option<rtrb::Consumer<Item>>,
    inboxes: Inboxes,
    taken: u64,
}

struct Taking<'a> {
    hub: &'a Hub,
    queue: &'a mut rtrb::Consumer<Item>,
    taken: &'a mut u64,
}

impl Queue for Taking<'_> {
    fn pop(&mut self) -> Option<Item> {
        let (hub, queue) = (self.hub, &mut *self.queue);
        let stopped = hub.stopped().is_some();
        let item = match queue.pop() {
            Ok(item) => Some(item),
            Err(_) if stopped => lock(&hub.rest).pop_front(),
            Err(_) => None,
        };
        // The engine sleeps on what did not fit. It may have filled the queue at any time up to the pop.
        if queue.slots() + 1 >= queue.buffer().capacity() {
            hub.engine_bell.ring();
        }
        *self.taken += u64::from(item.is_some());
        item
    }

    fn peek(&self) -> Option<&Item> {
        self.queue.peek().ok()
    }

    fn wake_engine(&mut self) {
        self.hub.engine_bell.ring();
    }
}

impl Receiver {
    pub fn new(queue: rtrb::Consumer<Item>) -> Self {
        Self { queue: Some(queue), inboxes: Inboxes::default(), taken: 0 }
    }

    /// The inbox of the event that [`next`](Self::next) returned.
    #[inline]
    pub fn current(&mut self) -> Option<&mut Inbox> {
        self.inboxes.current()
    }

    /// Frees what was handed over before, and moves on.
    pub fn next(&mut self, hub: &Hub) -> Option<Next> {
        hub.receiver.thread.store(Hub::this_thread(), Relaxed);
        hub.receiver.looks.store(hub.receiver.looks.load(Relaxed) + 1, Relaxed);
        let next = self.inboxes.next(&mut Taking { hub, queue: self.queue.as_mut()?, taken: &mut self.taken });
        if next.is_none() {
            hub.receiver.drained.store(self.taken, Release);
        }
        next
    }
}
