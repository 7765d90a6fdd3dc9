//! Numbers for the reasons of departures, warnings and refusals.

use vcast::{NoReply, Reason, Refusal, Warning};

/// Why something happened, for programs. The text that comes with it says the same for people, with the remedy.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_reason {
    /// There is none: a graceful leave, or an event of another kind.
    VCAST_REASON_NONE = 0,
    /// One that has no number of its own.
    VCAST_REASON_OTHER = 1,

    /// Departure: the others did not hear from this member in time.
    VCAST_REASON_SUSPECTED = 100,
    /// Departure: this member and another could not hear each other.
    VCAST_REASON_BAD_LINK = 101,
    /// Departure: the application held up the group.
    VCAST_REASON_SLOW = 102,
    /// Departure: the state could not be completed.
    VCAST_REASON_DONOR_LOST = 103,
    /// Departure: nobody could supply messages that this member lacked.
    VCAST_REASON_MISSED = 104,
    /// Departure: the group had split, and this side's history is discarded.
    VCAST_REASON_LINEAGE_LOST = 105,
    /// Departure: no view confirmed the leave.
    VCAST_REASON_UNCONFIRMED = 106,
    /// Departure: a listener fell behind.
    VCAST_REASON_FELL_BEHIND = 107,
    /// Departure: a listener lost the member that fed it.
    VCAST_REASON_HOST_LOST = 108,
    /// Departure: every member that had the group's state has restarted.
    VCAST_REASON_STATE_LOST = 120,
    /// Departure: the leave came before the first view, and none followed, so nothing that was sent went out.
    VCAST_REASON_NOT_JOINED = 130,
    /// Departure: a claim stayed open through the leave.
    VCAST_REASON_OPEN_CLAIM = 131,
    /// Departure: another member described this one's messages wrongly.
    VCAST_REASON_INCONSISTENT = 132,
    /// Departure: the last member with the group's state left before its joiner had received it.
    VCAST_REASON_STATE_NOT_GIVEN = 133,
    /// Departure: this member left without reading its state. The group has its messages.
    VCAST_REASON_STATE_UNREAD = 134,
    /// Departure: another process had this member evicted. It does not join again by itself.
    VCAST_REASON_EVICTED = 140,

    /// Warning: a member is holding up the group.
    VCAST_REASON_SLOW_MEMBER = 200,
    /// Warning: multicast does not reach a member.
    VCAST_REASON_MULTICAST_LOST = 201,
    /// Warning: multicast reaches a member again.
    VCAST_REASON_MULTICAST_BACK = 202,
    /// Warning: the path to a member drops large datagrams.
    VCAST_REASON_SMALL_PATH = 203,
    /// Warning: still waiting for founders.
    VCAST_REASON_TOO_FEW_FOUNDERS = 204,
    /// Warning: still waiting to join, as some members do not answer.
    VCAST_REASON_CANNOT_REACH_ALL = 205,
    /// Warning: still waiting to join, as the group has no quorum.
    VCAST_REASON_GROUP_BLOCKED = 206,
    /// Warning or refusal: a setting on which all must agree differs.
    VCAST_REASON_DIFFERS = 207,
    /// Warning: another node has a key that this one lacks.
    VCAST_REASON_WRONG_KEY = 208,
    /// Warning: another node has no key.
    VCAST_REASON_NO_KEY = 209,
    /// Warning: another node speaks another wire version.
    VCAST_REASON_WIRE_VERSION = 210,
    /// Warning: no member takes this client or listener.
    VCAST_REASON_NO_HOST = 211,
    /// Warning: a path drops bursts, so datagrams are sent singly.
    VCAST_REASON_BURSTS_LOST = 218,
    /// Warning: a topic has more active publishers than a node follows at once.
    VCAST_REASON_TOO_MANY_PUBLISHERS = 220,
    /// Warning: a publisher's messages were dropped, since nothing proved that they are no recording.
    VCAST_REASON_UNPROVED_PUBLISHER = 221,
    /// Warning: a donor is writing no state.
    VCAST_REASON_SLOW_DONOR = 230,
    /// Warning: a donor gave up on a state transfer.
    VCAST_REASON_DONOR_GAVE_UP = 231,
    /// Warning: the group keeps state, and this member joined without it.
    VCAST_REASON_JOINED_WITHOUT_STATE = 232,
    /// Warning: listening for a running group will take long.
    VCAST_REASON_LISTENING = 280,
    /// Warning: still waiting to rejoin, as no member answers.
    VCAST_REASON_AWAITING_REJOIN = 281,
    /// Warning: the group has more members than `founders`.
    VCAST_REASON_OUTGROWN = 282,
    /// Warning: the group went on without a quorum, and may have lost `Safe` messages.
    VCAST_REASON_HISTORY_MAY_BE_LOST = 283,
    /// Warning: still waiting to join, though the others answer.
    VCAST_REASON_NOT_ADMITTED = 284,
    /// Warning: this member keeps being excluded, so it waits before it joins again.
    VCAST_REASON_FLAPPING = 285,

    /// Warning: this host refuses to send, as when its firewall forbids that.
    VCAST_REASON_SEND_FAILED = 260,
    /// Warning: the interface's address has changed, and the node has followed it.
    VCAST_REASON_ADDRESS_CHANGED = 261,
    /// Warning: the interface has changed, and the node cannot bind again yet.
    VCAST_REASON_CANNOT_BIND = 262,
    /// Refusal: a running process has this name.
    VCAST_REASON_NAME_TAKEN = 300,
    /// Refusal: the view is as large as it can be.
    VCAST_REASON_GROUP_FULL = 301,
    /// Refusal: no member could give this one state.
    VCAST_REASON_NO_STATE = 302,
    /// Refusal or warning: a ring could not be mapped.
    VCAST_REASON_NO_MEMORY = 303,
    /// Warning: damage was found in this member's journal, and is being repaired.
    VCAST_REASON_JOURNAL_DAMAGED = 290,
    /// Warning: no member with a good copy of a damaged part can be reached.
    VCAST_REASON_NO_GOOD_COPY = 291,
    /// Warning: a snapshot is needed, and there is none.
    VCAST_REASON_NO_SNAPSHOT = 292,
    /// Warning: a change of the voters was asked for, and has not been made.
    VCAST_REASON_VOTERS_UNCHANGED = 293,
    /// Warning: a journal was forced, and may have lost entries.
    VCAST_REASON_ENTRIES_MAY_BE_LOST = 294,
    /// Warning: the index to start from is past the end of the journal.
    VCAST_REASON_NOT_REACHED = 295,
    /// Refusal or warning: a journal is no part of the running group's history.
    VCAST_REASON_OTHER_JOURNAL = 310,
    /// Refusal: a running process has a copy of this member's directory.
    VCAST_REASON_SAME_JOURNAL = 311,
    /// Refusal: the next entry for the application has been deleted.
    VCAST_REASON_NOT_RETAINED = 312,
    /// Refusal: the journal's store has stopped, as on a full disk.
    VCAST_REASON_JOURNAL_FAILED = 313,
    /// Refusal: the running group has a journal, and none was asked for.
    VCAST_REASON_HAS_JOURNAL = 314,
    /// Refusal: an index was asked for, in a group that has no journal.
    VCAST_REASON_NO_JOURNAL = 315,
    /// Session: it or its node was closed.
    VCAST_REASON_SESSION_CLOSED = 400,
    /// Session: the replicas had not heard this client for its time-out.
    VCAST_REASON_SESSION_EXPIRED = 401,
    /// Session: too many replies or pushes were left unread.
    VCAST_REASON_SESSION_FELL_BEHIND = 402,
    /// Session: the machine closed it.
    VCAST_REASON_SESSION_DISMISSED = 403,
    /// Session: the replicas closed it while they could not reach this client.
    VCAST_REASON_SESSION_FORGOTTEN = 404,
    /// Session: the replicas have started a new history.
    VCAST_REASON_SESSION_REFOUNDED = 405,
    /// Session: the replicas have as many sessions as they may.
    VCAST_REASON_TOO_MANY_SESSIONS = 406,
    /// Session: no leader answered while it was closing.
    VCAST_REASON_NO_LEADER = 407,
    /// Session: the machine's reply is over the limit.
    VCAST_REASON_REPLY_TOO_LARGE = 408,
    /// Session: the machine failed over this query. The session goes on.
    VCAST_REASON_QUERY_FAILED = 409,
}

