//! Copies of the runs that arrive while a joiner still reads its state.

use std::collections::VecDeque;

use super::notice::Notice;
use crate::protocol::audit::{Mark, reach};

/// Notices that were taken out of the rings' way, each run with its bytes.
pub struct Backlog {
    items: VecDeque<(Notice, Vec<u8>)>,
    size: usize,
    limit: usize,
}

impl Backlog {
    /// What an item costs beside its bytes, with the queue's and the allocator's slack.
    const OVERHEAD: usize = 2 * size_of::<(Notice, Vec<u8>)>() + 32;

    pub fn new(limit: usize) -> Self {
        Self { items: VecDeque::new(), size: 0, limit }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        let fits = self.size + Self::OVERHEAD + bytes <= self.limit;
        if !fits {
            reach(Mark::BacklogFull);
        }
        fits
    }

    pub fn push(&mut self, notice: Notice, bytes: Vec<u8>) {
        self.size += Self::OVERHEAD + bytes.len();
        self.items.push_back((notice, bytes));
    }

    /// Lowers the limit to what is held now, and then by a quarter of each item that leaves,
    /// so that the joiner catches up even if the group could go as fast as it reads.
    pub fn pop(&mut self) -> Option<(Notice, Vec<u8>)> {
        let (notice, bytes) = self.items.pop_front()?;
        let cost = Self::OVERHEAD + bytes.len();
        self.limit = self.limit.min(self.size).saturating_sub(cost / 4);
        self.size -= cost;
        if self.items.is_empty() {
            *self = Self::new(0);
        }
        Some((notice, bytes))
    }
}
