//! Events, laid out for C.

use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::ptr::null;

use vcast::{Departure, Event, GroupId, Member, Messages, StateWriter, View};

use crate::call::{KeptAnswer, KeptRequest, vcast_answer, vcast_request};
use crate::pointer::{c_string, first};
use crate::reasons::vcast_reason;
use crate::values::{vcast_bytes, vcast_order, vcast_ticket};
use crate::view::{KeptView, Members, vcast_member, vcast_view};

/// Enough to make a call's cost vanish, and few enough that the messages are still cached when they are read.
const BATCH: usize = 256;

/// What an event is. Ignore kinds that you do not know.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_event_kind {
    /// One or more messages were delivered, with one sender, order and view.
    VCAST_EVENT_MESSAGES = 1,
    /// The group has a new view. Its members have all been handed the same messages before it.
    VCAST_EVENT_VIEW = 2,
    /// A joiner needs the state as it is now, before any later event is applied: call vcast_events_take_writer().
    VCAST_EVENT_STATE_REQUEST = 3,
    /// The next piece of the group's state. The pieces follow a joiner's first view, before its first message.
    VCAST_EVENT_STATE = 4,
    /// A send or a write of state that gave VCAST_ERROR_FULL is worth trying again.
    VCAST_EVENT_WRITABLE = 5,
    /// There is no quorum. A view or an exclusion ends this.
    VCAST_EVENT_BLOCKED = 6,
    /// This member is out of the group, and may have seen messages that the others never will. The node now joins
    /// again as a new member, unless it was evicted.
    VCAST_EVENT_EXCLUDED = 7,
    /// This member has left, as it was asked to, or has been evicted. No event of the group follows.
    VCAST_EVENT_LEFT = 8,
    /// Something that an operator should know.
    VCAST_EVENT_WARNING = 9,
    /// Messages of a topic were missed for good. The publisher's next message follows them.
    VCAST_EVENT_GAP = 10,
    /// A request was delivered to a service.
    VCAST_EVENT_REQUEST = 11,
    /// One of this node's calls has ended.
    VCAST_EVENT_ANSWER = 12,
}

/// Something that happened in one of a node's groups. Fields that its kind does not use are zero or NULL.
#[repr(C)]
pub struct vcast_event {
    /// What it is.
    pub kind: vcast_event_kind,
    /// EXCLUDED, LEFT and WARNING: why.
    pub reason: vcast_reason,
    /// The group's or topic's name.
    pub group: *const c_char,
    /// VIEW, BLOCKED, EXCLUDED, LEFT, WARNING and GAP: a line for people. For the others "", never NULL.
    pub text: *const c_char,
    /// VIEW: the new view. MESSAGES and REQUEST: the view that they are delivered in, which in a topic has number 0.
    pub view: *const vcast_view,
    /// MESSAGES: the messages, in order and in place. They lie at rising addresses in one block of memory, so
    /// one copy from the start of the first to the end of the last takes them all.
    pub messages: *const vcast_bytes,
    /// MESSAGES: how many there are.
    pub message_count: usize,
    /// MESSAGES and GAP: who sent them. REQUEST: the caller.
    pub sender: *const vcast_member,
    /// MESSAGES: the sender's index in the view's members.
    pub sender_rank: usize,
    /// MESSAGES and REQUEST: the order that they were sent with.
    pub order: vcast_order,
    /// MESSAGES: the number of the last view that the sender had been handed when it sent them, or 0 for none.
    pub sent_in: u32,
    /// BLOCKED: those that cannot be reached. STATE_REQUEST: the joiner. ANSWER: those that failed.
    pub members: *const vcast_member,
    /// How many `members` there are.
    pub member_count: usize,
    /// STATE: the piece. Where one ends and the next starts is arbitrary, and the last is empty.
    pub state: vcast_bytes,
    /// EXCLUDED and LEFT: this member's last message known to be stable, with sequence 0 if there is none.
    /// Later ones are in doubt, and are not sent again.
    pub last_stable: vcast_ticket,
    /// STATE: whether the state is now complete.
    pub state_complete: bool,
    /// GAP: the number of the first message that was missed. A publisher counts from 1.
    pub first_missed: u64,
    /// GAP: how many were.
    pub missed_count: u64,
    /// REQUEST: the request.
    pub request: *const vcast_request,
    /// ANSWER: the answer.
    pub answer: *const vcast_answer,
    /// Stands for `group`, and is cheaper to compare. See vcast_group_id().
    pub group_id: u64,
    /// MESSAGES: in a journaled group, the index of the first. Each of the others has one more.
    pub index: u64,
}

use vcast_event_kind::*;

impl vcast_event {
    fn blank(kind: vcast_event_kind, group: *const c_char) -> Self {
        Self {
            kind,
            reason: vcast_reason::VCAST_REASON_NONE,
            group,
            text: c"".as_ptr(),
            view: null(),
            messages: null(),
            message_count: 0,
            sender: null(),
            sender_rank: 0,
            order: vcast_order::VCAST_ORDER_FIFO,
            sent_in: 0,
            members: null(),
            member_count: 0,
            state: vcast_bytes { data: null(), len: 0 },
            last_stable: vcast_ticket::default(),
            state_complete: false,
            first_missed: 0,
            missed_count: 0,
            request: null(),
            answer: null(),
            group_id: 0,
            index: 0,
        }
    }
}

/// The latest event, and all that it points to outside the rings.
pub(crate) struct Latest {
    pub event: vcast_event,
    pub writer: Option<StateWriter>,
    messages: [vcast_bytes; BATCH],
    views: Vec<KeptView>,
    /// The group of the latest event that was neither a message nor a request, and its id.
    group: CString,
    group_id: u64,
    text: CString,
    members: Members,
    request: Option<KeptRequest>,
    pub answer: KeptAnswer,
}

