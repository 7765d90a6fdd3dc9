//! A member's replies that wait for room in a channel or in its log, in runs for one caller.

use std::collections::VecDeque;

use super::spares::Spares;
use vcast_wire::channel_message::Key;
use vcast_wire::runs::{REPLY_HEAD_LEN, RUN_LEN, reply_offset, write_reply};

struct ReplyRun {
    first: Key,
    bytes: Vec<u8>,
    /// What its replies have taken of the member's allowance.
    weight: usize,
}

pub struct ReplyQueue {
    runs: VecDeque<ReplyRun>,
    spares: Spares<u8>,
    /// Only a lone reply makes a run longer than this.
    run_len: usize,
}

impl ReplyQueue {
    /// A frame has room for a run of `max_len` bytes.
    pub fn new(max_len: usize) -> Self {
        Self { runs: VecDeque::new(), spares: Spares::default(), run_len: RUN_LEN.min(max_len) }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    #[inline]
    pub fn push(&mut self, key: Key, reply: &[u8], weight: usize) {
        if let Some(run) = self.runs.back_mut()
            && run.first.caller == key.caller
            && run.bytes.len() + REPLY_HEAD_LEN + reply.len() <= self.run_len
            && let Some(offset) = reply_offset(run.first.id, key.id)
        {
            run.weight += weight;
            return write_reply(&mut run.bytes, offset, reply);
        }
        let mut bytes = self.spares.take_for(REPLY_HEAD_LEN + reply.len());
        write_reply(&mut bytes, 0, reply);
        self.runs.push_back(ReplyRun { first: key, bytes, weight });
    }

    /// Hands runs to `send`, each with its first call, until that returns false for want of room.
    /// Returns the weight of those that it took.
    pub fn send(&mut self, mut send: impl FnMut(Key, &[u8]) -> bool) -> usize {
        let mut weight = 0;
        while self.runs.front().is_some_and(|run| send(run.first, &run.bytes))
            && let Some(run) = self.runs.pop_front()
        {
            weight += run.weight;
            self.spares.give_back(run.bytes);
        }
        weight
    }

    pub fn free_spares(&mut self) {
        self.spares = Spares::default();
    }

    /// Drops all replies, and returns their weight.
    pub fn clear(&mut self) -> usize {
        self.send(|_, _| true)
    }
}
