//! Runs a machine over a journal's files, offline.

use std::path::Path;

use vcast_journal::disk::Files;
use vcast_journal::offline::Archive;

use crate::protocol::replica::{Limits, Offline};
use crate::{Error, Halt, Machine};

/// What [`replay`] has come to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Replayed<M> {
    /// The machine, as of `index`.
    pub machine: M,
    /// The last entry that was applied.
    pub index: u64,
    /// The last entry of the snapshot that the replay started from, if it did not start at entry 1.
    pub snapshot_index: Option<u64>,
    /// If the machine did not do what a majority of the replicas had done: an entry by which it had differed.
    pub diverged_at: Option<u64>,
}

/// Applies the committed entries in a replica's `directory` to `machine`, up to the one with the index `until`.
/// With `u64::MAX`, that is all of them.
///
/// It starts at entry 1 if that is retained, and otherwise from the oldest snapshot. It changes nothing in the
/// directory, which a running replica may be using.
pub fn replay<M: Machine>(directory: impl AsRef<Path>, machine: M, until: u64) -> Result<Replayed<M>, Error> {
    let archive = Archive::open(Files::new(directory))?;
    let (mut offline, first) = (Offline::new(machine, Limits::default()), archive.first_index());
    let (mut records, snapshot_index) = if first <= 1 {
        (archive.replay(None)?, None)
    } else {
        let oldest = archive.snapshots()?.into_iter().find(|(snapshot, _)| snapshot.index <= until);
        let (snapshot, mut state) = oldest.ok_or(Halt::Gap { applied: 0, next: first })?;
        offline.load(&mut state)?;
        (archive.replay_after(snapshot.summary), Some(snapshot.index))
    };
    let mut index = offline.runner.applied();
    while index < until
        && let Some(record) = records.next_record()?
    {
        offline.apply(&record, until)?;
        index = until.min(record.last_index());
    }
    let diverged_at = offline.runner.checkpoints.outvoted_at;
    Ok(Replayed { machine: offline.machine, index, snapshot_index, diverged_at })
}
