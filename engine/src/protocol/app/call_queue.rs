//! Where the application leaves calls and replies for the engine. Any of its threads may.
//!
//! A client's call and a member's reply take no lock. A member's own call is a frame of its log, like a message, and so
//! takes the lock of its outbox: it must be in the log when `call` returns, to be a cause of what the node sends next in
//! its other groups.

use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use vcast_ringbuf::{MailReader, Mailbox, PostError, mailbox};
use vcast_sync::lock;

use super::allowance::{Allowance, weight};
use super::answers::Promise;
use super::call_pools::{CallPools, Parcel};
use super::member_log::MemberLog;
use super::outbox::{Outbox, SendError, Stability};
use super::replied::RepliedRequests;
use super::shared::Shared;
use crate::protocol::report::{CallId, Ticket, Token};
use vcast_wire::channel_message::{CallHeader, Collect, MAX_HEAD, RequestHeader};
use vcast_wire::frame::Order;

/// Each cell of a mailbox keeps a buffer for posts up to this size. Larger ones share parcels, which take less memory.
const CELL_BYTES: usize = 1 << 10;

/// A call that the application has made.
pub struct Posted {
    pub collect: Collect,
    /// In milliseconds.
    pub timeout: u32,
    pub order: Order,
    pub life: u32,
    /// The length of the request.
    pub len: u32,
    /// Present if the answer is awaited, and so is no event.
    pub promise: Option<Promise>,
}

/// A cell of a mailbox.
struct Post<T> {
    head: Option<T>,
    /// The bytes are in the buffer, unless there is a parcel.
    buffer: Vec<u8>,
    parcel: Option<Box<Parcel>>,
}

impl<T> Default for Post<T> {
    fn default() -> Self {
        Self { head: None, buffer: Vec::new(), parcel: None }
    }
}

/// Returns the post's number, which counts from 1.
#[inline]
fn post<T>(mailbox: &Mailbox<Post<T>>, pools: &CallPools, head: T, bytes: &[u8]) -> Result<u64, SendError> {
    let parcel = (bytes.len() > CELL_BYTES).then(|| pools.pack(bytes));
    let posted = mailbox.post(|post| {
        (post.head, post.parcel) = (Some(head), parcel);
        if post.parcel.is_none() {
            post.buffer.clear();
            if post.buffer.capacity() < bytes.len() {
                post.buffer.reserve_exact(bytes.len().next_power_of_two());
            }
            post.buffer.extend_from_slice(bytes);
        }
    });
    match posted {
        Ok(number) => Ok(number + 1),
        Err(PostError::Full) => Err(SendError::Full),
        Err(PostError::Closed) => Err(SendError::Closed),
    }
}

/// The reading end of a mailbox of calls or replies.
pub struct Posts<T> {
    reader: MailReader<Post<T>>,
    shared: Arc<Shared>,
}

impl<T> Posts<T> {
    /// Has the next [`drain`](Self::drain) get to every post that has been accepted by now.
    #[inline]
    pub(super) fn await_begun(&mut self) {
        self.reader.await_begun();
    }

    /// Hands each new post to `take`, with its number and its bytes. Once the group is closed, none follows those.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(u64, T, &[u8])) {
        if self.shared.is_closed() {
            self.reader.close();
        }
        let mut read = |number, post: &mut Post<T>| {
            let Some(head) = post.head.take() else { return };
            let parcel = post.parcel.take();
            take(number + 1, head, parcel.as_ref().map_or(&post.buffer, |parcel| &parcel.0));
            if let Some(parcel) = parcel {
                self.shared.pools.give_back_parcel(parcel);
            }
        };
        while self.reader.take(&mut read) {}
    }
}

impl<T> Drop for Posts<T> {
    /// Nobody may wait for ever for a call that the engine never took.
    fn drop(&mut self) {
        self.shared.close();
        self.drain(|_, _, _| {});
    }
}

/// What only a member of a service has.
struct Server {
    /// The engine writes clients' requests through it too.
    log: Mutex<MemberLog>,
    /// The replies that go by channel, and those that end shared work and so go in the log.
    direct_replies: Mailbox<Post<Token>>,
    shared_replies: Mailbox<Post<Token>>,
    replied: RepliedRequests,
}

pub struct CallQueue {
    pub shared: Arc<Shared>,
    /// The allowance keeps it from filling. A post's number is that of its call.
    calls: Mailbox<Post<Posted>>,
    server: Option<Server>,
    max_len: usize,
}

fn max_len(ring_size: usize) -> usize {
    ring_size / 2 - MAX_HEAD
}

impl CallQueue {
    fn new(shared: &Arc<Shared>, calls: Mailbox<Post<Posted>>, server: Option<Server>, ring_size: usize) -> Arc<Self> {
        Arc::new(Self { shared: shared.clone(), calls, server, max_len: max_len(ring_size) })
    }

    /// Also returns the engine's ends of the calls, and of the replies that go by channel.
    pub fn of_member(outbox: Outbox, ring_size: usize) -> (Arc<Self>, Posts<Posted>, Posts<Token>) {
        let shared = outbox.shared().clone();
        let (calls, call_reader) = mailbox(Allowance::LIMIT);
        let [(direct_replies, reply_reader), (shared_replies, reader)] = [(); 2].map(|()| mailbox(Allowance::LIMIT));
        let log = MemberLog::new(outbox, Posts { reader, shared: shared.clone() }, max_len(ring_size));
        let server = Server { log: Mutex::new(log), direct_replies, shared_replies, replied: RepliedRequests::new() };
        let queue = Self::new(&shared, calls, Some(server), ring_size);
        (queue, Posts { reader: call_reader, shared: shared.clone() }, Posts { reader: reply_reader, shared })
    }

