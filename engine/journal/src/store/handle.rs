//! What an application's threads may ask of a store.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::SnapshotWriter;
use super::shared::{Shared, State};
use crate::Error;
use crate::disk::Syncs;

/// A store's figures at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The oldest entry that is retained, or the next one if none is.
    pub first_index: u64,
    /// The last entry that the files mark as committed.
    pub committed_index: u64,
    /// The last entry that the newest snapshot includes.
    pub snapshot_index: Option<u64>,
    /// The size of all files but the votes.
    pub bytes: u64,
    /// The syncs since the store was opened.
    pub syncs: Syncs,
}

/// The part of a store that any thread may use. It does not hold the directory.
#[derive(Clone)]
pub struct Handle(pub(super) Arc<Shared>);

impl Handle {
    /// Starts a snapshot of the state that includes the entries up to `index`.
    pub fn save_snapshot(&self, index: u64) -> Result<SnapshotWriter, Error> {
        SnapshotWriter::create(&self.0, index).map_err(|error| self.0.directory.error(error))
    }

    /// Waits at most `timeout` for the commit mark to reach entry `index`, and tells whether it has.
    /// Fails if the store stops.
    pub fn wait_for_commit(&self, index: u64, timeout: Duration) -> Result<bool, Error> {
        let (shared, mut state) = (&self.0, self.0.state());
        let must_wait = |state: &mut State| state.committed_index < index && shared.check_open(state).is_ok();
        state.waiters += 1;
        let waited = shared.changed.wait_timeout_while(state, timeout, must_wait);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        shared.check_open(&state).map_err(|error| shared.directory.error(error))?;
        Ok(state.committed_index >= index)
    }

    /// Lets the entries up to `index` be deleted, whole segments at a time. A restart forgets it.
    pub fn release(&self, index: u64) {
        let mut state = self.0.state();
        state.released = state.released.max(index);
    }

    /// The store's figures. It waits for no disk.
    pub fn status(&self) -> Status {
        let (syncs, state) = (self.0.directory.disk.syncs(), self.0.state());
        Status {
            first_index: state.segments[0].first_index,
            committed_index: state.committed_index,
            snapshot_index: state.snapshots.keys().next_back().map(|newest| newest.index),
            bytes: state.bytes(),
            syncs,
        }
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Handle").field(&self.0.directory.disk.describe()).finish()
    }
}
