//! One descriptor that is readable whenever a node's events should be looked at.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use vcast_ringbuf::ParentOnly;

use super::core::Core;
use super::timer::Timer;

/// Covers the events' doorbell and, where the engine is inline, all that the engine waits for.
pub struct Poller {
    epoll: ParentOnly<Epoll>,
    /// The engine's next deadline, if the engine is covered.
    timer: Option<Timer>,
}

impl Poller {
    pub fn new(core: &Core) -> io::Result<Self> {
        let epoll = vcast_transport::epoll()?;
        let watch = |fd: BorrowedFd<'_>| epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0));
        watch(core.hub.events_bell.as_fd())?;
        let cover = |sockets: Vec<BorrowedFd<'_>>| -> io::Result<Timer> {
            let timer = Timer::new()?;
            for fd in sockets.iter().copied().chain([core.hub.engine_bell.as_fd(), timer.as_fd()]) {
                watch(fd)?;
            }
            Ok(timer)
        };
        let timer = core.drive(|engine| Ok(cover(engine.fds()))).transpose()?;
        Ok(Self { epoll, timer })
    }

    pub fn fd(&self) -> io::Result<OwnedFd> {
        self.epoll.0.try_clone()
    }

    /// Makes the descriptor unreadable until something new happens. The caller looks for events once more.
    pub fn arm(&self, core: &Core) {
        self.arm_engine(core);
        core.hub.events_bell.disarm();
        core.hub.events_bell.arm();
    }

    /// Leaves an inline engine asleep on the descriptor.
    pub fn arm_engine(&self, core: &Core) {
        let Some(timer) = &self.timer else { return };
        core.drive(|engine| {
            core.hub.engine_bell.disarm();
            core.hub.engine_bell.arm();
            let rest = if engine.cycle()? { Duration::ZERO } else { engine.rest() };
            engine.arm();
            for fd in engine.take_new_fds() {
                match self.epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0)) {
                    // This poller was made after the transport.
                    Err(Errno::EEXIST) => {}
                    added => added?,
                }
            }
            timer.set(rest)
        });
    }
}
