//! Descriptors and a deadline, on which one thread sleeps.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags, EpollTimeout};
use vcast_ringbuf::ParentOnly;

use super::timer::Timer;

pub struct Watchlist {
    epoll: ParentOnly<Epoll>,
    timer: Timer,
}

impl Watchlist {
    /// A list of only the `bell`, with no deadline.
    pub fn new(bell: BorrowedFd<'_>) -> io::Result<Self> {
        let list = Self { timer: Timer::new()?, epoll: vcast_transport::epoll()? };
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
        self.timer.set(span)
    }

    /// Sleeps until a descriptor is ready, the deadline has passed, or a signal arrives.
    pub fn sleep(&self) -> io::Result<()> {
        match self.epoll.wait(&mut [EpollEvent::empty()], EpollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
