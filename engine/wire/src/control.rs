//! Control messages: discovery, founding and the flush. They are encoded with postcard.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::default_name::DefaultName;
use super::form;
use super::ids::{Incarnation, LineageId, MAX_MEMBERS, Position, Rank, Ranks, ViewId, ViewNumber};
use super::inquiry::{Account, Eviction, Inquiry, MAX_EVICTED};
use super::journal::JournalMessage;
use super::record::{LaterFields, record};

/// One life of a named process in a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub(crate) id: Incarnation,
    pub(crate) name: Arc<str>,
}

/// Makes a [`Member`]. That type is part of vcast's API, which has no way to make one, so this is no method.
pub fn new_member(id: Incarnation, name: &str) -> Member {
    Member { id, name: name.into() }
}

impl Member {
    /// The name of the process. No two members of a view share one.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Tells this life from earlier and later ones under the same name.
    #[inline]
    pub fn incarnation(&self) -> Incarnation {
        self.id
    }
}

impl std::fmt::Display for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// What the others need to know about a member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Profile {
    /// Who it is.
    #[serde(with = "form")]
    pub member: Member,
    /// Where unicast reaches it.
    pub address: SocketAddr,
    /// The bytes that its socket can hold.
    pub buffer: u32,
    /// Whether it uses multicast.
    pub multicast: bool,
    /// Whether it takes part in state transfer.
    pub stateful: bool,
    /// How many it would found the group with.
    pub founders: u8,
    /// Its tick in microseconds, which spaces its heartbeats.
    pub tick: u32,
    /// Its `slow_timeout` in milliseconds: how long it is willing to be held up.
    pub slow_timeout_ms: u32,
    /// How many of its state transfers in a row have failed. This picks its next donor.
    pub failed_transfers: u32,
    /// The member with the highest holds the token.
    pub token_priority: u8,
    /// What a later release added.
    #[serde(skip)]
    pub later: LaterFields,
}

record!(Profile keeping later);

impl Profile {
    /// How long the member is willing to be held up by an application.
    pub fn slow_timeout(&self) -> Duration {
        Duration::from_millis(self.slow_timeout_ms.max(1).into())
    }

    pub(crate) fn is_sound(&self) -> bool {
        is_name(&self.member.name) && self.later.0.len() <= MAX_LATER_IN_PROFILE
    }

    /// Where the process is, for those that may have to find it again.
    pub fn whereabouts(&self) -> Whereabouts {
        Whereabouts { address: self.address, name: NameHash::of(&self.member.name) }
    }
}

/// The hash of a name (32-bit FNV-1a).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NameHash(pub u32);

impl NameHash {
    /// The hash of the host in `name`, if that is a default name. A restart keeps no other part of one.
    pub fn of_host_in(name: &str) -> Option<Self> {
        DefaultName::parse(name).map(|default| Self::of(default.host))
    }

    /// The hash of `name`.
    pub fn of(name: &str) -> Self {
        Self::of_bytes(name.bytes())
    }

    /// The hash of a topic's `name`, which differs from that of a group with the same name.
    pub fn of_topic(name: &str) -> Self {
        Self::of_bytes([0].into_iter().chain(name.bytes()))
    }

    fn of_bytes(bytes: impl Iterator<Item = u8>) -> Self {
        Self(bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)))
    }
}

/// An address, and who had it. The address may since have passed to a process of another deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Whereabouts {
    /// Where unicast reached the process.
    pub address: SocketAddr,
    /// The process's name.
    pub name: NameHash,
}

/// The process that a greeting to a remembered address is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addressee {
    /// The name of the process that had the address.
    pub name: NameHash,
    /// The host in that name, if it is a default name and a blocked member waits for the process to restart.
    pub host: Option<NameHash>,
}

