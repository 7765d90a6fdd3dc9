//! The application's end of a session that one thread uses. Nothing in it locks or allocates for a command.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use vcast_sync::lock;
use vcast_wire::session::{OutputKind, split_output};

use super::domain::Domain;
use super::requests::{ClientBoundary, Consumer, Requests};
use crate::protocol::report::{Answered, NoReply, Received};

/// An empty buffer keeps at most this much memory.
const KEPT: usize = 1 << 20;

#[derive(Default)]
struct Unread {
    frames: Vec<u8>,
    /// Whether the engine has been refused since the application last took the frames.
    refused: bool,
    waker: Option<Waker>,
}

/// The frames that the engine has left. The application exchanges the whole buffer for an empty one.
#[derive(Default)]
struct Handover {
    unread: Mutex<Unread>,
    has_frames: AtomicBool,
}

impl Consumer for Handover {
    fn offer(&self, frames: &[u8], limit: usize, accept: &mut dyn FnMut()) -> bool {
        let mut unread = lock(&self.unread);
        if unread.frames.len() > limit {
            unread.refused = true;
            return false;
        }
        accept();
        unread.frames.extend_from_slice(frames);
        self.has_frames.store(true, Release);
        let waker = unread.waker.take();
        drop(unread);
        if let Some(waker) = waker {
            waker.wake();
        }
        true
    }

    fn on_state_changed(&self) {
        let waker = lock(&self.unread).waker.take();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

/// No call waits.
pub struct ClientPort {
    pub requests: Requests,
    handover: Arc<Handover>,
    /// The frames that are being read, and where the next one starts.
    frames: Vec<u8>,
    offset: usize,
    answered: Answered,
}

impl ClientPort {
    /// `engine` wakes the engine that will be given the boundary.
    pub fn new(domain: &Arc<Domain>, ring_size: usize, engine: Waker) -> io::Result<(Self, ClientBoundary)> {
        let (requests, commands, queries) = Requests::new(domain, ring_size, engine)?;
        let handover = Arc::<Handover>::default();
        let boundary = ClientBoundary { state: requests.state.clone(), commands, queries, consumer: handover.clone() };
        Ok((Self { requests, handover, frames: Vec::new(), offset: 0, answered: Answered::default() }, boundary))
    }

    /// Has `waker` woken at the next output or change of state. The caller must look for those once more.
    pub fn register(&self, waker: &Waker) {
        lock(&self.handover.unread).waker = Some(waker.clone());
    }

    /// Whether [`receive`](Self::receive) has anything to give, the session's end included.
    #[inline]
    pub fn is_ready(&mut self) -> bool {
        self.offset < self.frames.len() || self.refill()
    }

    fn refill(&mut self) -> bool {
        // The end is looked at first, because it follows the last frames.
        let has_ended = self.requests.state.ending.get().is_some();
        if !self.handover.has_frames.load(Acquire) {
            return has_ended;
        }
        self.frames.clear();
        self.frames.shrink_to(KEPT);
        self.offset = 0;
        let mut unread = lock(&self.handover.unread);
        std::mem::swap(&mut unread.frames, &mut self.frames);
        self.handover.has_frames.store(false, Relaxed);
        let was_refused = std::mem::take(&mut unread.refused);
        drop(unread);
        if was_refused {
            self.requests.state.wake_engine();
        }
        true
    }

    /// Takes what comes next. After the session's end, that is the fate of each open request, and then an error.
    #[inline]
    pub fn receive(&mut self) -> Result<Option<Received<'_>>, NoReply> {
        if !self.is_ready() {
            return Ok(None);
        }
        if self.offset == self.frames.len() {
            return self.settle();
        }
        let (kind, body, rest) = split_output(&self.frames[self.offset..]).unwrap_or((OutputKind::Unknown, &[], &[]));
        self.offset = self.frames.len() - rest.len();
        Ok(Some(self.answered.decode(kind, body)))
    }

    #[cold]
    fn settle(&mut self) -> Result<Option<Received<'static>>, NoReply> {
        let Some(ending) = self.requests.state.ending.get() else { return Ok(None) };
        let (answered, cause) = (&mut self.answered, ending.cause);
        if answered.commands < self.requests.commands_sent() {
            self.requests.state.note_told();
            answered.commands += 1;
            let number = answered.commands;
            return Ok(Some(Received::NoReply { number, fate: ending.fate_of(number), cause }));
        }
        if answered.queries < self.requests.queries_sent() {
            answered.queries += 1;
            return Ok(Some(Received::NoAnswer { number: answered.queries, cause }));
        }
        Err(cause)
    }
}
