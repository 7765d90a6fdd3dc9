//! A session for one thread or task that keeps many commands open.

use std::fmt;
use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use vcast_ringbuf::Doorbell;

use crate::protocol::app::{ClientPort, RequestDraft, RequestKind};
use crate::runtime::Core;
use crate::session::SessionCore;
use crate::{Error, Received};

/// Makes a descriptor readable when it is woken.
struct Readiness(Doorbell);

impl Wake for Readiness {
    fn wake(self: Arc<Self>) {
        self.0.ring();
    }
}

/// A session with the replicas of a machine, with the promises of a [`Session`](crate::Session), for one owner.
///
/// Commands are written in place, and replies, answers and pushes are read in place from one stream. Nothing locks or
/// allocates for a command.
///
/// ```no_run
/// # use vcast::{Node, Received};
/// # let (node, _events) = Node::builder().spawn()?;
/// let mut orders = node.pipeline("orders")?;
/// orders.send(b"buy 100")?;
/// let last = orders.send(b"sell 50")?;
/// loop {
///     match orders.recv()? {
///         Received::Reply { number, .. } if number == last => break,
///         Received::NoReply { number, fate, cause } => eprintln!("command {number} {fate}: {cause}"),
///         _ => {}
///     }
/// }
/// orders.close()?;
/// # Ok::<(), vcast::Error>(())
/// ```
///
/// Dropping it closes the session, after the commands that were sent.
pub struct Pipeline {
    port: ClientPort,
    readiness: Option<Arc<Readiness>>,
    inner: SessionCore,
}

impl Pipeline {
    pub(crate) fn new(core: Arc<Core>, name: &str, port: ClientPort) -> Self {
        let inner = SessionCore { core, name: name.into(), state: port.requests.state.clone() };
        Self { port, readiness: None, inner }
    }

    /// The group's name.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// The size of the largest command or query: half a ring.
    pub fn max_message(&self) -> usize {
        self.port.requests.max_len()
    }

    #[inline]
    fn request(&mut self, kind: RequestKind, bytes: &[u8]) -> Result<u64, Error> {
        self.port.requests.send(kind, bytes).map_err(|error| self.inner.refusal(error, bytes.len(), self.max_message()))
    }

    /// Sends a command, and returns its number, which counts from 1.
    ///
    /// It fails with [`Error::Full`] if the commands that have no reply fill a ring: receive, and then try again.
    #[inline]
    pub fn send(&mut self, command: &[u8]) -> Result<u64, Error> {
        self.request(RequestKind::Command, command)
    }