/// A lineage. When two meet, the lesser wins, so an ancestor beats its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lineage {
    /// When its first ancestor was founded, in microseconds of the Unix epoch.
    pub founded: u64,
    /// How many refoundings lie between that ancestor and it.
    pub depth: u32,
    /// Its random name.
    #[serde(with = "form")]
    pub id: LineageId,
}

/// A member's place in a view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewMember {
    /// The member.
    pub profile: Profile,
    /// Where its log starts in this view.
    pub start: Position,
    /// The view in its last stamp before that.
    pub seen: ViewNumber,
    /// Whether this is its first view.
    pub joined: bool,
    /// The member whose state it awaits.
    #[serde(with = "form")]
    pub donor: Option<Incarnation>,
}

impl ViewMember {
    /// Whether the view knows that the member has the group's state.
    pub fn holds_state(&self) -> bool {
        self.profile.stateful && self.donor.is_none()
    }
}

/// How large a group is meant to be and has been, and the floor that follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizing {
    /// How many holders the group should have: its `founders`. Graceful leaves lower it, and joins restore it.
    pub size: u8,
    /// The most members that a view has had.
    pub most_members: u8,
    /// The fewest holders that failures may leave in a view.
    pub floor: u8,
}

/// The end of one view and the list of the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Decision {
    /// The view that ends: none for a founding.
    pub from: ViewId,
    /// Where each of its logs ends, the order log last.
    pub cut: Vec<Position>,
    /// The members whose reports formed the cut.
    pub reporters: Ranks,
    /// The lineage of the next view, which is new after a refounding.
    pub lineage: Lineage,
    /// Its members, by rank.
    pub members: Vec<ViewMember>,
    /// The members that do not go on.
    #[serde(with = "form")]
    pub left: Vec<Member>,
    /// The size and floor of the next view.
    pub sizing: Sizing,
    /// Whether it starts a lineage that may lack `Safe` messages which others have delivered.
    pub history_may_be_lost: bool,
    /// The members that this decision and those before it have evicted, the latest last.
    #[serde(with = "form")]
    pub evicted: Vec<Incarnation>,
    /// What a later release added.
    #[serde(skip)]
    pub later: LaterFields,
}

record!(Decision keeping later);

impl Decision {
    /// The view that this decision starts.
    pub fn id(&self) -> ViewId {
        ViewId { lineage: self.lineage.id, number: self.from.number.next() }
    }

    /// Whether it starts a new lineage without a quorum of the old.
    pub fn refounds(&self) -> bool {
        self.from.lineage != self.lineage.id
    }

    /// The rank of `id` in the next view.
    pub fn rank_of(&self, id: Incarnation) -> Option<Rank> {
        Rank::all(self.members.len()).find(|&rank| self.member(rank).id == id)
    }

    /// The member with `rank` in the next view.
    pub fn member(&self, rank: Rank) -> &Member {
        &self.members[rank].profile.member
    }

    /// The member that writes the order log of the next view: the oldest of those with the highest priority.
    pub fn token_holder(&self) -> Rank {
        let priority = |&rank: &Rank| Reverse(self.members[rank].profile.token_priority);
        Rank::all(self.members.len()).min_by_key(priority).unwrap_or(Rank::OLDEST)
    }

    /// All members of the next view.
    pub fn ranks(&self) -> Ranks {
        Ranks::all(self.members.len())
    }

    /// Whether any member of the next view takes part in state transfer.
    pub fn has_state(&self) -> bool {
        self.members.iter().any(|member| member.profile.stateful)
    }

    /// Whether it is within the limits.
    pub fn is_sound(&self) -> bool {
        let ids: BTreeSet<_> = self.members.iter().map(|member| member.profile.member.id).collect();
        self.members.len() <= MAX_MEMBERS
            && self.left.iter().all(|member| is_name(&member.name))
            && self.evicted.len() <= MAX_EVICTED
            && ids.len() == self.members.len()
            && self.members.iter().all(|member| member.start.0 < 1 << 62 && member.profile.is_sound())
            && self.later.0.len() <= MAX_LATER_IN_DECISION
    }
}

