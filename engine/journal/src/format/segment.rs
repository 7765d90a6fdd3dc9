//! Segments: two copies of a label, and then blocks of records.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vcast_wire::ids::Position;

use super::block::{Cursor, Marks};
use super::directory::{Block, Directory};
use super::names::Segment;
use super::scan::{Gap, Item, Scan, cursor_at};
use crate::disk::Access;
use crate::record::{Record, Records, decode};
use crate::summary::{Summary, Tip};

/// How many full blocks are read at once where all of them are wanted.
pub const READ_AHEAD: usize = 8;

/// What a segment follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Follows {
    /// Nothing: any older segment is void.
    Nothing,
    /// A part of the older segments.
    Cut,
    /// The whole of the segment before, whose stream has this checksum.
    Segment { number: u64, chain: u32 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub follows: Follows,
    /// The journal before the segment.
    pub summary: Summary,
}

/// How a segment ends.
#[derive(Clone, Copy)]
pub struct Tail {
    /// The furthest marks in it, but for those in a torn write.
    pub marks: Marks,
    /// The end of what may have been acknowledged. Whatever follows is a torn write.
    pub end: Tip,
    /// What follows the last sound block before that.
    pub cursor: Cursor,
}

impl Segment {
    pub fn scan(&self, directory: &Directory) -> io::Result<Scan> {
        Ok(Scan::new(directory.blocks(&self.name(), directory.place(self.number))?, self.start.position))
    }

    /// Fails with [`io::ErrorKind::NotFound`] if it has been deleted. Its file may then have been written over while it
    /// was read, which is no damage.
    pub fn check_retained(&self, directory: &Directory) -> io::Result<()> {
        directory.disk.size(&self.name()).map(drop)
    }

    /// Its label, unless both copies are damaged.
    pub fn label(&self, directory: &Directory) -> io::Result<Option<Label>> {
        let mut blocks = self.scan(directory)?.blocks;
        let label = blocks.label(0)?.and_then(|block| decode::<Label>(blocks.payload(&block)));
        if label.is_none() {
            self.check_retained(directory)?;
        }
        Ok(label.filter(|label| label.summary.is_sound() && Self::after(&label.summary, self.number) == *self))
    }

    /// Reads the newest segment to tell a torn write from damage. The caller may know that it is `synced` so far.
    pub fn tail(&self, directory: &Directory, synced: Tip) -> io::Result<Tail> {
        let mut scan = self.scan(directory)?;
        scan.blocks.read_len *= READ_AHEAD;
        let mut tail = Tail { marks: Marks::default(), end: self.start, cursor: scan.cursor };
        // Where each gap starts, and how the segment ends if that gap is a torn write.
        let mut gaps = Vec::new();
        while let Some(item) = scan.next()? {
            let block = match item {
                Item::Data(block) | Item::Label(block) => {
                    (tail.end, tail.cursor) = (block.header.end(), scan.cursor);
                    Some(block)
                }
                Item::Gap(gap) => {
                    gaps.push((gap.start.position, tail));
                    gap.block
                }
            };
            if let Some(found) = block.map(|block| block.header.marks()) {
                tail.marks.synced = tail.marks.synced.max(found.synced);
                tail.marks.committed = tail.marks.committed.max(found.committed);
            }
        }
        let synced = synced.max(self.start).max(tail.marks.synced);
        if let Some((_, before)) = gaps.into_iter().find(|&(start, _)| start >= synced.position) {
            tail = before;
        }
        tail.end = tail.end.max(synced);
        tail.marks.committed = tail.marks.committed.min(tail.end.position);
        Ok(tail)
    }
}

/// The place in `segments` of the one that holds `position`.
pub fn holding(segments: &[Segment], position: Position) -> Option<usize> {
    segments.partition_point(|segment| segment.start.position <= position).checked_sub(1)
}

/// Where a walk has been, so that another can go on from there without a search.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    /// The file's number.
    pub file: u64,
    pub cursor: Cursor,
}

/// What a walk has come to.
pub enum Step {
    /// Whole records, which [`Walk::records`] lends.
    Records,
    /// Damage in this segment. It may start before the walk did, and the walk can go on after it.
    Gap(Segment, Gap),
    End,
}

/// Reads records, block by block and from one segment to the next.
pub struct Walk {
    directory: Directory,
    segments: Arc<Vec<Segment>>,
    /// What remains to be read.
    pub rest: Range<Position>,
    /// How much is read at once.
    pub read_len: usize,
    /// Where an earlier walk ended.
    pub bookmark: Option<Bookmark>,
    /// The place of the segment that is being read, and its scan.
    scan: Option<(usize, Scan)>,
    /// The latest block, and the part of its payload that was asked for.
    current: Option<(Block, Range<usize>)>,
}

