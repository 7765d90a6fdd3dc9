//! What a process that is not in a group may ask of it: who its members are, and that one of them be evicted.
//!
//! These messages say nothing of how the group agrees on its members, so any kind of group can answer them.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::control::{Member, is_name};
use super::form;
use super::ids::{Incarnation, MAX_MEMBERS, ViewId};
use super::record::record;

/// How many evicted members a group remembers, so that it can tell them and keep them out.
pub const MAX_EVICTED: usize = 32;

/// A question to a member. It is repeated until the inquirer has all that it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquiry {
    /// The group's whole name: the header has only a hash of it.
    pub group: String,
    /// What the header of the answer names in place of that hash. The inquirer's node may be in the group itself.
    pub reply_to: u32,
    /// The answer repeats this, and so is no recording.
    pub nonce: u64,
    /// Whether the answer should list the members. Only one member at a time is asked for that.
    pub wants_listing: bool,
    /// The eviction that the receiver is to start, or to name an obstacle to.
    pub eviction: Option<Eviction>,
}

/// A request to go on without a member. It names one life in one view, so a recording of it removes no other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Eviction {
    /// The view that the member was listed in.
    pub view: ViewId,
    /// The member.
    #[serde(with = "form")]
    pub member: Incarnation,
    /// Whether it answers the inquirer.
    pub response: Response,
}

/// Whether the engine of a member answers an inquirer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Response {
    /// It does.
    Answers,
    /// It has not yet, and the inquirer still waits.
    Awaited,
    /// It does not, so the group need not wait for it either.
    Silent,
}

/// Why a member cannot be evicted now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Obstacle {
    /// The group has no quorum.
    NoQuorum,
    /// The member does not answer, and the others are no quorum without it.
    NeededForQuorum,
    /// Too few members with the state would be left.
    Floor,
}

/// A member's answer to an [`Inquiry`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    /// The inquiry's.
    pub nonce: u64,
    /// The release of vcast that the member runs.
    pub version: String,
    /// Its view. Of two answers with a quorum, the inquirer believes the one with the higher number.
    pub view: ViewId,
    /// Whether it has a quorum.
    pub has_quorum: bool,
    /// Whether it is a journal's member that has not caught up, which no listing can tell.
    pub is_syncing: bool,
    /// The members, if the inquiry asked for them.
    pub listing: Option<Listing>,
    /// Why it did not start the eviction that the inquiry asked for.
    pub obstacle: Option<Obstacle>,
}

impl Account {
    /// The answer to `inquiry` of a member in `view`, with no listing and no obstacle.
    pub fn new(inquiry: &Inquiry, view: ViewId, has_quorum: bool) -> Self {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        Self { nonce: inquiry.nonce, version, view, has_quorum, is_syncing: false, listing: None, obstacle: None }
    }

    /// Whether it is within the limits.
    pub(crate) fn is_sound(&self) -> bool {
        let is_sound = |listing: &Listing| {
            listing.members.len() <= MAX_MEMBERS
                && listing.evicted.len() <= MAX_EVICTED
                && listing.absent_voters.len() <= MAX_MEMBERS
                && listing.evictable().all(|member| is_name(member.name()))
        };
        is_name(&self.version) && self.listing.iter().all(is_sound)
    }
}

/// The members of a view, as one of them knows them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Listing {
    /// The members, oldest first.
    pub members: Vec<Listed>,
    /// The member that orders `Total` messages, in a group that has a token.
    #[serde(with = "form")]
    pub token_holder: Option<Incarnation>,
    /// The leader, in a group that has elected one.
    #[serde(with = "form")]
    pub leader: Option<Incarnation>,
    /// The fewest members with the state that failures and evictions may leave.
    pub floor: u8,
    /// The members that were evicted lately. An eviction is complete once its member is here.
    #[serde(with = "form")]
    pub evicted: Vec<Incarnation>,
    /// A journal's voters that have no process in the view. Each has its identity in place of an incarnation.
    #[serde(with = "form")]
    pub absent_voters: Vec<Member>,
}

record!(Listing);

impl Listing {
    /// The members, and then the absent voters.
    pub fn evictable(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().map(|listed| &listed.member).chain(&self.absent_voters)
    }
}

/// One member in a [`Listing`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Listed {
    /// Who it is.
    #[serde(with = "form")]
    pub member: Member,
    /// Where unicast reaches it.
    pub address: SocketAddr,
    /// Whether it and the member that answers hear each other.
    pub reachable: bool,
    /// Whether it has the group's state.
    pub has_state: bool,
    /// Whether it is still receiving that state.
    pub syncing: bool,
    /// The bytes that have been delivered to its application, and not read.
    pub unread_bytes: u64,
    /// For how many milliseconds its application has read none of them.
    pub stuck_ms: u32,
    /// Whether senders wait for its application.
    pub holds_back: bool,
    /// Whether it votes, in a group in which not all members do.
    pub voter: Option<bool>,
    /// By how many entries it is behind the leader, in a group that has a journal.
    pub lag: Option<u64>,
}

record!(Listed);
