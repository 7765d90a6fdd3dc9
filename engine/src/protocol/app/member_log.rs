//! The writing end of a service member's log, with the responsible replies that are on their way into it.
//!
//! Those replies are accepted without a lock. Whoever writes the log next, the engine or the application, writes them
//! first, so they keep their place before the member's later messages and calls.

use vcast_wire::channel_message::CallHeader;
use vcast_wire::frame::Order;

use super::allowance::weight;
use super::call_queue::Posts;
use super::outbox::Outbox;
use super::reply_queue::ReplyQueue;
use crate::protocol::report::Token;

pub struct MemberLog {
    pub outbox: Outbox,
    posted: Posts<Token>,
    waiting: ReplyQueue,
    /// The id of the life whose replies wait.
    life: u32,
}

impl MemberLog {
    pub(super) fn new(outbox: Outbox, posted: Posts<Token>, max_len: usize) -> Self {
        Self { outbox, posted, waiting: ReplyQueue::new(max_len), life: 0 }
    }

    /// Queues every reply of `life` that has been accepted by now, and drops those of other lives.
    fn take_posted(&mut self, life: u32) {
        let mut dropped = if std::mem::replace(&mut self.life, life) == life { 0 } else { self.waiting.clear() };
        self.posted.await_begun();
        self.posted.drain(|_, token, bytes| {
            if token.life == life {
                self.waiting.push(token.key, bytes, weight(bytes.len()));
            } else {
                dropped += weight(bytes.len());
            }
        });
        self.outbox.shared().replies.cancel(dropped);
    }

    /// Writes the replies of the life with the id `life`, as far as the log has room. Returns whether that was all.
    pub fn write_replies(&mut self, life: u32) -> bool {
        self.take_posted(life);
        let write = |first, run: &[u8]| self.outbox.send_accepted(Order::Causal, &CallHeader::Done(first), run).is_ok();
        let written = self.waiting.send(write);
        self.outbox.shared().replies.cancel(written);
        self.waiting.is_empty()
    }

    pub fn free_spares(&mut self) {
        self.waiting.free_spares();
    }

    /// Drops the replies of a life that has ended. Returns whether there were any.
    pub fn drop_replies(&mut self, life: u32) -> bool {
        self.take_posted(life);
        let dropped = self.waiting.clear();
        self.outbox.shared().replies.cancel(dropped);
        dropped > 0
    }
}
