//! Saves snapshots, and keeps the newest two.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use super::Handle;
use super::shared::{Shared, State, StoredSnapshot};
use crate::format::names::{SnapshotName, unfinished};
use crate::format::snapshot::Draft;
use crate::job::Snapshot;
use crate::summary::Summary;
use crate::{Error, locked};

const KEPT: usize = 2;

/// Takes an application's state. It becomes a snapshot through [`finish`](Self::finish), and a drop discards it.
pub struct SnapshotWriter {
    shared: Arc<Shared>,
    index: u64,
    /// The file's name until it is finished.
    name: String,
    /// `None` after a failed write, which has left a hole.
    draft: Option<Draft>,
}

impl SnapshotWriter {
    pub(super) fn create(shared: &Arc<Shared>, index: u64) -> io::Result<Self> {
        let _naming = locked(&shared.naming);
        let mut state = shared.state();
        shared.check_open(&state)?;
        state.drafts += 1;
        let name = unfinished(state.drafts);
        drop(state);
        let draft = Some(Draft::create(&shared.directory, &name, index)?);
        Ok(Self { shared: shared.clone(), index, name, draft })
    }

    /// Whether [`finish`](Self::finish) would not wait for the store's commit mark.
    pub fn is_ready(&self) -> bool {
        self.shared.state().committed_index >= self.index
    }

    /// Waits until the store's commit mark has reached the snapshot's entry, and makes the snapshot durable.
    /// If that entry is no longer retained, the snapshot is of no use, and is discarded.
    pub fn finish(self) -> Result<(), Error> {
        let shared = self.shared.clone();
        Handle(shared.clone()).wait_for_commit(self.index, Duration::MAX)?;
        let finish = || loop {
            let extent = shared.extent();
            match shared.summary_at(&extent, self.index) {
                // Segments have been deleted meanwhile.
                Err(error) if error.kind() == ErrorKind::NotFound && shared.extent().segments != extent.segments => {}
                Err(error) => return Err(error),
                Ok(Some((summary, false))) if summary.last_index > self.index => return Ok(()),
                Ok(Some((summary, false))) => return self.finish_with(summary),
                Ok(_) => return Err(shared.directory.damaged(format!("a record before entry {} is lost", self.index))),
            }
        };
        finish().map_err(|error| shared.directory.error(error))
    }

    /// Whether this is the snapshot at `index`, with `offset` bytes of its state so far.
    pub(super) fn is_at(&self, index: u64, offset: u64) -> bool {
        self.index == index && self.draft.as_ref().is_some_and(|draft| draft.written() == offset)
    }

    pub(super) fn finish_with(mut self, summary: Summary) -> io::Result<()> {
        let (snapshot, size) = self.draft.take().ok_or_else(incomplete)?.finish(self.index, summary)?;
        self.shared.add_snapshot(&self.name, snapshot, size)
    }
}

fn incomplete() -> io::Error {
    io::Error::other("an earlier write to this snapshot failed")
}

impl Write for SnapshotWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(error) = self.draft.as_mut().ok_or_else(incomplete)?.write(bytes) {
            self.draft = None;
            return Err(self.shared.directory.error(error).into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for SnapshotWriter {
    fn drop(&mut self) {
        let _naming = locked(&self.shared.naming);
        // Once the store is closed the directory may be another's, which removes the file itself.
        if !self.shared.state().is_closed {
            self.shared.directory.disk.remove(&self.name).ok();
        }
    }
}

impl Shared {
    fn add_snapshot(&self, unfinished: &str, snapshot: Snapshot, size: u64) -> io::Result<()> {
        let (name, naming) = (SnapshotName::of(&snapshot), locked(&self.naming));
        let state = self.state();
        self.check_open(&state)?;
        // A peer may be in the middle of reading the one that is there.
        if state.snapshots.iter().any(|(old, stored)| old.index == name.index && stored.label.is_some()) {
            return Ok(());
        }
        drop(state);
        self.directory.disk.rename(unfinished, &name.name())?;
        // The writer's next sync of the directory would not report this failure again.
        self.directory.disk.sync().map_err(|error| io::Error::other(self.fail(error)))?;
        let mut state = self.state();
        state.snapshots.insert(name, StoredSnapshot { size, label: Some(Arc::new(snapshot)) });
        let twin = state.snapshots.keys().copied().find(|old| old.index == name.index && *old != name);
        drop((state, naming));
        if let Some(twin) = twin {
            self.drop_snapshot(twin)?;
        }
        self.drop_useless_snapshots()
    }

    pub(super) fn drop_snapshot(&self, name: SnapshotName) -> io::Result<()> {
        self.drop_chosen_snapshot(|_| Some(name)).map(drop)
    }

    /// Removes the snapshot that `choose` names, before any reader can take hold of it. Returns whether there was one.
    fn drop_chosen_snapshot(&self, choose: impl FnOnce(&State) -> Option<SnapshotName>) -> io::Result<bool> {
        let _naming = locked(&self.naming);
        let mut state = self.state();
        let chosen = choose(&state).filter(|name| !state.is_closed && state.snapshots.remove(name).is_some());
        drop(state);
        match chosen.map(|name| self.directory.disk.remove(&name.name())) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => Err(error),
            removal => Ok(removal.is_some()),
        }
    }

    /// Removes all but the newest two, and those that the records no longer reach back to. One that a reader holds
    /// stays until a later time.
    pub(super) fn drop_useless_snapshots(&self) -> io::Result<()> {
        let oldest_useless = |state: &State| {
            let surplus = state.snapshots.len().saturating_sub(KEPT);
            let mut snapshots = state.snapshots.iter().enumerate();
            snapshots.find_map(|(place, (name, stored))| {
                let is_useless = place < surplus || name.position < state.segments[0].start.position;
                (is_useless && !stored.is_held()).then_some(*name)
            })
        };
        // The first look spares the store's writer a wait for the lock on names, which is held across a sync.
        let has_useless = || oldest_useless(&self.state()).is_some();
        while has_useless() && self.drop_chosen_snapshot(oldest_useless)? {}
        Ok(())
    }
}