impl Latest {
    pub fn new() -> Self {
        Self {
            event: vcast_event::blank(VCAST_EVENT_WRITABLE, null()),
            writer: None,
            messages: [vcast_bytes::from(&[][..]); BATCH],
            views: Vec::new(),
            group: CString::default(),
            group_id: 0,
            text: CString::default(),
            members: Members::default(),
            request: None,
            answer: KeptAnswer::default(),
        }
    }

    /// Takes the first messages of `run`, and tells whether there were any.
    pub fn show_messages(&mut self, run: Messages<'_>) -> bool {
        let index = self.find(run.view());
        let kept = &self.views[index];
        let (sender_rank, order, sent_in) = (run.rank(), run.order().into(), run.sent_in());
        let group_id = run.group_id().into();
        let (message_count, first_index) = run.fill(&mut self.messages, vcast_bytes::in_block);
        self.event = vcast_event {
            view: &kept.view,
            messages: self.messages.as_ptr(),
            message_count,
            sender: &kept.members.list[sender_rank],
            sender_rank,
            order,
            sent_in,
            group_id,
            index: first_index.unwrap_or(0),
            ..vcast_event::blank(VCAST_EVENT_MESSAGES, kept.group.as_ptr())
        };
        message_count > 0
    }

    /// Takes any other event, and tells whether C has a form of it.
    pub fn show(&mut self, event: Event<'_>) -> bool {
        match event {
            Event::View(view) => {
                let index = self.keep(&view);
                self.start(VCAST_EVENT_VIEW, view.group(), &view).view = &self.views[index].view;
            }
            Event::Request(request) => {
                let index = self.find(request.view());
                let (kept, order) = (&self.views[index], request.order().into());
                self.members.update(std::iter::once(request.caller()));
                self.event = vcast_event {
                    view: &kept.view,
                    sender: self.members.list.as_ptr(),
                    order,
                    group_id: kept.group_id,
                    request: &self.request.insert(KeptRequest::new(request, &kept.members)).request,
                    ..vcast_event::blank(VCAST_EVENT_REQUEST, kept.group.as_ptr())
                };
            }
            Event::Answer(answer) => {
                self.start_plain(VCAST_EVENT_ANSWER, &answer.group);
                self.name(&answer.failed);
                self.event.answer = self.answer.keep(answer);
            }
            Event::StateRequest(writer) => {
                self.start(VCAST_EVENT_STATE_REQUEST, writer.group(), "");
                self.name([writer.joiner()]);
                self.writer = Some(writer);
            }
            Event::State(piece) => {
                let event = self.start(VCAST_EVENT_STATE, piece.group(), "");
                (event.state, event.state_complete) = (piece.bytes().into(), piece.is_last());
            }
            Event::Gap(gap) => {
                self.members.set([&gap.publisher]);
                let sender = self.members.list.as_ptr();
                let event = self.start(VCAST_EVENT_GAP, &gap.topic, &gap);
                (event.sender, event.first_missed, event.missed_count) = (sender, gap.first, gap.count);
            }
            Event::Writable { group } => _ = self.start(VCAST_EVENT_WRITABLE, &group, ""),
            Event::Blocked(blocked) => {
                self.start(VCAST_EVENT_BLOCKED, &blocked.group, &blocked);
                self.name(&blocked.unreachable);
            }
            Event::Excluded(departure) => self.depart(VCAST_EVENT_EXCLUDED, &departure),
            Event::Left(departure) => self.depart(VCAST_EVENT_LEFT, &departure),
            Event::Warning { group, warning } => {
                self.start(VCAST_EVENT_WARNING, &group, &warning).reason = (&warning).into();
            }
            _ => return false,
        }
        true
    }

    /// Starts an event that has no text. That allocates nothing while the group stays the same.
    fn start_plain(&mut self, kind: vcast_event_kind, group: &str) {
        if self.group.as_bytes() != group.as_bytes() {
            (self.group, self.group_id) = (c_string(group), GroupId::of(group).into());
        }
        self.event = vcast_event { group_id: self.group_id, ..vcast_event::blank(kind, self.group.as_ptr()) };
    }

    fn start(&mut self, kind: vcast_event_kind, group: &str, text: impl Display) -> &mut vcast_event {
        self.start_plain(kind, group);
        self.text = c_string(text);
        self.event.text = self.text.as_ptr();
        &mut self.event
    }

    fn name<'a>(&mut self, members: impl IntoIterator<Item = &'a Member>) {
        self.members.set(members);
        (self.event.members, self.event.member_count) = (first(&self.members.list), self.members.list.len());
    }

    fn depart(&mut self, kind: vcast_event_kind, departure: &Departure) {
        self.forget(&departure.group);
        let event = self.start(kind, &departure.group, departure);
        (event.reason, event.last_stable) = (departure.reason.into(), departure.last_stable.into());
    }

    fn find(&mut self, view: &View) -> usize {
        // A group that was left and joined again has two inboxes for a while, so the name is not enough.
        self.views.iter().position(|kept| kept.is(view)).unwrap_or_else(|| self.keep(view))
    }

    #[cold]
    fn keep(&mut self, view: &View) -> usize {
        self.forget(view.group());
        self.views.push(KeptView::new(view));
        self.views.len() - 1
    }

    pub fn forget(&mut self, group: &str) {
        self.views.retain(|kept| !kept.is_of(group));
    }
}
