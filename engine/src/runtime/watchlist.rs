//! Descriptors and a deadline, on which one thread sleeps.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use vcast_ringbuf::ParentOnly;

/// Its timer is exact, where a time-out would be late by the thread's timer slack. Any thread may set it.
pub struct Watchlist {
    epoll: ParentOnly<Epoll>,
    timer: ParentOnly<TimerFd>,
}

impl Watchlist {
    /// A list of only the `bell`, with no deadline.
    pub fn new(bell: BorrowedFd<'_>) -> io::Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let timer = ParentOnly::descriptor(|| Ok(TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?))?;
        let list = Self { epoll: vcast_transport::epoll()?, timer };
        list.add(bell, EpollFlags::empty())?;
        list.add(list.timer.as_fd(), EpollFlags::empty())?;
        Ok(list)
    }

    /// Adds a descriptor that other lists have too. An arrival wakes at least one thread that sleeps on any of them.
    /// Linux wakes only one, and prefers the list that had the descriptor first.
    pub fn share(&self, fd: BorrowedFd<'_>) -> nix::Result<()> {
        match self.add(fd, EpollFlags::EPOLLEXCLUSIVE) {
            // The descriptor is an `epoll` itself, and can only wake all.
            Err(Errno::EINVAL) => self.add(fd, EpollFlags::empty()),
            added => added,
        }
    }

    fn add(&self, fd: BorrowedFd<'_>, flags: EpollFlags) -> nix::Result<()> {
        match self.epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN | flags, 0)) {
            Err(Errno::EEXIST) => Ok(()),
            added => added,
        }
    }

    /// Replaces the deadline. Once that has passed, every sleep ends at once until this is called again.
    pub fn wake_after(&self, span: Duration) -> io::Result<()> {
        // A span of zero would stop the timer, and the longest fits any `time_t`.
        let span = span.clamp(Duration::from_nanos(1), Duration::from_secs(i32::MAX as u64));
        Ok(self.timer.set(Expiration::OneShot(span.into()), TimerSetTimeFlags::empty())?)
    }

    /// Sleeps until a descriptor is ready, the deadline has passed, or a signal arrives.
    pub fn sleep(&self) -> io::Result<()> {
        match self.epoll.wait(&mut [EpollEvent::empty()], EpollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
