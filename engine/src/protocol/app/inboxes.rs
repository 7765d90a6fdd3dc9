//! Sorts a node's event queue into its groups' inboxes, and picks the one to hand over from.

use super::inbox::{Inbox, Next};
use super::notice::Notice;

/// How many notices an inbox takes at once.
const CHUNK: usize = 64;

/// One item of a node's event queue, with the number of the slot that it is about.
pub enum Item {
    Opened(u32, Box<Inbox>),
    Notice(u32, Notice),
}

/// Where the items come from.
pub trait Queue {
    fn pop(&mut self) -> Option<Item>;
    fn peek(&self) -> Option<&Item>;
    fn wake_engine(&mut self);
}

#[derive(Default)]
pub struct Inboxes {
    /// By number.
    inboxes: Vec<(u32, Box<Inbox>)>,
    /// The inbox that was handed from last, and whether that was its last event.
    current: usize,
    ended: bool,
    /// The groups that read state or a backlog. Their notices wait their turn outside the queue.
    catching_up: Vec<u32>,
    /// An item that opens a group again, while its last event from before still waits behind a state or a backlog.
    /// The rest of the queue waits behind this, which keeps causal order across groups. The wait is for the application
    /// alone, since a role lets go of its state before it queues its last notice.
    rejoin: Option<Item>,
}

impl Inboxes {
    /// The inbox of the event that [`next`](Self::next) returned.
    #[inline]
    pub fn current(&mut self) -> Option<&mut Inbox> {
        self.inboxes.get_mut(self.current).map(|(_, inbox)| &mut **inbox)
    }

    fn find(&self, group: u32) -> Result<usize, usize> {
        self.inboxes.binary_search_by_key(&group, |(number, _)| *number)
    }

    fn has_unread_end(&self, name: &str) -> bool {
        self.inboxes.iter().any(|(_, inbox)| &*inbox.group == name && inbox.holds_last_notice())
    }

    /// Takes notices from the queue until one is for a group that is not catching up, and returns its inbox.
    fn sort(&mut self, queue: &mut impl Queue) -> Option<usize> {
        loop {
            let (group, notice) = match self.rejoin.take().or_else(|| queue.pop())? {
                Item::Opened(group, inbox) if self.has_unread_end(&inbox.group) => {
                    self.rejoin = Some(Item::Opened(group, inbox));
                    return None;
                }
                Item::Opened(group, inbox) => {
                    let (Ok(at) | Err(at)) = self.find(group);
                    self.inboxes.insert(at, (group, inbox));
                    continue;
                }
                Item::Notice(group, notice) => (group, notice),
            };
            let Ok(index) = self.find(group) else {
                continue;
            };
            self.inboxes[index].1.accept(notice);
            if self.catching_up.contains(&group) {
                continue;
            }
            for _ in 1..CHUNK {
                let same = matches!(queue.peek(), Some(Item::Notice(next, _)) if *next == group);
                let Some(Item::Notice(_, notice)) = same.then(|| queue.pop()).flatten() else {
                    break;
                };
                self.inboxes[index].1.accept(notice);
            }
            return Some(index);
        }
    }

    fn next_from(&mut self, queue: &mut impl Queue, index: usize) -> Option<Next> {
        let (group, inbox) = self.inboxes.get_mut(index)?;
        let next = inbox.next();
        if inbox.take_wake() {
            queue.wake_engine();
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
    pub fn next(&mut self, queue: &mut impl Queue) -> Option<Next> {
        if std::mem::take(&mut self.ended) {
            self.inboxes.remove(self.current);
        }
        let in_turn = self.inboxes.get(self.current).is_some_and(|(group, _)| !self.catching_up.contains(group));
        if in_turn && let Some(next) = self.next_from(queue, self.current) {
            return Some(next);
        }
        // Groups that catch up take turns with the others, so that neither starves.
        if in_turn && let Some(next) = self.next_catching_up(queue) {
            return Some(next);
        }
        while let Some(index) = self.sort(queue) {
            if let Some(next) = self.next_from(queue, index) {
                return Some(next);
            }
        }
        self.next_catching_up(queue)
    }

    fn next_catching_up(&mut self, queue: &mut impl Queue) -> Option<Next> {
        (0..self.catching_up.len()).find_map(|_| self.next_from(queue, self.find(*self.catching_up.first()?).ok()?))
    }
}
