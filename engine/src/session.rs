//! A session with the replicas of a machine, which any threads and tasks may share.

use std::fmt;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::protocol::app::{CallTable, Push, Replied, ReplySlot, RequestKind, SendError, SessionState, Subscription};
use crate::runtime::Core;
use crate::{Error, Fate, NoReply};

/// What both kinds of handle hold of a session. Dropping it starts to close the session.
pub(crate) struct SessionCore {
    pub core: Arc<Core>,
    pub name: Arc<str>,
    pub state: Arc<SessionState>,
}

impl SessionCore {
    /// The error for `len` bytes that were not sent, where `max` may be.
    #[cold]
    pub fn refusal(&self, error: SendError, len: usize, max: usize) -> Error {
        match error {
            SendError::Closed => {
                let cause = self.state.ending.get().map_or(NoReply::Closed, |ending| ending.cause);
                Error::NoReply { fate: Fate::NotDone, cause }
            }
            other => self.core.refusal(other, len, max),
        }
    }

    /// Waits until `check` finds something in the session's state. `register` has a waker woken when that changes.
    fn wait_for<T>(&self, timeout: Duration, register: impl Fn(&Waker), check: impl Fn() -> Option<T>) -> Option<T> {
        self.core.block_on(timeout, |waker| {
            if let Some(waker) = waker {
                register(waker);
            }
            check()
        })
    }

    pub fn wait_open(&self, timeout: Duration, register: impl Fn(&Waker)) -> Result<u64, Error> {
        let check = || match self.state.ending.get() {
            Some(ending) => Some(Err(Error::SessionEnded(ending.cause))),
            None => self.state.index.get().copied().map(Ok),
        };
        self.wait_for(timeout, register, check).unwrap_or(Err(Error::TimedOut))
    }

    pub fn close(&self, register: impl Fn(&Waker)) -> Result<(), Error> {
        self.core.leave(&self.state.shared);
        let cause = self.wait_for(Duration::MAX, register, || self.state.ending.get().map(|ending| ending.cause));
        self.state.note_told();
        match cause.ok_or(Error::Closed)? {
            NoReply::Closed => Ok(()),
            cause => Err(Error::SessionEnded(cause)),
        }
    }
}

impl Drop for SessionCore {
    fn drop(&mut self) {
        if self.state.ending.get().is_none() {
            self.core.leave(&self.state.shared);
        }
    }
}

/// A client's session with the replicas of a machine. Its clones share it, on any threads and in any tasks.
///
/// Each command is applied exactly once, in the order in which the session sent them, through any change of leader and
/// any restart of the replicas. The session retries by itself, for as long as it takes. So a call ends only with its
/// reply, or with [`Error::NoReply`], which says whether the command was done.
///
/// ```no_run
/// # async fn trade(node: vcast::Node) -> Result<(), vcast::Error> {
/// let orders = node.session("orders")?;
/// let reply = orders.call(b"buy 100").await?; // In a task, of any runtime.
/// let depth = orders.query(b"depth").wait()?; // On a thread.
/// # Ok(()) }
/// ```
///
/// Each call takes a lock and allocates its reply. A [`Pipeline`](crate::Pipeline) does neither.
/// Dropping the last clone closes the session, after the commands that were sent.
#[derive(Clone)]
pub struct Session {
    inner: Arc<SessionCore>,
    calls: Arc<CallTable>,
}

impl Session {
    pub(crate) fn new(core: Arc<Core>, name: &str, calls: Arc<CallTable>) -> Self {
        Self { inner: Arc::new(SessionCore { core, name: name.into(), state: calls.state.clone() }), calls }
    }

    /// The group's name.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// The size of the largest command or query: half a ring.
    pub fn max_message(&self) -> usize {
        self.calls.max_len
    }

    /// Sends `command` and gives its reply, once the call is awaited or [waited for](Call::wait). It waits for room
    /// if the open commands fill a ring.
    pub fn call<'a>(&'a self, command: &'a [u8]) -> Call<'a> {
        Call { session: self, kind: RequestKind::Command, bytes: command, stage: Stage::Unsent }
    }

    /// Like [`call`](Self::call), for a question that changes nothing and is not written to the journal. The answer
    /// reflects every command, of any session, whose reply had been given when the query was sent.
    pub fn query<'a>(&'a self, question: &'a [u8]) -> Call<'a> {
        Call { session: self, kind: RequestKind::Query, bytes: question, stage: Stage::Unsent }
    }

