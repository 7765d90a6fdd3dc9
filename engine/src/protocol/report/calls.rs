//! What the application is told of requests and their replies.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::View;
use vcast_wire::channel_message::{Collect, Key, Outcome};
use vcast_wire::control::{Decision, Member};
use vcast_wire::frame::{self, Order, PREFIX_LEN};
use vcast_wire::ids::Rank;

/// Names a call among those of one service or client. They count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId(pub u64);

/// Says which request a reply is to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub(crate) key: Key,
    /// The id of the life that the request was handed to.
    pub(crate) life: u32,
    pub(crate) shared: bool,
    /// The request's number among those that this member was handed. It has 31 bits.
    pub(crate) serial: u32,
}

impl Token {
    /// Its plain form, for other languages.
    #[cfg(feature = "internals")]
    pub fn to_parts(self) -> ([u8; 16], u64, u32, u32) {
        (self.key.caller.0, self.key.id, self.life, self.serial << 1 | u32::from(self.shared))
    }

    /// The reverse.
    #[cfg(feature = "internals")]
    pub fn from_parts((caller, id, life, rest): ([u8; 16], u64, u32, u32)) -> Self {
        Self {
            key: Key { caller: vcast_wire::ids::Incarnation(caller), id },
            life,
            shared: rest & 1 == 1,
            serial: rest >> 1,
        }
    }
}

/// The rank whose turn it is to be responsible for a call, in a view of `size` members.
#[inline]
fn turn(key: Key, size: usize) -> usize {
    key.id.wrapping_add(key.caller.0[0].into()).checked_rem(size as u64).unwrap_or(0) as usize
}

/// The first of the members of `asked`, in an order that depends only on the call, that is in `view`.
pub fn responsible<'a>(key: Key, asked: &'a Decision, view: &Decision) -> Option<&'a Member> {
    let (before, after) = asked.members.split_at(turn(key, asked.members.len()));
    let mut members = after.iter().chain(before).map(|member| &member.profile.member);
    members.find(|member| view.rank_of(member.incarnation()).is_some())
}

/// What the requests of one run have in common.
#[derive(Debug)]
pub struct BatchHead {
    pub view: View,
    pub caller: Member,
    pub order: Order,
    pub collect: Collect,
    pub life: u32,
    pub is_takeover: bool,
}

/// The requests of one run.
#[derive(Debug)]
pub struct Batch {
    pub head: BatchHead,
    pub frames: Vec<u8>,
}

/// A run of requests that were delivered. Each becomes a [`Request`] only on the thread that reads it.
#[derive(Clone)]
pub struct RequestRun {
    batch: Arc<Batch>,
    /// Where the frame of the next request starts, and its numbers.
    offset: usize,
    id: u64,
    serial: u32,
}

impl RequestRun {
    pub(in crate::protocol) fn new(batch: Arc<Batch>, id: u64, serial: u32) -> Self {
        Self { batch, offset: 0, id, serial }
    }
}

impl Iterator for RequestRun {
    type Item = Request;

    #[inline]
    fn next(&mut self) -> Option<Request> {
        let (_, request, _) = frame::split(&self.batch.frames[self.offset..])?;
        let bytes = self.offset + PREFIX_LEN..self.offset + PREFIX_LEN + request.len();
        let (id, serial) = (self.id, self.serial % (1 << 31));
        (self.offset, self.id, self.serial) = (bytes.end, id.wrapping_add(1), serial + 1);
        Some(Request { batch: self.batch.clone(), bytes, id, serial })
    }
}

/// A request that was delivered. It owns its bytes, so another thread can work on it.
#[derive(Clone)]
pub struct Request {
    batch: Arc<Batch>,
    bytes: Range<usize>,
    id: u64,
    serial: u32,
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "request {} of {} bytes from {:?}", self.id, self.bytes.len(), self.caller().name())
    }
}

impl Request {
    /// What was asked.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.batch.frames[self.bytes.clone()]
    }

    /// The member or client that asked.
    #[inline]
    pub fn caller(&self) -> &Member {
        &self.batch.head.caller
    }

    /// The caller's name for this call.
    pub fn call(&self) -> CallId {
        CallId(self.id)
    }

    /// The view that it is handed over in, which also names the group.
    #[inline]
    pub fn view(&self) -> &View {
        &self.batch.head.view
    }

    /// The order that it was delivered in.
    #[inline]
    pub fn order(&self) -> Order {
        self.batch.head.order
    }

    /// Whose replies the caller waits for.
    #[inline]
    pub fn collect(&self) -> Collect {
        self.batch.head.collect
    }

    /// Under [`Collect::Responsible`], the member that is to reply. Every member finds the same one.
    pub fn responsible(&self) -> Option<&Member> {
        self.responsible_rank().map(|rank| self.view().member(Rank(rank as u8)))
    }

    /// The rank of that member. It is for the other languages, and is not part of the API.
    #[doc(hidden)]
    #[inline]
    pub fn responsible_rank(&self) -> Option<usize> {
        let BatchHead { view, collect, is_takeover, .. } = &self.batch.head;
        let rank = || if *is_takeover { view.rank() } else { turn(self.token().key, view.members().len()) };
        (*collect == Collect::Responsible).then(rank)
    }

    /// Whether this member should reply: always, unless another is responsible.
    #[inline]
    pub fn is_mine(&self) -> bool {
        self.responsible_rank().is_none_or(|rank| rank == self.view().rank())
    }

    /// Whether it is handed over a second time, because this member has become responsible for it.
    /// The one before it may have done any part of the work.
    #[inline]
    pub fn is_takeover(&self) -> bool {
        self.batch.head.is_takeover
    }

    /// What [`Service::reply`](crate::Service::reply) needs.
    #[inline]
    pub fn token(&self) -> Token {
        let key = Key { caller: self.caller().incarnation(), id: self.id };
        Token { key, life: self.batch.head.life, shared: self.collect() == Collect::Responsible, serial: self.serial }
    }
}

/// One member's reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The member.
    pub from: Member,
    /// What it said.
    pub bytes: Vec<u8>,
}

/// The end of a call. Each call has exactly one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The group's name.
    pub group: Arc<str>,
    /// Which call.
    pub call: CallId,
    /// How it ended.
    pub outcome: Outcome,
    /// The replies up to then, in the order in which they came.
    pub replies: Vec<Reply>,
    /// The members that departed before they replied.
    pub failed: Vec<Member>,
    /// What the call took of the caller's allowance.
    pub(crate) weight: usize,
}

/// Whether the request of a call that ended so may not have reached the group.
pub fn may_be_undelivered(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::TimedOut | Outcome::InDoubt | Outcome::NotSent)
}
