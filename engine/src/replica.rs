//! One replica of a machine.

use std::io::{self, Read};
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::time::{Duration, Instant};

use vcast_transport::spawn_thread;

use crate::protocol::app::{Next, Shared};
use crate::protocol::replica::{Driver, Member, Misuse, Piece, Progress};
use crate::runtime::Core;
use crate::{Divergence, Error, Halt, Machine, Reason};

/// How often a replica looks whether the store is ready to take its snapshot.
const STORE_POLL: Duration = Duration::from_millis(1);
/// What replicas say to each other about a snapshot must not make the next one due.
const LEAST_SNAPSHOT_SPACING: u64 = 64 << 10;

/// One replica of a [`Machine`], from [`Node::replicate`](crate::Node::replicate).
///
/// The machine runs only inside [`run`](Self::run) and [`step`](Self::step), on the calling thread. Call one of them
/// all the time: while this replica leads, its clients wait for it. With an inline node, that must be the node's thread.
///
/// A replica needs nobody to read the node's [`Events`](crate::Events), and logs its warnings through `tracing`.
/// Dropping it leaves the group. It keeps its vote, since its directory outlasts it.
pub struct Replica<M> {
    machine: M,
    driver: Driver,
    stopper: Stopper,
    group: Arc<str>,
    /// The kind of misuse and the divergence that were logged last.
    misused: Option<Discriminant<Misuse>>,
    logged: Option<Divergence>,
    /// The index of the snapshot that another thread makes durable, and where that tells the outcome.
    finishing: Option<(u64, Receiver<io::Result<()>>)>,
    has_stopped: bool,
}

/// Stops a [`Replica`] from any thread.
#[derive(Clone)]
pub struct Stopper {
    core: Arc<Core>,
    shared: Arc<Shared>,
}

impl Stopper {
    /// Has the replica hand over if it leads, and leave its group. [`Replica::run`] then returns.
    pub fn stop(&self) {
        self.core.leave(&self.shared);
    }
}

/// What the C ABI needs in order to operate a replica while another thread runs it. It is not part of the API.
#[cfg(feature = "internals")]
#[doc(hidden)]
impl Stopper {
    pub fn change_voter(&self, name: &str, add: bool) -> Result<(), Error> {
        self.core.change_voter(&self.shared, name, add)
    }

    pub fn force(&self) -> Result<(), Error> {
        self.core.force(&self.shared)
    }
}

impl<M: Machine> Replica<M> {
    pub(crate) fn new(core: Arc<Core>, group: &str, driver: Driver, machine: M) -> Self {
        let stopper = Stopper { core, shared: driver.member.shared().clone() };
        Self {
            machine,
            driver,
            stopper,
            group: group.into(),
            misused: None,
            logged: None,
            finishing: None,
            has_stopped: false,
        }
    }

    /// Runs the machine until the replica is [stopped](Self::stopper), or its node is closed.
    ///
    /// It fails with [`Error::Halted`] if the machine panics, diverges or cannot be saved or loaded, or if the replica
    /// is evicted. It fails with [`Error::Refused`] if the replica cannot be in its group, or its disk fails. The
    /// replica has then left.
    pub fn run(&mut self) -> Result<(), Error> {
        while self.step(Duration::MAX)? {}
        Ok(())
    }

    /// Waits at most `timeout` for work, and does one batch of it. To save or load a snapshot takes as long as it takes.
    /// Returns false once the replica has stopped, and fails as [`run`](Self::run) does.
    pub fn step(&mut self, timeout: Duration) -> Result<bool, Error> {
        if !self.has_stopped {
            self.work(timeout).inspect_err(|_| self.close())?;
        }
        Ok(!self.has_stopped)
    }