use vcast_reason::*;

impl From<Option<Reason>> for vcast_reason {
    fn from(reason: Option<Reason>) -> Self {
        reason.map_or(VCAST_REASON_NONE, |reason| match reason {
            Reason::Suspected => VCAST_REASON_SUSPECTED,
            Reason::BadLink => VCAST_REASON_BAD_LINK,
            Reason::Slow => VCAST_REASON_SLOW,
            Reason::DonorLost => VCAST_REASON_DONOR_LOST,
            Reason::Missed => VCAST_REASON_MISSED,
            Reason::LineageLost => VCAST_REASON_LINEAGE_LOST,
            Reason::StateLost => VCAST_REASON_STATE_LOST,
            Reason::FellBehind => VCAST_REASON_FELL_BEHIND,
            Reason::HostLost => VCAST_REASON_HOST_LOST,
            Reason::NotJoined => VCAST_REASON_NOT_JOINED,
            Reason::OpenClaim => VCAST_REASON_OPEN_CLAIM,
            Reason::StateNotGiven => VCAST_REASON_STATE_NOT_GIVEN,
            Reason::StateUnread => VCAST_REASON_STATE_UNREAD,
            Reason::Evicted => VCAST_REASON_EVICTED,
            Reason::Inconsistent => VCAST_REASON_INCONSISTENT,
            Reason::Unconfirmed => VCAST_REASON_UNCONFIRMED,
            _ => VCAST_REASON_OTHER,
        })
    }
}

