//! The indices that divide a ring between its writer and its readers.
//!
//! Every index only grows, so a cached copy of another handle's index is always on the safe side.
//! For each live reader, `released <= committed <= limit <= released + capacity`: the ranges
//! `released..committed` and `committed..limit` never share a byte of memory. The writer uses only the
//! part of the second that it has leased, so a reader can give the rest back to the system.

use std::cell::Cell;
use std::io;
use std::sync::atomic::compiler_fence;
use std::sync::{Mutex, PoisonError};

use crossbeam_utils::CachePadded;

use crate::mirror::{Mirror, Window, page_size};
use crate::sync::Arc;
use crate::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU64};

/// What a dropped reader has released: everything.
const GONE: u64 = u64::MAX;
/// How far a lease reaches past the claim that needed it.
const LEASE: u64 = 64 << 10;
/// How close the writer comes to a page before that is worth faulting in.
const LOOKAHEAD: u64 = 2 << 10;

#[derive(Debug)]
struct Shared {
    committed: CachePadded<AtomicU64>,
    released: [CachePadded<AtomicU64>; 2],
    writer_gone: AtomicBool,
    /// The end of the writer's lease. It is locked to extend that, and during a trim.
    leased: Mutex<u64>,
    memory: std::sync::Arc<Mirror>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A `Memory` that outlives its ring keeps only the addresses.
        if std::sync::Arc::strong_count(&self.memory) > 1 {
            // SAFETY: every handle of this ring is gone, and no other ring can start while `self.memory` lives.
            unsafe { self.memory.discard(0, self.memory.window().capacity() as u64) };
        }
    }
}

impl Shared {
    #[inline]
    fn limit(&self, committed: u64, window: Window) -> u64 {
        let [first, second] = &self.released;
        first.load(Acquire).min(second.load(Acquire)).min(committed).saturating_add(window.capacity() as u64)
    }
}

/// Creates an empty ring whose first byte will have position `start`.
///
/// `capacity` must be a power of two, and is rounded up to a page. No page is touched until it is
/// used, and no file descriptor stays open. Drop a reader that is not needed. Positions do not
/// wrap: the stream ends at `u64::MAX`.
///
/// # Errors
/// If `capacity` is not a power of two, or the kernel refuses the mapping.
pub fn ring(capacity: usize, start: u64) -> io::Result<(Writer, [Reader; 2])> {
    Ok(ring_in(Memory::new(capacity)?.0, start))
}

/// The mapping for a ring, made ahead so that starting the ring cannot fail. It serves one ring after another.
#[derive(Debug)]
pub struct Memory(std::sync::Arc<Mirror>);

impl Memory {
    /// Maps `capacity` bytes twice. No page is touched.
    ///
    /// # Errors
    /// As for [`ring`].
    pub fn new(capacity: usize) -> io::Result<Self> {
        Ok(Self(Mirror::new(capacity)?.into()))
    }

    /// Starts an empty ring as [`ring`] does, or returns `None` while any handle of the last one lives.
    pub fn ring(&mut self, start: u64) -> Option<(Writer, [Reader; 2])> {
        std::sync::Arc::get_mut(&mut self.0)?;
        Some(ring_in(self.0.clone(), start))
    }
}

/// No other ring may be using `memory`.
fn ring_in(memory: std::sync::Arc<Mirror>, start: u64) -> (Writer, [Reader; 2]) {
    let window = memory.window();
    let index = || CachePadded::new(AtomicU64::new(start));
    let shared = Arc::new(Shared {
        committed: index(),
        released: [index(), index()],
        writer_gone: AtomicBool::new(false),
        leased: Mutex::new(start),
        memory,
    });
    let readers = [false, true].map(|second| Reader {
        shared: Arc::clone(&shared),
        window,
        second,
        released: start,
        committed: Cell::new(start),
        absent: Cell::new(absent_after(start, window)),
    });
    let writer = Writer { shared, window, committed: start, leased: start };
    (writer, readers)
}

/// The positions of the pages that are next written for the first time, if none after `position` is resident.
fn absent_after(position: u64, window: Window) -> (u64, u64) {
    ((position | (page_size() as u64 - 1)).saturating_add(1), position.saturating_add(window.capacity() as u64))
}

