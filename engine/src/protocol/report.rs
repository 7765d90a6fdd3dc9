//! What the protocol tells the application about anything but messages.

mod calls;
mod group_id;
mod journal_view;
mod membership;
mod sessions;
mod view;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use calls::{Answer, CallId, Reply, Request, RequestRun, Token, may_be_undelivered};
pub(super) use calls::{Batch, BatchHead, responsible};
pub use group_id::GroupId;
pub use journal_view::JournalView;
pub use membership::{InquiryError, MemberInfo, Membership};
pub use sessions::{Answered, Ending, Fate, NoReply, Received};
use view::names;
pub use view::{GroupView, Place, Publishers, View};

use vcast_wire::control::{GroupParams, Health, Member, Profile, Running};
use vcast_wire::ids::MAX_MEMBERS;
use vcast_wire::journal::JournalParams;

/// Names a message that this node sent. Later messages have greater tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket {
    /// Names the membership that sent it, from a join to a departure. Those of all groups in a process share one
    /// count, from 0.
    pub life: u32,
    /// The message's number in that life, from 1.
    pub sequence: u64,
}

/// Messages of one publisher that this subscriber will never be handed. Its next message follows them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gap {
    /// The topic's name.
    pub topic: Arc<str>,
    /// Who published them.
    pub publisher: Member,
    /// The number of the first, as in its [`Ticket`]. A publisher counts from 1.
    pub first: u64,
    /// How many there are: at least 1.
    pub count: u64,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, publisher, first, count } = self;
        match count {
            1 => write!(f, "missed message {first}")?,
            _ => write!(f, "missed messages {first} to {}", first + count - 1)?,
        }
        write!(f, " of {publisher} in {topic}; read sooner, lower topic_rate, or raise retention and retention_time")
    }
}

/// This member cannot reach a quorum. It takes up no messages until a view or an exclusion follows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Blocked {
    /// The group's name.
    pub group: Arc<str>,
    /// The members that it cannot talk to.
    pub unreachable: Vec<Member>,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.unreachable.is_empty() {
            return write!(f, "{} cannot finish a view change: check its members' paths for heavy loss", self.group);
        }
        write!(
            f,
            "no quorum in {} without {}: reconnect or restart them, or force a view if they are gone for good",
            self.group,
            names(&self.unreachable)
        )
    }
}

/// Why a member's life in a group ended against its will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// The others went on without it.
    #[error(
        "the others did not hear from this member in time; check the network and for pauses, or raise failure_timeout"
    )]
    Suspected,
    /// It and another member could not hear each other.
    #[error("this member and another could not hear each other; check the links between all members")]
    BadLink,
    /// Its application held up the group.
    #[error(
        "the application read no events while others waited for it; read them sooner, or raise slow_timeout at all members"
    )]
    Slow,
    /// Its state could not be completed.
    #[error(
        "the member that was giving this one its state departed, gave up or wrote nothing for slow_timeout; discard the partial state"
    )]
    DonorLost,
    /// Nobody could supply messages that it lacked.
    #[error("this member missed messages that no reachable member holds any more")]
    Missed,
    /// Its lineage lost to another.
    #[error("the group had split, and the other side has precedence; this side's history is discarded")]
    LineageLost,
    /// All members that had the group's state have restarted.
    #[error("every member that had the group's state has restarted, so the group is founded again from theirs")]
    StateLost,
    /// It wanted to leave, but no view came to confirm it.
    #[error("the group did not confirm the leave in time; it may have no quorum")]
    Unconfirmed,
    /// It was asked to leave before its first view, and none came.
    #[error(
        "the group was not reached in time, so nothing that was sent went out; start its other members, or check interface, peers and key"
    )]
    NotJoined,
    /// It left while a claim was open.
    #[error(
        "a claim stayed open while this member left, so that message cannot go out; commit or drop it before closing"
    )]
    OpenClaim,
    /// It was the last member with the group's state, and left before a joiner had received that.
    #[error(
        "the last member with the group's state left before its joiner had received it, so the state is lost; answer each StateRequest, and after leave read events until Left"
    )]
    StateNotGiven,
    /// It left without reading its state, and so was handed no messages. The group has those that it sent.
    #[error(
        "this member left without reading its state; the group has its messages, but it is handed none; join send-only just to send"
    )]
    StateUnread,
    /// The application panicked.
    #[error("the application panicked")]
    Panicked,
    /// Another member described this one's messages wrongly.
    #[error(
        "another member's account of this one's messages is wrong; check the hosts for faulty memory, and report this"
    )]
    Inconsistent,
    /// Another process asked the group to go on without it.
    #[error("this member was evicted, and does not join again by itself; restart it once its fault is mended")]
    Evicted,
    /// A listener was too slow.
    #[error("this listener fell behind the group and has missed messages; it starts again from the group as it is now")]
    FellBehind,
    /// A listener lost the member that it followed the group through.
    #[error("the member that fed this listener is gone, so it may have missed messages; it starts again with another")]
    HostLost,
}