/// The most bytes that later releases may add to a [`Profile`]. A decision that lists many must still fit a message.
pub const MAX_LATER_IN_PROFILE: usize = 32;
/// The most bytes that later releases may add to a [`Decision`].
pub const MAX_LATER_IN_DECISION: usize = 1024;

/// The most bytes in the name of a member or a group.
pub const MAX_NAME_LEN: usize = 64;

/// Whether `name` may be that of a member.
pub fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&name.len()) && !name.contains(char::is_control)
}

/// A Paxos ballot within one view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ballot {
    /// Rises with each attempt.
    pub round: u32,
    /// Who opened it.
    pub opener: Rank,
}

/// What a member asks of the next view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    /// To be in it.
    Stay,
    /// To be left out, because its application leaves. Its report reaches its final position.
    Leave,
    /// To be left out, because it has failed the group. It is kept if the floor needs it.
    Withdraw,
}

/// What a wedged member holds and wants.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// How far it holds each log, the order log last.
    pub received: Vec<Position>,
    /// The view in its own last stamp within that.
    pub seen: ViewNumber,
    /// Whether it wants to be in the next view.
    pub intent: Intent,
    /// It still lacks some of its state.
    pub awaiting: bool,
    /// How many joiners it has mapped rings for.
    pub room: u8,
    /// The members that it does not hear.
    pub silent: Ranks,
    /// The members that it has been told to evict.
    pub evicting: Ranks,
    /// The latest proposal that it accepted.
    pub accepted: Option<(Ballot, Arc<Decision>)>,
}

/// How sure a member is of its quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Health {
    /// It has just heard from one.
    Quorate,
    /// It has just started or been paused.
    Unsure,
    /// It has none.
    Blocked,
}

/// A process that is looking for its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Joining {
    /// How many must meet before it founds the group.
    pub founders: u8,
    /// How many must meet if all of them were once members, or 0 if it never was.
    pub former_size: u8,
    /// When it started, in microseconds of the Unix epoch. Of two with one name, the earlier keeps it.
    pub started: u64,
    /// Whether it has listened long enough and knows no running lineage.
    pub would_found: bool,
    /// The view all of whose members answer it.
    pub ready: Option<ViewId>,
}

record!(Joining);

/// A member of a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Running {
    /// Its lineage.
    pub lineage: Lineage,
    /// Its view.
    pub number: ViewNumber,
    /// How many members that has.
    pub size: u8,
    /// Whether the view has a quorum.
    pub health: Health,
    /// Whether any member of it takes part in state transfer.
    pub stateful: bool,
    /// Whether this member has the state, or has just heard from a member that has.
    pub has_state: bool,
    /// Whether this member is on its way out.
    pub leaving: bool,
    /// Whether it cannot map the rings for a joiner.
    pub out_of_memory: bool,
    /// Its rank.
    pub rank: Rank,
    /// Whether it takes more clients and listeners.
    pub hosts: bool,
}

record!(Running);

impl Running {
    /// The member's view.
    pub fn view(&self) -> ViewId {
        ViewId { lineage: self.lineage.id, number: self.number }
    }
}

/// Where the sender of a [`Hello`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// Outside any view.
    Joining(Joining),
    /// In one.
    Running(Running),
    /// It wants a channel to a member, and no place in the view.
    Outsider(Attachment),
}

/// A client or a listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Attachment {
    /// The member that it has chosen.
    #[serde(with = "form")]
    pub host: Option<Incarnation>,
    /// What a client is known by on all its channels.
    #[serde(with = "form")]
    pub client: Option<Incarnation>,
    /// How many channels the client has had before.
    pub attempt: u32,
}

record!(Attachment);

/// Why an outsider's channel ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dismissal {
    /// The outsider was too slow, or silent.
    Behind,
    /// The transmitter cannot go on.
    Gone,
}

