//! What passes between a client and the replicas of a machine.
//!
//! A session has four logs. The client writes its commands and its queries, as plain frames. The replicas write the
//! session's output, which holds replies and pushes, and the leader writes the answers to queries.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::frame::{Kind, Order, PREFIX_LEN, measure_alike};
use super::ids::{Position, Rank};

/// The kind of the frame of a command or a query.
pub const REQUEST: Kind = Kind::Message(Order::Safe);
/// The kind of the empty frame of a command that subscribes to the machine's feed.
pub const SUBSCRIBE: Kind = Kind::Call(Order::Safe);
/// The size of the largest reply, push or answer.
pub const MAX_OUTPUT: usize = 16 << 20;

/// The client's log of commands, which lasts as long as the session.
pub const COMMANDS: Rank = Rank(0);
/// The replicas' log of replies and pushes, which lasts as long as the session.
pub const OUTPUT: Rank = Rank(1);
/// The client's log of queries. Each connection goes on from the first that has no answer.
pub const QUERIES: Rank = Rank(2);
/// The leader's log of answers, which starts anew in each connection.
pub const ANSWERS: Rank = Rank(3);

const KIND_BITS: u32 = 4;

/// What a frame of output or of answers holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// The reply to the next command. Each command has exactly one.
    Reply,
    /// A message that the machine has pushed.
    Push,
    /// The answer to the next query.
    Answer,
    /// Stands for a reply that was larger than [`MAX_OUTPUT`].
    OversizedReply,
    /// Stands for an answer that was larger than [`MAX_OUTPUT`].
    OversizedAnswer,
    /// The reply to a [`SUBSCRIBE`]: the 8-byte number of the last publication that the snapshot covers, and then that.
    Subscribed,
    /// The 8-byte number of a publication, and then its bytes.
    Published,
    /// Stands for the answer to a query over which the machine panicked.
    FailedAnswer,
    /// Any of the kinds that are left for later releases. Readers pass over it.
    Unknown,
}

impl OutputKind {
    /// The start of a frame of this kind with a body of `len` bytes.
    #[inline]
    pub fn prefix(self, len: usize) -> [u8; PREFIX_LEN] {
        ((len as u32) << KIND_BITS | self as u32).to_le_bytes()
    }
}

/// The kind and body of the first frame of output in `bytes`, and what follows it, if it is whole.
#[inline]
pub fn split_output(bytes: &[u8]) -> Option<(OutputKind, &[u8], &[u8])> {
    let (prefix, rest) = bytes.split_first_chunk()?;
    let prefix = u32::from_le_bytes(*prefix);
    let (body, rest) = rest.split_at_checked((prefix >> KIND_BITS) as usize)?;
    let kind = match prefix % (1 << KIND_BITS) {
        0 => OutputKind::Reply,
        1 => OutputKind::Push,
        2 => OutputKind::Answer,
        3 => OutputKind::OversizedReply,
        4 => OutputKind::OversizedAnswer,
        5 => OutputKind::Subscribed,
        6 => OutputKind::Published,
        7 => OutputKind::FailedAnswer,
        _ => OutputKind::Unknown,
    };
    Some((kind, body, rest))
}

/// The length of the whole frames of output that `bytes` start with, and how many of them answer a command or query.
pub fn measure_output(bytes: &[u8]) -> (usize, u64) {
    let (mut rest, mut replies) = (bytes, 0);
    while let Some((kind, body, _)) = split_output(rest) {
        let (len, count) = measure_alike(rest, PREFIX_LEN + body.len(), u64::MAX);
        if !matches!(kind, OutputKind::Push | OutputKind::Published | OutputKind::Unknown) {
            replies += count;
        }
        rest = &rest[len..];
    }
    (bytes.len() - rest.len(), replies)
}

/// Why the replicas closed a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CloseReason {
    /// The client closed it.
    Requested,
    /// The client was not heard for the session's time-out.
    Expired,
    /// The client left too many replies and pushes unread.
    FellBehind,
    /// The machine closed it.
    Dismissed,
}

/// A session that has been closed by a committed entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closure {
    /// Why.
    pub reason: CloseReason,
    /// How many of its commands were applied. No other ever will be.
    pub applied: u64,
}

/// A session's name, which no other session of any history has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionName {
    /// The founding of the journal.
    pub founding: u64,
    /// The index of the entry that opened the session.
    pub index: u64,
}

/// What a client says to look for the leader, to connect to it, and to show that it is still there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    /// The group's name.
    pub group: String,
    /// What the datagrams to this client name in place of the group's hash.
    pub hash: u32,
    /// The session, once the client knows that it is open.
    pub session: Option<SessionName>,
    /// The number of the latest view whose voters the client knows, or 0.
    pub view: u32,
    /// How many challenges the client has taken up. Each starts a connection, which replaces those before.
    pub attempt: u32,
    /// The cookie of the latest of those, or 0.
    pub cookie: u64,
    /// How much output the client holds.
    pub output: Position,
    /// Where the first query starts that has no answer.
    pub queries: Position,
    /// The bytes that the client's socket can hold.
    pub buffer: u32,
    /// Whether the client wants the session closed.
    pub closing: bool,
}

/// The leader's invitation to connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    /// The leader's epoch.
    pub epoch: u32,
    /// The attempt in the greeting that this answers. A new leader also invites clients unasked.
    pub answers: Option<u32>,
    /// A number that shows, once it is returned, that the client is at its address now.
    pub cookie: u64,
    /// The replicas' `ring_size`, which bounds commands and queries.
    pub ring_size: u32,
}

/// The leader's acceptance of a connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Welcome {
    /// The connection.
    pub attempt: u32,
    /// The session.
    pub session: SessionName,
    /// How much of the log of commands the leader's journal had when the connection began. A session that is
    /// closed has no such position, and is connected only to be sent the rest of its output.
    pub commands: Option<Position>,
    /// The bytes that the leader's socket can hold.
    pub buffer: u32,
    /// How many milliseconds of silence close the session.
    pub timeout_ms: u32,
}

/// Why a client cannot have, or no longer has, its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Denial {
    /// The session was closed.
    Closed(Closure),
    /// The session was closed too long ago for the replica to know more.
    Forgotten,
    /// The session is of another founding.
    Refounded,
    /// As many sessions are open as may be.
    TooManySessions,
}

/// The control messages of sessions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionMessage {
    /// From a client to any replica.
    Greeting(Greeting),
    /// From any replica, to a client that knows only an earlier view.
    Voters {
        /// The view's number.
        view: u32,
        /// Where unicast reaches its voters.
        addresses: Vec<SocketAddr>,
    },
    /// From the leader, to a client that it has no connection with.
    Challenge(Challenge),
    /// From the leader, in answer to every greeting with a connection's cookie.
    Welcome(Welcome),
    /// From the leader, in place of a welcome.
    Denied {
        /// The connection.
        attempt: u32,
        /// Why.
        denial: Denial,
    },
}

impl SessionMessage {
    /// The body of the message's chunk.
    pub fn encode(&self) -> Vec<u8> {
        // These types have no way to fail, and no bytes do not decode.
        postcard::to_allocvec(self).unwrap_or_default()
    }

    /// The message that `bytes` start with. Fields of a later release may follow it.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}
