//! The receiving side of a node.

use std::hint::black_box;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::time::ClockId;

use crate::protocol::app::{Item, Next};
use crate::reading::Reading;
use crate::runtime::{Core, Poller, Receiver};
use crate::{Answer, Batch, Error, Event, Messages, StatePiece, StateWriter};

/// The events of all of a node's groups, in one queue.
///
/// Messages stay in their rings until they are read, so an application that stops reading holds
/// up the senders, and in the end is excluded.
///
/// If this is dropped, the node leaves the groups in which it keeps state, serves or listens. If a
/// panic drops it, the node leaves every group in which it is a member that is not send-only. In the
/// other groups it can go on sending: their events are discarded, and an exclusion closes the group.
pub struct Events {
    core: Arc<Core>,
    reading: Reading,
    /// The [`pulse`](Self::pulse) when messages that were taken singly were last freed.
    freed_at: u64,
    #[cfg(feature = "tokio")]
    pub(crate) readiness: Option<tokio::io::unix::AsyncFd<OwnedFd>>,
}

impl Events {
    pub(crate) fn new(core: Arc<Core>, queue: rtrb::Consumer<Item>) -> Self {
        Self {
            core,
            reading: Reading::new(Receiver::new(queue)),
            freed_at: 0,
            #[cfg(feature = "tokio")]
            readiness: None,
        }
    }