impl From<&Warning> for vcast_reason {
    fn from(warning: &Warning) -> Self {
        match warning {
            Warning::SlowMember(_) => VCAST_REASON_SLOW_MEMBER,
            Warning::SlowDonor { .. } => VCAST_REASON_SLOW_DONOR,
            Warning::DonorGaveUp { .. } => VCAST_REASON_DONOR_GAVE_UP,
            Warning::JoinedWithoutState(_) => VCAST_REASON_JOINED_WITHOUT_STATE,
            Warning::MulticastLost(_) => VCAST_REASON_MULTICAST_LOST,
            Warning::MulticastBack(_) => VCAST_REASON_MULTICAST_BACK,
            Warning::SmallPath { .. } => VCAST_REASON_SMALL_PATH,
            Warning::BurstsLost(_) => VCAST_REASON_BURSTS_LOST,
            Warning::TooFewFounders { .. } => VCAST_REASON_TOO_FEW_FOUNDERS,
            Warning::CannotReachAll { .. } => VCAST_REASON_CANNOT_REACH_ALL,
            Warning::Listening(_) => VCAST_REASON_LISTENING,
            Warning::AwaitingRejoin => VCAST_REASON_AWAITING_REJOIN,
            Warning::Outgrown { .. } => VCAST_REASON_OUTGROWN,
            Warning::HistoryMayBeLost => VCAST_REASON_HISTORY_MAY_BE_LOST,
            Warning::NotAdmitted => VCAST_REASON_NOT_ADMITTED,
            Warning::Flapping { .. } => VCAST_REASON_FLAPPING,
            Warning::JournalDamaged { .. } => VCAST_REASON_JOURNAL_DAMAGED,
            Warning::NoGoodCopy => VCAST_REASON_NO_GOOD_COPY,
            Warning::NotReached { .. } => VCAST_REASON_NOT_REACHED,
            Warning::NoSnapshot => VCAST_REASON_NO_SNAPSHOT,
            Warning::VotersUnchanged(_) => VCAST_REASON_VOTERS_UNCHANGED,
            Warning::EntriesMayBeLost { .. } => VCAST_REASON_ENTRIES_MAY_BE_LOST,
            Warning::OtherJournal(_) => VCAST_REASON_OTHER_JOURNAL,
            Warning::NoHost => VCAST_REASON_NO_HOST,
            Warning::GroupBlocked => VCAST_REASON_GROUP_BLOCKED,
            Warning::Differs(..) => VCAST_REASON_DIFFERS,
            Warning::WrongKey(_) => VCAST_REASON_WRONG_KEY,
            Warning::NoKey(_) => VCAST_REASON_NO_KEY,
            Warning::SendFailed { .. } => VCAST_REASON_SEND_FAILED,
            Warning::AddressChanged(_) => VCAST_REASON_ADDRESS_CHANGED,
            Warning::CannotBind(_) => VCAST_REASON_CANNOT_BIND,
            Warning::WireVersion { .. } => VCAST_REASON_WIRE_VERSION,
            Warning::TooManyPublishers => VCAST_REASON_TOO_MANY_PUBLISHERS,
            Warning::UnprovedPublisher(_) => VCAST_REASON_UNPROVED_PUBLISHER,
            Warning::NoMemory(_) | Warning::NoMemoryAt(_) | Warning::NoMemoryFor { .. } => VCAST_REASON_NO_MEMORY,
            _ => VCAST_REASON_OTHER,
        }
    }
}

