//! Does the jobs that must not hold up a store's appends.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use vcast_wire::ids::Position;

use super::SnapshotWriter;
use super::shared::{Extent, Shared};
use crate::disk::Lock;
use crate::format::segment::{Bookmark, Step, Walk};
use crate::format::snapshot::{file_number, read_state};
use crate::job::{Base, Done, Found, Hold, ReadJob, Snapshot, Start};
use crate::record::Records;

/// Enough for each member and listener that may be catching up.
const BOOKMARKS: usize = 256;
/// The most that one job reads, but for the sake of a single record.
const LONGEST_READ: usize = 16 << 20;

/// Does a store's [`ReadJob`]s.
pub struct Reader {
    shared: Arc<Shared>,
    /// Where recent readings ended, oldest first, since most are followed by one that starts there.
    bookmarks: VecDeque<(Position, Bookmark)>,
    /// The peer's snapshot that is being stored.
    incoming: Option<SnapshotWriter>,
    _lock: Arc<Lock>,
}

impl Reader {
    pub(super) fn new(shared: Arc<Shared>, lock: Arc<Lock>) -> Self {
        Self { shared, bookmarks: VecDeque::new(), incoming: None, _lock: lock }
    }

    /// Answers with [`Done::Read`], or with [`Done::Failed`] if the disk fails.
    pub fn read(&mut self, job: ReadJob) -> Done {
        let found = match job {
            ReadJob::Records { from, len } => self.consistently(|reader, extent| reader.records(extent, from, len)),
            ReadJob::Base(start) => self.consistently(|reader, extent| reader.base(extent, start)),
            ReadJob::Snapshot { index, offset, len } => self.state(index, Position(offset), len.min(LONGEST_READ)),
            ReadJob::StoreSnapshot { snapshot, offset, bytes } => self.store_snapshot(*snapshot, offset, &bytes),
        };
        found.map_or_else(|error| Done::Failed(self.shared.fail(error)), Done::Read)
    }

    /// Keeps what the writer cuts or deletes meanwhile from spoiling a reading.
    fn consistently(&mut self, read: impl Fn(&mut Self, &Extent) -> io::Result<Found>) -> io::Result<Found> {
        loop {
            let before = self.shared.extent();
            let (found, after) = (read(self, &before), self.shared.extent());
            match found {
                _ if after.cuts != before.cuts => return Ok(Found::Later),
                Err(error) if error.kind() == ErrorKind::NotFound && after.segments[0] != before.segments[0] => {}
                found => return found,
            }
        }
    }

    fn take_bookmark(&mut self, position: Position, is_file: impl Fn(u64) -> bool) -> Option<Bookmark> {
        let place = self.bookmarks.iter().rposition(|(end, mark)| *end == position && is_file(mark.file))?;
        self.bookmarks.remove(place).map(|(_, mark)| mark)
    }

    fn leave_bookmark(&mut self, position: Position, mark: Bookmark) {
        if self.bookmarks.len() == BOOKMARKS {
            self.bookmarks.pop_front();
        }
        self.bookmarks.push_back((position, mark));
    }

    fn records(&mut self, extent: &Extent, from: Position, len: usize) -> io::Result<Found> {
        if from < extent.segments[0].start.position {
            return Ok(Found::Gone);
        }
        if from >= extent.end {
            return Ok(Found::Later);
        }
        let (directory, len) = (self.shared.for_reading(), len.min(LONGEST_READ).min(extent.end - from));
        let mut walk = Walk::new(&directory, &extent.segments, from..extent.end);
        walk.read_len = (len + len / 16).max(directory.block_len);
        walk.bookmark = self.take_bookmark(from, |file| file < file_number(0));
        let mut bytes = Vec::with_capacity(len);
        // It ends with a block where it can, so that the next job does not read that block again.
        let enough = if from + len == extent.end { len } else { len.saturating_sub(directory.block_len).max(len / 2) };
        while bytes.len() < enough.max(1) {
            match walk.step()? {
                Step::Records => {}
                Step::Gap(_, gap) if bytes.is_empty() => return Ok(Found::Damaged(gap.range())),
                Step::Gap(..) | Step::End => break,
            }
            let mut taken = 0;
            for record in Records(walk.records()) {
                let held = bytes.len() + taken;
                if held > 0 && held + record.bytes.len() > len {
                    break;
                }
                taken += record.bytes.len();
            }
            bytes.extend_from_slice(&walk.records()[..taken]);
            if taken < walk.records().len() {
                break;
            }
        }
        if let Some(mark) = walk.bookmark_for(from + bytes.len()) {
            self.leave_bookmark(from + bytes.len(), mark);
        }
        // Nothing is found if no record starts where the job says that one does.
        Ok(if bytes.is_empty() { Found::Later } else { Found::Bytes(bytes) })
    }

