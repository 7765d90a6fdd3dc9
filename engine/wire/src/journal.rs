//! The control messages of a journaled group: discovery, elections, and what a leader tells its followers.
//!
//! The datagrams of such a group name its founding where others name a lineage, and an epoch in place of a view.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::control::{Profile, is_name};
use super::ids::{MAX_MEMBERS, Position};

/// The random name of one copy of a journal. It lasts as long as that copy's directory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity(pub [u8; 16]);

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// A position in a journal, with an epoch. Of two journals, the one whose end compares as greater is more up to date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tip {
    /// The epoch.
    pub epoch: u32,
    /// The position.
    pub position: Position,
}

/// A copy of the journal that counts in elections and commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voter {
    /// Which copy.
    pub identity: Identity,
    /// The name of the process that last held it.
    pub name: Arc<str>,
    /// Where unicast reached that process.
    pub address: SocketAddr,
    /// The version of its application.
    pub version: u32,
}

/// One history, and its voters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founding {
    /// Tells the history from any other under the same group name.
    pub id: u64,
    /// The voters.
    pub voters: Vec<Voter>,
}

impl Founding {
    /// The place of `identity` among the voters.
    pub fn place_of(&self, identity: Identity) -> Option<usize> {
        self.voters.iter().position(|voter| voter.identity == identity)
    }

    /// Whether `identity` is among the voters.
    pub fn has_voter(&self, identity: Identity) -> bool {
        self.place_of(identity).is_some()
    }

    /// How many voters are a majority.
    pub fn majority(&self) -> usize {
        self.voters.len() / 2 + 1
    }

    /// How many would be a majority with one voter fewer.
    pub fn majority_without_one(&self) -> usize {
        self.voters.len().div_ceil(2)
    }

    /// Whether it is within the limits.
    pub fn is_sound(&self) -> bool {
        self.voters.len() <= MAX_MEMBERS && self.voters.iter().all(|voter| is_name(&voter.name))
    }
}

/// Where in a journal to start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    /// At the oldest entry that is retained.
    #[default]
    Oldest,
    /// At this entry.
    Index(u64),
    /// With the newest snapshot, or else at the first entry.
    Snapshot,
}

impl Start {
    /// The same, but no later than the entry with the index `last`.
    pub fn at_most(self, last: u64) -> Self {
        if let Self::Index(index) = self { Self::Index(index.min(last)) } else { self }
    }
}

/// The settings on which the members of a journaled group must agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalParams {
    /// The size of each sender's ring.
    pub ring_size: u32,
    /// Whether the journal is on disk.
    pub durable: bool,
    /// Whether the members are replicas of a machine.
    pub replicas: bool,
}

/// How the members and listeners of a journaled group learn of each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// The group's whole name: the header has only a hash of it.
    pub group: String,
    /// The sender.
    pub profile: Profile,
    /// The identity of its journal. A listener has none.
    pub identity: Option<Identity>,
    /// The founding that it has synced.
    pub founding: Option<u64>,
    /// Whether its journal has any record, which binds it to that founding.
    pub established: bool,
    /// The settings on which the members must agree.
    pub params: JournalParams,
    /// Whether it takes a vote only from an operator.
    pub standby: bool,
    /// The version of its application.
    pub version: u32,
    /// When it started, in microseconds of the Unix epoch. Of two with one name or identity, the earlier keeps it.
    pub started: u64,
    /// Whether it follows a leader, or is one.
    pub is_led: bool,
    /// The receiver's incarnation, which proves that this is no recording.
    pub echo: Option<[u8; 16]>,
    /// Whether it wants an answer.
    pub asks: bool,
    /// Where the voters and the other processes that it knows are.
    pub addresses: Vec<SocketAddr>,
}

/// What a member answers to a [`Hello`](super::control::Hello), whose sender takes the group for one without a journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Directions {
    /// The challenge that this answers.
    pub echo: u64,
    /// The settings on which the members agree.
    pub params: JournalParams,
    /// The index of the member's last entry.
    pub last_index: u64,
}

