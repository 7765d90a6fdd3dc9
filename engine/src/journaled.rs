//! Journaled groups: how to join one, and what only its members can do.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use vcast_journal::disk::Files;
use vcast_journal::job::Start;
use vcast_journal::store::{self, Handle, Options};

use crate::protocol::journal::JournalOptions;
use crate::protocol::sessions;
use crate::runtime::{Core, NewStore};
use crate::{ConfigError, Error, Founders, Group, Join};

/// How a node takes part in a journaled group. Start from [`Founders::journal`].
///
/// Such a group has one history, numbered from 1. A message is delivered once a majority of the *voters* have synced
/// it, and is never lost, changed or renumbered while a majority of their disks survive. The founders are the first
/// voters. Further members follow without a vote.
///
/// ```
/// use vcast::{Event, Founders, Node, Order};
///
/// # let directory = tempfile::tempdir()?;
/// # let name = &format!("ledger-{}", std::process::id());
/// let (node, mut events) = Node::builder().spawn()?;
/// let mut ledger = node.join(name, Founders(1).journal(&directory))?;
/// ledger.send(Order::Total, b"pay 100")?;
/// loop {
///     if let Event::Message(message) = events.recv()? {
///         // The group's first view is entry 1.
///         assert_eq!((message.index(), message.bytes()), (Some(2), &b"pay 100"[..]));
///         break;
///     }
/// }
/// node.try_close()?;
/// # Ok::<(), vcast::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Journaled {
    founders: usize,
    directory: Option<PathBuf>,
    from: Option<u64>,
    stateful: bool,
    send_only: bool,
    standby: bool,
    version: u32,
    retain_bytes: Option<u64>,
    retain_for: Option<Duration>,
    pub(crate) session_timeout: Duration,
}

impl Founders {
    /// Makes the group a [journaled](Journaled) one. This member's copy lies in `directory`, which is created if need be.
    pub fn journal(self, directory: impl AsRef<Path>) -> Journaled {
        Journaled { directory: Some(directory.as_ref().into()), ..self.journal_in_memory() }
    }

    /// The same with the journal in memory, where it retains 256 MiB by default. It lasts while a majority of the voters
    /// stay up.
    pub fn journal_in_memory(self) -> Journaled {
        Journaled {
            founders: self.0,
            directory: None,
            from: None,
            stateful: false,
            send_only: false,
            standby: false,
            version: 0,
            retain_bytes: None,
            retain_for: None,
            session_timeout: sessions::DEFAULT_TIMEOUT,
        }
    }
}

impl Journaled {
    /// Starts at the entry with `index`, and not at the oldest that is retained. The first event is then the view that
    /// this entry is in. If it is no longer retained, the member is refused.
    pub fn from(self, index: u64) -> Self {
        Self { from: Some(index), ..self }
    }

    /// Starts with the newest [snapshot](Group::save_snapshot), if there is one, in [`Event::State`](crate::Event::State).
    /// With [`from`](Self::from), only if that entry is no longer retained. A member that falls behind all that is
    /// retained is handed a snapshot again, which replaces its state.
    pub fn with_state(self) -> Self {
        Self { stateful: true, ..self }
    }

    /// Is handed views but no messages, not even its own.
    pub fn send_only(self) -> Self {
        Self { send_only: true, ..self }
    }

    /// Founds nothing, and takes a vote only through [`Group::add_voter`]. Other members without a vote fill a vacancy.
    pub fn standby(self) -> Self {
        Self { standby: true, ..self }
    }

    /// States the version of this member's application.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// Deletes this member's oldest entries once the newer ones take this much. By default a journal on disk keeps all
    /// that no snapshot covers.
    pub fn retain_bytes(self, bytes: u64) -> Self {
        Self { retain_bytes: Some(bytes), ..self }
    }

    /// Deletes this member's entries once they are this old.
    pub fn retain_for(self, age: Duration) -> Self {
        Self { retain_for: Some(age), ..self }
    }

    /// For a [replica](crate::Node::replicate): while it leads, it closes a session whose client has been silent for
    /// this long. The default is 10 s, and the least is 100 ms.
    pub fn session_timeout(self, session_timeout: Duration) -> Self {
        Self { session_timeout, ..self }
    }

    /// A replica always starts from its newest snapshot.
    pub(crate) fn for_replica(self) -> Self {
        Self { from: None, stateful: true, ..self }
    }

