//! Requests and replies, and the processes that use a group without being in it.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::protocol::app::{AnswerSlot, CallQueue, SendError};
use crate::protocol::report::may_be_undelivered;
use crate::runtime::Core;
use crate::{Answer, CallId, Collect, Counters, Error, GroupId, Order, Ticket, Token, group};

#[derive(Clone)]
struct Handle {
    core: Arc<Core>,
    name: Arc<str>,
    id: GroupId,
    call_queue: Arc<CallQueue>,
}

impl Handle {
    #[inline]
    fn finish<T>(&self, len: usize, outcome: Result<T, SendError>) -> Result<T, Error> {
        self.core.dispatch();
        outcome.map_err(|error| self.core.refusal(error, len, self.call_queue.max_len()))
    }

    fn ask(&self, order: Order, request: &[u8], collect: Collect, timeout: Duration) -> Result<PendingAnswer, Error> {
        let (promise, slot) = self.call_queue.shared.pools.promise();
        let call =
            self.finish(request.len(), self.call_queue.call_with(order, request, collect, timeout, Some(promise)))?;
        Ok(PendingAnswer { handle: self.clone(), call, slot: Some(slot) })
    }
}

/// The answer to a call that has been sent. Await it in a task of any runtime, or [`wait`](Self::wait) for it on a
/// thread. Dropping it drops only the answer.
///
/// It fails only if the engine stops on an error. On an inline node, a task's call makes progress only while the node's
/// thread runs the engine.
#[must_use = "the answer is lost unless it is awaited or waited for"]
pub struct PendingAnswer {
    handle: Handle,
    call: CallId,
    /// It is absent once the answer has been taken.
    slot: Option<AnswerSlot>,
}

impl PendingAnswer {
    /// Which call it is the answer to.
    pub fn call(&self) -> CallId {
        self.call
    }

    fn take(&mut self, waker: Option<&Waker>) -> Option<Result<Answer, Error>> {
        let Handle { core, call_queue, .. } = &self.handle;
        let Some(slot) = &mut self.slot else { return Some(Err(Error::CallEnded)) };
        let answer = slot.poll(waker)?;
        call_queue.shared.pools.give_back_slot(self.slot.take()?);
        let Some(answer) = answer else {
            return Some(Err(core.hub.stopped().unwrap_or(Error::Closed)));
        };
        if may_be_undelivered(answer.outcome) {
            core.hub.domain.losses.note_answer_told(&call_queue.shared);
        }
        Some(Ok(answer))
    }

    /// Waits for the answer, which comes by the call's time-out at the latest. A member must meanwhile read its
    /// events on another thread, if its own reply is among those that the call needs.
    pub fn wait(mut self) -> Result<Answer, Error> {
        self.wait_timeout(Duration::MAX)
    }

    /// Like [`wait`](Self::wait), but fails with [`Error::TimedOut`] after `timeout`. The call then goes on, and can be
    /// waited for again. A wait after the answer has been given fails with [`Error::CallEnded`].
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<Answer, Error> {
        let core = self.handle.core.clone();
        core.block_on(timeout, |waker| self.take(waker)).unwrap_or(Err(Error::TimedOut))
    }
}

impl Future for PendingAnswer {
    type Output = Result<Answer, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.take(Some(cx.waker())).map_or(Poll::Pending, Poll::Ready)
    }
}

impl fmt::Debug for PendingAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PendingAnswer").field(&self.call).finish()
    }
}

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(Handle);

        impl $name {
            pub(crate) fn new(core: Arc<Core>, name: &str, call_queue: Arc<CallQueue>) -> Self {
                Self(Handle { core, name: name.into(), id: GroupId::of(name), call_queue })
            }

            /// The group's name.
            pub fn name(&self) -> &str {
                &self.0.name
            }

            /// The id that the group's messages and events have.
            #[inline]
            pub fn id(&self) -> GroupId {
                self.0.id
            }

            /// Starts to leave, after the requests so far. [`Event::Left`](crate::Event::Left) is the group's last event, and the
            /// calls that are still open by then end as in doubt, or as not sent. Dropping the handle does not leave.
            pub fn leave(&self) {
                self.0.core.leave(&self.0.call_queue.shared);
            }

            /// The group's counters at this node.
            pub fn counters(&self) -> Counters {
                self.0.call_queue.shared.tally.totals()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0.name).finish()
            }
        }
    };
}