/// The end of a member's life in a group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Departure {
    /// The group's name.
    pub group: Arc<str>,
    /// Why, unless it was a graceful leave that completed.
    pub reason: Option<Reason>,
    /// Its last message known to be stable, with sequence 0 if there is none.
    /// Later messages of that life are in doubt, and are not sent again.
    pub last_stable: Ticket,
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason {
            Some(reason) => write!(f, "out of {}: {reason}", self.group),
            None => write!(f, "left {}", self.group),
        }
    }
}

/// A setting on which a group must agree, and does not.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting} is {ours} here but {theirs}")]
#[non_exhaustive]
pub struct Difference {
    /// The setting's name. It is "the joining call" if one side used `serve` and the other `join`.
    pub setting: &'static str,
    /// Its value at this node.
    pub ours: String,
    /// Its value at the other.
    pub theirs: String,
}

impl Difference {
    pub(crate) fn between(ours: GroupParams, theirs: GroupParams) -> Option<Self> {
        let list = |params: GroupParams| {
            [
                ("ring_size", params.ring_size.to_string()),
                ("available", params.available.to_string()),
                ("min_members", params.min_members.map_or("unset".into(), |floor| floor.to_string())),
                ("the joining call", if params.service { "`serve`" } else { "`join`" }.into()),
            ]
        };
        Self::first(list(ours), list(theirs))
    }

    /// The first setting in which two lists of names and values differ.
    pub(crate) fn first<L: IntoIterator<Item = (&'static str, String)>>(ours: L, theirs: L) -> Option<Self> {
        let mut pairs = ours.into_iter().zip(theirs);
        pairs.find(|(one, other)| one != other).map(|((setting, ours), (_, theirs))| Self { setting, ours, theirs })
    }
}

