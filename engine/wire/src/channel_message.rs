//! The heads of the frames that requests and replies travel in: a length, postcard, and then the user's bytes
//! or a [run](crate::runs).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::control::{Decision, Member};
use super::form;
use super::frame::Order;
use super::ids::{Incarnation, Rank, ViewNumber};

/// The most bytes that a [`CallHeader`] frame of one request or reply has beside those.
pub const MAX_HEAD: usize = 160;

/// Whose replies end a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Collect {
    /// Any one member's.
    First,
    /// Those of more than half of the view that the request is delivered in.
    Majority,
    /// Those of every member of that view that has not failed.
    All,
    /// That of the one member that is responsible. If it fails first, the next takes over.
    Responsible,
}

/// How many replies end a call that was delivered to `asked` members, of which `failed` have departed.
/// That may be unknown before the delivery.
pub fn replies_needed(collect: Collect, asked: Option<usize>, failed: usize) -> Option<usize> {
    Some(match collect {
        Collect::First | Collect::Responsible => 1,
        Collect::Majority => asked? / 2 + 1,
        Collect::All => asked?.saturating_sub(failed).max(1),
    })
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The replies that it asked for are here.
    Answered,
    /// The request was delivered, but so many members departed before they replied that the replies can never be
    /// enough. Any member may have carried it out, including those that departed.
    Failed,
    /// Its time ran out. The request may have been delivered, or may yet be.
    TimedOut,
    /// The caller departed, or no member can tell what became of a client's request. It was delivered at most once.
    InDoubt,
    /// The request never left the client, because no member was found before its time ran out or the client left.
    /// It was not delivered, and never will be.
    NotSent,
}

/// Names a call among all callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    /// A member, or a client by its first incarnation.
    #[serde(with = "form")]
    pub caller: Incarnation,
    /// Its count of calls.
    pub id: u64,
}

/// What a caller asks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RequestHeader {
    /// The caller's count of calls.
    pub id: u64,
    /// Whose replies end the call.
    #[serde(with = "form")]
    pub collect: Collect,
    /// How many milliseconds it waits.
    pub timeout: u32,
}

/// A member speaks for a client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relayed<'a> {
    /// The client, by its first incarnation.
    #[serde(with = "form")]
    pub client: Incarnation,
    /// Its name.
    pub name: &'a str,
    /// How many members it had talked to before this one.
    pub attempt: u32,
    /// The only view in which the frame counts.
    pub view: ViewNumber,
    /// The client's calls before this one have all ended.
    pub low: u64,
    /// The requests were delivered before, and only their replies are wanted.
    pub again: bool,
    /// What the first request asks. The others ask alike, and have the next numbers.
    pub header: RequestHeader,
}

/// The head of a call's frame in a member's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CallHeader<'a> {
    /// A member's own request.
    Request(RequestHeader),
    /// A run of a responsible member's replies, from this call on. It also tells the others that they need not take over.
    Done(Key),
    /// A run of a client's requests.
    Relayed(#[serde(borrow)] Relayed<'a>),
    /// A message of a later release, which is skipped. New messages go before this.
    #[serde(other)]
    Unknown,
}

/// The head of a frame on a channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of the types above")]
pub enum ChannelMessage {
    /// A run of replies from this call on, to the member that collects them.
    Replies(Key),
    /// A run of requests, from a client. A retry has the founding date and the view of the first attempt.
    Requests {
        header: RequestHeader,
        #[serde(with = "form")]
        order: Order,
        low: u64,
        first: Option<(u64, ViewNumber)>,
    },
    /// To a client: a run of replies, from this call on. Those to one call are together, and come just before its end.
    Collected { first: u64 },
    /// To a client: the end of a call whose last reply has not said so.
    Ended {
        id: u64,
        #[serde(with = "form")]
        outcome: Outcome,
        #[serde(with = "form")]
        failed: Vec<Member>,
    },
    /// To a client or listener.
    View(Arc<Decision>),
    /// To a listener, with whole frames of messages.
    Run {
        log: Rank,
        #[serde(with = "form")]
        order: Order,
        sent_in: ViewNumber,
    },
    /// From a client that is leaving, after its last request.
    Flush,
    /// To that client: so many of its requests have yet to be delivered.
    Flushing { waiting: u32 },
    /// To that client: each of its requests is stable, or its call has ended.
    Flushed,
    /// To a client: one reply to the call that ends next, from a member that is no longer in the view.
    CollectedFrom(#[serde(with = "form")] Member),
    /// A message of a later release, which is skipped. New messages go before this.
    #[serde(other)]
    Unknown,
}

/// Puts `head`, after its length, in `buffer`, in place of what was there.
pub fn encode<'a>(head: &impl Serialize, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    // These types have no way to fail, and an empty head does not decode.
    *buffer = postcard::to_extend(head, std::mem::take(buffer)).unwrap_or_default();
    let mut room = [0; 10];
    let length = postcard::to_slice(&buffer.len(), &mut room).unwrap_or_default();
    buffer.extend_from_slice(length);
    buffer.rotate_right(length.len());
    buffer
}

/// The head of a frame's `body`, and the bytes after it. Fields that a later release added are skipped.
pub fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Option<(T, &'a [u8])> {
    let (head, bytes) = postcard::take_from_bytes(body).ok()?;
    Some((postcard::from_bytes(head).ok()?, bytes))
}