/// A control message of a journaled group. Each is repeated until it is answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are described with their message")]
pub enum JournalMessage {
    /// See [`Greeting`].
    Greeting(Box<Greeting>),
    /// See [`Directions`].
    Directions(Directions),
    /// Asks for a vote, for a journal that ends at `tip`. One that is not `binding` is a pre-vote, which asks whether
    /// the receiver would vote in the next epoch. In its `first` attempts a candidate gives way to a better one.
    Canvass { binding: bool, tip: Tip, first: bool },
    /// Answers that.
    Ballot { binding: bool, granted: bool },
    /// The leader tells a follower whose journal ends at `tip` where its own ends the latest epoch that is not after
    /// that one, if it remembers.
    Match { tip: Tip, end: Option<Tip> },
    /// The leader asks a voter that holds the whole journal to succeed it.
    TakeOver,
    /// Asks the leader to add or remove the voter with `name`, if its latest view still has this `number`.
    ChangeVoter { name: String, add: bool, number: u32 },
    /// Asks for the committed records from `from` to `to`, after their first `offset` bytes.
    Want { from: Position, to: Position, offset: u32 },
    /// Answers that with some of the bytes, or with none if they are no longer retained.
    Copy { from: Position, offset: u32, bytes: Vec<u8> },
    /// A message of a later release, which is skipped. New messages go before this.
    #[serde(other)]
    Unknown,
}

impl JournalMessage {
    pub(crate) fn is_sound(&self) -> bool {
        match self {
            Self::Greeting(greeting) => greeting.profile.is_sound() && greeting.addresses.len() <= MAX_MEMBERS,
            _ => true,
        }
    }
}

/// What a leader says with its data, and as a heartbeat.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Lead {
    /// 1 if every follower should answer at once.
    pub asks: u8,
    /// How far the journal is committed.
    pub committed: U64,
    /// How far it has been transmitted to all.
    pub sent: U64,
    /// Rises whenever the leader wants its epoch confirmed.
    pub round: U64,
    /// A follower whose journal ends before this needs records that are no longer retained.
    pub oldest: U64,
}

/// What a follower tells its leader.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Follow {
    /// Any of the constants of this type.
    pub flags: u8,
    /// The epoch of its last whole record.
    pub epoch: U32,
    /// The end of that record.
    pub position: U64,
    /// The index of that record's last entry.
    pub last_index: U64,
    /// It holds every byte before this.
    pub received: U64,
    /// Its ring has room up to here plus the ring's size.
    pub freed: U64,
    /// How far its journal is synced.
    pub synced: U64,
    /// How far it knows the journal to be committed.
    pub committed: U64,
    /// The latest round that it has heard of.
    pub round: U64,
    /// The number of its open request for a place to start from, or 0.
    pub request: U32,
    /// The index in that request: 0 for the oldest entry, and all ones for the newest snapshot.
    pub start: U64,
}

impl Follow {
    /// Its journal is a prefix of the leader's. Its positions count only then.
    pub const MATCHED: u8 = 1;
    /// It hears the leader's multicast.
    pub const MULTICAST: u8 = 2;
    /// It is too far behind to take what is transmitted to all.
    pub const BEHIND: u8 = 4;
    /// It wants to be left out of the next view.
    pub const LEAVING: u8 = 8;
    /// It has been in a committed view, and so may have sent messages.
    pub const ADMITTED: u8 = 16;
    /// Its journal may be compared with the leader's, and it waits for that.
    pub const MATCHING: u8 = 32;

    /// Whether `flag` is set.
    pub fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The end of its last whole record.
    pub fn tip(&self) -> Tip {
        Tip { epoch: self.epoch.get(), position: Position(self.position.get()) }
    }
}

impl From<Start> for U64 {
    fn from(start: Start) -> Self {
        Self::new(match start {
            Start::Oldest => 0,
            Start::Index(index) => index.clamp(1, u64::MAX - 1),
            Start::Snapshot => u64::MAX,
        })
    }
}

impl From<U64> for Start {
    fn from(index: U64) -> Self {
        match index.get() {
            0 => Self::Oldest,
            u64::MAX => Self::Snapshot,
            index => Self::Index(index),
        }
    }
}
