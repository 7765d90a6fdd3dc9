//! What a session tells its application.

use std::fmt;

use vcast_wire::session::{CloseReason, MAX_OUTPUT, OutputKind};

/// What became of a command that has no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It was applied, once.
    Done,
    /// It was not applied, and never will be. It is safe to send it again in another session.
    NotDone,
    /// It may have been applied, or may yet be.
    Unknown,
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Done => "was done",
            Self::NotDone => "was not done",
            Self::Unknown => "may or may not have been done",
        })
    }
}

/// Why a command or query has no reply. Every cause but [`TooLarge`](Self::TooLarge) and
/// [`QueryFailed`](Self::QueryFailed) is the end of the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is described by its message")]
pub enum NoReply {
    #[error("the session, or its node, has been closed; open another")]
    Closed,
    #[error("the replicas closed the session, because they had not heard this client for its time-out; open another")]
    Expired,
    #[error("the session was closed, because too many replies or pushes were left unread; open another, and read them")]
    FellBehind,
    #[error("the machine closed the session")]
    Dismissed,
    #[error("the replicas closed the session while they could not reach this client; open another")]
    Forgotten,
    #[error("the replicas have started a new history, which does not have this session; open another")]
    Refounded,
    #[error("the replicas have as many sessions as they may; close some, or share one among threads")]
    TooManySessions,
    #[error("the replicas have a ring_size of {0}, which is less than this node's; set it to the same")]
    RingSize(usize),
    #[error("no leader answered while the session was closing; check that a majority of the replicas runs")]
    Unreachable,
    #[error("the machine's reply is over the limit of {MAX_OUTPUT} bytes; have it reply in parts")]
    TooLarge,
    #[error("the machine panicked over this query; see the leader's log")]
    QueryFailed,
}

impl From<CloseReason> for NoReply {
    fn from(reason: CloseReason) -> Self {
        match reason {
            CloseReason::Requested => Self::Closed,
            CloseReason::Expired => Self::Expired,
            CloseReason::FellBehind => Self::FellBehind,
            _ => Self::Dismissed,
        }
    }
}

/// The end of a session, as its client knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub cause: NoReply,
    /// The commands up to this number were applied.
    pub done: u64,
    /// The commands after this number were not.
    pub in_doubt: u64,
}

impl Ending {
    pub fn fate_of(&self, command: u64) -> Fate {
        if command <= self.done {
            Fate::Done
        } else if command <= self.in_doubt {
            Fate::Unknown
        } else {
            Fate::NotDone
        }
    }
}

/// What a [`Pipeline`](crate::Pipeline) has received. Replies, pushes and publications come in the machine's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Received<'a> {
    /// The reply to a command, which is done. Each command has one, in the order in which they were sent.
    Reply {
        /// The command's number.
        number: u64,
        /// The machine's reply, which is empty if it gave none.
        bytes: &'a [u8],
    },
    /// The answer to a query. Answers come in the order of their queries.
    Answer {
        /// The query's number.
        number: u64,
        /// The machine's answer.
        bytes: &'a [u8],
    },
    /// A message that the machine has pushed to this session.
    Push(&'a [u8]),
    /// The reply to a subscription. Every later publication follows.
    Subscribed {
        /// The subscription's number among the commands.
        number: u64,
        /// The number of the last publication that the snapshot covers.
        sequence: u64,
        /// The machine's reply.
        snapshot: &'a [u8],
    },
    /// A message that the machine has published.
    Published {
        /// Its number, which is the same at every subscriber and one more than that of the last.
        sequence: u64,
        /// The message.
        bytes: &'a [u8],
    },
    /// Stands for the reply to a command that will have none.
    NoReply {
        /// The command's number.
        number: u64,
        /// What became of it.
        fate: Fate,
        /// Why it has no reply.
        cause: NoReply,
    },
    /// Stands for the answer to a query that will have none.
    NoAnswer {
        /// The query's number.
        number: u64,
        /// Why it has no answer.
        cause: NoReply,
    },
    /// Something from replicas of a later release, which can be passed over.
    Other,
}

/// How many commands have had their replies, and how many queries their answers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answered {
    pub commands: u64,
    pub queries: u64,
}

impl Answered {
    /// Counts a frame of output, and returns what it holds.
    #[inline]
    pub fn decode<'a>(&mut self, kind: OutputKind, bytes: &'a [u8]) -> Received<'a> {
        let next = |count: &mut u64| {
            *count += 1;
            *count
        };
        let numbered =
            || bytes.split_first_chunk().map_or((0, bytes), |(head, rest)| (u64::from_le_bytes(*head), rest));
        match kind {
            OutputKind::Reply => Received::Reply { number: next(&mut self.commands), bytes },
            OutputKind::Answer => Received::Answer { number: next(&mut self.queries), bytes },
            OutputKind::Push => Received::Push(bytes),
            OutputKind::Subscribed => {
                let (sequence, snapshot) = numbered();
                Received::Subscribed { number: next(&mut self.commands), sequence, snapshot }
            }
            OutputKind::Published => {
                let (sequence, bytes) = numbered();
                Received::Published { sequence, bytes }
            }
            OutputKind::OversizedReply => {
                Received::NoReply { number: next(&mut self.commands), fate: Fate::Done, cause: NoReply::TooLarge }
            }
            OutputKind::OversizedAnswer => {
                Received::NoAnswer { number: next(&mut self.queries), cause: NoReply::TooLarge }
            }
            OutputKind::FailedAnswer => {
                Received::NoAnswer { number: next(&mut self.queries), cause: NoReply::QueryFailed }
            }
            OutputKind::Unknown => Received::Other,
        }
    }
}
