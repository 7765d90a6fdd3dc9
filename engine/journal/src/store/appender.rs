//! Writes the newest segment.

use std::io;

use vcast_wire::ids::Position;

use super::{Options, Rule};
use crate::disk::{Access, File};
use crate::format::block::{Batch, Cursor, Kind, Marks};
use crate::format::directory::Directory;
use crate::format::names::Segment;
use crate::format::segment::Label;
use crate::record::encode;

/// Zeros go ahead of the writes while these average at most this many sectors. Larger ones pay for a change of metadata
/// with less than it would cost to write everything twice.
const SMALL_WRITE: usize = 3;

pub struct Appender {
    pub segment: Segment,
    file: Box<dyn File>,
    pub batch: Batch,
    /// The size of the file, with the zeros after its blocks.
    pub size: u64,
    sector: usize,
    /// A moving average of the writes' sizes.
    usual_write: usize,
}

impl Appender {
    /// Makes a segment with no records. The directory remains to be synced.
    pub fn create(directory: &Directory, number: u64, label: &Label, committed: Position) -> io::Result<Self> {
        let segment = Segment::after(&label.summary, number);
        let cursor = Cursor { position: segment.start.position, ..Cursor::default() };
        let (mut batch, label) = (Batch::new(directory.place(number), cursor, directory.sector), encode(label));
        for _copy in 0..2 {
            batch.push(Kind::Label, &label, segment.start.epoch, Marks { synced: segment.start, committed });
        }
        directory.put(&segment.name(), batch.take(0).1)?;
        Self::open(directory, segment, batch.cursor)
    }

    /// Goes on at `cursor`.
    pub fn open(directory: &Directory, segment: Segment, cursor: Cursor) -> io::Result<Self> {
        let (name, sector) = (segment.name(), directory.sector);
        let (file, size) = (directory.disk.open(&name, Access::Update)?, directory.disk.size(&name)?);
        let batch = Batch::new(directory.place(segment.number), cursor, sector);
        Ok(Self { segment, file, batch, size, sector, usual_write: 0 })
    }

    /// Removes what follows the cursor: zeros, or a torn write, whose blocks must not turn up among later ones.
    pub fn trim(&mut self) -> io::Result<()> {
        if self.size != self.batch.cursor.offset {
            self.size = self.batch.cursor.offset;
            self.file.truncate(self.size)?;
            self.file.sync()?;
        }
        Ok(())
    }

    /// Goes on in `next`, with the memory and the experience of this one.
    pub fn move_to(&mut self, next: Self) {
        (self.batch.place, self.batch.cursor) = (next.batch.place, next.batch.cursor);
        (self.segment, self.file, self.size) = (next.segment, next.file, next.size);
    }

    /// Writes and syncs the batch.
    pub fn flush(&mut self, options: &Options) -> io::Result<()> {
        let end = self.batch.cursor.offset;
        self.usual_write = (7 * self.usual_write + self.batch.size().min(16 * SMALL_WRITE * self.sector)) / 8;
        let mut zeros = 0;
        if end > self.size && self.usual_write <= SMALL_WRITE * self.sector {
            // A journal that holds little stays small.
            let ahead = options.full_segment().saturating_sub(end).min(16 * end).min(options.prefill_len as u64);
            zeros = (ahead as usize).next_multiple_of(self.sector);
        }
        let (offset, bytes) = self.batch.take(zeros);
        match options.broken {
            Some(Rule::SyncRecords) => self.file.write(offset, bytes)?,
            Some(Rule::NeverRetrySync) => self.file.write_synced(offset, bytes).or_else(|_| self.file.sync())?,
            _ => self.file.write_synced(offset, bytes)?,
        }
        self.size = self.size.max(end + zeros as u64);
        Ok(())
    }
}
