//! What the parts of a store share. The lock on the state is never held across a read, a write or a sync.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use vcast_wire::ids::Position;

use super::Options;
use crate::format::contents::Contents;
use crate::format::directory::Directory;
use crate::format::names::{Segment, SnapshotName};
use crate::format::segment::{Walk, fold_to_index, newest_summary};
use crate::job::Snapshot;
use crate::summary::Summary;
use crate::{Error, locked};

pub struct StoredSnapshot {
    pub size: u64,
    /// Its label, once this process has written or checked all of it. Each reader's hold shares it.
    pub label: Option<Arc<Snapshot>>,
}

impl StoredSnapshot {
    pub fn is_held(&self) -> bool {
        self.label.as_ref().is_some_and(|label| Arc::strong_count(label) > 1)
    }
}

#[derive(Default)]
pub struct State {
    /// Oldest first, and never empty.
    pub segments: Arc<Vec<Segment>>,
    /// The size of the segments before the newest.
    pub older_bytes: u64,
    /// The size of the blocks in the newest.
    pub newest_bytes: u64,
    /// The room that is taken for blocks to come.
    pub unused_bytes: u64,
    /// How far records may be read.
    pub end: Position,
    pub committed: Position,
    /// The last entry before `committed`, or before the damage that keeps it from being known.
    pub committed_index: u64,
    /// How often the journal has been cut or reset. A reading during which this changes is void.
    pub cuts: u64,
    /// Some recent summaries, oldest first, which spare the reading of a segment from its start.
    pub checkpoints: VecDeque<Arc<Summary>>,
    pub snapshots: BTreeMap<SnapshotName, StoredSnapshot>,
    /// How many snapshots have been started.
    pub drafts: u64,
    /// The last entry that the application has released.
    pub released: u64,
    /// Why the store has stopped, if it has.
    pub failure: Option<String>,
    pub is_closed: bool,
    /// How many threads wait for the commit mark.
    pub waiters: usize,
}

impl State {
    /// The size of all files but the votes.
    pub fn bytes(&self) -> u64 {
        self.older_bytes
            + self.newest_bytes
            + self.unused_bytes
            + self.snapshots.values().map(|snapshot| snapshot.size).sum::<u64>()
    }
}

pub struct Shared {
    pub directory: Directory,
    pub options: Options,
    state: Mutex<State>,
    /// Signals a move of the commit mark, and the end of the store.
    pub changed: Condvar,
    /// Held while a snapshot's name is made or removed, and to close the store, after which none may be.
    pub naming: Mutex<()>,
}

/// The journal's extent at one moment.
pub struct Extent {
    pub segments: Arc<Vec<Segment>>,
    pub end: Position,
    pub committed: Position,
    pub cuts: u64,
}

impl Shared {
    pub fn new(directory: Directory, options: Options, contents: Contents) -> io::Result<Self> {
        let mut state = State::default();
        let mut segments = Vec::new();
        for segment in contents.segments.iter().rev() {
            match directory.disk.size(&segment.name()) {
                Ok(size) if segments.is_empty() => state.newest_bytes = size,
                Ok(size) => state.older_bytes += size,
                // The member that runs beside an offline reader has deleted it meanwhile, and all older ones.
                Err(error) if error.kind() == io::ErrorKind::NotFound && !segments.is_empty() => break,
                Err(error) => return Err(error),
            }
            segments.push(*segment);
        }
        segments.reverse();
        for name in contents.snapshots {
            state.snapshots.insert(name, StoredSnapshot { size: directory.disk.size(&name.name())?, label: None });
        }
        state.segments = Arc::new(segments);
        Ok(Self { directory, options, state: Mutex::new(state), changed: Condvar::new(), naming: Mutex::new(()) })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub fn extent(&self) -> Extent {
        let state = self.state();
        Extent { segments: state.segments.clone(), end: state.end, committed: state.committed, cuts: state.cuts }
    }

    /// The directory, for a reading that reports damage and cuts nothing.
    pub fn for_reading(&self) -> Directory {
        let mut directory = self.directory.clone();
        directory.skips_unreadable = true;
        directory
    }

    /// Stops the store for good, and returns the first reason for that.
    pub fn fail(&self, error: io::Error) -> String {
        let text = self.directory.error(error).to_string();
        let first = self.state().failure.get_or_insert(text).clone();
        self.changed.notify_all();
        first
    }

    pub fn check_open(&self, state: &State) -> io::Result<()> {
        match &state.failure {
            Some(failure) => Err(io::Error::other(failure.clone())),
            None if state.is_closed => Err(Error::Closed { directory: self.directory.disk.describe() }.into()),
            None => Ok(()),
        }
    }

    /// The latest summary that can be had without reading records, of those whose position and last index are `early`.
    pub fn summary_before(
        &self,
        segments: &[Segment],
        is_early: impl Fn(Position, u64) -> bool,
    ) -> io::Result<Option<Summary>> {
        let early = segments.partition_point(|segment| is_early(segment.start.position, segment.first_index - 1));
        let Some(newest) = segments[..early].last() else { return Ok(None) };
        let fits = |it: &&Arc<Summary>| it.position >= newest.start.position && is_early(it.position, it.last_index);
        let checkpoint = self.state().checkpoints.iter().rfind(fits).cloned();
        match checkpoint {
            Some(checkpoint) => Ok(Some(Summary::clone(&checkpoint))),
            None => newest_summary(&self.for_reading(), &segments[..early]),
        }
    }

    /// The journal before its oldest record that can be used.
    pub fn oldest_summary(&self, extent: &Extent) -> io::Result<Option<Summary>> {
        for segment in extent.segments.iter().take_while(|segment| segment.start.position <= extent.committed) {
            if let Some(summary) = newest_summary(&self.for_reading(), &[*segment])? {
                return Ok(Some(summary));
            }
        }
        Ok(None)
    }

    /// The committed journal as of entry `index`, or of the record before if the entry is not the last of its own, and
    /// whether damage kept it from getting that far. If that entry is not retained, it is the oldest summary.
    pub fn summary_at(&self, extent: &Extent, index: u64) -> io::Result<Option<(Summary, bool)>> {
        let is_early = |position, last_index| position <= extent.committed && last_index < index;
        let Some(mut summary) = self.summary_before(&extent.segments, is_early)? else {
            return Ok(self.oldest_summary(extent)?.map(|oldest| (oldest, false)));
        };
        let walk = Walk::new(&self.for_reading(), &extent.segments, summary.position..extent.committed);
        let gap = fold_to_index(walk, &mut summary, index)?;
        Ok(Some((summary, gap.is_some())))
    }
}
