//! Checks every byte that a journal's files hold, and names the damage.

use std::io::{self, ErrorKind};

use vcast_wire::ids::Position;

use super::Archive;
use crate::Error;
use crate::format::directory::Directory;
use crate::format::names::{Segment, VOTES};
use crate::format::scan::Item;
use crate::format::segment::READ_AHEAD;
use crate::format::vote::read_copies;
use crate::record::Records;
use crate::summary::{Identity, Summary};

/// Something in a file that is not as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The file's name.
    pub file: String,
    /// What is wrong, and where.
    pub text: String,
    /// Whether entries cannot be read for it.
    pub loses_entries: bool,
}

/// What a journal's files hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The identity of this copy.
    pub identity: Identity,
    /// Whether it is a backup.
    pub is_backup: bool,
    /// The last entry that can be read of those that are marked committed, and of all.
    pub committed_index: u64,
    #[allow(missing_docs, reason = "described with the field before")]
    pub last_index: u64,
    /// The last entries that the whole snapshots include.
    pub snapshots: Vec<u64>,
    /// The size of the segments and the snapshots.
    pub bytes: u64,
    /// Empty for a sound journal. A write that a crash has torn is no damage.
    pub damage: Vec<Damage>,
}

struct Checker {
    directory: Directory,
    committed: Position,
    report: Report,
    /// The sum of the records so far, unless there has been a gap since the last sound label.
    summary: Option<Summary>,
    /// The file and the offset of a gap, until the entry after it is known.
    gap: Option<(String, u64)>,
}

impl Archive {
    /// Reads all of the files.
    pub fn verify(&self) -> Result<Report, Error> {
        let (directory, extent) = (self.files.for_reading(), self.files.extent());
        let (identity, is_backup, last_index) = (self.vote.identity, self.vote.is_backup, self.first_index() - 1);
        let report = Report { identity, is_backup, committed_index: last_index, last_index, ..Report::default() };
        let mut checker = Checker { directory, committed: extent.committed, report, summary: None, gap: None };
        self.check_files(&mut checker).map_err(|error| checker.directory.error(error))?;
        Ok(checker.report)
    }

    fn check_files(&self, checker: &mut Checker) -> io::Result<()> {
        // A copy that a running member is writing just now is sound at the second look.
        let looks = [read_copies(&checker.directory)?, read_copies(&checker.directory)?];
        for (place, name) in VOTES.into_iter().enumerate() {
            if looks.iter().all(|copies| copies[place].is_none()) {
                checker
                    .note(name, "this copy of the vote cannot be read; the member rewrites it when it starts".into());
            }
        }
        let segments = self.files.extent().segments;
        for (place, segment) in segments.iter().enumerate() {
            let found = checker.report.damage.len();
            let checked = match segments.get(place + 1) {
                Some(next) => checker.segment(segment, next.start.position, 0),
                None => checker.segment(segment, self.tail.end.position, self.tail.cursor.offset),
            };
            match checked.and_then(|()| segment.check_retained(&checker.directory)) {
                // A running member has deleted it meanwhile.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    checker.report.damage.truncate(found);
                    (checker.summary, checker.gap) = (None, None);
                }
                checked => checked?,
            }
        }
        checker.close_gap(None);
        for name in self.snapshot_names() {
            match name.check(&checker.directory) {
                Ok(Some(_)) => checker.report.snapshots.push(name.index),
                Ok(None) => checker.note(&name.name(), "the snapshot cannot be read; the member passes it over".into()),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        checker.report.bytes = self.files.state().bytes();
        Ok(())
    }
}

impl Checker {
    fn note(&mut self, file: &str, text: String) {
        self.report.damage.push(Damage { file: file.into(), text, loses_entries: false });
    }

    fn open_gap(&mut self, file: &str, offset: u64) {
        self.summary = None;
        self.gap.get_or_insert((file.into(), offset));
    }

    fn close_gap(&mut self, next_index: Option<u64>) {
        let Some((file, offset)) = self.gap.take() else { return };
        let first = self.report.last_index.saturating_add(1);
        let what = match next_index.map(|next| next.saturating_sub(1)) {
            Some(last) if last > first => format!("entries {first} to {last}"),
            Some(last) if last == first => format!("entry {first}"),
            Some(_) => format!("a record before entry {first}"),
            None => format!("the entries from {first} on"),
        };
        let text = format!("{what} cannot be read, at byte {offset}");
        self.report.damage.push(Damage { file, text, loses_entries: true });
    }

    /// Checks the blocks before the position `end`, and at least those before `end_offset`.
    fn segment(&mut self, segment: &Segment, end: Position, end_offset: u64) -> io::Result<()> {
        let (name, label) = (segment.name(), segment.label(&self.directory)?);
        self.close_gap(Some(segment.first_index));
        self.report.last_index = segment.first_index - 1;
        match (label, &self.summary) {
            (Some(label), Some(summary)) if label.summary != *summary => {
                self.note(&name, "its label does not agree with the records before it".into());
            }
            (Some(label), _) => self.summary = Some(label.summary),
            (None, _) => self.note(&name, "neither copy of its label can be read".into()),
        }
        let mut scan = segment.scan(&self.directory)?;
        scan.blocks.read_len *= READ_AHEAD;
        while scan.cursor.position < end || scan.cursor.offset < end_offset {
            let expected = scan.cursor.offset;
            let (block, is_sound) = match scan.next()? {
                Some(Item::Label(block)) => (block, scan.blocks.check(&block)?),
                Some(Item::Data(block)) => {
                    let (payload, start) = (scan.blocks.payload(&block), block.header.start());
                    if !self.records(start, &payload[..payload.len().min(end - start)]) {
                        self.open_gap(&name, block.offset);
                    }
                    (block, true)
                }
                Some(Item::Gap(gap)) if gap.start.position < end => {
                    self.open_gap(&name, gap.start.offset);
                    continue;
                }
                None if scan.cursor.position < end => {
                    self.open_gap(&name, expected);
                    break;
                }
                Some(Item::Gap(_)) | None => break,
            };
            if block.offset != expected || !is_sound || !scan.blocks.is_padded(&block)? {
                self.note(&name, format!("bytes within {expected} to {} have changed, but hold no entry", block.end));
            }
        }
        Ok(())
    }

    /// Tells whether `bytes` are whole records that follow those before.
    fn records(&mut self, mut position: Position, bytes: &[u8]) -> bool {
        let mut records = Records(bytes);
        for record in &mut records {
            if self.summary.as_mut().is_some_and(|summary| summary.apply(&record).is_err()) {
                return false;
            }
            self.close_gap(Some(record.header.index.get()));
            position += record.bytes.len();
            self.report.last_index = record.last_index();
            if position <= self.committed {
                self.report.committed_index = self.report.last_index;
            }
        }
        records.0.is_empty()
    }
}
