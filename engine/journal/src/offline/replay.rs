//! The readers of an archive's records and snapshots.

use std::io::{self, ErrorKind};
use std::ops::Range;

use crate::Error;
use crate::format::directory::Directory;
use crate::format::scan::{Item, Scan};
use crate::format::segment::{READ_AHEAD, Step, Walk};
use crate::record::{HEADER_LEN, Record};
use crate::summary::Summary;

/// Reads committed records in order, and in place.
pub struct Replay {
    directory: Directory,
    walk: Walk,
    summary: Summary,
    /// The current record, among those of the walk's block.
    current: Range<usize>,
}

impl Replay {
    pub(super) fn new(walk: Walk, directory: Directory, summary: Summary) -> Self {
        Self { directory, walk, summary, current: 0..0 }
    }

    /// The journal at the end of the current record.
    #[inline]
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Moves to the next record, or returns `None` at the commit mark. It never moves past an error.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Error> {
        let (directory, after) = (&self.directory, self.summary.last_index);
        let unreadable = || Error::Unreadable { directory: directory.disk.describe(), after };
        self.current.start = self.current.end;
        if self.current.end == self.walk.records().len() {
            if self.walk.rest.start != self.summary.position {
                return Err(unreadable());
            }
            self.current = 0..0;
            match self.walk.step() {
                Ok(Step::Records) => {}
                Ok(Step::End) => return Ok(None),
                Ok(Step::Gap(..)) => return Err(unreadable()),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(Error::Overtaken { directory: directory.disk.describe(), after });
                }
                Err(error) => return Err(directory.error(error)),
            }
        }
        let record = Record::first(&self.walk.records()[self.current.end..]).ok_or_else(unreadable)?;
        self.summary.apply(&record).map_err(|_| unreadable())?;
        self.current.end += record.bytes.len();
        Ok(Some(record))
    }

    /// The body of the current record.
    #[inline]
    pub fn body(&self) -> &[u8] {
        self.walk.records().get(self.current.start + HEADER_LEN..self.current.end).unwrap_or_default()
    }
}

/// Reads the state in a snapshot.
pub struct StateReader {
    directory: Directory,
    scan: Scan,
    /// What remains of the latest block.
    rest: io::Cursor<Vec<u8>>,
    has_ended: bool,
    is_damaged: bool,
}

impl StateReader {
    pub(super) fn new(mut scan: Scan, directory: Directory) -> Self {
        scan.blocks.read_len *= READ_AHEAD;
        Self { directory, scan, rest: io::Cursor::default(), has_ended: false, is_damaged: false }
    }
}

impl io::Read for StateReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rest.position() == self.rest.get_ref().len() as u64 && !self.has_ended {
            if self.is_damaged {
                return Err(self.directory.damaged("a snapshot cannot be read"));
            }
            match self.scan.next()? {
                Some(Item::Data(block)) => self.rest = io::Cursor::new(self.scan.blocks.payload(&block).to_vec()),
                Some(Item::Label(_)) => self.has_ended = true,
                Some(Item::Gap(_)) | None => self.is_damaged = true,
            }
        }
        self.rest.read(buffer)
    }
}
