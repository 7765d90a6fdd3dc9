//! What `service` and its members say to each other, one JSON value a line.
//!
//! | `service` sends | The member answers |
//! |---|---|
//! | its [`Assignment`] | `null`: a replica once it has started, and a host of clients once each has had a reply |
//! | to a host of clients, the time to start, since 1970 | its [`HostReport`], once every command has its reply |
//! | to a replica, an [`Instruction`] | its [`Status`] |
//! | end of input | by exiting; a replica of vcast first hands over |

use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Options;
use super::machine::State;

#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    /// The options, with every default written out.
    pub options: Options,
    /// The member's host. The replicas have the first ones.
    pub index: usize,
    pub addresses: Vec<IpAddr>,
    /// A replica's directory, under `--journal disk`.
    pub directory: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Instruction {
    Report,
    /// Asks for a snapshot, and does not wait for it.
    Snapshot,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub leads: bool,
    /// Whether the replica has applied all that came before it joined.
    pub caught_up: bool,
    /// The last entry that the replica's newest snapshot includes.
    pub snapshot_index: Option<u64>,
    pub state: State,
}

#[derive(Serialize, Deserialize)]
pub struct HostReport {
    /// In the order of their indices.
    pub clients: Vec<ClientReport>,
    /// Nanoseconds, and how often each was seen.
    pub latencies: Vec<(u64, u64)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct ClientReport {
    pub sent: u64,
    pub answered: u64,
    /// Replies with the wrong length or bytes, which one that is out of order has too.
    pub wrong: u64,
    /// The replies that came between the warm-up and the end.
    pub measured: u64,
    pub longest_gap_ns: u64,
}