    /// Waits for the next event.
    ///
    /// Fails with [`Error::Refused`] if the node cannot be in one of its groups, and with
    /// [`Error::Closed`] after the last event of a closed node.
    #[inline(always)]
    pub fn recv(&mut self) -> Result<Event<'_>, Error> {
        self.recv_timeout(Duration::MAX)?.ok_or(Error::TimedOut)
    }

    /// The next event, if there is one now.
    #[inline(always)]
    pub fn try_recv(&mut self) -> Result<Option<Event<'_>>, Error> {
        self.recv_timeout(Duration::ZERO)
    }

    /// The next event, if there is one within `timeout`.
    #[inline(always)]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Event<'_>>, Error> {
        let pulse = self.pulse();
        if !(self.reading.has_next() && pulse == self.freed_at) {
            self.freed_at = pulse;
            match self.wait(timeout)? {
                Some(Next::Messages) => self.reading.keep_run(),
                // As in `Group::claim`, this keeps the usual result out of the memory that the rare one is written to.
                Some(other) => return Ok(black_box(self.unpack(other))?.and_then(Batch::into_first)),
                None => return Ok(None),
            }
        }
        Ok(self.reading.next().map(Event::Message))
    }

    /// A number that changes every few milliseconds. Messages are freed when it does, or a slow application would pass
    /// for a dead one. An engine's thread keeps it. An inline engine stands still meanwhile, so there it takes a clock.
    #[inline(always)]
    fn pulse(&self) -> u64 {
        if self.core.is_inline() { coarse_clock() } else { self.core.hub.pulse.load(Relaxed) }
    }

    /// The next run of messages or other event, if there is one within `timeout`.
    /// This is the fastest way to receive.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use vcast::{Batch, Founders, Node, Order};
    /// # let (node, mut events) = Node::builder().inline()?;
    /// # let mut group = node.join(&format!("batch-{}", std::process::id()), Founders(1))?;
    /// for n in 1..=10 {
    ///     group.send(Order::Total, &[n])?;
    /// }
    /// let mut sum = 0;
    /// while sum < 55 {
    ///     if let Some(Batch::Messages(run)) = events.recv_batch(Duration::from_secs(1))? {
    ///         sum += run.map(|message| message.bytes()[0]).sum::<u8>();
    ///     }
    /// }
    /// node.try_close()?;
    /// # Ok::<(), vcast::Error>(())
    /// ```
    pub fn recv_batch(&mut self, timeout: Duration) -> Result<Option<Batch<'_>>, Error> {
        self.wait(timeout)?.map_or(Ok(None), |next| self.unpack(next))
    }

    pub(crate) fn unpack(&mut self, next: Next) -> Result<Option<Batch<'_>>, Error> {
        let Some(inbox) = self.reading.receiver().current() else {
            return Ok(None);
        };
        Ok(Some(Batch::Event(match next {
            Next::Messages => return Ok(inbox.messages().map(Messages::new).map(Batch::Messages)),
            Next::State { last } => Event::State(StatePiece { group: &inbox.group, bytes: inbox.piece(), last }),
            Next::Gap(gap) => Event::Gap(*gap),
            Next::Request(request) => Event::Request(request),
            Next::Answer(answer) => Event::Answer(answer),
            Next::View(view) => Event::View(view),
            Next::StateRequest(source) => {
                Event::StateRequest(StateWriter::new(self.core.clone(), inbox.group.clone(), source))
            }
            Next::Writable => Event::Writable { group: inbox.group.clone() },
            Next::Blocked(blocked) => Event::Blocked(*blocked),
            Next::Warning(warning) => Event::Warning { group: inbox.group.clone(), warning: *warning },
            Next::Excluded(departure) => Event::Excluded(departure),
            Next::Left(departure) => Event::Left(*departure),
            Next::Refused(refusal) => {
                return Err(Error::Refused { group: inbox.group.clone(), refusal: *refusal });
            }
        })))
    }

    /// Takes back an answer that has been read, so that the next is made in its memory. With that, a call allocates
    /// nothing. An answer that is simply dropped costs one allocation, and one for each of its replies.
    #[inline]
    pub fn recycle(&mut self, answer: Answer) {
        if let Some(inbox) = self.reading.receiver().current() {
            inbox.spare_answer = Some(answer);
        }
    }

    /// A descriptor for `poll` or `epoll`. It is readable until a call here finds no event, and
    /// again when there may be one. Never read from it.
    ///
    /// For an inline node, call this on the node's thread: the descriptor then also covers the
    /// engine's sockets and timers.
    pub fn fd(&mut self) -> Result<OwnedFd, Error> {
        let poller = match self.core.poller.get() {
            Some(poller) => poller,
            None => {
                let poller = Poller::new(&self.core)?;
                self.core.poller.get_or_init(|| poller)
            }
        };
        self.core.hub.events_bell.arm();
        self.core.hub.events_bell.ring();
        Ok(poller.fd()?)
    }

    pub(crate) fn wait(&mut self, timeout: Duration) -> Result<Option<Next>, Error> {
        let (core, inboxes) = (&*self.core, self.reading.receiver());
        if let Some(next) = inboxes.next(&core.hub) {
            core.cycle_if_due();
            return Ok(Some(next));
        }
        let start = (!timeout.is_zero()).then(Instant::now);
        let mut wait = None;
        match core.shared_engine() {
            Some(shared) if timeout.is_zero() => _ = shared.glance(),
            Some(shared) => wait = Some(shared.begin_wait(timeout)),
            None => {}
        }
        loop {
            let left = start.map_or(timeout, |start| timeout.saturating_sub(start.elapsed()));
            let (stopped, bell) = (core.hub.stopped(), &core.hub.events_bell);
            let driven = core.drive(|engine| engine.turn(left, &mut || false)).is_some();
            if let Some(wait) = &mut wait {
                wait.turn();
            }
            let mut spins = || match &mut wait {
                Some(wait) => wait.spins(core.busy_poll),
                None => start.is_some_and(|start| core.spins(start)),
            };
            let mut next = inboxes.next(&core.hub);
            if next.is_none()
                && left.is_zero()
                && let Some(poller) = core.poller.get()
            {
                poller.arm(core);
                next = inboxes.next(&core.hub);
                if next.is_some() || core.hub.stopped().is_some() {
                    bell.ring();
                }
            } else if next.is_none() && !driven && !left.is_zero() && !spins() {
                bell.disarm();
                bell.arm();
                next = inboxes.next(&core.hub);
                if next.is_none() && core.hub.stopped().is_none() {
                    match &mut wait {
                        Some(wait) => wait.sleep()?,
                        None => bell.wait(Some(left.min(Duration::from_secs(3600))))?,
                    }
                }
                // With a poller, the descriptor stays readable until a call finds nothing.
                if core.poller.get().is_some() { bell.ring() } else { bell.disarm() }
            }
            match (next, stopped) {
                (None, Some(error)) => return Err(error),
                (None, None) if !left.is_zero() => {}
                (next, _) => return Ok(next),
            }
        }
    }
}

fn coarse_clock() -> u64 {
    ClockId::CLOCK_MONOTONIC_COARSE.now().map_or(0, |now| (now.tv_sec() as u64) << 32 | now.tv_nsec() as u64)
}

impl Drop for Events {
    fn drop(&mut self) {
        if let Some(queue) = self.reading.receiver().queue.take() {
            let panicked = std::thread::panicking();
            self.core.post(move |engine| engine.abandon(queue, panicked));
        }
    }
}

impl std::fmt::Debug for Events {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Events").field(&self.core.info.name).finish()
    }
}
