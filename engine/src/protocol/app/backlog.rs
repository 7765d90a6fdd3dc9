//! Copies of the runs that arrive while a joiner or listener reads and loads its state.
//!
//! The application may call nothing for seconds while it loads. So the engine keeps the application's readers of the
//! rings, and *spills* each run: it copies the run to the heap, and frees the ring. Once the application has read up to
//! the live stream, it is given the readers, and reads in place.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::notice::Notice;
use super::readers::ViewReaders;
use crate::protocol::audit::{Mark, reach};

/// What a spilled run costs beside its bytes, with the queues' and the allocator's slack.
const OVERHEAD: usize = 2 * size_of::<Notice>() + size_of::<Spilled>() + 64;

/// A share of the backlog, which is given back when this is dropped.
pub struct Charge {
    bytes: usize,
    freed: Arc<AtomicUsize>,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.freed.fetch_add(self.bytes, Relaxed);
    }
}

/// The frames of a run, outside its ring.
pub struct RunCopy {
    pub frames: Vec<u8>,
    pub charge: Charge,
}

/// The notice of a run that has been spilled.
pub struct Spilled {
    pub notice: Notice,
    pub copy: RunCopy,
}

/// The engine's end of a backlog.
pub struct Backlog {
    /// The first of these is a run that does not fit yet. Their runs are still in the rings.
    waiting: VecDeque<Notice>,
    readers: ViewReaders,
    /// The bytes that the application has freed since the engine last looked.
    freed: Arc<AtomicUsize>,
    size: usize,
    limit: usize,
}

impl Backlog {
    /// Also returns the charge for the state, which keeps the backlog open until the application has loaded that.
    pub fn new(limit: usize) -> (Self, Charge) {
        let (waiting, readers, freed) = Default::default();
        let mut backlog = Self { waiting, readers, freed, size: 0, limit };
        let charge = backlog.charge(1);
        (backlog, charge)
    }

    fn charge(&mut self, bytes: usize) -> Charge {
        self.size += bytes;
        Charge { bytes, freed: self.freed.clone() }
    }

    pub fn push(&mut self, notice: Notice) {
        self.waiting.push_back(notice);
    }

    pub fn last_mut(&mut self) -> Option<&mut Notice> {
        self.waiting.back_mut()
    }

    /// Takes back what the application has freed, and returns whether that is everything.
    ///
    /// Once the application reads, the limit falls to what is held, and then by a quarter of what it frees. So the
    /// joiner catches up even if the group could go as fast as it reads.
    pub fn is_read(&mut self) -> bool {
        let freed = self.freed.swap(0, Relaxed);
        if freed > 0 {
            self.limit = self.limit.min(self.size).saturating_sub(freed / 4);
            self.size -= freed;
        }
        self.size == 0
    }

    /// The next notice for the application, unless that has a run which does not fit.
    pub fn pop(&mut self) -> Option<Notice> {
        let Some(run) = self.waiting.front()?.run() else {
            let mut notice = self.waiting.pop_front()?;
            self.readers.follow(&mut notice);
            return Some(notice);
        };
        let (cost, mut frames) = (OVERHEAD + (run.to - run.from), Vec::new());
        if self.size + cost > self.limit || frames.try_reserve_exact(run.to - run.from).is_err() {
            reach(Mark::BacklogFull);
            return None;
        }
        if let Some(reader) = self.readers.get_mut(run.log) {
            frames.extend_from_slice(reader.read(run.from.0, run.to.0).unwrap_or_default());
            reader.release(run.to.0);
        }
        let (notice, charge) = (self.waiting.pop_front()?, self.charge(cost));
        Some(Notice::Spilled(Box::new(Spilled { notice, copy: RunCopy { frames, charge } })))
    }

    /// Stops spilling. Returns the notice that gives the application its readers, and then those that were waiting.
    pub fn close(self) -> impl Iterator<Item = Notice> {
        std::iter::once(Notice::Live(Box::new(self.readers))).chain(self.waiting)
    }
}
