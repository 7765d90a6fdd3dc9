//! One descriptor that is readable whenever a node's events should be looked at.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::core::Core;

/// Covers the events' doorbell and, where the engine is inline, all that the engine waits for.
pub struct Poller {
    epoll: Epoll,
    timer: TimerFd,
}

impl Poller {
    pub fn new(core: &Core) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
        let watch = |fd| epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0));
        watch(core.hub.events_bell.as_fd())?;
        watch(timer.as_fd())?;
        let event = EpollEvent::new(EpollFlags::EPOLLIN, 0);
        core.drive(|engine| {
            Ok(engine.fds().into_iter().chain([core.hub.engine_bell.as_fd()]).try_for_each(|fd| epoll.add(fd, event)))
        })
        .transpose()?;
        Ok(Self { epoll, timer })
    }

    pub fn fd(&self) -> io::Result<OwnedFd> {
        self.epoll.0.try_clone()
    }

    /// Makes the descriptor unreadable until something new happens. The caller looks for events once more.
    pub fn arm(&self, core: &Core) {
        let hub = &core.hub;
        core.drive(|engine| {
            hub.engine_bell.disarm();
            hub.engine_bell.arm();
            let rest = if engine.cycle()? { Duration::ZERO } else { engine.rest() };
            // A time of zero would stop the timer. Setting it also clears it.
            let rest = rest.max(Duration::from_nanos(1));
            Ok(self.timer.set(Expiration::OneShot(rest.into()), TimerSetTimeFlags::empty())?)
        });
        hub.events_bell.disarm();
        hub.events_bell.arm();
    }
}
