//! Requests and answers, laid out for C.

use std::ptr::{from_ref, null};

use vcast::{Answer, Collect, Outcome, Request, Token};

use crate::error::Result;
use crate::pointer::first;
use crate::values::{unknown, vcast_bytes};
use crate::view::{Members, vcast_member};

/// Whose replies end a call.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_collect {
    /// Any one member's.
    VCAST_COLLECT_FIRST = 0,
    /// Those of more than half of the view that the request is delivered in.
    VCAST_COLLECT_MAJORITY = 1,
    /// Those of every member of that view that has not failed.
    VCAST_COLLECT_ALL = 2,
    /// That of the one member that is responsible. If it fails first, the next takes over.
    VCAST_COLLECT_RESPONSIBLE = 3,
}

const COLLECTS: [(vcast_collect, Collect); 4] = [
    (vcast_collect::VCAST_COLLECT_FIRST, Collect::First),
    (vcast_collect::VCAST_COLLECT_MAJORITY, Collect::Majority),
    (vcast_collect::VCAST_COLLECT_ALL, Collect::All),
    (vcast_collect::VCAST_COLLECT_RESPONSIBLE, Collect::Responsible),
];

pub(crate) fn collect(number: u32) -> Result<Collect> {
    COLLECTS.get(number as usize).map(|&(_, collect)| collect).ok_or_else(|| unknown("vcast_collect", number))
}

/// How a call ended.
#[repr(C)]
pub enum vcast_outcome {
    /// The replies that it asked for are here.
    VCAST_OUTCOME_ANSWERED = 0,
    /// The request was delivered, but so many members departed before they replied that the replies can never be
    /// enough. Any member may have carried it out, including those that departed.
    VCAST_OUTCOME_FAILED = 1,
    /// Its time ran out. The request may have been delivered, or may yet be.
    VCAST_OUTCOME_TIMED_OUT = 2,
    /// The caller departed, or no member can tell what became of a client's request. It was delivered at most once.
    VCAST_OUTCOME_IN_DOUBT = 3,
    /// The request never left the client, because no member was found before its time ran out or the client left.
    /// It was not delivered, and never will be.
    VCAST_OUTCOME_NOT_SENT = 4,
}

/// Says which request a reply is to. Copy it to reply later. This struct never grows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct vcast_token {
    /// The caller's incarnation.
    pub caller: [u8; 16],
    /// The caller's number for the call.
    pub call: u64,
    /// For the library.
    pub life: u32,
    /// For the library.
    pub kind: u32,
}

impl From<vcast_token> for Token {
    fn from(token: vcast_token) -> Self {
        Self::from_parts((token.caller, token.call, token.life, token.kind))
    }
}

/// A request that was delivered.
#[repr(C)]
pub struct vcast_request {
    /// What was asked.
    pub bytes: vcast_bytes,
    /// What vcast_service_reply() needs.
    pub token: vcast_token,
    /// Under VCAST_COLLECT_RESPONSIBLE, the member that is to reply; all find the same one. Otherwise NULL.
    pub responsible: *const vcast_member,
    /// Whose replies the caller waits for.
    pub collect: vcast_collect,
    /// Whether this member should reply: always, unless another is responsible.
    pub mine: bool,
    /// Whether it is handed over a second time, because this member has become responsible. The one before it may
    /// have done any part of the work.
    pub takeover: bool,
}

/// The end of a call. Each call has exactly one.
#[repr(C)]
pub struct vcast_answer {
    /// The number that vcast_service_call() gave.
    pub call: u64,
    /// How it ended.
    pub outcome: vcast_outcome,
    /// How many replies had come by then.
    pub reply_count: usize,
    /// Who they are from.
    pub repliers: *const vcast_member,
    /// What each said.
    pub replies: *const vcast_bytes,
}

pub(crate) struct KeptRequest {
    pub request: vcast_request,
    _owner: Request,
}

impl KeptRequest {
    /// `members` are those of the request's view.
    pub fn new(from: Request, members: &Members) -> Self {
        let (caller, call, life, kind) = from.token().to_parts();
        let request = vcast_request {
            bytes: from.bytes().into(),
            token: vcast_token { caller, call, life, kind },
            responsible: from.responsible_rank().and_then(|rank| members.list.get(rank)).map_or(null(), from_ref),
            collect: COLLECTS[from.collect() as usize].0,
            mine: from.is_mine(),
            takeover: from.is_takeover(),
        };
        Self { request, _owner: from }
    }
}

/// The latest answer. The next one uses the same memory.
#[derive(Default)]
pub(crate) struct KeptAnswer {
    /// The C form, and what it points into with the two fields below.
    latest: Option<(vcast_answer, Answer)>,
    repliers: Members,
    replies: Vec<vcast_bytes>,
}

impl KeptAnswer {
    /// Gives up the answer, to which nothing may point any more.
    #[inline]
    pub fn take(&mut self) -> Option<Answer> {
        self.latest.take().map(|(_, answer)| answer)
    }

    pub fn keep(&mut self, from: Answer) -> &vcast_answer {
        let Self { latest, repliers, replies } = self;
        repliers.update(from.replies.iter().map(|reply| &reply.from));
        replies.clear();
        replies.extend(from.replies.iter().map(|reply| vcast_bytes::from(&reply.bytes[..])));
        let answer = vcast_answer {
            call: from.call.0,
            outcome: match from.outcome {
                Outcome::Answered => vcast_outcome::VCAST_OUTCOME_ANSWERED,
                Outcome::Failed => vcast_outcome::VCAST_OUTCOME_FAILED,
                Outcome::TimedOut => vcast_outcome::VCAST_OUTCOME_TIMED_OUT,
                Outcome::NotSent => vcast_outcome::VCAST_OUTCOME_NOT_SENT,
                _ => vcast_outcome::VCAST_OUTCOME_IN_DOUBT,
            },
            reply_count: replies.len(),
            repliers: first(&repliers.list),
            replies: first(replies),
        };
        &latest.insert((answer, from)).0
    }
}
