//! Where the application leaves calls and replies for the engine. Any of its threads may.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use vcast_sync::lock;

use super::answers::Promise;
use super::outbox::{Outbox, SendError, Stability};
use super::shared::Shared;
use crate::protocol::report::{CallId, Ticket, Token};
use vcast_wire::channel_message::{CallHeader, Collect, MAX_HEAD, RequestHeader};
use vcast_wire::frame::Order;

/// What a call or reply of `bytes` takes of an allowance.
pub fn weight(bytes: &[u8]) -> usize {
    1 + (bytes.len() >> 14)
}

pub struct Posted {
    pub header: RequestHeader,
    pub order: Order,
    pub life: u32,
    pub weight: usize,
    /// Present if the answer is awaited, and so is no event.
    pub promise: Option<Promise>,
}

/// Calls in one buffer, which goes back and forth between the application and the engine.
#[derive(Default)]
pub struct PostedCalls {
    /// Each with the length of its request, if that is a client's. A member's is in its log.
    calls: Vec<(Posted, usize)>,
    bytes: Vec<u8>,
}

impl PostedCalls {
    /// Hands each call and its request to `take`.
    pub fn drain(&mut self, mut take: impl FnMut(Posted, &[u8])) {
        let mut rest = &self.bytes[..];
        for (call, len) in self.calls.drain(..) {
            let (request, after) = rest.split_at(len);
            take(call, request);
            rest = after;
        }
        self.bytes.clear();
        self.bytes.shrink_to(1 << 20);
    }
}

