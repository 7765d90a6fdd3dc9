//! Maps rings ahead of need, so that a member needs no new memory to install a view that has been decided.
//!
//! The order logs of successive views take turns in two mappings. The rings for a joiner are mapped when it
//! greets the member, which then reports in each flush how many joiners it has room for.

use std::io;

use vcast_ringbuf::{Memory, Reader, Writer};

use super::audit::{self, Rule, obey};
use super::settings::{Settings, TICKS_TO_SUSPECT};
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, Position};

/// A joiner's rings are kept for this many ticks after its last greeting, which is longer than it counts on them.
const KEPT_TICKS: u32 = 2 * TICKS_TO_SUSPECT;
/// Rings are reserved only if one of this size would fit as well. They must not take the last of the address
/// space, because the process aborts when its heap cannot grow.
const HEADROOM: usize = 2 << 20;

/// The writer of a ring, and its readers for the engine and for the application.
pub type Ring = (Writer, [Reader; 2]);

fn map(capacity: usize) -> io::Result<Memory> {
    audit::may_map()?;
    Memory::new(capacity)
}

/// Maps a ring now, outside any reserve.
pub fn ring(capacity: usize, start: u64) -> io::Result<Ring> {
    audit::may_map()?;
    vcast_ringbuf::ring(capacity, start)
}

/// How many more bytes `writer` takes.
#[inline]
pub fn room(writer: &Writer) -> usize {
    (writer.limit() - writer.committed()) as usize
}

/// Appends `bytes` to a ring, and returns whether it had room for them.
#[inline]
pub fn append(writer: &mut Writer, bytes: &[u8]) -> bool {
    let Some(mut loan) = writer.lend(writer.committed(), bytes.len()) else { return false };
    loan.copy_from_slice(bytes);
    loan.commit();
    true
}

struct ExpectedJoiner {
    id: Incarnation,
    /// Ticks since its last greeting.
    quiet: u32,
}

/// The memory that a member holds for its next view.
pub struct RingReserve {
    order_logs: Vec<Memory>,
    order_log_size: usize,
    /// Unused mappings of `ring_size`.
    spare: Vec<Memory>,
    ring_size: usize,
    /// A joiner takes a ring for the copy of its log, and at its donor one more for the state.
    rings_per_joiner: usize,
    joiners: Vec<ExpectedJoiner>,
    /// Whether the latest attempt to reserve for those joiners failed.
    failed: bool,
}

impl RingReserve {
    /// An empty reserve, which is all that a client, a listener or a topic has.
    pub fn new(settings: &Settings, stateful: bool) -> Self {
        Self {
            order_logs: Vec::new(),
            order_log_size: settings.order_log_size.next_power_of_two(),
            spare: Vec::new(),
            ring_size: settings.ring_size,
            rings_per_joiner: 1 + usize::from(stateful),
            joiners: Vec::new(),
            failed: false,
        }
    }

    /// Maps two order logs: a view's own, and that of the view before, which is served to those who lag.
    pub fn reserve_order_logs(&mut self) -> io::Result<()> {
        self.order_logs = vec![map(self.order_log_size)?, map(self.order_log_size)?];
        Ok(())
    }

    /// Maps rings until `count` are spare.
    pub fn reserve(&mut self, count: usize) -> io::Result<()> {
        if self.spare.len() < count {
            let _headroom = map(HEADROOM)?;
            while self.spare.len() < count {
                self.spare.push(map(self.ring_size)?);
            }
        }
        Ok(())
    }

    /// Maps the rings for a process that wants to join. Returns the error when this member newly has to turn
    /// joiners away.
    pub fn expect_joiner(&mut self, id: Incarnation) -> Option<io::Error> {
        if let Some(joiner) = self.joiners.iter_mut().find(|joiner| joiner.id == id) {
            joiner.quiet = 0;
        } else if self.joiners.len() < MAX_MEMBERS {
            self.joiners.push(ExpectedJoiner { id, quiet: 0 });
        }
        let was_exhausted = self.is_exhausted();
        let error = self.reserve(self.joiners.len() * self.rings_per_joiner).err();
        self.failed = error.is_some();
        error.filter(|_| self.is_exhausted() && !was_exhausted)
    }

    /// How many joiners the next view can have.
    pub fn room(&self) -> usize {
        if obey(Rule::ReserveBeforeConsent) { self.spare.len() / self.rings_per_joiner } else { MAX_MEMBERS }
    }

    /// Whether joiners have to wait for this member to get memory.
    pub fn is_exhausted(&self) -> bool {
        self.failed && self.room() == 0
    }

    /// Unmaps the rings of joiners that have gone, or have `joined`. While it is `flushing` a member keeps them
    /// all, because the room that it reported is a promise.
    pub fn tick(&mut self, flushing: bool, joined: impl Fn(Incarnation) -> bool) {
        self.joiners.retain_mut(|joiner| {
            joiner.quiet += 1;
            joiner.quiet < KEPT_TICKS && !joined(joiner.id)
        });
        if !flushing {
            self.spare.truncate(self.joiners.len() * self.rings_per_joiner);
        }
        self.failed &= !self.joiners.is_empty();
    }

    /// A ring of `ring_size`. It has to be mapped now only for a process's first view.
    pub fn take(&mut self, start: Position) -> io::Result<Ring> {
        let reserved = self.spare.pop().and_then(|mut memory| memory.ring(start.0));
        reserved.map_or_else(|| ring(self.ring_size, start.0), Ok)
    }

    /// A ring for the order log of a new view. The log of the view before the last must have been dropped.
    pub fn take_order_log(&mut self) -> io::Result<Ring> {
        let reused = self.order_logs.iter_mut().find_map(|memory| memory.ring(0));
        reused.filter(|_| obey(Rule::ReuseOrderLog)).map_or_else(|| ring(self.order_log_size, 0), Ok)
    }
}
