//! How far the application has been handed each log, for its sending thread to read.

use crate::hint;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU32, AtomicU64, fence};

/// What a vector time belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    /// The number of the member's life.
    pub life: u32,
    /// The number of the view.
    pub view: u32,
}

/// A position in each of up to `LOGS` logs. One thread writes it, and any read it.
///
/// A change of view is under a sequence lock. Within a view entries only rise, so any mix of them is a true vector time.
pub struct VectorTime<const LOGS: usize> {
    /// Odd while a change of view is being written.
    sequence: AtomicU64,
    life: AtomicU32,
    view: AtomicU32,
    logs: AtomicU32,
    entries: [AtomicU64; LOGS],
}

impl<const LOGS: usize> Default for VectorTime<LOGS> {
    fn default() -> Self {
        let (sequence, life, view, logs) = Default::default();
        Self { sequence, life, view, logs, entries: std::array::from_fn(|_| AtomicU64::new(0)) }
    }
}

impl<const LOGS: usize> VectorTime<LOGS> {
    /// Raises the entry of `log`.
    #[inline]
    pub fn advance(&self, log: usize, to: u64) {
        self.entries[log].store(to, Release);
    }

    /// Starts the vector time of a view with `logs` logs.
    pub fn restart(&self, epoch: Epoch, logs: usize) {
        let sequence = self.sequence.load(Relaxed);
        self.sequence.store(sequence + 1, Relaxed);
        fence(Release);
        self.life.store(epoch.life, Relaxed);
        self.view.store(epoch.view, Relaxed);
        self.logs.store(logs as u32, Relaxed);
        for entry in &self.entries[..logs] {
            entry.store(0, Relaxed);
        }
        self.sequence.store(sequence + 2, Release);
    }

    /// The life of the latest epoch.
    #[inline]
    pub fn life(&self) -> u32 {
        self.life.load(Acquire)
    }

    /// Replaces the contents of `entries` with those of one epoch, each passed through `convert`, and returns that epoch.
    #[inline]
    pub fn read<T>(&self, entries: &mut Vec<T>, convert: impl Fn(u64) -> T) -> Epoch {
        loop {
            let sequence = self.sequence.load(Acquire);
            if sequence.is_multiple_of(2) {
                let epoch = Epoch { life: self.life.load(Relaxed), view: self.view.load(Relaxed) };
                let logs = self.logs.load(Relaxed) as usize;
                entries.clear();
                entries.extend(self.entries[..logs].iter().map(|entry| convert(entry.load(Relaxed))));
                fence(Acquire);
                if self.sequence.load(Relaxed) == sequence {
                    return epoch;
                }
            }
            hint::spin_loop();
        }
    }
}
