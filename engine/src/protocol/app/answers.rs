//! The way of answers from the engine to the application: in runs among its events, or each to the task that awaits it.

use std::collections::VecDeque;
use std::sync::Arc;

use vcast_ringbuf::{Filler, Slot};
use vcast_wire::channel_message::Outcome;
use vcast_wire::control::Member;

use super::spares::{Pool, SPARE_BYTES, Spares};
use crate::protocol::report::{Answer, CallId, Reply};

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

    /// Like [`push`](Self::push), in a buffer of `spares`.
    #[inline]
    pub fn push_in(&mut self, spares: &mut Spares<u8>, from: &Member, bytes: &[u8]) {
        if self.bytes.capacity() == 0 {
            self.bytes = spares.take();
        }
        spares.reserve(&mut self.bytes, bytes.len());
        self.push(from, bytes);
    }

    /// Adds `replies`, and returns how many there were.
    #[inline]
    pub fn extend<'a>(&mut self, replies: impl Replies<'a>) -> usize {
        let before = self.len();
        for (from, bytes) in replies {
            self.push(from, bytes);
        }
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
        self.bytes.shrink_to(SPARE_BYTES);
    }

    /// Empties the list, and leaves its buffer to `spares`.
    #[inline]
    pub fn clear_into(&mut self, spares: &mut Spares<u8>) {
        spares.give_back(std::mem::take(&mut self.bytes));
        self.clear();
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

/// The memory of a run of answers.
#[derive(Default)]
pub(super) struct AnswerLists {
    /// Each with the number of its replies.
    conclusions: VecDeque<(Conclusion, usize)>,
    replies: ReplyList,
}

/// Where that memory goes once the run has been read.
pub(super) type AnswerPool = Pool<AnswerLists, 256>;

/// A run of answers. Each becomes an [`Answer`] only on the thread that reads it, which then also frees it.
pub struct Answers {
    lists: AnswerLists,
    /// How many of the replies have been handed over.
    handed: usize,
    pool: Arc<AnswerPool>,
}

impl Answers {
    pub(super) fn new(pool: &Arc<AnswerPool>) -> Self {
        Self { lists: pool.take().unwrap_or_default(), handed: 0, pool: pool.clone() }
    }

    #[inline]
    pub(super) fn push<'a>(&mut self, conclusion: Conclusion, replies: impl Replies<'a>) {
        self.lists.conclusions.push_back((conclusion, self.lists.replies.extend(replies)));
    }

    /// Takes the next answer, and for that the `spare` one.
    #[inline]
    pub(super) fn pop(&mut self, group: &Arc<str>, spare: &mut Option<Answer>) -> Option<Answer> {
        let (conclusion, count) = self.lists.conclusions.pop_front()?;
        self.handed += count;
        Some(conclusion.into_answer(group, self.lists.replies.range(self.handed - count, count), spare.take()))
    }

    /// What the calls took of the caller's allowance.
    pub(super) fn weight(&self) -> usize {
        self.lists.conclusions.iter().map(|(conclusion, _)| conclusion.weight).sum()
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        let mut lists = std::mem::take(&mut self.lists);
        lists.conclusions.clear();
        lists.replies.clear();
        let bytes = lists.conclusions.capacity() * size_of::<(Conclusion, usize)>()
            + lists.replies.entries.capacity() * size_of::<Entry>()
            + lists.replies.bytes.capacity();
        self.pool.give_back(lists, bytes);
    }
}

/// The application's end of an answer that is awaited.
pub type AnswerSlot = Slot<Option<Answer>>;

/// The engine's end. If it is dropped unfulfilled, the slot gets `None`.
pub struct Promise(Option<Filler<Option<Answer>>>);

impl Promise {
    pub(super) fn new(filler: Filler<Option<Answer>>) -> Self {
        Self(Some(filler))
    }

    pub(super) fn fulfil<'a>(mut self, group: &Arc<str>, conclusion: Conclusion, replies: impl Replies<'a>) {
        self.settle(Some(conclusion.into_answer(group, replies, None)));
    }

    fn settle(&mut self, answer: Option<Answer>) {
        if let Some(waker) = self.0.take().and_then(|filler| filler.fill(answer)) {
            waker.wake();
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.settle(None);
    }
}

#[cfg(test)]
mod tests {
    use vcast_wire::control::new_member;
    use vcast_wire::ids::Incarnation;

    use super::*;

    #[test]
    fn a_list_does_not_keep_the_memory_of_a_peak() {
        let mut list = ReplyList::default();
        list.push(&new_member(Incarnation([1; 16]), "a"), &vec![0; 2 * SPARE_BYTES]);
        list.clear();
        assert!(list.bytes.capacity() <= SPARE_BYTES);
    }
}
