//! The counters file, in which a node shows its status to the operator's tools.

mod directory;
mod stats_file;

use std::net::SocketAddr;

pub(crate) use directory::outer_uid;
pub use directory::{DIRECTORY_VARIABLE, Directory};
use serde::{Deserialize, Serialize};
pub use stats_file::StatsFile;

use crate::protocol::status::{GroupStatus, Totals};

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
    pub shared_with: Option<Vec<SocketAddr>>,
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