    /// Sends `command` now, or returns [`Error::Full`]. Its reply can be taken later, so that many commands are
    /// open at once. Dropping the call drops only the reply.
    pub fn send(&self, command: &[u8]) -> Result<Call<'_>, Error> {
        let kind = RequestKind::Command;
        let slot = self.calls.send(kind, command, None).map_err(|error| self.refusal(error, command.len()))?;
        Ok(Call { session: self, kind, bytes: &[], stage: Stage::Sent(slot) })
    }

    fn refusal(&self, error: SendError, len: usize) -> Error {
        self.inner.refusal(error, len, self.max_message())
    }

    fn subscription(&self) -> Call<'_> {
        Call { session: self, kind: RequestKind::Subscription, bytes: &[], stage: Stage::Unsent }
    }

    /// Subscribes to what the machine publishes, and waits for its snapshot. Every later publication follows as a
    /// [`Push`], with no gap.
    pub fn subscribe(&self) -> Result<Subscription, Error> {
        let mut call = self.subscription();
        self.inner.core.block_on(Duration::MAX, |waker| call.advance(waker)).ok_or(Error::Closed)?.map(Into::into)
    }

    /// Like [`subscribe`](Self::subscribe), for a task.
    pub async fn subscribe_async(&self) -> Result<Subscription, Error> {
        let mut call = self.subscription();
        poll_fn(|cx| call.advance(Some(cx.waker())).map_or(Poll::Pending, Poll::Ready)).await.map(Into::into)
    }

    /// Takes the next push or publication, or fails with [`Error::TimedOut`]. After the last it fails with
    /// [`Error::SessionEnded`]. A session that leaves 64 MiB of them unread is closed.
    pub fn next_push(&self, timeout: Duration) -> Result<Push, Error> {
        let push = self.inner.core.block_on(timeout, |waker| self.calls.poll_push(waker));
        push.ok_or(Error::TimedOut)?.map_err(Error::SessionEnded)
    }

    /// Like [`next_push`](Self::next_push), for a task. Cancelling it loses no push.
    pub async fn next_push_async(&self) -> Result<Push, Error> {
        let push = poll_fn(|cx| self.calls.poll_push(Some(cx.waker())).map_or(Poll::Pending, Poll::Ready));
        push.await.map_err(Error::SessionEnded)
    }

    /// Waits until the session is open, and returns the number that the machine knows it by. Calls need not wait
    /// for this. It fails with [`Error::TimedOut`] if no leader has answered by then.
    pub fn wait_open(&self, timeout: Duration) -> Result<u64, Error> {
        self.inner.wait_open(timeout, |waker| self.calls.register(waker))
    }

    /// Closes the session for all its clones, once the commands and queries so far have been answered. It gives up
    /// after four times `failure_timeout` without progress. Every open call has ended when this returns.
    ///
    /// It fails with [`Error::SessionEnded`] if it gave up on a call, or the session had ended otherwise.
    pub fn close(&self) -> Result<(), Error> {
        self.inner.close(|waker| self.calls.register(waker))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.name()).finish()
    }
}

/// A command or query of a [`Session`]. Await it in a task, or [`wait`](Self::wait) for it on a thread.
///
/// A command that has been sent is applied even if its call is dropped. On an inline node, a task's call makes progress
/// only while the node's thread runs the engine.
#[must_use = "a call is sent only when it is awaited or waited for"]
pub struct Call<'a> {
    session: &'a Session,
    kind: RequestKind,
    bytes: &'a [u8],
    stage: Stage,
}

enum Stage {
    Unsent,
    Sent(ReplySlot),
    /// The outcome has been taken.
    Ended,
}

impl Call<'_> {
    /// Sends the request if that has not been done, and takes the reply if that has come.
    fn advance(&mut self, waker: Option<&Waker>) -> Option<Result<Replied, Error>> {
        if !self.is_sent() {
            match self.session.calls.send(self.kind, self.bytes, waker) {
                Ok(slot) => self.stage = Stage::Sent(slot),
                Err(SendError::Full) => return None,
                Err(error) => return Some(Err(self.session.refusal(error, self.bytes.len()))),
            }
        }
        let Stage::Sent(slot) = &mut self.stage else { return Some(Err(Error::CallEnded)) };
        let outcome = slot.poll(waker)?;
        self.stage = Stage::Ended;
        Some(outcome.map_err(|(fate, cause)| {
            self.session.inner.state.note_told();
            Error::NoReply { fate, cause }
        }))
    }

    fn is_sent(&self) -> bool {
        !matches!(self.stage, Stage::Unsent)
    }

    /// Waits for the reply.
    pub fn wait(mut self) -> Result<Vec<u8>, Error> {
        self.wait_timeout(Duration::MAX)
    }

    /// Waits for the reply, or fails with [`Error::TimedOut`]. The call then goes on, and can be waited for again.
    ///
    /// It fails with [`Error::Full`] instead if the session had no room for the request in all that time. Nothing has
    /// then been sent, and another wait tries again. A wait after the call has ended fails with [`Error::CallEnded`].
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<Vec<u8>, Error> {
        let reply = self.session.inner.core.block_on(timeout, |waker| self.advance(waker));
        match reply {
            Some(reply) => Ok(reply?.bytes),
            None if self.is_sent() => Err(Error::TimedOut),
            None => Err(Error::Full),
        }
    }
}

impl Future for Call<'_> {
    type Output = Result<Vec<u8>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.advance(Some(cx.waker())).map_or(Poll::Pending, |reply| Poll::Ready(reply.map(|reply| reply.bytes)))
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("kind", &self.kind).field("sent", &self.is_sent()).finish()
    }
}
