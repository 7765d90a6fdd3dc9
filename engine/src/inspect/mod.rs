//! What the operator's tools need of the library. None of it is stable.

mod board;
mod directory;

use std::net::SocketAddr;

pub use board::Board;
pub(crate) use directory::outer_uid;
pub use directory::{DIRECTORY_VARIABLE, Directory};
use serde::{Deserialize, Serialize};

pub use crate::protocol::link::LEAST_DATAGRAM;
pub use crate::protocol::snapshot::{GroupState, MemberState, PeerTally, Seat, State, Totals, ViewState, Way};
pub use crate::runtime::network::{choose_interface, load_keys, open};
pub use crate::user_key::UserKey;

/// The contents of a counters file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// When it was taken, by [`clock`].
    pub taken: std::time::Duration,
    /// The node.
    pub node: NodeState,
    /// Its groups and topics.
    pub seats: Vec<Seat>,
}

/// What belongs to no group.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/commands.md describes the fields")]
pub struct NodeState {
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
