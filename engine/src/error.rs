//! What can go wrong.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use crate::{ConfigError, Fate, InquiryError, KeyError, MAX_MEMBERS, NoReply, Refusal};
use vcast_transport::TransportError;

/// Any error of this library.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Back-pressure: nothing was sent, and an [`Event::Writable`](crate::Event::Writable) follows.
    #[error("the group cannot take more yet; read events, and send again after Writable")]
    Full,
    /// The message is larger than half a ring.
    #[error(
        "a message of {len} bytes is over the limit of {max}; split it, or raise ring_size at all members to twice its size"
    )]
    TooLarge {
        /// Its size.
        len: usize,
        /// The largest allowed.
        max: usize,
    },
    /// The time ran out.
    #[error("timed out")]
    TimedOut,
    /// The member departed before the message was known to be stable.
    #[error("this member departed before the message was stable; the others may or may not have delivered it")]
    InDoubt,
    /// The node was closed, and messages or requests that it had accepted may not have reached a group.
    #[error("what was sent to {group} may not all have been delivered: {cause}")]
    Undelivered {
        /// The group's name. If there are several, it is the first that was left.
        group: Arc<str>,
        /// Why.
        cause: String,
    },
    /// A session's command or query will have no reply.
    #[error("the request {fate}, and has no reply: {cause}")]
    NoReply {
        /// What became of it. A query is never done.
        fate: Fate,
        /// Why it has no reply.
        cause: NoReply,
    },
    /// A session's call was waited for again after it had ended.
    #[error("this call has already given its outcome; keep that, or make a new call")]
    CallEnded,
    /// The session has ended, and never reopens.
    #[error(transparent)]
    SessionEnded(NoReply),
    /// The ticket was given by another handle.
    #[error("this ticket is of another group, node or join; ask the handle that sent the message")]
    ForeignTicket,
    /// The request was delivered to another service.
    #[error("this token is of another service, node or join; reply through the handle that the request came to")]
    ForeignToken,
    /// This member has replied to the request before.
    #[error("this member has already replied to that request, and a caller takes only one reply from each")]
    AlreadyReplied,
    /// The group was left, or the node was closed. Dropping the [`Events`](crate::Events) can leave a group too.
    #[error("this node is no longer in the group, or has been closed, or its Events were dropped")]
    Closed,
    /// The joiner no longer wants the state, or this member can no longer give it.
    #[error(
        "the state transfer was cancelled, because the joiner or this member departed, or a listener's state did not fit in backlog; drop the writer"
    )]
    Cancelled,
    /// The node cannot be in this group. Its other groups go on.
    #[error("cannot be in {group}: {refusal}")]
    Refused {
        /// The group's name.
        group: Arc<str>,
        /// Why.
        refusal: Refusal,
    },
    /// A group could not be listed, or did not evict a member.
    #[error("{group}: {cause}")]
    Inquiry {
        /// The group's name.
        group: Arc<str>,
        /// Why.
        cause: InquiryError,
    },
    /// The node is in this group already.
    #[error("this node is already in {0:?}; use that handle, or leave and wait for the Left event")]
    AlreadyJoined(String),
    /// Two groups of one node have names that datagrams cannot tell apart.
    #[error("the names {0:?} and {1:?} have the same hash, so one node cannot be in both; rename one")]
    NameCollision(String, String),
    /// The number of founders is out of range.
    #[error("{0} founders cannot be; give the group's full size, from 1 to {MAX_MEMBERS}")]
    Founders(usize),
    /// A send-only member cannot keep state or answer requests.
    #[error("a send-only member gets no messages, so it cannot keep state or serve; ask for one or the other")]
    SendOnly,
    /// Keeping state, serving and listening need somebody to read the node's events.
    #[error("this node's Events were dropped, so it cannot keep state, serve or listen; keep them, and read them")]
    EventsDropped,
    /// A view can be forced only where there is no quorum.
    #[error("this member is not blocked, so there is nothing to force")]
    NotBlocked,
    /// Only a journaled group has snapshots and voters.
    #[error("this group has no journal; join it with Founders(n).journal(directory)")]
    NoJournal,
    /// A replica or a replay has stopped, because of its machine or what the journal holds.
    #[error(transparent)]
    Halted(#[from] crate::Halt),
    /// A journal's directory cannot be used.
    #[error(transparent)]
    Journal(#[from] vcast_journal::Error),
    /// Only the thread that made an inline node can drive it.
    #[error("only an inline node can be polled, and only by the thread that made it")]
    NotInline,
    /// The engine cannot be pinned.
    #[error("cannot pin to core {core}; this process may use cores {allowed:?}")]
    CoreUnavailable {
        /// The core that was asked for.
        core: usize,
        /// The cores that the calling thread may use.
        allowed: Vec<usize>,
    },
    /// Other hosts can reach this interface, and there is no key.
    #[error(
        "interface {0} is not loopback, so a key is required: make one with `vcast keygen` and set key_file (--key-file), or set insecure (--insecure) to send in the clear"
    )]
    KeyRequired(String),
    /// A peer's address is of another family, or beyond loopback.
    #[error(
        "peer {peer} cannot be reached from {interface} ({address}); set interface (--interface) to the one that leads there"
    )]
    UnreachablePeer {
        /// The peer.
        peer: String,
        /// The interface's name.
        interface: String,
        /// Its address.
        address: IpAddr,
    },
    /// A bad setting or name.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A bad key file.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The interface or its sockets cannot be used.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// The system refused a thread, a descriptor or memory.
    #[error("the system refused a resource ({0}); check the process's limits")]
    System(#[from] io::Error),
    /// The engine stopped on an error, and the node is out of its groups.
    #[error("the engine stopped: {0}; make a new node")]
    Failed(String),
}