/// Replies in one buffer, which goes back and forth between the application and the engine.
#[derive(Default)]
pub struct Replies {
    waiting: VecDeque<(Token, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Replies {
    pub fn push(&mut self, token: Token, bytes: &[u8]) {
        self.waiting.push_back((token, self.bytes.len()..self.bytes.len() + bytes.len()));
        self.bytes.extend_from_slice(bytes);
    }

    pub fn first(&self) -> Option<(Token, &[u8])> {
        self.waiting.front().map(|(token, range)| (*token, &self.bytes[range.clone()]))
    }

    pub fn remove_first(&mut self) {
        self.waiting.pop_front();
        if self.waiting.is_empty() {
            self.bytes.clear();
            self.bytes.shrink_to(1 << 20);
        }
    }
}

/// Which of the latest requests have been replied to.
#[derive(Default)]
struct Replied {
    /// Each request has the place that its serial number leads to, and leaves one more than that number there.
    places: Vec<u32>,
}

impl Replied {
    const REMEMBERED: usize = 1 << 16;

    /// Notes the reply to `token`, unless it has had one.
    fn insert(&mut self, token: Token) -> Result<(), SendError> {
        let (place, mark) = (token.serial as usize % Self::REMEMBERED, token.serial.wrapping_add(1));
        if place >= self.places.len() {
            self.places.resize(place + 1, 0);
        }
        if std::mem::replace(&mut self.places[place], mark) == mark { Err(SendError::AlreadyReplied) } else { Ok(()) }
    }
}

#[derive(Default)]
struct PendingCalls {
    replied: Replied,
    calls: PostedCalls,
    replies: Replies,
    weight: usize,
    owed_event: bool,
}

pub struct CallQueue {
    pub shared: Arc<Shared>,
    /// A member's. The engine writes clients' requests through it too.
    outbox: Option<Mutex<Outbox>>,
    pending: Mutex<PendingCalls>,
    /// How many calls there have been. It changes under the outbox's lock, or in a client under that of `pending`.
    calls_made: AtomicU64,
    has_calls: AtomicBool,
    has_replies: AtomicBool,
    max_len: usize,
}

impl CallQueue {
    /// The weight of the calls that may be open at once, and of the replies that may wait for the engine.
    pub const ALLOWANCE: usize = 4096;

    pub fn new(shared: Arc<Shared>, outbox: Option<Outbox>, ring_size: usize) -> Self {
        let (pending, calls_made, has_calls, has_replies) = Default::default();
        Self {
            shared,
            outbox: outbox.map(Mutex::new),
            pending,
            calls_made,
            has_calls,
            has_replies,
            max_len: ring_size / 2 - MAX_HEAD,
        }
    }

    /// The size of the largest request or reply.
    pub fn max_len(&self) -> usize {
        self.max_len
    }

    fn check(&self, bytes: &[u8]) -> Result<(), SendError> {
        match () {
            () if bytes.len() > self.max_len => Err(SendError::TooLarge),
            () if self.shared.is_closed() => Err(SendError::Closed),
            () => Ok(()),
        }
    }

    /// Sends through a member's log. A refusal for lack of room is owed a `Writable` event.
    pub fn with_outbox<T>(&self, send: impl FnOnce(&mut Outbox) -> Result<T, SendError>) -> Result<T, SendError> {
        let mut outbox = lock(self.outbox.as_ref().ok_or(SendError::Closed)?);
        send(&mut outbox).inspect_err(|&error| _ = (error == SendError::Full).then(|| outbox.expect_writable()))
    }

    /// Sends a plain message through a member's log.
    pub fn send(&self, order: Order, bytes: &[u8]) -> Result<Ticket, SendError> {
        self.check(bytes)?;
        self.with_outbox(|outbox| outbox.send(order, bytes))
    }

    /// A client or listener has no log, so no ticket is its own.
    pub fn stability(&self, ticket: Ticket) -> Stability {
        self.outbox.as_ref().map_or(Stability::Foreign, |outbox| lock(outbox).stability(ticket))
    }

    pub fn call(&self, order: Order, bytes: &[u8], collect: Collect, timeout: Duration) -> Result<CallId, SendError> {
        self.call_with(order, bytes, collect, timeout, None)
    }

    /// With a `promise`, the answer goes there and is no event.
    #[inline]
    pub fn call_with(
        &self,
        order: Order,
        bytes: &[u8],
        collect: Collect,
        timeout: Duration,
        promise: Option<Promise>,
    ) -> Result<CallId, SendError> {
        self.check(bytes)?;
        if !self.shared.has_allowance() {
            return Err(SendError::Full);
        }
        let millis =
            timeout.as_secs().saturating_mul(1000).saturating_add(timeout.subsec_nanos().div_ceil(1_000_000).into());
        let timeout = u32::try_from(millis).unwrap_or(u32::MAX);
        let next_header = || RequestHeader { id: self.calls_made.load(Relaxed) + 1, collect, timeout };
        let weight = weight(bytes);
        if self.outbox.is_none() {
            let mut pending = lock(&self.pending);
            let header = next_header();
            self.post(&mut pending, Posted { header, order, life: 0, weight, promise }, bytes)?;
            return Ok(CallId(header.id));
        }
        self.with_outbox(|outbox| {
            let header = next_header();
            outbox.send_call(order, &CallHeader::Request(header), bytes, |life| {
                self.post(&mut lock(&self.pending), Posted { header, order, life, weight, promise }, &[])
            })?;
            Ok(CallId(header.id))
        })
    }

    fn post(&self, pending: &mut PendingCalls, call: Posted, request: &[u8]) -> Result<(), SendError> {
        // The engine's last look is under the lock of `pending`, and after the closing.
        if self.shared.is_closed() {
            return Err(SendError::Closed);
        }
        self.calls_made.store(call.header.id, Relaxed);
        self.shared.open_calls.fetch_add(call.weight, SeqCst);
        if self.outbox.is_none() {
            self.shared.unended_calls.fetch_add(1, Release);
        }
        pending.calls.calls.push((call, request.len()));
        pending.calls.bytes.extend_from_slice(request);
        self.has_calls.store(true, Release);
        self.shared.activity.mark_active();
        Ok(())
    }

    /// A reply to a request of an earlier life is dropped: its caller has been told that that member failed.
    pub fn reply(&self, token: Token, bytes: &[u8]) -> Result<(), SendError> {
        self.check(bytes)?;
        if token.life != self.shared.life_id() {
            return if self.shared.is_foreign(token.life) { Err(SendError::ForeignToken) } else { Ok(()) };
        }
        if token.shared {
            let first_reply = |_| lock(&self.pending).replied.insert(token);
            return self.with_outbox(|outbox| {
                outbox.send_call(Order::Causal, &CallHeader::Done(token.key), bytes, first_reply)
            });
        }
        let mut pending = lock(&self.pending);
        if self.shared.is_closed() {
            return Err(SendError::Closed);
        }
        if pending.weight >= Self::ALLOWANCE {
            pending.owed_event = true;
            return Err(SendError::Full);
        }
        pending.replied.insert(token)?;
        pending.weight += weight(bytes);
        pending.replies.push(token, bytes);
        self.has_replies.store(true, Release);
        self.shared.activity.mark_active();
        Ok(())
    }

    /// Exchanges the calls for `none`.
    pub fn take_calls(&self, none: &mut PostedCalls) {
        if !self.has_calls.load(Acquire) && !self.shared.is_closed() {
            return;
        }
        let mut pending = lock(&self.pending);
        self.has_calls.store(false, Release);
        std::mem::swap(&mut pending.calls, none);
    }

    pub fn has_replies(&self) -> bool {
        // The last look is under the lock, and after the closing, so that no reply is accepted behind it.
        if self.shared.is_closed() {
            return lock(&self.pending).replies.first().is_some();
        }
        self.has_replies.load(Acquire)
    }

    /// Exchanges the replies for `none`. Returns whether one was refused since the last time.
    pub fn take_replies(&self, none: &mut Replies) -> bool {
        if !self.has_replies() {
            return false;
        }
        let mut pending = lock(&self.pending);
        self.has_replies.store(false, Release);
        std::mem::swap(&mut pending.replies, none);
        pending.weight = 0;
        std::mem::take(&mut pending.owed_event)
    }

    /// The outbox, unless the application is using it.
    pub fn try_outbox(&self) -> Option<MutexGuard<'_, Outbox>> {
        self.outbox.as_ref()?.try_lock().ok()
    }
}
