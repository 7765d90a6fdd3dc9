//! The way of a session's commands and queries from the application to the engine, and what the two know in common.

use std::io;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use vcast_ringbuf::{Loan, Reader, Writer};
use vcast_wire::frame::{Kind, PREFIX_LEN, Prefix};
use vcast_wire::session::{REQUEST, SUBSCRIBE};

use super::domain::Domain;
use super::outbox::SendError;
use super::shared::Shared;
use crate::protocol::report::Ending;
use crate::protocol::rings::ring;

/// Where a session stands.
pub struct SessionState {
    pub shared: Arc<Shared>,
    /// The index of its opening, once that has committed.
    pub index: OnceLock<u64>,
    /// This is set after the last output has been handed over.
    pub ending: OnceLock<Ending>,
    /// Wakes the engine.
    engine: Waker,
}

impl SessionState {
    /// Has the engine look at the session. That may run it on this thread, so the caller must hold none of its locks.
    #[inline]
    pub fn wake_engine(&self) {
        self.shared.activity.mark_active();
        self.engine.wake_by_ref();
    }

    /// Notes that the application is told how the session ended, so that the node's close need not.
    pub fn note_told(&self) {
        self.shared.activity.domain().losses.note_told(&self.shared);
    }
}

/// Where the engine leaves a session's output.
pub trait Consumer: Send + Sync {
    /// Takes whole `frames` of output or answers, unless more than `limit` bytes wait for the application.
    /// After a refusal, the engine is woken when the application reads. Otherwise `accept` is called before the
    /// application can see the frames.
    fn offer(&self, frames: &[u8], limit: usize, accept: &mut dyn FnMut()) -> bool;

    /// Whether the application has left so much unread that the session must end.
    fn has_overflowed(&self) -> bool {
        false
    }

    /// Learns that the session has opened or ended.
    fn on_state_changed(&self);
}

/// The engine's end of a session's boundary with the application.
pub struct ClientBoundary {
    pub state: Arc<SessionState>,
    pub commands: Reader,
    pub queries: Reader,
    pub consumer: Arc<dyn Consumer>,
}

/// What the application asks of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Command,
    Subscription,
    Query,
}

struct RequestLog {
    writer: Writer,
    count: u64,
}

/// A command or query that is being written in place.
pub struct RequestDraft<'a> {
    pub body: Loan<'a>,
    count: &'a mut u64,
    state: &'a SessionState,
}

impl RequestDraft<'_> {
    /// Hands the request to the engine, and returns its number.
    #[inline]
    pub fn commit(self) -> u64 {
        let (state, number) = (self.state, self.commit_quietly());
        state.wake_engine();
        number
    }

    /// The same, but the caller wakes the engine.
    #[inline]
    pub fn commit_quietly(self) -> u64 {
        *self.count += 1;
        self.body.commit();
        *self.count
    }
}

/// The application's end of a session's commands and queries. Each stays in its ring until it has been answered.
pub struct Requests {
    pub state: Arc<SessionState>,
    commands: RequestLog,
    queries: RequestLog,
}

impl Requests {
    /// Also returns the engine's readers of the commands and of the queries.
    pub(super) fn new(domain: &Arc<Domain>, ring_size: usize, engine: Waker) -> io::Result<(Self, Reader, Reader)> {
        let shared = Shared::new(domain, false);
        let state = Arc::new(SessionState { shared, index: OnceLock::new(), ending: OnceLock::new(), engine });
        let log = || ring(ring_size, 0).map(|(writer, [reader, _])| (RequestLog { writer, count: 0 }, reader));
        let ((commands, command_reader), (queries, query_reader)) = (log()?, log()?);
        Ok((Self { state, commands, queries }, command_reader, query_reader))
    }

    /// The size of the largest command or query.
    #[inline]
    pub fn max_len(&self) -> usize {
        self.commands.writer.capacity() / 2
    }

    pub fn commands_sent(&self) -> u64 {
        self.commands.count
    }

    pub fn queries_sent(&self) -> u64 {
        self.queries.count
    }

    #[inline]
    pub fn draft(&mut self, kind: RequestKind, len: usize) -> Result<RequestDraft<'_>, SendError> {
        if len > self.max_len() {
            return Err(SendError::TooLarge);
        }
        if self.state.shared.is_closed() {
            return Err(SendError::Closed);
        }
        let (RequestLog { writer, count }, kind): (_, Kind) = match kind {
            RequestKind::Command => (&mut self.commands, REQUEST),
            RequestKind::Subscription => (&mut self.commands, SUBSCRIBE),
            RequestKind::Query => (&mut self.queries, REQUEST),
        };
        let mut body = writer.lend(writer.committed(), PREFIX_LEN + len).ok_or(SendError::Full)?;
        Prefix::new(kind, len).write(&mut body);
        body.skip(PREFIX_LEN);
        Ok(RequestDraft { body, count, state: &self.state })
    }

    /// Returns the request's number. Commands and subscriptions share one count, and queries have another.
    #[inline]
    pub fn send(&mut self, kind: RequestKind, bytes: &[u8]) -> Result<u64, SendError> {
        let mut draft = self.draft(kind, bytes.len())?;
        draft.body.copy_from_slice(bytes);
        Ok(draft.commit())
    }
}
