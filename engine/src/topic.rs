//! The sending side of a topic.

use std::fmt;
use std::time::Duration;

use crate::{BatchClaim, Claim, Counters, Error, Group, GroupId, Order, Ticket};

/// Publishes to one topic. Dropping it does not leave the topic.
///
/// A topic has no membership, and nothing waits for a subscriber. Each is handed a publisher's
/// messages in order, with an [`Event::Gap`](crate::Event::Gap) in the place of any that it missed.
///
/// ```
/// use vcast::{Event, Node, Start};
///
/// # let name = format!("prices-{}", std::process::id());
/// # let name = name.as_str();
/// let (subscriber, mut events) = Node::builder().spawn()?;
/// subscriber.subscribe(name, Start::Live)?;
///
/// let (publisher, _) = Node::builder().name("pricer-1").spawn()?;
/// publisher.publish(name)?.send(b"101.5")?;
///
/// match events.recv()? {
///     Event::Message(message) => assert_eq!(message.bytes(), b"101.5"),
///     Event::Gap(gap) => println!("{gap}"),
///     _ => {}
/// }
/// publisher.try_close()?;
/// subscriber.try_close()?;
/// # Ok::<(), vcast::Error>(())
/// ```
pub struct Topic(pub(crate) Group);

impl Topic {
    /// The topic's name.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The id that the topic's messages and events have.
    #[inline]
    pub fn id(&self) -> GroupId {
        self.0.id()
    }

    /// The size of the largest message: half of the `ring_size` setting.
    pub fn max_message(&self) -> usize {
        self.0.max_message()
    }

    /// Publishes `message`, or returns [`Error::Full`] if it is ahead of the `topic_rate` setting. It never waits.
    ///
    /// The ticket's sequence is the number by which a [`Gap`](crate::Gap) would name the message.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Result<Ticket, Error> {
        self.0.send(Order::Fifo, message)
    }

    /// Reserves `len` bytes to write a message in place, or returns [`Error::Full`].
    #[inline]
    pub fn claim(&mut self, len: usize) -> Result<Claim<'_>, Error> {
        self.0.claim(Order::Fifo, len)
    }

    /// Like [`send`](Self::send), but waits up to `timeout` for room. At a node that subscribes, its
    /// own unread messages take up that room, so it may return early as [`Group::send_wait`] does.
    #[inline]
    pub fn send_wait(&mut self, message: &[u8], timeout: Duration) -> Result<Ticket, Error> {
        self.0.send_wait(Order::Fifo, message, timeout)
    }

    /// Like [`claim`](Self::claim), but waits as [`send_wait`](Self::send_wait) does.
    #[inline]
    pub fn claim_wait(&mut self, len: usize, timeout: Duration) -> Result<Claim<'_>, Error> {
        self.0.claim_wait(Order::Fifo, len, timeout)
    }

    /// Reserves room for many messages as [`Group::claim_batch`] does, or returns [`Error::Full`].
    #[inline]
    pub fn claim_batch(&mut self, len: usize) -> Result<BatchClaim<'_>, Error> {
        self.0.claim_batch(Order::Fifo, len)
    }

    /// Like [`claim_batch`](Self::claim_batch), but waits as [`send_wait`](Self::send_wait) does.
    #[inline]
    pub fn claim_batch_wait(&mut self, len: usize, timeout: Duration) -> Result<BatchClaim<'_>, Error> {
        self.0.claim_batch_wait(Order::Fifo, len, timeout)
    }

    /// Starts to leave. The messages sent so far go out, and the node stays a few rounds more to
    /// repair them. [`Event::Left`](crate::Event::Left) is the topic's last event.
    pub fn leave(&mut self) {
        self.0.leave();
    }

    /// The topic's counters at this node.
    pub fn counters(&self) -> Counters {
        self.0.counters()
    }

    /// The handle underneath, for code that treats both alike. It must be sent only [`Order::Fifo`],
    /// and a message counts as stable once it has been transmitted.
    #[cfg(feature = "internals")]
    pub fn into_group(self) -> Group {
        self.0
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name()).finish()
    }
}
