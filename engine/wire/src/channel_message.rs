//! The heads of the frames that requests and replies travel in: a length, postcard, and then the user's bytes.

use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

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
pub struct Relayed {
    /// The client.
    #[serde(with = "form")]
    pub client: Member,
    /// How many members it had talked to before this one.
    pub attempt: u32,
    /// The only view in which the frame counts.
    pub view: ViewNumber,
    /// The client's calls before this one have all ended.
    pub low: u64,
    /// The requests were delivered before, and only their replies are wanted.
    pub again: bool,
}

/// The start of each request in a relayed run.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct RelayedHead {
    id: U64,
    timeout: U32,
    len: U32,
    collect: u8,
}

const COLLECTS: [Collect; 4] = [Collect::First, Collect::Majority, Collect::All, Collect::Responsible];

/// Adds a request to a relayed `run`.
#[inline]
pub fn write_relayed(run: &mut Vec<u8>, RequestHeader { id, collect, timeout }: RequestHeader, bytes: &[u8]) {
    let head = RelayedHead {
        id: id.into(),
        timeout: timeout.into(),
        len: (bytes.len() as u32).into(),
        collect: collect as u8,
    };
    run.extend_from_slice(head.as_bytes());
    run.extend_from_slice(bytes);
}

/// The requests of a relayed `run`, each with where its bytes are.
pub fn read_relayed(run: &[u8]) -> impl Iterator<Item = (RequestHeader, Range<usize>)> + Clone {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (head, rest) = RelayedHead::ref_from_prefix(&run[end..]).ok()?;
        let (start, len) = (run.len() - rest.len(), rest.get(..head.len.get() as usize)?.len());
        let collect = *COLLECTS.get(usize::from(head.collect))?;
        end = start + len;
        Some((RequestHeader { id: head.id.get(), collect, timeout: head.timeout.get() }, start..end))
    })
}

/// The head of a call's frame in a member's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CallHeader {
    /// A member's own request.
    Request(RequestHeader),
    /// The reply of a responsible member, which also tells the others that they need not take over.
    Done(Key),
    /// A run of a client's requests, each after a [`RelayedHead`].
    Relayed(Relayed),
    /// A message of a later release, which is skipped. New messages go before this.
    #[serde(other)]
    Unknown,
}

/// The head of a frame on a channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of the types above")]
pub enum ChannelMessage {
    /// To the member that collects a call's replies.
    Reply(Key),
    /// From a client. A retry has the founding date and the view of the first attempt.
    Request {
        header: RequestHeader,
        #[serde(with = "form")]
        order: Order,
        low: u64,
        first: Option<(u64, ViewNumber)>,
    },
    /// To a client: one of the replies to the call that ends next.
    Collected(#[serde(with = "form")] Member),
    /// To a client.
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
    /// Like `Collected`, from the member with this rank in the last view that the client was told of.
    CollectedFrom(Rank),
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
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Option<(T, &[u8])> {
    let (head, bytes) = postcard::take_from_bytes(body).ok()?;
    Some((postcard::from_bytes(head).ok()?, bytes))
}
