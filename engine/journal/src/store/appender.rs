//! Writes the newest segment.

use std::io;
use std::time::Duration;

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
const SMALL_WRITE: usize = 2;
/// An append may have to wait for zeros, so only as many are written at once as take about the time of a sync: this many
/// for each of its microseconds, and at least a sixteenth of the most.
const ZEROS_PER_MICROSECOND: usize = 512;

pub struct Appender {
    pub segment: Segment,
    file: Box<dyn File>,
    pub batch: Batch,
    /// The size of the file, with the zeros or old bytes after its blocks.
    pub size: u64,
    sector: usize,
    /// A moving average of the writes' sizes.
    usual_write: usize,
    /// The time of the quickest sync since zeros were last written, if there has been any.
    quickest_sync: Option<Duration>,
}

impl Appender {
    /// Makes a segment with no records, over a `spare` file if there is one. The directory remains to be synced.
    pub fn create(
        directory: &Directory,
        number: u64,
        label: &Label,
        committed: Position,
        spare: Option<&str>,
    ) -> io::Result<Self> {
        let segment = Segment::after(&label.summary, number);
        let cursor = Cursor { position: segment.start.position, ..Cursor::default() };
        let (mut batch, label) = (Batch::new(directory.place(number), cursor, directory.sector), encode(label));
        for _copy in 0..2 {
            batch.push(Kind::Label, &label, segment.start.epoch, Marks { synced: segment.start, committed });
        }
        let (_, labels) = batch.take(0);
        match spare {
            // The old blocks are sound only under the old number.
            Some(spare) => {
                directory.disk.open(spare, Access::Update)?.write_synced(0, labels)?;
                directory.disk.rename(spare, &segment.name())?;
            }
            None => directory.put(&segment.name(), labels)?,
        }
        Self::open(directory, segment, batch.cursor)
    }

    /// Goes on at `cursor`.
    pub fn open(directory: &Directory, segment: Segment, cursor: Cursor) -> io::Result<Self> {
        let (name, sector) = (segment.name(), directory.sector);
        let (file, size) = (directory.disk.open(&name, Access::Update)?, directory.disk.size(&name)?);
        let batch = Batch::new(directory.place(segment.number), cursor, sector);
        Ok(Self { segment, file, batch, size, sector, usual_write: 0, quickest_sync: None })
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
    pub fn flush(&mut self, directory: &Directory, options: &Options) -> io::Result<()> {
        self.usual_write = (7 * self.usual_write + self.batch.size().min(16 * SMALL_WRITE * self.sector)) / 8;
        let (offset, bytes) = self.batch.take(0);
        match options.broken {
            Some(Rule::SyncRecords) => self.file.write(offset, bytes)?,
            Some(Rule::NeverRetrySync) => self.file.write_synced(offset, bytes).or_else(|_| self.file.sync())?,
            _ => self.file.write_synced(offset, bytes)?,
        }
        self.size = self.size.max(self.batch.cursor.offset);
        let took = directory.disk.syncs().latest;
        self.quickest_sync = Some(self.quickest_sync.map_or(took, |quickest| quickest.min(took)));
        Ok(())
    }

    /// Lengthens the file with zeros if the next small write might otherwise have to.
    pub fn prefill(&mut self, options: &Options) -> io::Result<()> {
        let (small, most) = (SMALL_WRITE * self.sector, options.prefill_len);
        let is_due = most > 0 && self.usual_write <= small && self.size < self.batch.cursor.offset + small as u64;
        let Some(sync) = self.quickest_sync.take_if(|_| is_due) else { return Ok(()) };
        let step = (sync.as_micros() as usize).saturating_mul(ZEROS_PER_MICROSECOND).clamp(most / 16, most);
        let len = step.min(options.full_segment().saturating_sub(self.size) as usize).next_multiple_of(self.sector);
        if len > 0 {
            self.file.write_synced(self.size, self.batch.take(len).1)?;
            self.size += len as u64;
        }
        Ok(())
    }
}
