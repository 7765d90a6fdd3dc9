//! One of the four rings that an AF_XDP socket shares with the kernel.
//!
//! The `xdp` crate's rings neither show the wake-up flag nor prod the kernel without new frames.

use std::io;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::xdp_ring_offset;
use memmap2::{MmapOptions, MmapRaw};
use socket2::Socket;
use vcast_ringbuf::ParentOnly;

/// Each ring has one producer and one consumer, of which the kernel is one.
pub(super) struct Ring<T> {
    memory: ParentOnly<MmapRaw>,
    layout: xdp_ring_offset,
    mask: u32,
    /// Our own end: the next entry to write, or to release.
    cursor: u32,
    entries: PhantomData<T>,
}

impl<T: Copy> Ring<T> {
    /// # Safety
    /// `socket` must have a ring at `page` with this layout and `len` entries, a power of two, of
    /// type `T`. Any bits must be a valid `T`.
    pub(super) unsafe fn map(socket: &Socket, page: u64, layout: xdp_ring_offset, len: u32) -> io::Result<Self> {
        let bytes = layout.desc as usize + len as usize * size_of::<T>();
        let memory = ParentOnly::mapping(|| MmapOptions::new().offset(page).len(bytes).populate().map_raw(socket))?;
        Ok(Self { memory, layout, mask: len - 1, cursor: 0, entries: PhantomData })
    }

    /// Whether the kernel has stopped looking at this ring until the next system call.
    pub(super) fn needs_wakeup(&self) -> bool {
        self.word(self.layout.flags).load(Relaxed) & libc::XDP_RING_NEED_WAKEUP != 0
    }

    /// Appends an entry, unseen until `publish`. The producer owns no more frames than the ring
    /// has entries, so there is room.
    pub(super) fn push(&mut self, entry: T) {
        // SAFETY: the slot is within the mapping, and the kernel has finished with it.
        unsafe { self.slot(self.cursor).write(entry) };
        self.cursor = self.cursor.wrapping_add(1);
    }

    pub(super) fn publish(&mut self) {
        self.word(self.layout.producer).store(self.cursor, Release);
    }

    /// How many entries were pushed that the kernel has not taken.
    pub(super) fn pending(&self) -> u32 {
        self.cursor.wrapping_sub(self.word(self.layout.consumer).load(Acquire))
    }

    /// How many entries the kernel has produced that were not released.
    pub(super) fn available(&self) -> u32 {
        self.word(self.layout.producer).load(Acquire).wrapping_sub(self.cursor)
    }

    /// One of the available entries, counted from the oldest.
    pub(super) fn peek(&self, index: u32) -> T {
        // SAFETY: the slot is within the mapping, and any bits are a valid `T`.
        unsafe { self.slot(self.cursor.wrapping_add(index)).read() }
    }

    pub(super) fn release(&mut self, count: u32) {
        self.cursor = self.cursor.wrapping_add(count);
        self.word(self.layout.consumer).store(self.cursor, Release);
    }

    fn slot(&self, position: u32) -> *mut T {
        let first = self.memory.as_mut_ptr().wrapping_add(self.layout.desc as usize).cast::<T>();
        first.wrapping_add((position & self.mask) as usize)
    }

    fn word(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the layout names aligned words of the mapping, which the kernel treats as atomic.
        unsafe { AtomicU32::from_ptr(self.memory.as_mut_ptr().add(offset as usize).cast()) }
    }
}
