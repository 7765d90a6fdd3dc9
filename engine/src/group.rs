//! The sending side of a group.

use std::fmt;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use vcast_journal::store::Handle;

use crate::protocol::app::{Outbox, Reservation, SendError, Stability};
use crate::runtime::{Core, Hub};
use crate::{BatchClaim, Claim, Counters, Error, GroupId, Order, Ticket};

/// A thread that has not looked for events in this long is not counted on to make room.
pub(crate) const RECEIVER_PATIENCE: Duration = Duration::from_millis(250);

/// Sends to one group. Dropping it does not leave the group.
pub struct Group {
    pub(crate) core: Arc<Core>,
    name: Arc<str>,
    id: GroupId,
    pub(crate) outbox: Outbox,
    pub(crate) send_only: bool,
    /// In a journaled group.
    pub(crate) store: Option<Handle>,
}

impl Group {
    pub(crate) fn new(core: Arc<Core>, name: &str, outbox: Outbox, send_only: bool) -> Self {
        Self { core, name: name.into(), id: GroupId::of(name), outbox, send_only, store: None }
    }

    pub(crate) fn with_store(self, store: Handle) -> Self {
        Self { store: Some(store), ..self }
    }

    /// The group's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The id that the group's messages and events have.
    #[inline]
    pub fn id(&self) -> GroupId {
        self.id
    }

    /// The size of the largest message: half a ring.
    pub fn max_message(&self) -> usize {
        self.outbox.max_message()
    }

    /// Multicasts `message`, or returns [`Error::Full`]. It never waits, but may make the system call that sends it.
    #[inline(always)]
    pub fn send(&mut self, order: Order, message: &[u8]) -> Result<Ticket, Error> {
        let mut claim = self.claim(order, message.len())?;
        claim.copy_from_slice(message);
        Ok(claim.commit())
    }

