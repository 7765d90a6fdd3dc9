//! The names of the files. They say enough for a store to start without opening the older ones.

use vcast_wire::ids::Position;

use crate::summary::{Summary, Tip};

/// The two copies of the identity and the vote.
pub const VOTES: [&str; 2] = ["vote-a", "vote-b"];

const UNFINISHED: &str = "unfinished-";

/// A file of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Greater for each new segment. A segment replaces whatever older ones hold from its start on.
    pub number: u64,
    /// The end of the journal before it.
    pub start: Tip,
    /// The index of its first entry.
    pub first_index: u64,
}

impl Segment {
    pub fn after(summary: &Summary, number: u64) -> Self {
        Self { number, start: summary.tip(), first_index: summary.last_index.saturating_add(1) }
    }

    pub fn name(&self) -> String {
        let Self { number, start, first_index } = self;
        format!("segment-{number:012}-{first_index}-{}-{}", start.epoch, start.position.0)
    }
}

/// A file of an application's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotName {
    /// The last entry that the state includes.
    pub index: u64,
    /// Where the records that follow it start.
    pub position: Position,
}

impl SnapshotName {
    pub fn name(&self) -> String {
        format!("snapshot-{:020}-{}", self.index, self.position.0)
    }
}

/// The name of a file until it is whole and synced.
pub fn unfinished(number: u64) -> String {
    format!("{UNFINISHED}{number}")
}

/// The name of a deleted segment's file, until a new segment is written over it.
pub fn spare(number: u64) -> String {
    format!("spare-{number}")
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Vote,
    Segment(Segment),
    Snapshot(SnapshotName),
    /// An unfinished or a spare file, which holds nothing that counts.
    Temporary,
}

impl Name {
    /// Understands exactly the names that a store gives.
    pub fn parse(name: &str) -> Option<Self> {
        if VOTES.contains(&name) {
            return Some(Self::Vote);
        }
        let (kind, numbers) = name.split_once('-')?;
        // No journal gets near this limit, which leaves room to count on from any of the numbers.
        let parse = |number: &str| number.parse().ok().filter(|&number| number < 1 << 62);
        let numbers: Vec<u64> = numbers.split('-').map(parse).collect::<Option<_>>()?;
        let (parsed, spelled) = match (kind, &numbers[..]) {
            ("segment", &[number, first_index, epoch, position]) if first_index > 0 => {
                let start = Tip { epoch: epoch.try_into().ok()?, position: Position(position) };
                let segment = Segment { number, start, first_index };
                (Self::Segment(segment), segment.name())
            }
            ("snapshot", &[index, position]) => {
                let snapshot = SnapshotName { index, position: Position(position) };
                (Self::Snapshot(snapshot), snapshot.name())
            }
            ("spare", &[number]) => (Self::Temporary, spare(number)),
            (_, &[number]) => (Self::Temporary, unfinished(number)),
            _ => return None,
        };
        (spelled == name).then_some(parsed)
    }

    pub fn segment(self) -> Option<Segment> {
        match self {
            Self::Segment(segment) => Some(segment),
            _ => None,
        }
    }
}