/// Writes bytes in place, then publishes them to both readers.
#[derive(Debug)]
pub struct Writer {
    shared: Arc<Shared>,
    window: Window,
    committed: u64,
    /// At most the limit.
    leased: u64,
}

impl Writer {
    /// The most bytes that the ring holds at once.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.window.capacity()
    }

    /// The end of the published bytes.
    #[inline]
    pub fn committed(&self) -> u64 {
        self.committed
    }

    /// The end of the claimable space: the slowest live reader's released position plus the
    /// capacity, and at most [`committed`](Self::committed) plus the capacity.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.shared.limit(self.committed, self.window)
    }

    /// Extends the lease to `end` or beyond, unless that passes the limit.
    #[cold]
    fn lease(&mut self, end: u64) -> bool {
        let limit = self.limit();
        if end <= limit {
            self.leased = limit.min(end.saturating_add(LEASE));
            *self.shared.leased.lock().unwrap_or_else(PoisonError::into_inner) = self.leased;
        }
        end <= limit
    }

    /// Lends the `len` bytes that follow the published ones, or `None` if they pass the limit.
    ///
    /// They hold whatever was last written there, or zeros.
    #[inline]
    pub fn claim(&mut self, len: usize) -> Option<&mut [u8]> {
        self.claim_at(self.committed, len)
    }

    /// Lends `len` bytes at `position`, or `None` unless they lie within `committed..limit`.
    ///
    /// What is written stays there until it is published, so a stream can be filled in any order.
    #[inline]
    pub fn claim_at(&mut self, position: u64, len: usize) -> Option<&mut [u8]> {
        let end = position.checked_add(len as u64)?;
        if position < self.committed || (end > self.leased && !self.lease(end)) {
            return None;
        }
        // Two claims can reach one byte through its two addresses, which the compiler takes for
        // different bytes. This keeps their accesses in order, and emits no instruction.
        compiler_fence(SeqCst);
        // SAFETY: the range is within `committed..leased`, which is no longer than the capacity and
        // which no reader can borrow or trim. `&mut self` keeps the mapping alive, and rules out another
        // claim or a commit during the loan.
        Some(unsafe { &mut *self.window.slice(position, len) })
    }

    /// Like [`claim_at`](Self::claim_at), for a loan that can end in a commit of its bytes.
    #[inline]
    pub fn lend(&mut self, position: u64, len: usize) -> Option<Loan<'_>> {
        let bytes = std::ptr::from_mut(self.claim_at(position, len)?);
        Some(Loan { bytes, end: position + len as u64, writer: self })
    }

    /// Publishes the bytes before position `to`, which is clamped to `committed..=limit`.
    #[inline]
    pub fn commit(&mut self, to: u64) {
        let to = if to > self.leased { to.min(self.limit()) } else { to };
        if to > self.committed && (to <= self.leased || self.lease(to)) {
            self.committed = to;
            self.shared.committed.store(to, Release);
        }
    }
}

/// Claimed bytes. They are published by [`commit`](Self::commit), and not by a drop.
#[derive(Debug)]
pub struct Loan<'a> {
    writer: &'a mut Writer,
    /// A pointer, because a reference would still count as in use during `commit`.
    bytes: *mut [u8],
    end: u64,
}

// SAFETY: a loan stands for a `&mut Writer` and a `&mut [u8]`, which are both `Send`.
unsafe impl Send for Loan<'_> {}

impl Loan<'_> {
    /// Leaves only the bytes after the first `len` to be borrowed. A commit still covers all.
    ///
    /// # Panics
    /// If there are not that many.
    #[inline]
    pub fn skip(&mut self, len: usize) {
        self.bytes = &raw mut (**self)[len..];
    }

    /// Gives back the bytes after the first `len`, so that a commit ends there.
    ///
    /// # Panics
    /// If there are not that many.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        let kept = &raw mut (**self)[..len];
        self.end -= (self.bytes.len() - len) as u64;
        self.bytes = kept;
    }

    /// Publishes everything up to the end of these bytes.
    #[inline]
    pub fn commit(self) {
        let Self { writer, end, .. } = self;
        writer.committed = end;
        writer.shared.committed.store(end, Release);
    }
}

