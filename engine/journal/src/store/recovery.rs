//! Finds the end of the journal, and tells a torn write from damage.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use vcast_wire::ids::Position;

use super::Rule;
use super::shared::Shared;
use crate::format::block::{Cursor, Marks};
use crate::format::segment::{Walk, holding, newest_summary};
use crate::record::Record;
use crate::summary::{Summary, Tip};

/// Follows the commit mark, as a position and as an index.
#[derive(Default)]
pub struct CommitMark {
    pub position: Position,
    pub index: u64,
    /// The end and the last index of each record past the mark. The leader's window bounds them.
    uncommitted: VecDeque<(Position, u64)>,
}

impl CommitMark {
    /// A mark at or past the end of `summary`, to which the records in between are yet to be added.
    pub fn new(position: Position, summary: &Summary) -> Self {
        Self { position, index: summary.last_index, uncommitted: VecDeque::new() }
    }

    /// Notes the record that follows `summary`.
    #[inline]
    pub fn add(&mut self, summary: &Summary, record: &Record<'_>) {
        let (end, index) = (summary.position + record.bytes.len(), record.last_index());
        if end <= self.position {
            self.index = index;
        } else {
            self.uncommitted.push_back((end, index));
        }
    }

    pub fn advance(&mut self, position: Position) {
        self.position = self.position.max(position);
        while let Some(&(_, index)) = self.uncommitted.front().filter(|(end, _)| *end <= self.position) {
            self.index = index;
            self.uncommitted.pop_front();
        }
    }

    pub fn cut(&mut self, position: Position) {
        self.uncommitted.retain(|&(end, _)| end <= position);
    }
}

/// How the journal ends.
pub enum Ending {
    /// All that was synced can be read, and the newest segment goes on at the cursor.
    Whole,
    /// These committed records must be repaired first.
    Damaged(Range<Position>),
    /// The journal went on to here, and may have been acknowledged, but no record that is lost is marked committed.
    Lost(Tip),
}

pub struct Recovered {
    /// The journal at its end, or before its first gap.
    pub summary: Summary,
    pub commit: CommitMark,
    pub ending: Ending,
    /// The furthest marks on the disk.
    pub marks: Marks,
    /// How far the journal was synced.
    pub end: Tip,
    /// What follows the last sound block of the newest segment.
    pub cursor: Cursor,
}

/// Reads the newest segment, and all that is not committed. `known` is what a running store knows without its files.
pub fn recover(shared: &Shared, known: Marks) -> io::Result<Recovered> {
    let (directory, segments) = (&shared.directory, shared.extent().segments);
    let (oldest, newest) = (segments[0], segments[segments.len() - 1]);
    let tail = newest.tail(directory, known.synced)?;
    // Only committed records are ever deleted.
    let committed = tail.marks.committed.max(known.committed).max(oldest.start.position);
    let early = holding(&segments, committed).map_or(0, |place| place + 1);
    let mut summary = newest_summary(directory, &segments[..early])?
        .ok_or_else(|| directory.damaged(format!("neither label of {} can be read", oldest.name())))?;
    let mut commit = CommitMark::new(committed, &summary);
    let mut walk = Walk::new(directory, &segments, summary.position..tail.end.position);
    let gap = walk.fold(&mut summary, |summary, record| {
        commit.add(summary, record);
        true
    })?;
    let ending = match gap {
        None => Ending::Whole,
        Some(_) if !shared.options.obeys(Rule::DamageIsNotTorn) => {
            commit.position = committed.min(summary.position);
            Ending::Lost(Tip::default())
        }
        Some(gap) if summary.position < committed => Ending::Damaged(summary.position..gap.end.min(committed)),
        Some(_) => Ending::Lost(tail.end),
    };
    Ok(Recovered { summary, commit, ending, marks: tail.marks, end: tail.end, cursor: tail.cursor })
}