    /// Like [`send`](Self::send), but lends `len` bytes in which to write the command.
    #[inline]
    pub fn claim(&mut self, len: usize) -> Result<CommandClaim<'_>, Error> {
        let max = self.max_message();
        let draft = self.port.requests.draft(RequestKind::Command, len);
        draft.map(CommandClaim).map_err(|error| self.inner.refusal(error, len, max))
    }

    /// Like [`send`](Self::send), for a [query](crate::Session::query). Queries have numbers of their own, and are
    /// not ordered with the commands that have no reply yet.
    #[inline]
    pub fn query(&mut self, question: &[u8]) -> Result<u64, Error> {
        self.request(RequestKind::Query, question)
    }

    /// Subscribes to what the machine publishes. That is a command, whose reply is [`Received::Subscribed`].
    pub fn subscribe(&mut self) -> Result<u64, Error> {
        self.request(RequestKind::Subscription, &[])
    }

    /// Takes what has been received, if anything has.
    ///
    /// When the session ends, each open command and query gets a [`Received::NoReply`] or [`Received::NoAnswer`].
    /// After those, this fails with [`Error::SessionEnded`].
    #[inline]
    pub fn try_recv(&mut self) -> Result<Option<Received<'_>>, Error> {
        self.recv_timeout(Duration::ZERO)
    }

    /// Like [`try_recv`](Self::try_recv), but waits for at most `timeout`.
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Received<'_>>, Error> {
        if !self.port.is_ready() && !Self::wait_any(std::slice::from_mut(self), timeout) {
            return Ok(None);
        }
        self.port.receive().map_err(Error::SessionEnded)
    }

    /// Like [`try_recv`](Self::try_recv), but waits for as long as it takes.
    #[inline]
    pub fn recv(&mut self) -> Result<Received<'_>, Error> {
        self.recv_timeout(Duration::MAX)?.ok_or(Error::Closed)
    }

    /// Like [`recv`](Self::recv), for a task of any runtime. Cancelling it loses nothing.
    pub async fn recv_async(&mut self) -> Result<Received<'_>, Error> {
        poll_fn(|cx| if self.poll_ready(Some(cx.waker())) { Poll::Ready(()) } else { Poll::Pending }).await;
        self.recv()
    }

    /// Whether there is anything to receive. If there is not, `waker` is woken when there is.
    fn poll_ready(&mut self, waker: Option<&Waker>) -> bool {
        self.port.is_ready()
            || waker.is_some_and(|waker| {
                self.port.register(waker);
                self.port.is_ready()
            })
    }

    /// Leaves the descriptor unreadable until there is something to receive. Returns whether there is already.
    fn rearm(&mut self) -> bool {
        let Some(readiness) = self.readiness.clone() else { return false };
        readiness.0.disarm();
        readiness.0.arm();
        let is_ready = self.poll_ready(Some(&readiness.clone().into()));
        if is_ready {
            readiness.0.ring();
        }
        is_ready
    }

    /// Waits for at most `timeout` until any of `pipelines` has something to receive, and returns whether one has.
    /// If their nodes are inline, they must be one node.
    pub fn wait_any(pipelines: &mut [Self], timeout: Duration) -> bool {
        let Some(core) = pipelines.first().map(|pipeline| pipeline.inner.core.clone()) else { return false };
        let poll =
            |waker: Option<&Waker>| pipelines.iter_mut().any(|pipeline| pipeline.poll_ready(waker)).then_some(());
        let mut is_ready = core.block_on(timeout, poll).is_some();
        for pipeline in pipelines {
            is_ready |= pipeline.rearm();
        }
        is_ready
    }

    /// A descriptor for `poll` or `epoll`. Once [`try_recv`](Self::try_recv) has returned `None`, it becomes readable
    /// when there is more to receive. Do not read it. For an inline node, wait on [`Events::fd`](crate::Events::fd) too.
    pub fn fd(&mut self) -> Result<OwnedFd, Error> {
        let readiness = match &self.readiness {
            Some(readiness) => readiness,
            None => self.readiness.insert(Arc::new(Readiness(Doorbell::new()?))),
        };
        let fd = readiness.0.as_fd().try_clone_to_owned()?;
        self.rearm();
        Ok(fd)
    }

    /// See [`Session::wait_open`](crate::Session::wait_open).
    pub fn wait_open(&mut self, timeout: Duration) -> Result<u64, Error> {
        let opened = self.inner.wait_open(timeout, |waker| self.port.register(waker));
        self.rearm();
        opened
    }

    /// See [`Session::close`](crate::Session::close). What has arrived by then can still be received.
    pub fn close(&mut self) -> Result<(), Error> {
        let closed = self.inner.close(|waker| self.port.register(waker));
        self.rearm();
        closed
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.name()).finish()
    }
}

/// Room for a command. It holds whatever was there before, and dropping it sends nothing.
#[must_use = "a claim sends nothing until it is committed"]
pub struct CommandClaim<'a>(RequestDraft<'a>);

impl CommandClaim<'_> {
    /// Sends the command, and returns its number.
    #[inline]
    pub fn commit(self) -> u64 {
        self.0.commit()
    }
}

impl Deref for CommandClaim<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0.body
    }
}

impl DerefMut for CommandClaim<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0.body
    }
}

impl fmt::Debug for CommandClaim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandClaim").field("len", &self.len()).finish()
    }
}

/// What the C ABI needs besides. It is not part of the API.
#[cfg(feature = "internals")]
#[doc(hidden)]
impl Pipeline {
    /// Starts what [`close`](Self::close) waits for.
    pub fn leave(&mut self) {
        self.inner.core.leave(&self.inner.state.shared);
    }

    /// Whether there is anything to receive. Unlike a receive that finds nothing, it leaves the descriptor as it is.
    #[inline]
    pub fn has_received(&mut self) -> bool {
        self.port.is_ready()
    }
}