    /// Also returns the engine's end of the calls, unless this is a listener's, which makes none.
    pub fn of_outsider(shared: &Arc<Shared>, is_client: bool, ring_size: usize) -> (Arc<Self>, Option<Posts<Posted>>) {
        let (calls, reader) = mailbox(if is_client { Allowance::LIMIT } else { 1 });
        let posted = is_client.then(|| Posts { reader, shared: shared.clone() });
        (Self::new(shared, calls, None, ring_size), posted)
    }

    /// The size of the largest request or reply.
    pub fn max_len(&self) -> usize {
        self.max_len
    }

    #[inline]
    fn check(&self, bytes: &[u8]) -> Result<(), SendError> {
        match () {
            () if bytes.len() > self.max_len => Err(SendError::TooLarge),
            () if self.shared.is_closed() => Err(SendError::Closed),
            () => Ok(()),
        }
    }

    /// Sends through a member's log, after the replies that belong there. A refusal for lack of room is owed a
    /// `Writable` event.
    pub fn with_outbox<T>(&self, send: impl FnOnce(&mut Outbox) -> Result<T, SendError>) -> Result<T, SendError> {
        let mut log = self.lock_log().ok_or(SendError::Closed)?;
        let is_next = self.shared.replies.is_unused() || log.write_replies(self.shared.life_id());
        let sent = if is_next { send(&mut log.outbox) } else { Err(SendError::Full) };
        if matches!(sent, Err(SendError::Full)) {
            log.outbox.expect_writable();
        }
        sent
    }

    /// Sends a plain message through a member's log.
    pub fn send(&self, order: Order, bytes: &[u8]) -> Result<Ticket, SendError> {
        self.check(bytes)?;
        self.with_outbox(|outbox| outbox.send(order, bytes))
    }

    /// A client or listener has no log, so no ticket is its own.
    pub fn stability(&self, ticket: Ticket) -> Stability {
        self.lock_log().map_or(Stability::Foreign, |log| log.outbox.stability(ticket))
    }

    #[inline]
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
        let millis =
            timeout.as_secs().saturating_mul(1000).saturating_add(timeout.subsec_nanos().div_ceil(1_000_000).into());
        let timeout = u32::try_from(millis).unwrap_or(u32::MAX);
        let call = Posted { collect, timeout, order, life: 0, len: bytes.len() as u32, promise };
        if self.server.is_some() {
            return self.call_as_member(call, bytes);
        }
        self.post_call(call, bytes)
    }

    /// The call is posted before its frame is committed, so the engine knows of it when that is delivered.
    fn call_as_member(&self, call: Posted, bytes: &[u8]) -> Result<CallId, SendError> {
        if !self.shared.calls.take(0) {
            return Err(SendError::Full);
        }
        self.with_outbox(|outbox| {
            let header = RequestHeader { id: self.calls.count() + 1, collect: call.collect, timeout: call.timeout };
            outbox.send_call(call.order, &CallHeader::Request(header), bytes, |life| {
                self.post_call(Posted { life, ..call }, &[]).map(drop)
            })?;
            Ok(CallId(header.id))
        })
    }

    #[inline]
    fn post_call(&self, call: Posted, request: &[u8]) -> Result<CallId, SendError> {
        let (weight, unended) = (weight(call.len as usize), &self.shared.unended_calls);
        if !self.shared.calls.take(weight) {
            return Err(SendError::Full);
        }
        let is_client = self.server.is_none();
        if is_client {
            unended.fetch_add(1, Release);
        }
        let posted = post(&self.calls, &self.shared.pools, call, request);
        if posted.is_err() {
            self.shared.calls.cancel(weight);
            unended.fetch_sub(is_client.into(), Release);
        }
        self.shared.activity.mark_active();
        posted.map(CallId)
    }

    /// A reply to a request of an earlier life is dropped: its caller has been told that that member failed.
    #[inline]
    pub fn reply(&self, token: Token, bytes: &[u8]) -> Result<(), SendError> {
        self.check(bytes)?;
        let server = self.server.as_ref().ok_or(SendError::Closed)?;
        if token.life != self.shared.life_id() {
            return if self.shared.is_foreign(token.life) { Err(SendError::ForeignToken) } else { Ok(()) };
        }
        let weight = weight(bytes.len());
        if !self.shared.replies.take(weight) {
            return Err(SendError::Full);
        }
        let posted = if server.replied.insert(token) {
            let mailbox = if token.shared { &server.shared_replies } else { &server.direct_replies };
            post(mailbox, &self.shared.pools, token, bytes)
        } else {
            Err(SendError::AlreadyReplied)
        };
        if posted.is_err() {
            self.shared.replies.cancel(weight);
        }
        self.shared.activity.mark_active();
        posted.map(drop)
    }

    /// A member's log. Nobody holds it for longer than a write takes.
    pub fn lock_log(&self) -> Option<MutexGuard<'_, MemberLog>> {
        Some(lock(&self.server.as_ref()?.log))
    }

    /// A member's log, unless the application is using it.
    pub fn try_log(&self) -> Option<MutexGuard<'_, MemberLog>> {
        self.server.as_ref()?.log.try_lock().ok()
    }
}