impl Walk {
    pub fn new(directory: &Directory, segments: &Arc<Vec<Segment>>, rest: Range<Position>) -> Self {
        let (directory, segments, read_len) = (directory.clone(), segments.clone(), READ_AHEAD * directory.block_len);
        Self { directory, segments, rest, read_len, bookmark: None, scan: None, current: None }
    }

    /// Fails with [`io::ErrorKind::NotFound`] if the records have been deleted.
    pub fn step(&mut self) -> io::Result<Step> {
        self.current = None;
        while !self.rest.is_empty() {
            let from = self.rest.start;
            let place = holding(&self.segments, from).ok_or(io::ErrorKind::NotFound)?;
            let (segment, next) = (self.segments[place], self.segments.get(place + 1));
            let end = next.map_or(self.rest.end, |next| next.start.position.min(self.rest.end));
            let scan = match &mut self.scan {
                Some((open, scan)) if *open == place => scan,
                _ => {
                    self.scan = None;
                    &mut self.scan.insert((place, self.open(segment)?)).1
                }
            };
            let mut gap = match scan.next()? {
                Some(Item::Data(block)) if block.header.end().position > from => {
                    let (start, end) = (block.header.start(), block.header.end().position.min(end));
                    (self.current, self.rest.start) = (Some((block, from - start..end - start)), end);
                    return Ok(Step::Records);
                }
                Some(Item::Gap(gap)) if gap.end > from => gap,
                Some(_) => continue,
                None => Gap { start: scan.cursor, end, chain: None, room: u64::MAX, block: None },
            };
            // Only the disk itself can tell damage.
            if std::mem::replace(&mut self.directory.access, Access::Read) == Access::ReadCached {
                self.scan = None;
                continue;
            }
            segment.check_retained(&self.directory)?;
            gap.clip(end);
            self.rest.start = gap.end;
            return Ok(Step::Gap(segment, gap));
        }
        Ok(Step::End)
    }

    fn open(&self, segment: Segment) -> io::Result<Scan> {
        let (mut scan, from) = (segment.scan(&self.directory)?, self.rest.start);
        match self.bookmark {
            Some(mark) if mark.file == segment.number && mark.cursor.position <= from => scan.cursor = mark.cursor,
            _ => scan.seek(from)?,
        }
        scan.blocks.read_len = self.read_len;
        Ok(scan)
    }

    /// Where another walk can start that goes on from `position`, which lies in the latest block or at its end.
    pub fn bookmark_for(&self, position: Position) -> Option<Bookmark> {
        let ((place, scan), (block, _)) = (self.scan.as_ref()?, self.current.as_ref()?);
        let cursor = if scan.cursor.position == position { scan.cursor } else { cursor_at(block) };
        Some(Bookmark { file: self.segments[*place].number, cursor })
    }

    /// The records that the last step came to.
    #[inline]
    pub fn records(&self) -> &[u8] {
        match (&self.scan, &self.current) {
            (Some((_, scan)), Some((block, part))) => &scan.blocks.payload(block)[part.clone()],
            _ => &[],
        }
    }

    /// Adds records to `summary` while `admits` agrees. Returns the gap that ended it, if one did.
    pub fn fold(
        &mut self,
        summary: &mut Summary,
        mut admits: impl FnMut(&Summary, &Record<'_>) -> bool,
    ) -> io::Result<Option<Gap>> {
        loop {
            match self.step()? {
                Step::Records => {}
                Step::Gap(_, gap) => return Ok(Some(gap)),
                Step::End => return Ok(None),
            }
            for record in Records(self.records()) {
                if !admits(summary, &record) {
                    return Ok(None);
                }
                summary.apply(&record).map_err(|unsound| self.directory.damaged(unsound.to_string()))?;
            }
            if summary.position != self.rest.start {
                return Err(self
                    .directory
                    .damaged(format!("the record after entry {} is cut short", summary.last_index)));
            }
        }
    }
}

/// The summary before the newest of `segments` whose label is sound.
pub fn newest_summary(directory: &Directory, segments: &[Segment]) -> io::Result<Option<Summary>> {
    for segment in segments.iter().rev() {
        if let Some(label) = segment.label(directory)? {
            return Ok(Some(label.summary));
        }
        if segment.start.position == Position(0) {
            return Ok(Some(Summary::default()));
        }
    }
    Ok(None)
}

/// Carries `summary` on over the records whose entries are all at or before `index`, and stops at that entry. Returns
/// the gap that stopped it before that, if one did.
pub fn fold_to_index(mut walk: Walk, summary: &mut Summary, index: u64) -> io::Result<Option<Gap>> {
    let gap = walk.fold(summary, |summary, record| summary.last_index < index && record.last_index() <= index)?;
    Ok(gap.filter(|_| summary.last_index < index))
}