    /// Opens the store. The state of a member that `needs_snapshots` is its newest snapshot and all entries after that.
    pub(crate) fn open(&self, group: &str, needs_snapshots: bool) -> Result<(JournalOptions, NewStore), Error> {
        let Self { founders, stateful, send_only, standby, version, .. } = *self;
        Join { stateful, send_only, ..Founders(founders).into() }.check(group)?;
        if self.session_timeout < sessions::MIN_TIMEOUT {
            let (given, least) = (self.session_timeout, sessions::MIN_TIMEOUT);
            let message = format!("a session_timeout of {given:?} would close live sessions; give at least {least:?}");
            return Err(ConfigError::new(message).into());
        }
        let start = match self.from {
            Some(index) => Start::Index(index.max(1)),
            None if stateful => Start::Snapshot,
            None => Start::Oldest,
        };
        let (founders, durable) = (founders as u8, self.directory.is_some());
        let options = JournalOptions { founders, durable, start, stateful, send_only, standby, version };

        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let mut files = if durable { Options::new(group, random) } else { Options::in_memory(group, random) };
        files.retain_bytes = self.retain_bytes.or(files.retain_bytes);
        (files.retain_for, files.needs_snapshots) = (self.retain_for, needs_snapshots);
        let store = match &self.directory {
            Some(directory) => NewStore::OnDisk(Box::new(store::open(Files::new(directory), files)?)),
            None => NewStore::InMemory(files),
        };
        Ok((options, store))
    }
}

/// What [`Node::join`](crate::Node::join) takes. [`Founders`], a [`Join`] and a [`Journaled`] all convert to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HowToJoin {
    /// A group whose history lives only in its members' applications.
    Plain(Join),
    /// A group with a journal.
    Journaled(Journaled),
}

impl<T: Into<Join>> From<T> for HowToJoin {
    fn from(join: T) -> Self {
        Self::Plain(join.into())
    }
}

impl From<Journaled> for HowToJoin {
    fn from(journaled: Journaled) -> Self {
        Self::Journaled(journaled)
    }
}

/// Takes an application's state, through [`io::Write`]. A drop discards it.
#[must_use = "nothing is kept without `finish`"]
pub struct SnapshotWriter {
    writer: store::SnapshotWriter,
    store: Handle,
    index: u64,
    core: Arc<Core>,
}

impl SnapshotWriter {
    /// Makes the snapshot durable, once this member's own files hold its entry. Fails with [`Error::TimedOut`] if they
    /// do not within a minute.
    pub fn finish(self) -> Result<(), Error> {
        let is_stored = || self.store.wait_for_commit(self.index, Duration::ZERO).map_err(Error::from);
        let check = || is_stored().map(|is_stored| is_stored.then_some(())).transpose();
        // No signal tells of the store's progress, and an inline engine must run meanwhile.
        self.core.wait_for(&self.core.hub.stable, Duration::from_secs(60), Duration::from_millis(1), check)?;
        Ok(self.writer.finish()?)
    }
}

impl io::Write for SnapshotWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl std::fmt::Debug for SnapshotWriter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SnapshotWriter").finish_non_exhaustive()
    }
}

/// These fail with [`Error::NoJournal`] in a group that has none.
impl Group {
    fn store(&self) -> Result<&Handle, Error> {
        self.store.as_ref().ok_or(Error::NoJournal)
    }

    /// Starts to store the application's state with this member's journal. The state includes the entries up to
    /// `index`, which the application has been handed. Two snapshots are kept, and the entries before the older one
    /// are deleted.
    pub fn save_snapshot(&self, index: u64) -> Result<SnapshotWriter, Error> {
        let store = self.store()?.clone();
        Ok(SnapshotWriter { writer: store.save_snapshot(index)?, store, index, core: self.core.clone() })
    }

    /// Says that the application keeps its own state durably up to the entry with `index`, so that this member may
    /// delete the entries up to there.
    pub fn release(&self, index: u64) -> Result<(), Error> {
        self.store().map(|store| store.release(index))
    }

    /// Asks that the member with `name` become a further voter, once it has caught up. A view tells when it has, and
    /// a warning if it has not within four times `failure_timeout`.
    pub fn add_voter(&self, name: &str) -> Result<(), Error> {
        self.change_voter(name, true)
    }

    /// Asks that the voter with `name` lose its vote, whether or not it is running. Nobody takes its place. The change
    /// is made only if a majority of the other voters is present.
    pub fn remove_voter(&self, name: &str) -> Result<(), Error> {
        self.change_voter(name, false)
    }

    fn change_voter(&self, name: &str, add: bool) -> Result<(), Error> {
        self.store()?;
        self.core.change_voter(self.outbox.shared(), name, add)
    }
}
