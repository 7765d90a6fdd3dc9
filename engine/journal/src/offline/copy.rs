//! Backs a journal up, and restores it. Both write its committed records and its snapshots anew.

use std::io::{self, BufRead, BufReader};
use std::sync::Arc;

use super::{Archive, Replay};
use crate::Error;
use crate::disk::Disk;
use crate::format::block::{HEADER_LEN, Kind, Marks};
use crate::format::contents::LOST_AND_FOUND;
use crate::format::directory::Directory;
use crate::format::names::{Name, SnapshotName};
use crate::format::segment::{Follows, Label, READ_AHEAD};
use crate::format::snapshot::Draft;
use crate::job::Vote;
use crate::store::Options;
use crate::store::appender::Appender;
use crate::summary::{Summary, Tip};

/// What a copy is for. Either has an identity of its own, since it lacks what the original promises from now on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To be kept, read and restored. No member runs on it.
    Backup,
    /// For a member to run on.
    Restore,
}

impl Archive {
    /// Copies the journal to an empty directory, with the identity in `options`, and returns the copy's last index.
    /// The vote is written last, so an interrupted copy never passes for a journal. A failed one is removed.
    pub fn copy_to(&self, disk: impl Disk + 'static, purpose: Purpose, options: &Options) -> Result<u64, Error> {
        let mut target = Directory::new(Arc::new(disk), options.block_len);
        target.salt = options.salt;
        let (disk, replay) = (&target.disk, self.replay(None)?);
        let _lock = disk.lock().map_err(|error| target.error(error))?;
        if disk.list().map_err(|error| target.error(error))?.iter().any(|name| name != LOST_AND_FOUND) {
            return Err(Error::NotEmpty { directory: disk.describe() });
        }
        self.write_copy(&target, replay, purpose, options).map_err(|error| {
            for name in disk.list().unwrap_or_default().iter().filter(|name| Name::parse(name).is_some()) {
                disk.remove(name).ok();
            }
            target.error(error)
        })
    }

    fn write_copy(&self, target: &Directory, replay: Replay, purpose: Purpose, options: &Options) -> io::Result<u64> {
        // The snapshots are opened first, since a running member may replace them at any time.
        let snapshots = self.snapshots()?;
        let summary = copy_records(target, replay, options)?;
        for (snapshot, state) in snapshots {
            let mut draft = Draft::create(target, &SnapshotName::of(&snapshot).name(), snapshot.index)?;
            let mut state = BufReader::with_capacity(target.block_len, state);
            while !state.fill_buf()?.is_empty() {
                draft.write(state.buffer())?;
                state.consume(state.buffer().len());
            }
            draft.finish(snapshot.index, snapshot.summary)?;
        }
        target.disk.sync()?;
        let mut vote = options.first_vote();
        (vote.group, vote.is_backup) = (self.vote.group.clone(), purpose == Purpose::Backup);
        let founding = (summary.last_index > 0).then(|| summary.roster.founding.clone());
        vote.vote = Vote { founding, epoch: self.vote.vote.epoch.max(summary.tip().epoch), ..Vote::default() };
        vote.save(target, true)?;
        Ok(summary.last_index)
    }
}

/// Returns the summary at the end.
fn copy_records(target: &Directory, mut replay: Replay, options: &Options) -> io::Result<Summary> {
    let start_segment = |number, follows, summary: &Summary| {
        Appender::create(target, number, &Label { follows, summary: summary.clone() }, summary.position, None)
    };
    // All of the copy is synced and committed by the time that it counts.
    let push = |appender: &mut Appender, records: &[u8], end: Tip| {
        appender.batch.push(Kind::Data, records, end.epoch, Marks { synced: end, committed: end.position });
    };
    let (mut appender, mut block) = (start_segment(1, Follows::Nothing, replay.summary())?, Vec::new());
    while let Some(record) = replay.next_record()? {
        block.extend_from_slice(record.bytes);
        // The block is full if another record like this one would not fit.
        if HEADER_LEN + block.len() + record.bytes.len() <= target.block_len {
            continue;
        }
        push(&mut appender, &block, replay.summary().tip());
        block.clear();
        let (number, cursor) = (appender.segment.number, appender.batch.cursor);
        let is_full = cursor.offset >= options.segment_len as u64;
        if is_full || appender.batch.size() >= 4 * READ_AHEAD * target.block_len {
            appender.flush(target, options)?;
        }
        if is_full {
            let follows = Follows::Segment { number, chain: cursor.chain };
            appender.move_to(start_segment(number + 1, follows, replay.summary())?);
        }
    }
    // The second block keeps damage to the last records from passing for a torn write.
    for records in [&block[..], &[]] {
        push(&mut appender, records, replay.summary().tip());
    }
    appender.flush(target, options)?;
    Ok(replay.summary().clone())
}
