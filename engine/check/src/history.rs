//! The checker's input.

use std::fmt;

/// One life of a process. A process that restarts, or is excluded and rejoins, needs a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(pub u32);

/// Names a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    /// Who sent it.
    pub sender: MemberId,
    /// Its place among that member's messages, from 1. If that is not known, see
    /// [`number_messages`](crate::number_messages).
    pub seq: u64,
}

/// The ordering that a message asked for, weakest first. Where it is not known, give `Fifo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Order {
    /// After the sender's earlier messages.
    Fifo,
    /// Also after all that the sender had been handed.
    Causal,
    /// Also in one order at all members that go on.
    Total,
    /// Also delivered by all members that go on, if by anyone.
    Safe,
}

/// A view, as one member was handed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// The lineage. A refounding starts a new one.
    pub lineage: u64,
    /// 1 at a fresh founding, then one more each time, across a refounding too.
    pub number: u32,
    /// Oldest first.
    pub members: Vec<MemberId>,
    /// Who was not in the view before, in any order, if recorded.
    pub joined: Option<Vec<MemberId>>,
    /// Who was in the view before and is not in this one, in any order, if recorded.
    pub left: Option<Vec<MemberId>>,
}

impl View {
    /// A view that does not say who joined or left.
    pub fn new(lineage: u64, number: u32, members: Vec<MemberId>) -> Self {
        Self { lineage, number, members, joined: None, left: None }
    }

    pub(crate) fn id(&self) -> ViewId {
        ViewId { number: self.number, lineage: self.lineage }
    }
}

/// Sorts every view after those that lead to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ViewId {
    pub number: u32,
    pub lineage: u64,
}

impl fmt::Display for ViewId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "view {} of lineage {:x}", self.number, self.lineage)
    }
}

/// Something that an application did or saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// It sent a message, perhaps before its first view.
    Sent {
        /// See [`MessageId::seq`].
        seq: u64,
        /// The ordering asked for.
        order: Order,
        /// Any hash of the bytes.
        digest: u64,
    },
    /// It was handed a view.
    View(Box<View>),
    /// It was handed a message.
    Delivered {
        /// Which message.
        id: MessageId,
        /// The ordering that the message shows.
        order: Order,
        /// The same hash as in `Sent`.
        digest: u64,
        /// The number of the last view that the sender had been handed when it sent, or 0 for
        /// none, if recorded.
        sent_in: Option<u32>,
    },
    /// As a donor, it took a snapshot.
    Snapshot {
        /// For whom.
        joiner: MemberId,
        /// Any hash of the state.
        digest: u64,
    },
    /// It is a joiner that is owed a `State`.
    AwaitsState,
    /// It received its whole state.
    State {
        /// The same hash as in `Snapshot`.
        digest: u64,
    },
    /// It was told that some of its messages are stable: every member that passes from the view in
    /// which they went out to the lineage's next view delivers them.
    Stable {
        /// The last of them.
        seq: u64,
    },
    /// It was told that it has no quorum.
    Blocked,
    /// It was told that it is no longer a member.
    Excluded {
        /// As in `Stable`; 0 for none, or if not recorded.
        last_stable: u64,
    },
    /// It completed a graceful leave.
    Left,
}

impl From<View> for Record {
    fn from(view: View) -> Self {
        Self::View(Box::new(view))
    }
}

/// One member's records, from the start of its life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// Whose they are.
    pub member: MemberId,
    /// In the order in which the application saw them.
    pub records: Vec<Record>,
    /// Every send and snapshot is recorded, even the last before a crash. Then a message or state
    /// that was received without such a record is a violation.
    pub complete: bool,
    /// The member is handed views but no messages.
    pub send_only: bool,
    /// The process was alive when the run ended. Matters only under
    /// [`settled`](crate::Options::settled), and not after `Excluded` or `Left`.
    pub running: bool,
}

impl History {
    /// An empty history with no flag set.
    pub fn new(member: MemberId) -> Self {
        Self { member, records: Vec::new(), complete: false, send_only: false, running: false }
    }

    /// Each record, with the last view handed over up to and including it.
    pub(crate) fn in_views(&self) -> impl Iterator<Item = (Option<ViewId>, &Record)> {
        self.records.iter().scan(None, |current, record| {
            if let Record::View(view) = record {
                *current = Some(view.id());
            }
            Some((*current, record))
        })
    }

    /// Whether it was owed a state and never got it.
    pub(crate) fn lacks_state(&self) -> bool {
        self.records.iter().any(|record| matches!(record, Record::AwaitsState))
            && !self.records.iter().any(|record| matches!(record, Record::State { .. }))
    }
}

pub(crate) fn deliveries(records: &[Record]) -> impl Iterator<Item = (MessageId, Order)> {
    records.iter().filter_map(|record| match *record {
        Record::Delivered { id, order, .. } => Some((id, order)),
        _ => None,
    })
}

/// The deliveries that are subject to total order.
pub(crate) fn ordered(records: &[Record]) -> impl Iterator<Item = MessageId> {
    deliveries(records).filter(|&(_, order)| order >= Order::Total).map(|(id, _)| id)
}
