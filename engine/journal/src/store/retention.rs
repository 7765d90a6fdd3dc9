//! Deletes the oldest segments, and the snapshots that are of no more use.

use std::io;
use std::sync::Arc;

use vcast_wire::ids::Position;

use super::Rule;
use super::shared::Shared;
use crate::format::names::{Segment, spare};

/// How many segments one job deletes at most, since appends wait meanwhile.
const DELETIONS: usize = 32;
/// For how many microseconds a spare file is kept, so that a journal that grows slowly gives the room back.
const SPARE_LIFE: u64 = 10_000_000;

/// The file of a deleted segment. To write over it is faster than to free its blocks and take new ones, and changes no
/// metadata.
struct Spare {
    name: String,
    size: u64,
    since: u64,
}

#[derive(Default)]
pub struct Retention {
    /// The number of the segment whose label was read last, and the time of the last record before that segment.
    time_before: Option<(u64, u64)>,
    /// Oldest first.
    spares: Vec<Spare>,
}

impl Retention {
    pub fn prune(&mut self, shared: &Shared, keep_from: Position, now: u64) -> io::Result<()> {
        let disk = &shared.directory.disk;
        for _ in 0..DELETIONS {
            let [oldest, next, ..] = shared.extent().segments[..] else { break };
            if next.start.position > keep_from || !self.is_released(shared, oldest, next, now)? {
                break;
            }
            // The records that remain are of no use without a summary to start from.
            if !self.has_successor(shared)? {
                break;
            }
            let size = disk.size(&oldest.name())?;
            let mut state = shared.state();
            Arc::make_mut(&mut state.segments).remove(0);
            state.older_bytes = state.older_bytes.saturating_sub(size);
            drop(state);
            if self.spare_bytes() + size <= shared.options.spare_len as u64 {
                let name = spare(oldest.number);
                disk.rename(&oldest.name(), &name)?;
                self.spares.push(Spare { name, size, since: now });
            } else {
                disk.remove(&oldest.name())?;
            }
            // Otherwise a power cut could undo this removal and not the next, which would leave a hole.
            disk.sync()?;
        }
        shared.drop_useless_snapshots()
    }

    /// The name of a file that a new segment may be written over.
    pub fn take_spare(&mut self) -> Option<String> {
        self.spares.pop().map(|spare| spare.name)
    }

    pub fn spare_bytes(&self) -> u64 {
        self.spares.iter().map(|spare| spare.size).sum()
    }

    pub fn expire_spares(&mut self, shared: &Shared, now: u64) -> io::Result<()> {
        for spare in self.spares.extract_if(.., |spare| now.abs_diff(spare.since) >= SPARE_LIFE) {
            shared.directory.disk.remove(&spare.name)?;
        }
        Ok(())
    }

    pub fn drop_spares(&mut self, shared: &Shared) -> io::Result<()> {
        self.spares.drain(..).try_for_each(|spare| shared.directory.disk.remove(&spare.name))
    }

    fn has_successor(&self, shared: &Shared) -> io::Result<bool> {
        let mut extent = shared.extent();
        Arc::make_mut(&mut extent.segments).remove(0);
        Ok(shared.oldest_summary(&extent)?.is_some() || !shared.options.obeys(Rule::DeleteOnlyCommitted))
    }

    fn is_released(&mut self, shared: &Shared, oldest: Segment, next: Segment, now: u64) -> io::Result<bool> {
        let (options, state, end) = (&shared.options, shared.state(), next.start.position);
        let is_covered = state.snapshots.keys().nth_back(1).is_some_and(|older| end <= older.position);
        let is_committed = end <= state.committed || !options.obeys(Rule::DeleteOnlyCommitted);
        if !is_committed || (options.needs_snapshots && !is_covered) {
            return Ok(false);
        }
        let has_retention = options.retain_bytes.is_some() || options.retain_for.is_some();
        if next.first_index - 1 <= state.released || (is_covered && !has_retention) {
            return Ok(true);
        }
        let bytes = state.older_bytes + state.newest_bytes;
        drop(state);
        if let Some(retained) = options.retain_bytes.filter(|&retained| bytes > retained)
            && bytes.saturating_sub(shared.directory.disk.size(&oldest.name())?) >= retained
        {
            return Ok(true);
        }
        let Some(age) = options.retain_for else { return Ok(false) };
        Ok(u128::from(now.saturating_sub(self.time_before(shared, next)?)) >= age.as_micros())
    }

    /// The time of the last record before `segment`, or a later time if its label is damaged.
    fn time_before(&mut self, shared: &Shared, segment: Segment) -> io::Result<u64> {
        if let Some((_, time)) = self.time_before.filter(|&(number, _)| number == segment.number) {
            return Ok(time);
        }
        for later in shared.extent().segments.iter().filter(|later| later.number >= segment.number) {
            if let Some(label) = later.label(&shared.for_reading())? {
                self.time_before = Some((segment.number, label.summary.time));
                return Ok(label.summary.time);
            }
        }
        Ok(u64::MAX)
    }
}