/// The settings on which a group must agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct GroupParams {
    /// The size of each log's ring.
    pub ring_size: u32,
    /// Whether a side without a quorum goes on.
    pub available: bool,
    /// Whether the members answer requests.
    pub service: bool,
    /// The floor, if the user chose one.
    pub min_members: Option<u8>,
}

record!(GroupParams);

/// How processes that share no view learn of each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The group's whole name: the header has only a hash of it.
    pub group: String,
    /// The sender.
    pub profile: Profile,
    /// Who the greeting is for, if the sender only remembers the address. Any other process ignores it.
    pub addressee: Option<Addressee>,
    /// Its incarnation before it was excluded.
    #[serde(with = "form")]
    pub previous: Option<Incarnation>,
    /// The settings on which a group must agree.
    pub params: GroupParams,
    /// Where it stands.
    pub standing: Standing,
    /// Its challenge.
    pub challenge: u64,
    /// The receiver's challenge, if this is an answer.
    pub echo: Option<u64>,
    /// Whether it wants an answer.
    pub asks: bool,
    /// Whether that answer should list addresses.
    pub asks_addresses: bool,
    /// Where else the group's processes are.
    pub addresses: Vec<Whereabouts>,
    /// In a blocked member's answer: its absent members that had the receiver's IP address.
    #[serde(with = "form")]
    pub absent: Vec<Member>,
    /// From a joiner: those of them whose process it knows to have ended.
    /// To a client or listener: its host, if that is not in the view.
    #[serde(with = "form")]
    pub ended: Vec<Incarnation>,
}

/// A message about membership. Each is repeated until it is answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Control {
    /// See [`Hello`].
    Hello(Box<Hello>),
    /// Asks those listed to back a founding.
    Found(Arc<Decision>),
    /// Backs it.
    Back(#[serde(with = "form")] LineageId),
    /// Opens a ballot, and says whether it is to refound.
    Prepare(Ballot, bool),
    /// Promises to accept no lower one.
    Promise(Ballot, Report),
    /// Refuses, having promised this higher one.
    Outbid(Ballot),
    /// Proposes a decision, and names for each log a member that holds it up to the cut.
    Accept(Ballot, Arc<Decision>, Vec<Rank>),
    /// The sender holds every byte of the proposal, and accepts it.
    Accepted(Ballot),
    /// Announces a decision. It also welcomes the joiners.
    Commit(Arc<Decision>),
    /// The sender needs nothing more from the view before this one.
    Installed(ViewId),
    /// Ends an outsider's channel, from either side.
    Dismissed(Dismissal),
    /// A message of a journaled group.
    Journal(JournalMessage),
    /// See [`Inquiry`].
    Inquiry(Box<Inquiry>),
    /// Answers it.
    Account(Box<Account>),
    /// Tells the other members of an eviction that an inquirer has asked for.
    Evict(Eviction),
    /// A message of a later release, which is skipped. New messages go before this.
    #[serde(other)]
    Unknown,
}

impl Control {
    /// The bytes of the message.
    pub fn encode(&self) -> Vec<u8> {
        // These types have no way to fail, and an empty message does not decode.
        postcard::to_allocvec(self).unwrap_or_default()
    }

    /// The message in `bytes`, if they hold one that is within the limits.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok().filter(|message| match message {
            Self::Hello(hello) => {
                let lists = [hello.addresses.len(), hello.absent.len(), hello.ended.len()];
                hello.profile.is_sound()
                    && hello.absent.iter().all(|member| is_name(&member.name))
                    && lists.iter().all(|&len| len <= MAX_MEMBERS)
            }
            Self::Found(decision) | Self::Accept(_, decision, _) | Self::Commit(decision) => decision.is_sound(),
            Self::Journal(message) => message.is_sound(),
            Self::Account(account) => account.is_sound(),
            Self::Promise(_, report) => report.accepted.iter().all(|(_, decision)| decision.is_sound()),
            _ => true,
        })
    }
}