handle! {
    /// A member of a group that answers requests. Any threads may share it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use vcast::{Collect, Event, Founders, Node, Order};
    /// # let (node, mut events) = Node::builder().spawn()?;
    /// # let name = &format!("upper-{}", std::process::id());
    /// let upper = node.serve(name, Founders(1))?;
    /// upper.call(Order::Safe, b"quiet", Collect::All, Duration::from_secs(60))?;
    /// loop {
    ///     match events.recv()? {
    ///         Event::Request(request) => upper.reply(request.token(), &request.bytes().to_ascii_uppercase())?,
    ///         Event::Answer(answer) => break assert_eq!(answer.replies[0].bytes, b"QUIET"),
    ///         _ => {}
    ///     }
    /// }
    /// node.try_close()?;
    /// # Ok::<(), vcast::Error>(())
    /// ```
    Service
}

handle! {
    /// Calls a [`Service`] through one of its members, and through another if that one fails. It has no vote.
    Client
}

handle! {
    /// Follows a group's views and messages through one of its members. It has no vote, and cannot hold the group up.
    Listener
}

impl Service {
    /// Multicasts a request, or returns [`Error::Full`]. Every member is handed it as an
    /// [`Event::Request`](crate::Event::Request), and one [`Event::Answer`](crate::Event::Answer) follows here.
    ///
    /// Use [`Order::Safe`] unless the request changes nothing: with a weaker order, a member that is cut off can
    /// answer a request that the rest of the group never delivers.
    ///
    /// Up to 4,096 calls may be open at once, each 16 KiB of a request counting as one more.
    pub fn call(&self, order: Order, request: &[u8], collect: Collect, timeout: Duration) -> Result<CallId, Error> {
        self.0.finish(request.len(), self.0.call_queue.call(order, request, collect, timeout))
    }

    /// Like [`call`](Self::call), but the answer is given through the result, and is no event.
    pub fn ask(
        &self,
        order: Order,
        request: &[u8],
        collect: Collect,
        timeout: Duration,
    ) -> Result<PendingAnswer, Error> {
        self.0.ask(order, request, collect, timeout)
    }

    /// Replies to a request, or returns [`Error::Full`].
    ///
    /// A second reply fails with [`Error::AlreadyReplied`], and one to another service's request with
    /// [`Error::ForeignToken`]. If this member has been excluded since the request, the caller counts it as failed,
    /// and the reply is dropped.
    pub fn reply(&self, to: Token, reply: &[u8]) -> Result<(), Error> {
        self.0.finish(reply.len(), self.0.call_queue.reply(to, reply))
    }

    /// Multicasts a plain message, as [`Group::send`](crate::Group::send) does.
    pub fn send(&self, order: Order, message: &[u8]) -> Result<Ticket, Error> {
        self.0.finish(message.len(), self.0.call_queue.send(order, message))
    }

    /// See [`Group::is_stable`](crate::Group::is_stable).
    pub fn is_stable(&self, ticket: Ticket) -> Result<bool, Error> {
        group::is_stable(self.0.call_queue.stability(ticket))
    }

    /// Waits until the message [is stable](Self::is_stable), or fails with [`Error::TimedOut`].
    pub fn wait_stable(&self, ticket: Ticket, timeout: Duration) -> Result<(), Error> {
        group::wait_stable(&self.0.core, timeout, || self.is_stable(ticket))
    }

    /// Waits until the message [is stable](Self::is_stable).
    #[cfg(feature = "tokio")]
    pub async fn wait_stable_async(&self, ticket: Ticket) -> Result<(), Error> {
        crate::asynchronous::wait_stable(&self.0.core.hub, || self.is_stable(ticket)).await
    }

    /// The size of the largest request, reply or message: a little under half a ring.
    pub fn max_message(&self) -> usize {
        self.0.call_queue.max_len()
    }

    /// See [`Group::force`](crate::Group::force).
    pub fn force(&self) -> Result<(), Error> {
        self.0.core.force(&self.0.call_queue.shared)
    }
}

impl Client {
    /// The size of the largest request: a little under half a ring.
    pub fn max_message(&self) -> usize {
        self.0.call_queue.max_len()
    }

    /// Like [`call`](Self::call), but the answer is given through the result, and is no event. A client that only
    /// asks need not read its node's events.
    pub fn ask(
        &self,
        order: Order,
        request: &[u8],
        collect: Collect,
        timeout: Duration,
    ) -> Result<PendingAnswer, Error> {
        self.0.ask(order, request, collect, timeout)
    }

    /// Like [`Service::call`]. The request is delivered at most once, and in at least [`Order::Total`].
    pub fn call(&self, order: Order, request: &[u8], collect: Collect, timeout: Duration) -> Result<CallId, Error> {
        self.0.finish(request.len(), self.0.call_queue.call(order, request, collect, timeout))
    }
}
