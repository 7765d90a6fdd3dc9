//! What the operator's tools need of the library. It needs the feature `internals`, and none of it is stable.

mod directory;
mod stats_file;

use std::net::SocketAddr;

pub(crate) use directory::outer_uid;
pub use directory::{DIRECTORY_VARIABLE, Directory};
use serde::{Deserialize, Serialize};
pub use stats_file::StatsFile;

pub use crate::config::split_peer;
pub use crate::protocol::link::MIN_DATAGRAM;
pub use crate::protocol::status::{GroupStatus, GroupSummary, MemberStatus, PeerTally, State, Totals, ViewStatus, Way};
pub use crate::runtime::network::{choose_interface, load_keys, open};
pub use crate::user_key::UserKey;

/// The contents of a counters file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    /// When it was taken, by [`clock`].
    pub taken: std::time::Duration,
    /// The node.
    pub node: NodeSummary,
    /// Its groups and topics.
    pub groups: Vec<GroupStatus>,
}

/// What belongs to no group.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/commands.md describes the fields")]
pub struct NodeSummary {
    pub name: String,
    pub pid: u32,
    pub interface: String,
    pub address: SocketAddr,
    pub transport: String,
    pub multicast: bool,
    pub peers: usize,
    pub socket_buffer: usize,
    pub send_buffer: usize,
    pub socket_buffer_asked: usize,
    pub max_datagram: usize,
    pub counters: Totals,
}

/// A monotonic time that all processes of a host share.
pub fn clock() -> std::time::Duration {
    nix::time::ClockId::CLOCK_MONOTONIC.now().map(Into::into).unwrap_or_default()
}
