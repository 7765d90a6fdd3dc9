//! A machine's timers.

use std::collections::{BTreeSet, HashMap};

/// Timers by id and by time. Times are microseconds of the Unix epoch.
#[derive(Default)]
pub struct Timers {
    due_at: HashMap<u64, u64>,
    /// Each timer's time and id. Of those that are due together, the lowest id fires first.
    queue: BTreeSet<(u64, u64)>,
    /// A hash of the timers, which does not depend on the order in which they were set.
    digest: u64,
}

impl Timers {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn contains(&self, id: u64) -> bool {
        self.due_at.contains_key(&id)
    }

    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// Each timer's time and id, earliest first.
    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.queue.iter().copied()
    }

    /// When the first timer is due.
    #[inline]
    pub fn first(&self) -> Option<u64> {
        self.queue.first().map(|&(at, _)| at)
    }

    /// Sets the timer `id`, in place of any that has that id.
    pub fn set(&mut self, id: u64, at: u64) {
        self.cancel(id);
        self.due_at.insert(id, at);
        self.queue.insert((at, id));
        self.digest ^= mix(at, id);
    }

    /// Returns whether the timer was set.
    pub fn cancel(&mut self, id: u64) -> bool {
        let Some(at) = self.due_at.remove(&id) else { return false };
        self.queue.remove(&(at, id));
        self.digest ^= mix(at, id);
        true
    }

    /// Removes the first timer if it is due at `now`, and returns its id.
    #[inline]
    pub fn pop_due(&mut self, now: u64) -> Option<u64> {
        let &(_, id) = self.queue.first().filter(|&&(at, _)| at <= now)?;
        self.cancel(id);
        Some(id)
    }
}

/// Hashes two numbers into one. Replicas compare the results, so this is the same in every release.
pub fn mix(first: u64, second: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let scramble = |value: u64| (value ^ value >> 32).wrapping_add(1).wrapping_mul(ODD);
    scramble(scramble(first) ^ second)
}