/// Why a node cannot be in a group.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A running process has this name.
    #[error("the name {name:?} is in use by the process at {by}; choose another name, or stop that process")]
    NameTaken {
        /// The name.
        name: String,
        /// Where the other process is.
        by: SocketAddr,
    },
    /// The view is as large as it can be.
    #[error("the group already has {MAX_MEMBERS} members, which is the most; wait for one to leave")]
    GroupFull,
    /// The running group has another value of a setting on which all must agree.
    #[error("{0} in the running group; give all members the same")]
    Differs(Difference),
    /// A client has found a group whose members answer no requests.
    #[error(
        "its members used `join`, so they answer no calls; start them with `serve`, or use `listen` in place of `connect`"
    )]
    NotAService,
    /// No member could give this one state.
    #[error(
        "no member of the running group keeps state to transfer: it has {member:?} at {address}{}, without state; \
         stop those members, and run them with state or as listeners (`vcast cat --listen`), or else join without state",
        if *others == 0 { String::new() } else { format!(" and {others} more") }
    )]
    NoState {
        /// The name of a member that keeps the group running without state.
        member: String,
        /// Where that member is.
        address: SocketAddr,
        /// How many more such members there are.
        others: usize,
    },
    /// The running group has a journal, and this process asked for a group without one.
    #[error("the running group has a journal, and takes no calls; join it with a journal too (--journal), or listen")]
    HasJournal,
    /// The running group's members are replicas, and this process is neither one nor a session.
    #[error(
        "the running group's members are replicas of a machine; open a session to them (`vcast call`), or use `replicate`"
    )]
    HasReplicas,
    /// A listener asked to start at an index, in a group that has none.
    #[error("the running group has no journal, so its messages have no index to start from; listen without one")]
    NoJournal,
    /// The stored journal was written with another value of a setting.
    #[error("{0} in the stored journal; use that value")]
    JournalDiffers(Difference),
    /// The running group has a history that this member's journal is no part of.
    #[error(
        "the group that runs at {at} was founded apart from this journal, and the two cannot merge; if that group is the \
         right one, move this member's directory away and start it again"
    )]
    OtherJournal {
        /// Where one of its members is.
        at: SocketAddr,
    },
    /// A running process has a copy of this member's directory.
    #[error(
        "the process at {by} runs on a copy of this journal's directory; give each member an empty one, or make the copy \
         with `vcast journal restore`"
    )]
    SameJournal {
        /// Where the other process is.
        by: SocketAddr,
    },
    /// The next entry for the application has been deleted.
    #[error("entry {index} is no longer retained; start at entry {first} or later, or from a snapshot, or retain more")]
    NotRetained {
        /// The entry.
        index: u64,
        /// The oldest that there is.
        first: u64,
    },
    /// The journal's store has stopped. Nothing that was committed is lost by that.
    #[error("{0}")]
    JournalFailed(String),
    /// A ring could not be mapped.
    #[error("cannot map a ring ({0}); lower ring_size, or raise the process's memory limits")]
    NoMemory(String),
}

impl Refusal {
    /// The refusal of a process that took a journaled group with `params` for one without a journal.
    pub(super) fn for_journal(params: JournalParams) -> Self {
        if params.replicas { Self::HasReplicas } else { Self::HasJournal }
    }

    /// The refusal of a process that wants state, if `member` says that its settled group has none.
    pub(super) fn for_lack_of_state(wants_state: bool, member: &Profile, group: &Running) -> Option<Self> {
        (wants_state && group.health == Health::Quorate && !group.stateful).then(|| Self::NoState {
            member: member.member.to_string(),
            address: member.address,
            others: group.size.saturating_sub(1).into(),
        })
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::NoMemory(error.to_string())
    }
}

