//! What a slot shows to an operator. A change to these types is a new version of the counters file.
#![allow(missing_docs, reason = "docs/commands.md describes the fields")]

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use vcast_wire::control::{Decision, Member};

/// Numbers that only rise, by name.
pub type Totals = BTreeMap<Cow<'static, str>, u64>;

pub fn totals(counters: impl IntoIterator<Item = (&'static str, u64)>) -> Totals {
    counters.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GroupStatus {
    pub group: GroupSummary,
    /// By rank, this node's own included.
    pub members: Vec<MemberStatus>,
    /// The latest few, oldest first.
    pub views: Vec<ViewStatus>,
    pub journal: Option<JournalStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JournalStatus {
    /// Whether it is on disk.
    pub durable: bool,
    pub epoch: u32,
    pub leader: Option<String>,
    /// The voters, and then the other members.
    pub copies: Vec<CopyStatus>,
    /// The oldest entry that is retained here, the newest, and the last that the application has been handed.
    pub first_index: u64,
    pub last_index: u64,
    pub handed_index: u64,
    pub snapshot_index: Option<u64>,
    pub stored_bytes: u64,
    pub unsynced_bytes: usize,
    pub damaged_bytes: usize,
    pub syncs: u64,
    pub sync_total_us: u64,
    pub sync_latest_us: u64,
    pub sync_longest_us: u64,
}

#[cfg(feature = "internals")]
impl JournalStatus {
    pub fn voters(&self) -> impl Iterator<Item = &str> {
        self.copies.iter().filter(|copy| copy.voter).map(|copy| &*copy.name)
    }
}

/// One copy of a journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyStatus {
    pub name: String,
    pub voter: bool,
    /// Whether its process is in the view.
    pub present: bool,
    /// By how many entries it is behind. Only the leader knows.
    pub lag: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Topic,
    Client,
    Listener,
    #[default]
    Joining,
    /// It is in a view, and is still receiving the state.
    Syncing,
    Running,
    Flushing,
    Blocked,
    /// Its application has yet to read that it was excluded.
    Excluded,
    Leaving,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GroupSummary {
    /// Tells it from the node's other slots, past and present.
    pub slot: u32,
    pub name: String,
    pub state: State,
    /// What keeps it from joining, with a word for the kind of cause.
    pub obstacle: Option<(Cow<'static, str>, String)>,
    /// Why it has lately refused datagrams.
    pub refusing: Option<String>,
    /// How many other processes it knows of, unless it is in a view.
    pub contacts: usize,
    pub awaiting_state: bool,
    pub window_bytes: usize,
    pub in_flight_bytes: usize,
    /// How many sessions are open, at a replica.
    pub sessions: Option<usize>,
    pub counters: Totals,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ViewStatus {
    pub lineage: String,
    pub number: u32,
    pub members: Vec<String>,
    pub joined: Vec<String>,
    pub left: Vec<String>,
}

impl From<&Decision> for ViewStatus {
    fn from(view: &Decision) -> Self {
        let names = |joined_only: bool| {
            let groups = view.members.iter().filter(|member| member.joined || !joined_only);
            groups.map(|member| member.profile.member.to_string()).collect()
        };
        Self {
            lineage: view.lineage.id.to_string(),
            number: view.id().number.0,
            members: names(false),
            joined: names(true),
            left: view.left.iter().map(Member::to_string).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Way {
    /// The member is this node.
    Local,
    Multicast,
    Unicast,
    /// Unicast, because multicast does not arrive.
    Fallback,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberStatus {
    pub name: String,
    pub address: SocketAddr,
    pub path: Way,
    pub reachable: bool,
    /// Whether its multicast fails to arrive here.
    pub unheard: bool,
    /// Whether its application reads nothing, by its own word.
    pub stalling: bool,
    /// Whether it is still receiving the state.
    pub syncing: bool,
    /// For how long its application has had messages to read, and has read none.
    pub stuck_ms: u32,
    pub round_trip_us: Option<u64>,
    /// The largest that reaches it, once that is known.
    pub max_datagram: Option<usize>,
    pub socket_buffer: usize,
    /// What it has yet to acknowledge of this node's log, and what it has yet to read of all logs.
    pub lag_bytes: usize,
    pub unread_bytes: usize,
    /// How much of its log this node has had.
    pub log_bytes: u64,
    pub tally: PeerTally,
}

/// What is counted for each member, for as long as it stays in the view.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PeerTally {
    /// Bytes sent to it again.
    pub repair_bytes: u64,
    /// Bytes that this node asked it for again.
    pub missed_bytes: u64,
    pub ticks: u64,
    /// The ticks at which a sender waited for it to read, and to acknowledge.
    pub ticks_reading: u64,
    pub ticks_acking: u64,
}
