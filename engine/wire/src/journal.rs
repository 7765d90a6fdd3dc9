//! The control messages of a journaled group: discovery, elections, and what a leader tells its followers.
//!
//! The datagrams of such a group name its founding where others name a lineage, and an epoch in place of a view.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::control::is_name;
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