/// Something that an operator should know. The group goes on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is described by its message")]
pub enum Warning {
    #[error("{0} is holding up the group: its application reads no events, and it will be excluded unless it does")]
    SlowMember(Member),
    #[error(
        "{donor} is writing no state for {joiner}, which will try again unless it does; answer each StateRequest sooner, or raise slow_timeout"
    )]
    SlowDonor { donor: Member, joiner: Member },
    #[error(
        "{donor} gave up on the state for {joiner}, which will try again; finish the writer of each StateRequest, and raise backlog if a listener's state does not fit"
    )]
    DonorGaveUp { donor: Member, joiner: Member },
    #[error(
        "{0} keeps state, but this member joined without it, so it gets none and can give none; join with state, or else send-only or as a listener (`vcast cat --listen`)"
    )]
    JoinedWithoutState(Member),
    #[error("multicast does not reach {0}; using unicast until it does (check IGMP snooping and firewalls)")]
    MulticastLost(Member),
    #[error("multicast reaches {0} again")]
    MulticastBack(Member),
    #[error("the path to {member} drops large datagrams; using {size} bytes (check its MTU)")]
    SmallPath { member: Member, size: usize },
    #[error(
        "the path to {0} drops bursts of datagrams; sending them singly, which is slower (check the UDP segmentation offload of its devices, and its policers)"
    )]
    BurstsLost(Member),
    #[error(
        "waiting for founders: {present} of {needed} are here; start the others, or check interface, peers and key"
    )]
    TooFewFounders { present: usize, needed: usize },
    #[error("waiting to join: {answering} of the group's {size} members answer; check the links to the others")]
    CannotReachAll { answering: usize, size: usize },
    #[error("listening for a running group for {0:.0?} before founding one; a lower failure_timeout shortens this")]
    Listening(Duration),
    #[error("waiting to rejoin: no member answers; check the network, or restart this process if the group is gone")]
    AwaitingRejoin,
    #[error(
        "this member has been excluded {exclusions} times in a row, so it rejoins only after {wait:.1?} in touch with \
         the group; check its link, and for pauses of this process"
    )]
    Flapping { exclusions: u32, wait: Duration },
    #[error("waiting to join: the others answer, but no view admits this process; see `vcast top` at the members")]
    NotAdmitted,
    #[error(
        "the group has {members} members but founders is {founders}, so that many could found a rival group behind a \
         partition; raise founders to the group's full size"
    )]
    Outgrown { members: usize, founders: usize },
    #[error("the group went on without a quorum, and may have lost Safe messages; reconcile with outside records")]
    HistoryMayBeLost,
    #[error("waiting to join: the group has no quorum; restart its missing members, or force a view")]
    GroupBlocked,
    #[error("waiting to join: {0} has no memory for another member; raise that process's memory limits")]
    NoMemoryAt(Member),
    #[error(
        "cannot map a ring for the joiner {joiner} ({cause}), so it has to wait; raise this process's memory limits"
    )]
    NoMemoryFor { joiner: Member, cause: String },
    #[error("no member of the group takes this client or listener; start the group, or check interface, peers and key")]
    NoHost,
    #[error(
        "{0} has a journal of another founding, which cannot merge with this one; move the wrong one's directory away"
    )]
    OtherJournal(Member),
    #[error("{bytes} bytes of the journal are damaged, and are being fetched from another member; check the disk")]
    JournalDamaged { bytes: usize },
    #[error(
        "no member that can be reached has a good copy of the damaged entries; start the others, or restore a backup"
    )]
    NoGoodCopy,
    #[error(
        "waiting for a snapshot: the entries that the state needs are no longer retained, and neither this member nor \
         the leader has one; start a member that has, or restore a backup"
    )]
    NoSnapshot,
    #[error(
        "waiting for entry {index}: the journal ends at {last}, and the entries between will be skipped; check the index"
    )]
    NotReached { index: u64, last: u64 },
    #[error(
        "the vote of {0:?} was not changed; a new voter must be running and caught up, and a majority must remain present"
    )]
    VotersUnchanged(String),
    #[error(
        "the journal goes on from entry {last_index} in a new founding; entries that only other voters held are lost, \
         and those members can join only with empty directories"
    )]
    EntriesMayBeLost { last_index: u64 },
    #[error("{1} at {0}; give all members the same")]
    Differs(Member, Difference),
    #[error(
        "{0} seals its datagrams with a key that this node does not have; give both the same key file, which two users need on loopback too"
    )]
    WrongKey(SocketAddr),
    #[error(
        "{0} has no key, and this node requires one; give it the key file, or on loopback drop its insecure setting"
    )]
    NoKey(SocketAddr),
    #[error("this host refuses to send to {to}: {cause}")]
    SendFailed { to: SocketAddr, cause: String },
    #[error("the interface's address has changed; this node goes on at {0}")]
    AddressChanged(SocketAddr),
    #[error("the interface has changed, and this node keeps trying to bind again: {0}")]
    CannotBind(String),
    #[error("{from} speaks wire version {version}, and this node does not; upgrade the older one")]
    WireVersion { from: SocketAddr, version: u8 },
    #[error("more publishers are active than the {} that a node follows at once; the others wait, and may get gaps", MAX_MEMBERS - 1)]
    TooManyPublishers,
    #[error(
        "messages of {0} were dropped, since nothing proved them to be live and not a recording; they are fetched if a \
         proof comes, so keep that publisher open for longer, or check the path from here to it"
    )]
    UnprovedPublisher(Member),
    #[error("cannot map a ring for a publisher ({0}); lower retention, or raise the process's memory limits")]
    NoMemory(String),
}

impl Warning {
    /// Whether it must not wait behind the state that a joiner is receiving.
    pub(super) fn is_about_arriving_state(&self) -> bool {
        matches!(self, Self::SlowDonor { .. })
    }
}
