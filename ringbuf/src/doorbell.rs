//! Wakes a sleeping thread, with no system call while it is awake.

use std::io;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::eventfd::EventFd;
use crate::fence::Fence;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicU8, AtomicU64};

const AWAKE: u8 = 0;
const ARMED: u8 = 1;
/// One ringer has won this arming, and has written to the descriptor or is about to.
const RUNG: u8 = 2;

/// Lets one thread sleep until any of several others has work for it.
///
/// A ringer publishes its work, then rings. The sleeper arms, looks for work once more, sleeps, and
/// disarms. Either that last look finds the work, or the ring finds the doorbell armed.
///
/// The sleeper may poll the descriptor in place of [`wait`](Self::wait), but should not read it.
/// Wake-ups can be spurious; call [`disarm`](Self::disarm) after each one.
///
/// ```
/// use std::sync::atomic::{AtomicBool, Ordering::{Acquire, Release}};
///
/// let (bell, work) = (vcast_ringbuf::Doorbell::new()?, AtomicBool::new(false));
/// std::thread::scope(|scope| {
///     scope.spawn(|| {
///         work.store(true, Release);
///         bell.ring();
///     });
///     while !work.load(Acquire) {
///         bell.arm();
///         if !work.load(Acquire) {
///             bell.wait(None)?;
///         }
///         bell.disarm();
///     }
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Doorbell {
    state: CachePadded<AtomicU8>,
    /// Rings that the sleeper has seen in `state` but not yet read from the descriptor. A ringer's
    /// write can land after `disarm` has looked for it; this makes a later `disarm` look again.
    unread: AtomicU64,
    fence: Fence,
    fd: EventFd,
}

impl Doorbell {
    /// A doorbell on which both [`ring`](Self::ring) and [`arm`](Self::arm) cost a fence.
    ///
    /// # Errors
    /// If the kernel refuses an eventfd.
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            state: CachePadded::new(AtomicU8::new(AWAKE)),
            unread: AtomicU64::new(0),
            fence: Fence::SYMMETRIC,
            fd: EventFd::new()?,
        })
    }

    /// A doorbell for frequent rings and rare sleeps, on a [`Fence::asymmetric`] of its own.
    ///
    /// # Errors
    /// If the kernel refuses an eventfd.
    pub fn asymmetric() -> io::Result<Self> {
        Self::with_fence(Fence::asymmetric())
    }

    /// A doorbell on which [`ring`](Self::ring) takes the light side of `fence`, and [`arm`](Self::arm) the heavy one.
    ///
    /// # Errors
    /// If the kernel refuses an eventfd.
    pub fn with_fence(fence: Fence) -> io::Result<Self> {
        Ok(Self { fence, ..Self::new()? })
    }

    /// Wakes the sleeper if it is armed. Only the first ring of an arming makes a system call.
    #[inline]
    pub fn ring(&self) {
        self.ring_unless(|| false);
    }

    /// Like [`ring`](Self::ring), but where that would wake the sleeper, `stand_in` is called first. If it returns
    /// true, it has done the work in the sleeper's place, and the sleeper stays armed.
    #[inline]
    pub fn ring_unless(&self, stand_in: impl FnOnce() -> bool) {
        self.fence.light();
        if self.state.load(Relaxed) != ARMED {
            return;
        }
        if stand_in() {
            // Beside that work, the ringer's fences cost nothing worth saving.
            self.fence.restart_count();
        } else {
            self.wake();
        }
    }

    /// Announces a sleep. The caller must look for work again before it sleeps.
    pub fn arm(&self) {
        self.enter(ARMED);
        if !self.fence.heavy() {
            // A ring might now go unseen, so the caller must not sleep.
            self.wake();
        }
    }

    /// Whether it is armed, and nobody has rung since.
    pub fn is_armed(&self) -> bool {
        self.state.load(Relaxed) == ARMED
    }

    /// Ends a sleep and clears the descriptor. Makes a system call only if there was a ring.
    #[inline]
    pub fn disarm(&self) {
        if self.state.load(Relaxed) != AWAKE {
            self.enter(AWAKE);
        }
        if self.unread.load(Relaxed) != 0 {
            self.unread.fetch_sub(self.fd.take(), Relaxed);
        }
    }

    /// Sleeps until the descriptor is readable, `timeout` passes or a signal arrives.
    ///
    /// # Errors
    /// If the kernel refuses to poll.
    pub fn wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.fd.wait(timeout)
    }

    fn enter(&self, state: u8) {
        if self.state.swap(state, Relaxed) == RUNG {
            self.unread.fetch_add(1, Relaxed);
        }
    }

    #[cold]
    fn wake(&self) {
        if self.state.compare_exchange(ARMED, RUNG, Relaxed, Relaxed).is_ok() {
            self.fd.increment();
        }
    }
}

#[cfg(not(loom))]
impl std::os::fd::AsFd for Doorbell {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
