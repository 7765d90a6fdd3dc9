//! A group's members, as a process outside it is told of them.

use std::net::SocketAddr;
use std::time::Duration;

use vcast_wire::control::Member;
use vcast_wire::ids::LineageId;
use vcast_wire::inquiry::Obstacle;

/// A group's latest view and the condition of its members, from [`Node::members`](crate::Node::members).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Membership {
    /// The unbroken sequence of views that this one belongs to.
    pub lineage: LineageId,
    /// The view's number.
    pub number: u32,
    /// Whether the group has a quorum. If it has none, this is what one of its blocked members knows.
    pub has_quorum: bool,
    /// The fewest members with the state that failures and evictions may leave.
    pub floor: usize,
    /// The members, oldest first.
    pub members: Vec<MemberInfo>,
    /// In a journaled group, the names of the voters that are not among them.
    pub absent_voters: Vec<String>,
}

/// The condition of one member, as of its latest heartbeat.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MemberInfo {
    /// Who it is.
    pub member: Member,
    /// Where unicast reaches it.
    pub address: SocketAddr,
    /// The release of vcast that it runs, or `None` if its engine did not answer this node.
    pub version: Option<String>,
    /// Whether it and the member that gave the list hear each other.
    pub reachable: bool,
    /// Whether it has the group's state. In a group that keeps none, no member has.
    pub has_state: bool,
    /// Whether it is still receiving that state. In a journaled group, whether it has yet to catch up or to get its vote.
    pub syncing: bool,
    /// Whether it orders the group's `Total` and `Safe` messages.
    pub holds_token: bool,
    /// The bytes of messages that wait for its application. A journaled group does not report this or `stuck_for`.
    pub unread_bytes: u64,
    /// For how long its application has read none of them. This shows a hung application under light traffic.
    pub stuck_for: Duration,
    /// Whether senders wait for its application.
    pub holds_back: bool,
    /// Whether it is the leader of a journal.
    pub leader: bool,
    /// Whether it votes, in a journaled group.
    pub voter: Option<bool>,
    /// By how many entries it is behind the leader, in a journaled group.
    pub lag: Option<u64>,
}

/// Why a group could not be listed, or a member of it was not evicted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InquiryError {
    /// No member answered in time.
    #[error("no member answers; check that the group runs and has been founded, and check interface, peers and key")]
    NoAnswer,
    /// The group has no member of that name.
    #[error("no member is named {name:?}; the members are {}", members.join(", "))]
    NoSuchMember {
        /// The name that was asked for.
        name: String,
        /// The names that there are.
        members: Vec<String>,
    },
    /// The group has no quorum, so it can change nothing.
    #[error("the group has no quorum, so it can evict nobody; restart its missing members, or force a view")]
    NoQuorum,
    /// The member does not answer, and the others have no quorum without it.
    #[error(
        "that member does not answer, and the others have no quorum without it; restart it, or stop it for good and force a view"
    )]
    NeededForQuorum,
    /// The eviction would take the group below its floor.
    #[error(
        "without that member the group would be below its floor; let another member join first, or stop that one gracefully"
    )]
    BelowFloor,
    /// The group was asked to evict the member, and had not done so when the time ran out.
    #[error("the eviction was requested, but not confirmed in time; it may still happen, so list the members")]
    Unconfirmed,
}

impl From<Obstacle> for InquiryError {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::NoQuorum => Self::NoQuorum,
            Obstacle::NeededForQuorum => Self::NeededForQuorum,
            Obstacle::Floor => Self::BelowFloor,
        }
    }
}