impl From<&Refusal> for vcast_reason {
    fn from(refusal: &Refusal) -> Self {
        match refusal {
            Refusal::NameTaken { .. } => VCAST_REASON_NAME_TAKEN,
            Refusal::OtherJournal { .. } => VCAST_REASON_OTHER_JOURNAL,
            Refusal::SameJournal { .. } => VCAST_REASON_SAME_JOURNAL,
            Refusal::NotRetained { .. } => VCAST_REASON_NOT_RETAINED,
            Refusal::JournalFailed(_) => VCAST_REASON_JOURNAL_FAILED,
            Refusal::HasJournal | Refusal::HasReplicas => VCAST_REASON_HAS_JOURNAL,
            Refusal::NoJournal => VCAST_REASON_NO_JOURNAL,
            Refusal::GroupFull => VCAST_REASON_GROUP_FULL,
            Refusal::Differs(_) | Refusal::JournalDiffers(_) | Refusal::NotAService => VCAST_REASON_DIFFERS,
            Refusal::NoState { .. } => VCAST_REASON_NO_STATE,
            Refusal::NoMemory(_) => VCAST_REASON_NO_MEMORY,
            _ => VCAST_REASON_OTHER,
        }
    }
}

impl From<NoReply> for vcast_reason {
    fn from(cause: NoReply) -> Self {
        match cause {
            NoReply::Closed => VCAST_REASON_SESSION_CLOSED,
            NoReply::Expired => VCAST_REASON_SESSION_EXPIRED,
            NoReply::FellBehind => VCAST_REASON_SESSION_FELL_BEHIND,
            NoReply::Dismissed => VCAST_REASON_SESSION_DISMISSED,
            NoReply::Forgotten => VCAST_REASON_SESSION_FORGOTTEN,
            NoReply::Refounded => VCAST_REASON_SESSION_REFOUNDED,
            NoReply::TooManySessions => VCAST_REASON_TOO_MANY_SESSIONS,
            NoReply::Unreachable => VCAST_REASON_NO_LEADER,
            NoReply::TooLarge => VCAST_REASON_REPLY_TOO_LARGE,
            NoReply::QueryFailed => VCAST_REASON_QUERY_FAILED,
            NoReply::RingSize(_) => VCAST_REASON_DIFFERS,
            _ => VCAST_REASON_OTHER,
        }
    }
}