    /// Reserves `len` bytes to write a message in place, or returns [`Error::Full`].
    /// For causal order, the message counts as sent now.
    ///
    /// ```
    /// # use vcast::{Founders, Node, Order};
    /// # let (node, _events) = Node::builder().spawn()?;
    /// # let mut prices = node.join(&format!("prices-{}", std::process::id()), Founders(1))?;
    /// let mut claim = prices.claim(Order::Causal, 8)?;
    /// claim.copy_from_slice(&101.5f64.to_le_bytes());
    /// let ticket = claim.commit();
    /// prices.wait_stable(ticket, std::time::Duration::from_secs(60))?;
    /// node.try_close()?;
    /// # Ok::<(), vcast::Error>(())
    /// ```
    #[inline(always)]
    pub fn claim(&mut self, order: Order, len: usize) -> Result<Claim<'_>, Error> {
        match self.outbox.claim(order, len) {
            Ok(reservation) => self.lend(reservation),
            // Were the cold call to write straight into the result, every claim would pass through memory, and a
            // caller that moves it would stall on reading it back. `black_box` gives the call a place of its own.
            Err(error) => Err(black_box(self.refusal(error, len))),
        }
    }

    /// Like [`send`](Self::send), but waits up to `timeout` for room.
    ///
    /// Unread messages pin the rings, so waiting could never end while events are pending and no
    /// other thread is receiving them. It then returns [`Error::Full`] early, as it does at the
    /// time-out: read events, and send again.
    #[inline]
    pub fn send_wait(&mut self, order: Order, message: &[u8], timeout: Duration) -> Result<Ticket, Error> {
        let mut claim = self.claim_wait(order, message.len(), timeout)?;
        claim.copy_from_slice(message);
        Ok(claim.commit())
    }

    /// Like [`claim`](Self::claim), but waits as [`send_wait`](Self::send_wait) does.
    #[inline(always)]
    pub fn claim_wait(&mut self, order: Order, len: usize, timeout: Duration) -> Result<Claim<'_>, Error> {
        match self.outbox.claim(order, len) {
            Ok(reservation) => self.lend(reservation),
            Err(_) => self.wait_to_claim(order, len, timeout),
        }
    }

    /// Reserves room for many messages, or returns [`Error::Full`]. This is the fastest way to send.
    ///
    /// The room holds a first message of `len` bytes for sure, and up to 32 KiB of messages if that much is free. For
    /// causal order, they all count as sent now.
    ///
    /// ```
    /// # use vcast::{Founders, Node, Order};
    /// # let (node, _events) = Node::builder().spawn()?;
    /// # let mut prices = node.join(&format!("many-prices-{}", std::process::id()), Founders(1))?;
    /// let mut unsent: &[f64] = &[101.5, 101.75, 102.0];
    /// while !unsent.is_empty() {
    ///     let mut batch = prices.claim_batch(Order::Total, 8)?;
    ///     while let [price, rest @ ..] = unsent
    ///         && let Some(message) = batch.push(8)
    ///     {
    ///         message.copy_from_slice(&price.to_le_bytes());
    ///         unsent = rest;
    ///     }
    ///     batch.commit();
    /// }
    /// node.try_close()?;
    /// # Ok::<(), vcast::Error>(())
    /// ```
    #[inline(always)]
    pub fn claim_batch(&mut self, order: Order, len: usize) -> Result<BatchClaim<'_>, Error> {
        let reservation = self.outbox.claim(order, len).map_err(|error| self.refusal(error, len))?;
        self.lend_batch(reservation)
    }

    /// Like [`claim_batch`](Self::claim_batch), but waits as [`send_wait`](Self::send_wait) does.
    #[inline(always)]
    pub fn claim_batch_wait(&mut self, order: Order, len: usize, timeout: Duration) -> Result<BatchClaim<'_>, Error> {
        let reservation = self.outbox.claim(order, len).or_else(|_| self.wait_to_reserve(order, len, timeout))?;
        self.lend_batch(reservation)
    }

    #[inline(always)]
    fn lend_batch(&mut self, reservation: Reservation) -> Result<BatchClaim<'_>, Error> {
        Ok(BatchClaim { draft: self.outbox.draft_batch(reservation).map_err(|_| Error::Full)?, core: &self.core })
    }

    #[inline(always)]
    pub(crate) fn lend(&mut self, reservation: Reservation) -> Result<Claim<'_>, Error> {
        Ok(Claim { draft: self.outbox.draft(reservation).map_err(|_| Error::Full)?, core: &self.core })
    }

    /// Returns a whole claim: given a slot or an error, the caller would store every claim's pointer byte by byte.
    #[cold]
    fn wait_to_claim(&mut self, order: Order, len: usize, timeout: Duration) -> Result<Claim<'_>, Error> {
        let reservation = self.wait_to_reserve(order, len, timeout)?;
        self.lend(reservation)
    }

    #[cold]
    fn wait_to_reserve(&mut self, order: Order, len: usize, timeout: Duration) -> Result<Reservation, Error> {
        let (core, hub, outbox) = (&self.core, &self.core.hub, &mut self.outbox);
        let mut last_look = (hub.receiver.looks.load(Relaxed), Instant::now());
        let receives_here = hub.receiver.thread.load(Relaxed) == Hub::this_thread();
        let slice = if receives_here { Duration::from_millis(1) } else { RECEIVER_PATIENCE };
        let claimed = core.wait_for(&hub.room, timeout, slice, || {
            match outbox.claim(order, len) {
                Err(SendError::Full) => core.ring_unless_driving(),
                other => return Some(Ok(other)),
            }
            let looks = hub.receiver.looks.load(Relaxed);
            if looks != last_look.0 || !hub.has_pending_events() {
                last_look = (looks, Instant::now());
            }
            let depends_on_events = hub.has_pending_events() && (!self.send_only || outbox.is_ended());
            (depends_on_events && (receives_here || last_look.1.elapsed() >= RECEIVER_PATIENCE))
                .then_some(Ok(Err(SendError::Full)))
        });
        let reservation = match claimed {
            Err(Error::TimedOut) => Err(SendError::Full),
            other => other?,
        };
        reservation.map_err(|error| self.refusal(error, len))
    }

    #[cold]
    pub(crate) fn refusal(&self, error: SendError, len: usize) -> Error {
        if error == SendError::Full {
            self.outbox.expect_writable();
            self.core.hub.engine_bell.ring();
        }
        self.core.refusal(error, len, self.max_message())
    }

    /// Whether the message is stable: every member holds it and all that it must follow, so every
    /// member that goes on delivers it. Fails with [`Error::InDoubt`] if that can never be known, and with
    /// [`Error::ForeignTicket`] if this handle did not send it.
    pub fn is_stable(&self, ticket: Ticket) -> Result<bool, Error> {
        is_stable(self.outbox.stability(ticket))
    }

    /// Waits until the message [is stable](Self::is_stable), or fails with [`Error::TimedOut`].
    pub fn wait_stable(&self, ticket: Ticket, timeout: Duration) -> Result<(), Error> {
        wait_stable(&self.core, timeout, || self.is_stable(ticket))
    }

    /// Starts to leave, after the messages sent so far. [`Event::Left`](crate::Event::Left) is
    /// the group's last event, and says whether they all went out. If some wait for the first view, so
    /// does the leave, for up to four times `failure_timeout`.
    pub fn leave(&mut self) {
        self.core.leave(self.outbox.shared());
    }

    /// The operator's force: makes the members on this side of a lost quorum go on in a new lineage.
    ///
    /// Use it only if the others are gone for good. If they are in fact running with a quorum,
    /// everything that this side does from now on is discarded when the two meet.
    ///
    /// In a journaled group this member becomes the only voter of a new founding. Committed entries that it lacks are
    /// lost, so force the survivor with the longest journal. The others can join only with empty directories.
    pub fn force(&self) -> Result<(), Error> {
        self.core.force(self.outbox.shared())
    }

    /// The group's counters at this node.
    pub fn counters(&self) -> Counters {
        self.outbox.shared().tally.totals()
    }
}

pub(crate) fn is_stable(stability: Stability) -> Result<bool, Error> {
    match stability {
        Stability::Pending => Ok(false),
        Stability::Stable => Ok(true),
        Stability::InDoubt => Err(Error::InDoubt),
        Stability::Foreign => Err(Error::ForeignTicket),
    }
}

pub(crate) fn wait_stable(
    core: &Core,
    timeout: Duration,
    is_stable: impl Fn() -> Result<bool, Error>,
) -> Result<(), Error> {
    core.wait_for(&core.hub.stable, timeout, timeout, || is_stable().map(|stable| stable.then_some(())).transpose())
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Group").field(&self.name).finish()
    }
}