    fn work(&mut self, timeout: Duration) -> Result<(), Error> {
        let (core, driver) = (&*self.stopper.core, &mut self.driver);
        let timeout = if driver.must_poll() || self.finishing.is_some() { timeout.min(STORE_POLL) } else { timeout };
        core.block_on(timeout, |waker| {
            if let Some(waker) = waker {
                driver.member.register(waker);
            }
            let has_work = driver.has_work();
            wake_engine(core, &mut driver.member);
            (has_work || core.hub.stopped().is_some()).then_some(())
        });
        self.finish_snapshot()?;
        let (core, driver) = (&*self.stopper.core, &mut self.driver);
        let stopped = core.hub.stopped();
        let progress = driver.step(&mut self.machine, |_, _| {})?;
        wake_engine(core, &mut driver.member);
        // An inline engine runs while its thread waits, which the next step will not do.
        if core.is_inline() && driver.has_work() {
            core.drive(|engine| engine.cycle());
        }
        match progress {
            Progress::Idle => match stopped {
                Some(Error::Closed) => self.has_stopped = true,
                Some(error) => return Err(error),
                None => {}
            },
            Progress::Worked => {}
            Progress::Save => {
                let start = Instant::now();
                driver.save(&self.machine, || core.cycle_if_due(), || start.elapsed())?;
            }
            Progress::Load => self.load()?,
            Progress::Event(event) => self.on_event(event)?,
        }
        self.log_faults();
        Ok(())
    }

    /// Has another thread make the snapshot that was saved durable, since its syncs would hold up the clients.
    #[inline]
    fn finish_snapshot(&mut self) -> Result<(), Error> {
        if self.finishing.is_none()
            && let Some((writer, index)) = self.driver.take_unfinished()
        {
            let (tell, told) = sync_channel(1);
            spawn_thread("vcast-snapshot", move || drop(tell.send(writer.finish().map_err(Into::into))))?;
            self.finishing = Some((index, told));
        }
        let Some((index, told)) = &self.finishing else { return Ok(()) };
        let outcome = match told.try_recv() {
            Ok(outcome) => outcome,
            Err(TryRecvError::Empty) => return Ok(()),
            Err(lost) => Err(io::Error::other(lost)),
        };
        let index = *index;
        self.finishing = None;
        Ok(self.driver.on_snapshot_finished(index, outcome)?)
    }

    fn load(&mut self) -> Result<(), Error> {
        let Driver { runner, member, .. } = &mut self.driver;
        let mut pieces = Pieces { core: &self.stopper.core, member, offset: 0, current: Piece::Pending };
        let loaded = runner.load(&mut self.machine, &mut pieces);
        // The member's next event says why a snapshot was cut short.
        if pieces.current == Piece::Lost { Ok(()) } else { Ok(loaded?) }
    }

    fn on_event(&mut self, event: Next) -> Result<(), Error> {
        match event {
            Next::Left(departure) => match departure.reason {
                Some(reason @ (Reason::Evicted | Reason::Missed)) => return Err(Halt::Excluded(reason).into()),
                // A leave that fails can lose only the replica's own notes, and nobody needs those any more.
                _ => self.has_stopped = true,
            },
            Next::Refused(refusal) => return Err(Error::Refused { group: self.group.clone(), refusal: *refusal }),
            Next::Blocked(blocked) => tracing::warn!("{blocked}"),
            Next::Warning(warning) => tracing::warn!("{}: {warning}", self.group),
            _ => {}
        }
        Ok(())
    }

    fn log_faults(&mut self) {
        if let Some(misuse) = self.driver.runner.take_misuse()
            && self.misused.replace(discriminant(&misuse)) != Some(discriminant(&misuse))
        {
            tracing::error!("{}: {misuse}", self.group);
        }
        if let Some(divergence) = self.divergence().filter(|&found| self.logged.as_ref() != Some(found)) {
            tracing::error!("{}: {divergence}", self.group);
            self.logged = Some(divergence.clone());
        }
    }
}

impl<M> Replica<M> {
    /// The machine, as of [`index`](Self::index). That may be behind what clients have been told.
    pub fn machine(&self) -> &M {
        &self.machine
    }

    /// The last entry that has been applied.
    pub fn index(&self) -> u64 {
        self.driver.runner.applied()
    }

