//! The way of answers from the engine to the application: in runs among its events, or each to the task that awaits it.

use std::collections::VecDeque;
use std::sync::Arc;

use vcast_wire::channel_message::Outcome;
use vcast_wire::control::Member;

use super::slot::Slot;
use crate::protocol::report::{Answer, CallId, Reply};

/// Replies in one buffer, oldest first.
#[derive(Default)]
pub struct ReplyList {
    /// Who each is from, and its length.
    senders: VecDeque<(Member, usize)>,
    bytes: Vec<u8>,
    /// Where the first starts.
    start: usize,
}

impl ReplyList {
    pub fn len(&self) -> usize {
        self.senders.len()
    }

    /// The bytes of its buffer.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn has(&self, member: &Member) -> bool {
        self.senders.iter().any(|(sender, _)| sender.incarnation() == member.incarnation())
    }

    pub fn push(&mut self, from: &Member, bytes: &[u8]) {
        self.senders.push_back((from.clone(), bytes.len()));
        self.bytes.extend_from_slice(bytes);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Member, &[u8])> {
        let mut end = self.start;
        self.senders.iter().map(move |(from, len)| {
            end += len;
            (from, &self.bytes[end - len..end])
        })
    }

    pub fn clear(&mut self) {
        self.senders.clear();
        self.bytes.clear();
        self.start = 0;
    }

    /// Moves all of `other` to the end.
    fn append(&mut self, other: &mut Self) {
        self.senders.extend(other.senders.drain(..));
        self.bytes.extend_from_slice(&other.bytes[other.start..]);
        other.clear();
    }

    fn take(&mut self, count: usize) -> Vec<Reply> {
        let reply = |(from, len)| {
            self.start += len;
            Reply { from, bytes: self.bytes[self.start - len..self.start].to_vec() }
        };
        self.senders.drain(..count).map(reply).collect()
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
    fn into_answer(self, group: &Arc<str>, replies: Vec<Reply>) -> Answer {
        let Self { call, outcome, failed, weight } = self;
        Answer { group: group.clone(), call, outcome, replies, failed, weight }
    }
}

/// A run of answers. Each becomes an [`Answer`] only on the thread that reads it, which then also frees it.
#[derive(Default)]
pub struct Answers {
    /// Each with the number of its replies.
    conclusions: VecDeque<(Conclusion, usize)>,
    replies: ReplyList,
}

impl Answers {
    /// Leaves `replies` empty.
    pub(super) fn push(&mut self, conclusion: Conclusion, replies: &mut ReplyList) {
        self.conclusions.push_back((conclusion, replies.len()));
        self.replies.append(replies);
    }

    pub(super) fn pop(&mut self, group: &Arc<str>) -> Option<Answer> {
        let (conclusion, count) = self.conclusions.pop_front()?;
        Some(conclusion.into_answer(group, self.replies.take(count)))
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

    /// Leaves `replies` empty.
    pub(super) fn fulfil(mut self, group: &Arc<str>, conclusion: Conclusion, replies: &mut ReplyList) {
        self.settle(Some(conclusion.into_answer(group, replies.take(replies.len()))));
        replies.clear();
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