impl std::ops::Deref for Loan<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes were claimed from the writer, which this loan borrows exclusively.
        unsafe { &*self.bytes }
    }
}

impl std::ops::DerefMut for Loan<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.bytes }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.writer_gone.store(true, Release);
    }
}

/// Reads published bytes in place, and releases them for reuse.
///
/// A slice cannot outlive the release of its bytes:
///
/// ```compile_fail,E0502
/// let (_, [mut reader, _]) = vcast_ringbuf::ring(4096, 0).unwrap();
/// let bytes = reader.read(0, 1);
/// reader.release(1);
/// println!("{bytes:?}");
/// ```
#[derive(Debug)]
pub struct Reader {
    shared: Arc<Shared>,
    window: Window,
    /// Which of the two this is.
    second: bool,
    released: u64,
    /// As last seen.
    committed: Cell<u64>,
    /// The positions that have yet to be prefaulted.
    absent: Cell<(u64, u64)>,
}

impl Reader {
    /// The end of the published bytes.
    #[inline]
    pub fn committed(&self) -> u64 {
        let committed = self.shared.committed.load(Acquire);
        self.committed.set(committed);
        committed
    }

    /// The first position that this reader still holds.
    #[inline]
    pub fn released(&self) -> u64 {
        self.released
    }

    /// Lends the bytes `from..to`, or `None` unless they lie within `released..committed`.
    #[inline]
    pub fn read(&self, from: u64, to: u64) -> Option<&[u8]> {
        if from < self.released || from > to || self.clamp(to) < to {
            return None;
        }
        // SAFETY: the range is within `released..committed`, which is no longer than the capacity.
        // The writer cannot claim it before a release or a drop, and `&self` rules out both and
        // keeps the mapping alive.
        Some(unsafe { &*self.window.slice(from, (to - from) as usize) })
    }

    /// Gives up the bytes before position `to`, which is clamped to `released..=committed`.
    #[inline]
    pub fn release(&mut self, to: u64) {
        let to = self.clamp(to);
        if to > self.released {
            self.released = to;
            self.shared.released[usize::from(self.second)].store(to, Release);
        }
    }

    /// The other reader's released position, or `u64::MAX` once it is dropped.
    #[inline]
    pub fn sibling_released(&self) -> u64 {
        self.shared.released[usize::from(!self.second)].load(Acquire)
    }

    /// Gives the memory of the free space back to the system. It comes back as the writer needs it.
    pub fn trim(&self) {
        let Ok(leased) = self.shared.leased.try_lock() else { return };
        // SAFETY: no reader can borrow bytes before the limit that are not committed, and the writer
        // can neither borrow nor commit past its lease, which stays as it is while it is locked.
        unsafe { self.shared.memory.discard(*leased, self.shared.limit(self.committed(), self.window)) };
        self.absent.set(absent_after(self.committed.get(), self.window));
    }

    /// Faults in the page that the writer is about to reach, so that a caller with time to spare saves it
    /// some microseconds. Returns whether there was one: there is none after a lap without a trim.
    #[inline]
    pub fn prefault(&self) -> bool {
        let ((from, to), ahead) = (self.absent.get(), self.committed.get().saturating_add(LOOKAHEAD));
        let due = (from..to).contains(&ahead);
        if due {
            let next = absent_after(ahead, self.window).0;
            self.shared.memory.populate(ahead & !(page_size() as u64 - 1));
            self.absent.set((next, to));
        }
        due
    }

    /// Whether the writer is dropped. Once it is, [`committed`](Self::committed) is final.
    #[inline]
    pub fn writer_gone(&self) -> bool {
        self.shared.writer_gone.load(Acquire)
    }

    /// Caps `to` at the published bytes, touching the writer's cache line only if it must.
    #[inline]
    fn clamp(&self, to: u64) -> u64 {
        if to > self.committed.get() { to.min(self.committed()) } else { to }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shared.released[usize::from(self.second)].store(GONE, Release);
    }
}
