//! What the application is told of requests and their replies.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{GroupView, View};
use vcast_wire::channel_message::{Collect, Key, Outcome};
use vcast_wire::control::Member;
use vcast_wire::frame::Order;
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

/// What a member's requests in one run have in common.
#[derive(Debug)]
pub struct Batch {
    pub view: View,
    pub caller: Member,
    pub order: Order,
    pub life: u32,
    pub bytes: Box<[u8]>,
}

/// A request that was delivered. It owns its bytes, so another thread can work on it.
#[derive(Clone)]
pub struct Request {
    pub(in crate::protocol) batch: Arc<Batch>,
    pub(in crate::protocol) bytes: Range<usize>,
    pub(in crate::protocol) id: u64,
    pub(in crate::protocol) collect: Collect,
    pub(in crate::protocol) responsible: Option<Rank>,
    pub(in crate::protocol) takeover: bool,
    pub(in crate::protocol) serial: u32,
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "request {} of {} bytes from {:?}", self.id, self.bytes.len(), self.caller().name())
    }
}

impl Request {
    /// A copy for `view` that does not keep the rest of its run alive.
    pub(in crate::protocol) fn moved_to(&self, view: &GroupView) -> Self {
        self.copy_for(View::of_group(view.clone()))
    }

    /// Lets go of the rest of its run.
    pub(in crate::protocol) fn detach(&mut self) {
        if self.bytes.len() < self.batch.bytes.len() {
            *self = self.copy_for(self.view().clone());
        }
    }

    fn copy_for(&self, view: View) -> Self {
        let batch = Batch { view, caller: self.caller().clone(), bytes: self.bytes().into(), ..*self.batch };
        Self { bytes: 0..self.bytes.len(), batch: Arc::new(batch), ..*self }
    }

    /// What was asked.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.batch.bytes[self.bytes.clone()]
    }

    /// The member or client that asked.
    #[inline]
    pub fn caller(&self) -> &Member {
        &self.batch.caller
    }

    /// The caller's name for this call.
    pub fn call(&self) -> CallId {
        CallId(self.id)
    }

    /// The view that it is handed over in, which also names the group.
    #[inline]
    pub fn view(&self) -> &View {
        &self.batch.view
    }

    /// The order that it was delivered in.
    #[inline]
    pub fn order(&self) -> Order {
        self.batch.order
    }

    /// Whose replies the caller waits for.
    #[inline]
    pub fn collect(&self) -> Collect {
        self.collect
    }

    /// Under [`Collect::Responsible`], the member that is to reply. Every member finds the same one.
    pub fn responsible(&self) -> Option<&Member> {
        self.responsible.map(|rank| self.view().member(rank))
    }

    /// The rank of that member, for other languages.
    #[cfg(feature = "internals")]
    #[inline]
    pub fn responsible_rank(&self) -> Option<usize> {
        self.responsible.map(Rank::index)
    }

    /// Whether this member should reply: always, unless another is responsible.
    #[inline]
    pub fn is_mine(&self) -> bool {
        self.responsible.is_none_or(|rank| rank.index() == self.view().rank())
    }

    /// Whether it is handed over a second time, because this member has become responsible for it.
    /// The one before it may have done any part of the work.
    #[inline]
    pub fn is_takeover(&self) -> bool {
        self.takeover
    }

    /// What [`Service::reply`](crate::Service::reply) needs.
    #[inline]
    pub fn token(&self) -> Token {
        let key = Key { caller: self.caller().incarnation(), id: self.id };
        Token { key, life: self.batch.life, shared: self.collect == Collect::Responsible, serial: self.serial }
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