    fn base(&mut self, extent: &Extent, start: Start) -> io::Result<Found> {
        let summary = match start {
            Start::Index(index) if index.saturating_sub(1) > self.shared.state().committed_index => {
                return Ok(Found::Later);
            }
            Start::Index(index) => self.shared.summary_at(extent, index.saturating_sub(1))?.map(|(summary, _)| summary),
            Start::Oldest | Start::Snapshot => self.shared.oldest_summary(extent)?,
        };
        let Some(summary) = summary else { return Ok(Found::Later) };
        let label = if start == Start::Snapshot { self.newest_snapshot(summary.position)? } else { None };
        Ok(Found::Base(Box::new(Base { summary, snapshot: label.as_deref().cloned(), hold: Hold(label) })))
    }

    /// The newest whole snapshot that is not before `oldest`. Damaged ones are removed on the way.
    fn newest_snapshot(&self, oldest: Position) -> io::Result<Option<Arc<Snapshot>>> {
        loop {
            let newest = self.shared.state().snapshots.last_key_value().map(|(name, it)| (*name, it.label.clone()));
            let Some((name, label)) = newest.filter(|(name, _)| name.position >= oldest) else { return Ok(None) };
            if label.is_some() {
                return Ok(label);
            }
            let Some(label) = unless_removed(name.check(&self.shared.for_reading()))? else {
                self.shared.drop_snapshot(name)?;
                continue;
            };
            if let Some(stored) = self.shared.state().snapshots.get_mut(&name) {
                stored.label = Some(Arc::new(label));
            }
        }
    }

    fn state(&mut self, index: u64, from: Position, len: usize) -> io::Result<Found> {
        let name = self.shared.state().snapshots.keys().copied().find(|name| name.index == index);
        let Some(name) = name else { return Ok(Found::Gone) };
        let Some(mut scan) = unless_removed(name.scan(&self.shared.for_reading()).map(Some))? else {
            return self.shared.drop_snapshot(name).map(|()| Found::Gone);
        };
        let file = file_number(index);
        match self.take_bookmark(from, |other| other == file) {
            Some(mark) => scan.cursor = mark.cursor,
            None => scan.seek(from)?,
        }
        scan.blocks.read_len += len + len / 16;
        let Some(bytes) = read_state(&mut scan, from, len)? else {
            self.bookmarks.retain(|(_, mark)| mark.file != file);
            return self.shared.drop_snapshot(name).map(|()| Found::Gone);
        };
        self.leave_bookmark(from + bytes.len(), Bookmark { file, cursor: scan.cursor });
        Ok(Found::Bytes(bytes))
    }

    fn store_snapshot(&mut self, snapshot: Snapshot, offset: u64, bytes: &[u8]) -> io::Result<Found> {
        if offset == 0 {
            self.incoming = None;
            self.incoming = Some(SnapshotWriter::create(&self.shared, snapshot.index)?);
        }
        let end = offset.saturating_add(bytes.len() as u64);
        let fits = |incoming: &mut SnapshotWriter| incoming.is_at(snapshot.index, offset) && end <= snapshot.len;
        let Some(mut incoming) = self.incoming.take_if(fits) else { return Ok(Found::Gone) };
        incoming.write_all(bytes)?;
        if end == snapshot.len {
            incoming.finish_with(snapshot.summary)?;
        } else {
            self.incoming = Some(incoming);
        }
        Ok(Found::Stored)
    }
}

fn unless_removed<T>(result: io::Result<Option<T>>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result,
    }
}
