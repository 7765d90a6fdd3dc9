//! What the application is handed.

use std::fmt;
use std::sync::Arc;

use crate::protocol::app::Origin;
use crate::{Answer, Blocked, Departure, Gap, GroupId, Member, Order, Request, StateWriter, View, Warning};
use vcast_wire::frame;

/// Something that happened in one of a node's groups. It borrows from [`Events`](crate::Events),
/// and what it borrows is freed at the next call there.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A message was delivered.
    Message(Message<'a>),
    /// A request was delivered to a [`Service`](crate::Service).
    Request(Request),
    /// One of this node's calls has ended.
    Answer(Answer),
    /// The group has a new view. Its members have all been handed the same messages before it.
    View(View),
    /// Messages of a topic were missed for good.
    Gap(Gap),
    /// A joiner needs the state as it is now, before any later event is applied.
    StateRequest(StateWriter),
    /// The next piece of the group's state. The pieces follow a joiner's first view, and come
    /// before its first message.
    State(StatePiece<'a>),
    /// A send that returned [`Error::Full`](crate::Error::Full) is worth trying again.
    Writable {
        /// The group's name.
        group: Arc<str>,
    },
    /// There is no quorum. A view or an exclusion ends this.
    Blocked(Blocked),
    /// This member is out of the group, and may have seen messages that the others never will.
    /// Now that this has been read, the node joins again as a new member, unless it was evicted.
    Excluded(Departure),
    /// This member has left, as it was asked to, or has been evicted. No event of the group follows.
    Left(Departure),
    /// Something that an operator should know.
    Warning {
        /// The group's name.
        group: Arc<str>,
        /// What, and what to do about it.
        warning: Warning,
    },
}

impl Event<'_> {
    /// The name of the group or topic that it happened in.
    pub fn group(&self) -> &str {
        match self {
            Self::Message(message) => message.view().group(),
            Self::Request(request) => request.view().group(),
            Self::Answer(answer) => &answer.group,
            Self::View(view) => view.group(),
            Self::Gap(gap) => &gap.topic,
            Self::StateRequest(writer) => writer.group(),
            Self::State(piece) => piece.group(),
            Self::Writable { group } | Self::Warning { group, .. } => group,
            Self::Blocked(blocked) => &blocked.group,
            Self::Excluded(departure) | Self::Left(departure) => &departure.group,
        }
    }

    /// The id of that group or topic, as its handle's `id` gives it.
    #[inline]
    pub fn group_id(&self) -> GroupId {
        match self {
            Self::Message(message) => message.group_id(),
            other => GroupId::of(other.group()),
        }
    }
}

/// A delivered message, read in place.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    origin: Origin<'a>,
    bytes: &'a [u8],
    /// How many messages of its run are before it.
    place: u64,
}

macro_rules! origin_methods {
    () => {
        /// The id of its group or topic, as the handle's `id` gives it.
        #[inline]
        pub fn group_id(&self) -> GroupId {
            self.origin.group
        }

        /// The member that sent it.
        #[inline]
        pub fn sender(&self) -> &'a Member {
            self.origin.sender()
        }

        /// The sender's index in the members of [`view`](Self::view).
        #[inline]
        pub fn rank(&self) -> usize {
            self.origin.run.log.index()
        }

        /// The order that it was sent with.
        #[inline]
        pub fn order(&self) -> Order {
            self.origin.run.order
        }

        /// The view that it is delivered in, which also names the group.
        #[inline]
        pub fn view(&self) -> &'a View {
            self.origin.view
        }

        /// The number of the last view that the sender had been handed when it sent it, or 0 for none.
        /// In a journaled group it is that of the view that it is delivered in.
        #[inline]
        pub fn sent_in(&self) -> u32 {
            self.origin.run.sent_in.0
        }
    };
}

impl<'a> Message<'a> {
    /// What was sent.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// In a journaled group, the index of the entry that it is.
    #[inline]
    pub fn index(&self) -> Option<u64> {
        (self.origin.run.index != 0).then(|| self.origin.run.index + self.place)
    }

    /// What was sent, as text. Bytes that are not UTF-8 become U+FFFD.
    pub fn text(&self) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.bytes)
    }

    origin_methods!();
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} message of {} bytes from {:?}", self.order(), self.bytes.len(), self.sender().name())
    }
}

/// A run of messages with one sender, order and view. Those that are not taken from the iterator
/// come again at the next call.
pub struct Messages<'a> {
    origin: Origin<'a>,
    frames: &'a [u8],
    handed: &'a mut usize,
    taken: u64,
}

impl<'a> Messages<'a> {
    #[inline]
    pub(crate) fn new((origin, frames, handed): (Origin<'a>, &'a [u8], &'a mut usize)) -> Self {
        Self { origin, frames, handed, taken: 0 }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Takes a message for each of `slots`, as far as there are any, and stores what `convert` makes of its bytes.
    /// Returns how many it took, and in a journaled group the index of the first.
    #[cfg(feature = "internals")]
    #[inline]
    pub fn fill<T>(self, slots: &mut [T], convert: impl Fn(&'a [u8]) -> T) -> (usize, Option<u64>) {
        let (count, len) = frame::fill(self.frames, slots, convert);
        // Frames that do not parse end the run, as they do in `next`.
        *self.handed += if count == 0 && !slots.is_empty() { self.frames.len() } else { len };
        (count, (self.origin.run.index != 0).then(|| self.origin.run.index + self.taken))
    }

    origin_methods!();
}

impl<'a> Iterator for Messages<'a> {
    type Item = Message<'a>;

    #[inline]
    fn next(&mut self) -> Option<Message<'a>> {
        // Frames that do not parse can only come from a broken peer, and end the run.
        let (bytes, rest) = frame::split(self.frames).map_or((None, &[][..]), |(_, bytes, rest)| (Some(bytes), rest));
        *self.handed += self.frames.len() - rest.len();
        self.frames = rest;
        self.taken += 1;
        Some(Message { origin: self.origin, bytes: bytes?, place: self.taken - 1 })
    }
}

impl fmt::Debug for Messages<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} messages from {:?}", self.order(), self.sender().name())
    }
}

/// What [`Events::recv_batch`](crate::Events::recv_batch) returns.
#[derive(Debug)]
pub enum Batch<'a> {
    /// One or more messages.
    Messages(Messages<'a>),
    /// Any other event.
    Event(Event<'a>),
}

impl<'a> Batch<'a> {
    #[inline]
    pub(crate) fn into_first(self) -> Option<Event<'a>> {
        match self {
            Self::Messages(mut run) => run.next().map(Event::Message),
            Self::Event(event) => Some(event),
        }
    }
}

/// A part of the bytes that the donor wrote. Where one piece ends and the next starts is arbitrary.
#[derive(Clone, Copy, Debug)]
pub struct StatePiece<'a> {
    pub(crate) group: &'a str,
    pub(crate) bytes: &'a [u8],
    pub(crate) last: bool,
}

impl<'a> StatePiece<'a> {
    /// The group's name.
    pub fn group(&self) -> &'a str {
        self.group
    }

    /// The bytes, of which the last piece has none.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Whether the state is now complete.
    pub fn is_last(&self) -> bool {
        self.last
    }
}
