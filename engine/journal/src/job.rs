//! What a member's protocol asks of its store, and what it is told. The store works on other threads.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vcast_ringbuf::Reader;
use vcast_wire::ids::Position;
pub use vcast_wire::journal::Start;

use crate::summary::{Founding, Identity, Summary, Tip};

/// What a member has promised. It must never forget that while it keeps its identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    /// The founding that it belongs to. Its voters count until the journal has a view of that founding.
    pub founding: Option<Founding>,
    /// The latest epoch that it has heard of.
    pub epoch: u32,
    /// Whom it has voted for in that epoch.
    pub voted_for: Option<Identity>,
    /// How far its journal once went, if it has lost a part that it may have acknowledged. Until the journal goes that
    /// far again, the member votes for nobody who has less, and does not stand for election.
    pub claim: Tip,
}

/// What a store holds when it is opened. All of it is synced.
#[derive(Clone, Debug)]
pub struct Opened {
    /// The store's random identity.
    pub identity: Identity,
    /// The last vote that was saved.
    pub vote: Vote,
    /// The journal at its end, or else before the `damage`.
    pub summary: Summary,
    /// How far the journal is known to be committed, even past the `damage`.
    pub committed: Position,
    /// Committed bytes that cannot be read, and without which the end of the journal cannot be summed up. The store
    /// then takes no [`WriteJob::Append`] or [`WriteJob::Cut`], and answers a repair with [`Done::Opened`].
    pub damage: Option<Range<Position>>,
}

/// A change to the store. These are done in order, and each is synced before it is answered.
pub enum WriteJob {
    /// Answered by [`Done::VoteSaved`].
    SaveVote(Vote),
    /// Gives the ring that later appends read, whose positions are the journal's. The store releases what it has
    /// copied, and drops the ring before. It has no answer.
    ReadFrom(Reader),
    /// Appends the whole records before `to`, which may be none, and marks the journal as committed up to `committed`,
    /// which is not past `to`. Appends that wait together share one sync and one [`Done::Synced`].
    #[allow(missing_docs, reason = "described with the job")]
    Append { to: Position, committed: Position },
    /// Removes the records from this position on, none of which is marked committed. Answered by [`Done::Opened`].
    Cut(Position),
    /// Removes all records, and goes on from this committed summary. Answered by [`Done::Opened`].
    Reset(Box<Summary>),
    /// Puts a peer's copy in place of exactly the range that was reported as damaged. Answered by [`Done::Repaired`],
    /// or by [`Done::Opened`] if that was the range in [`Opened::damage`].
    #[allow(missing_docs, reason = "described with the job")]
    Repair { from: Position, bytes: Vec<u8> },
    /// Deletes what the retention, the snapshots and the application release. It has no answer.
    Prune {
        /// No record is deleted that ends after this.
        keep_from: Position,
        /// Microseconds of the Unix epoch.
        now: u64,
    },
}

/// Work that must not hold up the appends. These are done in order, and each has one answer.
#[allow(missing_docs, reason = "the fields are described with their job")]
pub enum ReadJob {
    /// Reads whole records from `from`, which is where one starts: about `len` bytes, but at least one record. They
    /// have been synced, and may be uncommitted. Answered by [`Found::Bytes`].
    Records { from: Position, len: usize },
    /// Finds where a reader starts. Answered by [`Found::Base`], or [`Found::Later`].
    Base(Start),
    /// Reads at most `len` bytes of the state in the snapshot at `index`. Answered by [`Found::Bytes`].
    Snapshot { index: u64, offset: u64, len: usize },
    /// Stores the next part of a peer's snapshot. An `offset` of 0 starts anew, and the part that reaches the
    /// snapshot's length makes it durable. Answered by [`Found::Stored`].
    StoreSnapshot { snapshot: Box<Snapshot>, offset: u64, bytes: Vec<u8> },
}

/// An application's state, as of one entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The last entry that the state includes.
    pub index: u64,
    /// The size of the state.
    pub len: u64,
    /// The journal at the last end of a record whose entries the state all includes.
    pub summary: Summary,
}

/// Where a reader starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    /// For [`Start::Index`], the journal at some committed end of a record that is shortly before that entry.
    /// Otherwise, and if that entry is no longer retained, the journal before its oldest retained record.
    pub summary: Summary,
    /// For [`Start::Snapshot`], the newest snapshot that is whole, and that the retained records reach back to.
    /// It may be past the end of the journal.
    pub snapshot: Option<Snapshot>,
    /// Keep this for as long as that snapshot is being read.
    #[serde(skip)]
    pub hold: Hold,
}

/// While this lives, the store does not delete a snapshot for being out of date.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hold(pub(crate) Option<Arc<Snapshot>>);

/// The answer to a [`ReadJob`].
#[derive(Debug)]
pub enum Found {
    /// What was read.
    Bytes(Vec<u8>),
    /// Where to start.
    Base(Box<Base>),
    /// The part of a snapshot is stored.
    Stored,
    /// The records are no longer retained, or the snapshot is gone or damaged.
    Gone,
    /// The store does not reach that far, or has been cut meanwhile.
    Later,
    /// These whole records cannot be read.
    Damaged(Range<Position>),
}

/// What a store has done.
#[derive(Debug)]
pub enum Done {
    /// The oldest unanswered [`WriteJob::SaveVote`] is synced.
    VoteSaved,
    /// The journal is synced up to here.
    Synced(Position),
    /// The journal has been cut, reset or repaired, and this is what the store now holds.
    Opened(Box<Opened>),
    /// The damaged range can be read again, unless the copy did not fit.
    Repaired,
    /// The answer to the oldest unanswered [`ReadJob`].
    Read(Found),
    /// The store has stopped for good. The text names the cause and the remedy.
    Failed(String),
}
