//! What the protocol is told at the start of a group or topic.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use vcast_wire::control::NameHash;

/// A member is suspected after this many ticks of silence. Only ticks that ran are counted,
/// so a member that was itself paused accuses no one.
pub const TICKS_TO_SUSPECT: u32 = 28;

/// A leave gives up after this many ticks without progress.
pub const TICKS_TO_LEAVE: u32 = 4 * TICKS_TO_SUSPECT;

/// How a member takes part in its group.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberOptions {
    pub founders: u8,
    /// The floor, in place of the one that follows from `founders`.
    pub min_members: Option<u8>,
    pub stateful: bool,
    pub send_only: bool,
    /// Whether it refounds at once when it is blocked.
    pub available: bool,
    /// Whether it makes and answers calls.
    pub service: bool,
    /// Whether it is outside the node's causal domain.
    pub independent: bool,
}

/// A node's settings, as they apply to one of its groups or topics.
#[derive(Clone, Debug)]
pub struct Settings {
    pub group: String,
    pub name: String,
    /// Where unicast reaches this member.
    pub address: SocketAddr,
    /// Whether that is not the address that its socket has.
    pub advertised: bool,
    /// All addresses of this host.
    pub host_addresses: Arc<BTreeSet<IpAddr>>,
    /// The group's multicast address, if multicast is to be used.
    pub multicast: Option<SocketAddr>,
    /// The bytes that the socket can hold.
    pub buffer: usize,
    pub max_datagram: usize,
    pub ring_size: usize,
    pub order_log_size: usize,
    pub backlog: usize,
    pub failure_timeout: Duration,
    pub slow_timeout: Duration,
    pub token_priority: u8,
    /// Whether it seals with its user's key. Other users may then have groups of the same name.
    pub user_key: bool,
    /// The wall clock at time 0, since the Unix epoch. It dates foundings and times nothing.
    pub epoch: Duration,
}

impl Settings {
    /// Whether a process at `address` may run on this host.
    pub fn may_share_host(&self, address: SocketAddr) -> bool {
        // Behind a port mapping, an advertised address says nothing about who shares a host.
        self.advertised || address.ip() == self.address.ip() || self.host_addresses.contains(&address.ip())
    }

    /// The period of heartbeats and of all slow timers.
    pub fn tick(&self) -> Duration {
        self.failure_timeout / TICKS_TO_SUSPECT
    }
}

/// The hash of a group's name in each datagram.
pub fn group_hash(name: &str) -> u32 {
    NameHash::of(name).0
}
