//! The way of answers from the engine to the application: in runs among its events, or each to the task that awaits it.

use std::collections::VecDeque;
use std::sync::Arc;

use vcast_wire::channel_message::Outcome;
use vcast_wire::control::Member;

use super::slot::Slot;
use crate::protocol::report::{Answer, CallId, Reply};

/// An empty list of replies keeps at most this much memory.
const KEPT_BYTES: usize = 1 << 20;

/// Replies, each with the member that gave it.
pub trait Replies<'a>: Iterator<Item = (&'a Member, &'a [u8])> {}

impl<'a, T: Iterator<Item = (&'a Member, &'a [u8])>> Replies<'a> for T {}

/// Where a reply of a list ends in its buffer, and its sender's place among the list's members.
#[derive(Clone, Copy)]
struct Entry {
    end: usize,
    from: usize,
}

/// Replies in one buffer, oldest first.
#[derive(Default)]
pub struct ReplyList {
    /// The senders, each once.
    members: Vec<Member>,
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

impl ReplyList {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The bytes of its buffer.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    fn place_of(&self, member: &Member) -> Option<usize> {
        self.members.iter().position(|sender| sender.incarnation() == member.incarnation())
    }

    #[inline]
    pub fn has(&self, member: &Member) -> bool {
        self.place_of(member).is_some()
    }

    #[inline]
    pub fn push(&mut self, from: &Member, bytes: &[u8]) {
        let from = self.place_of(from).unwrap_or_else(|| {
            self.members.push(from.clone());
            self.members.len() - 1
        });
        self.bytes.extend_from_slice(bytes);
        self.entries.push(Entry { end: self.bytes.len(), from });
    }

    /// Adds `replies`, and returns how many there were.
    #[inline]
    pub fn extend<'a>(&mut self, replies: impl Replies<'a>) -> usize {
        let before = self.len();
        replies.for_each(|(from, bytes)| self.push(from, bytes));
        self.len() - before
    }

    /// The `count` replies that follow the first `skipped`.
    #[inline]
    pub fn range(&self, skipped: usize, count: usize) -> impl Replies<'_> + ExactSizeIterator {
        let mut start = self.entries[..skipped].last().map_or(0, |entry| entry.end);
        self.entries[skipped..skipped + count].iter().map(move |&Entry { end, from }| {
            (&self.members[from], &self.bytes[std::mem::replace(&mut start, end)..end])
        })
    }

    #[inline]
    pub fn iter(&self) -> impl Replies<'_> {
        self.range(0, self.len())
    }

    #[inline]
    pub fn clear(&mut self) {
        self.members.clear();
        self.entries.clear();
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
    }
}

/// An answer without its replies.
pub struct Conclusion {
    pub call: CallId,
    pub outcome: Outcome,
    pub failed: Vec<Member>,
    /// What the call took of the caller's allowance.
    pub weight: usize,
}

impl Conclusion {
    /// Makes the answer, in the memory of a `spare` one if there is that.
    #[inline]
    fn into_answer<'a>(self, group: &Arc<str>, given: impl Replies<'a>, spare: Option<Answer>) -> Answer {
        let Self { call, outcome, failed, weight } = self;
        let (spare_group, mut replies) = spare.map_or((None, Vec::new()), |spare| (Some(spare.group), spare.replies));
        let mut count = 0;
        for (from, bytes) in given {
            match replies.get_mut(count) {
                Some(reply) => {
                    if reply.from.incarnation() != from.incarnation() {
                        reply.from = from.clone();
                    }
                    bytes.clone_into(&mut reply.bytes);
                }
                None => replies.push(Reply { from: from.clone(), bytes: bytes.to_vec() }),
            }
            count += 1;
        }
        replies.truncate(count);
        let group = spare_group.filter(|spare| Arc::ptr_eq(spare, group)).unwrap_or_else(|| group.clone());
        Answer { group, call, outcome, replies, failed, weight }
    }
}

/// A run of answers. Each becomes an [`Answer`] only on the thread that reads it, which then also frees it.
#[derive(Default)]
pub struct Answers {
    /// Each with the number of its replies.
    conclusions: VecDeque<(Conclusion, usize)>,
    replies: ReplyList,
    /// How many of those replies have been handed over.
    handed: usize,
}

impl Answers {
    #[inline]
    pub(super) fn push<'a>(&mut self, conclusion: Conclusion, replies: impl Replies<'a>) {
        self.conclusions.push_back((conclusion, self.replies.extend(replies)));
    }

    /// Takes the next answer, and for that the `spare` one.
    #[inline]
    pub(super) fn pop(&mut self, group: &Arc<str>, spare: &mut Option<Answer>) -> Option<Answer> {
        let (conclusion, count) = self.conclusions.pop_front()?;
        self.handed += count;
        Some(conclusion.into_answer(group, self.replies.range(self.handed - count, count), spare.take()))
    }

    /// What the calls took of the caller's allowance.
    pub(super) fn weight(&self) -> usize {
        self.conclusions.iter().map(|(conclusion, _)| conclusion.weight).sum()
    }
}

/// The engine's end of an answer that is awaited. If it is dropped unfulfilled, the slot gets `None`.
pub struct Promise(Option<Arc<Slot<Option<Answer>>>>);

impl Promise {
    pub fn new() -> (Self, Arc<Slot<Option<Answer>>>) {
        let slot = Arc::<Slot<_>>::default();
        (Self(Some(slot.clone())), slot)
    }

    pub(super) fn fulfil<'a>(mut self, group: &Arc<str>, conclusion: Conclusion, replies: impl Replies<'a>) {
        self.settle(Some(conclusion.into_answer(group, replies, None)));
    }

    fn settle(&mut self, answer: Option<Answer>) {
        if let Some(waker) = self.0.take().and_then(|slot| slot.fill(answer)) {
            waker.wake();
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.settle(None);
    }
}
