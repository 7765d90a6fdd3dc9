//! The names by which the datagrams between a leader and a follower know their logs.

use vcast_wire::ids::Rank;

/// The journal, as it is sent to all.
pub const LIVE: Rank = Rank(0);
/// The journal, as it is sent to one follower that is behind.
pub const FEED: Rank = Rank(1);
/// A place to start from, and the snapshot that goes with it.
pub const TRANSFER: Rank = Rank(2);
/// The follower's own log.
pub const UPLINK: Rank = Rank(3);

/// Each transfer has positions of its own, from its number shifted by this many bits.
pub const TRANSFER_BITS: u32 = 42;