    /// Whether this replica leads, and so serves the clients. That may be out of date at once.
    pub fn is_leader(&self) -> bool {
        !self.has_stopped && self.driver.runner.leads()
    }

    /// Whether this replica has applied all that came before it joined. In a rolling restart, wait for that.
    pub fn is_caught_up(&self) -> bool {
        !self.has_stopped && self.driver.runner.is_present()
    }

    /// The latest replicas that were found to differ from the others, if any were.
    pub fn divergence(&self) -> Option<&Divergence> {
        self.driver.runner.checkpoints.found.as_ref()
    }

    /// Has this replica save a snapshot at its next turn.
    pub fn request_snapshot(&mut self) {
        self.driver.request_snapshot();
    }

    /// The last entry that this replica's newest snapshot includes.
    pub fn snapshot_index(&self) -> Option<u64> {
        self.driver.store.status().snapshot_index
    }

    /// Makes a snapshot due whenever the journal has grown by `bytes`, and by twice the size of the last snapshot.
    /// The default is 64 MiB. The journal is kept back to the snapshot before the last.
    pub fn snapshot_every(&mut self, bytes: u64) -> &mut Self {
        self.driver.runner.saver.every = bytes.max(LEAST_SNAPSHOT_SPACING);
        self
    }

    /// See [`Group::add_voter`](crate::Group::add_voter).
    pub fn add_voter(&self, name: &str) -> Result<(), Error> {
        self.stopper.core.change_voter(&self.stopper.shared, name, true)
    }

    /// See [`Group::remove_voter`](crate::Group::remove_voter).
    pub fn remove_voter(&self, name: &str) -> Result<(), Error> {
        self.stopper.core.change_voter(&self.stopper.shared, name, false)
    }

    /// See [`Group::force`](crate::Group::force). The sessions of the old founding end.
    pub fn force(&self) -> Result<(), Error> {
        self.stopper.core.force(&self.stopper.shared)
    }

    /// A handle that stops this replica.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Leaves the group, without waiting for anything more to be applied.
    fn close(&mut self) {
        let shared = self.stopper.shared.clone();
        self.has_stopped = true;
        shared.close();
        self.stopper.core.post(move |engine| {
            if let Some(role) = engine.roster.role(&shared) {
                role.close();
            }
        });
    }
}

impl<M> Drop for Replica<M> {
    fn drop(&mut self) {
        self.close();
    }
}

/// A snapshot that the engine hands over piece by piece.
struct Pieces<'a> {
    core: &'a Core,
    member: &'a mut Member,
    current: Piece,
    /// How much of the current piece has been read.
    offset: usize,
}

impl Pieces<'_> {
    fn wait_for_next(&mut self) -> Piece {
        self.core.cycle_if_due();
        let next = self.core.block_on(Duration::MAX, |waker| {
            if let Some(waker) = waker {
                self.member.register(waker);
            }
            let (has_stopped, next) = (self.core.hub.stopped().is_some(), self.member.next_piece());
            wake_engine(self.core, self.member);
            if next == Piece::Pending { has_stopped.then_some(Piece::Lost) } else { Some(next) }
        });
        next.unwrap_or(Piece::Lost)
    }
}

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.current {
                Piece::Bytes if self.offset < self.member.piece().len() => {
                    let len = (&self.member.piece()[self.offset..]).read(buffer)?;
                    self.offset += len;
                    return Ok(len);
                }
                Piece::Bytes | Piece::Pending => (self.current, self.offset) = (self.wait_for_next(), 0),
                Piece::End => return Ok(0),
                Piece::Lost => return Err(io::ErrorKind::ConnectionAborted.into()),
            }
        }
    }
}

#[inline]
fn wake_engine(core: &Core, member: &mut Member) {
    if member.take_wake() {
        if core.is_inline() { core.ring_unless_driving() } else { core.dispatch() }
    }
}

impl<M> std::fmt::Debug for Replica<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Replica").field("group", &self.group).field("index", &self.index()).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Stopper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Stopper").field(&self.core.info.name).finish()
    }
}
