//! The calls that wait, for Tokio's tasks. They need its I/O and time drivers.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::coop::consume_budget;

use crate::group::RECEIVER_PATIENCE;
use crate::protocol::app::{Reservation, SendError};
use crate::runtime::Hub;
use crate::{Batch, Claim, Error, Event, Events, Group, Order, Ticket, Topic};

impl Events {
    /// Like [`recv`](Self::recv), for a task. Cancelling it loses no event.
    ///
    /// An inline engine runs inside this call, so its node needs a task that keeps calling it, on
    /// the node's thread.
    ///
    /// ```
    /// # use vcast::{Event, Founders, Node, Order};
    /// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
    /// # let (node, mut events) = Node::builder().spawn()?;
    /// # let mut orders = node.join(&format!("tasks-{}", std::process::id()), Founders(1))?;
    /// tokio::spawn(async move { orders.send_async(Order::Total, b"buy 100").await });
    /// loop {
    ///     if let Event::Message(message) = events.recv_async().await? {
    ///         assert_eq!(message.bytes(), b"buy 100");
    ///         break;
    ///     }
    /// }
    /// node.try_close()?;
    /// # Ok::<(), vcast::Error>(()) })?;
    /// # Ok::<(), vcast::Error>(())
    /// ```
    pub async fn recv_async(&mut self) -> Result<Event<'_>, Error> {
        self.recv_batch_async().await?.into_first().ok_or(Error::TimedOut)
    }

    /// Like [`recv_batch`](Self::recv_batch), for a task. Cancelling it loses no event.
    pub async fn recv_batch_async(&mut self) -> Result<Batch<'_>, Error> {
        consume_budget().await;
        loop {
            if let Some(next) = self.wait(Duration::ZERO)? {
                return self.unpack(next)?.ok_or(Error::TimedOut);
            }
            match &self.readiness {
                Some(fd) => fd.readable().await?.clear_ready(),
                None => {
                    let fd = self.fd()?;
                    // SAFETY: it owns the descriptor, which nothing replaces or closes before it is dropped.
                    let registered = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) };
                    self.readiness = Some(registered.map_err(std::io::Error::from)?);
                }
            }
        }
    }
}

impl Group {
    /// Like [`send`](Self::send), but waits for room. If it is cancelled, nothing was sent.
    ///
    /// Unread messages pin the rings, so it returns [`Error::Full`] if events are pending and
    /// nothing has received any for 250 ms: receive them in another task.
    pub async fn send_async(&mut self, order: Order, message: &[u8]) -> Result<Ticket, Error> {
        let mut claim = self.claim_async(order, message.len()).await?;
        claim.copy_from_slice(message);
        Ok(claim.commit())
    }

    /// Like [`claim`](Self::claim), but waits as [`send_async`](Self::send_async) does.
    pub async fn claim_async(&mut self, order: Order, len: usize) -> Result<Claim<'_>, Error> {
        consume_budget().await;
        let reservation = match self.outbox.claim(order, len) {
            Err(SendError::Full) => self.room(order, len).await,
            other => other,
        };
        let reservation = reservation.map_err(|error| self.refusal(error, len))?;
        self.lend(reservation)
    }

    async fn room(&mut self, order: Order, len: usize) -> Result<Reservation, SendError> {
        let hub = &self.core.hub;
        let unread = || hub.has_pending_events().then(|| hub.receiver.looks.load(Relaxed));
        loop {
            let before = unread();
            let claimed = hub.room.until(|| match self.outbox.claim(order, len) {
                Err(SendError::Full) => {
                    hub.engine_bell.ring();
                    hub.stopped().map(|_| Err(SendError::Closed))
                }
                other => Some(other),
            });
            if let Ok(claimed) = tokio::time::timeout(RECEIVER_PATIENCE, claimed).await {
                return claimed;
            }
            // If the whole runtime was held up, the receiver has not had its turn yet.
            tokio::task::yield_now().await;
            if before.is_some() && unread() == before && (!self.send_only || self.outbox.is_ended()) {
                return Err(SendError::Full);
            }
        }
    }

    /// Waits until the message [is stable](Self::is_stable).
    pub async fn wait_stable_async(&self, ticket: Ticket) -> Result<(), Error> {
        wait_stable(&self.core.hub, || self.is_stable(ticket)).await
    }
}

pub(crate) async fn wait_stable(hub: &Hub, is_stable: impl Fn() -> Result<bool, Error>) -> Result<(), Error> {
    let check = || match (hub.stopped(), is_stable()) {
        (stopped, Ok(false)) => stopped.map(Err),
        (_, known) => Some(known.map(drop)),
    };
    hub.stable.until(check).await
}

impl Topic {
    /// Like [`send`](Self::send), but waits as [`Group::send_async`] does.
    pub async fn send_async(&mut self, message: &[u8]) -> Result<Ticket, Error> {
        self.0.send_async(Order::Fifo, message).await
    }

    /// Like [`claim`](Self::claim), but waits as [`Group::send_async`] does.
    pub async fn claim_async(&mut self, len: usize) -> Result<Claim<'_>, Error> {
        self.0.claim_async(Order::Fifo, len).await
    }
}
