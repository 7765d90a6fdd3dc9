//! Room in a member's log, in which the application writes its messages in place.

use std::ops::{Deref, DerefMut};

use crate::Ticket;
use crate::protocol::app::{BatchDraft, Draft};
use crate::runtime::Core;

/// Room for one message in the member's log. Write it in place and [`commit`](Self::commit) it,
/// or drop it to send nothing. It starts with arbitrary bytes of earlier messages.
#[must_use = "nothing is sent without a commit"]
pub struct Claim<'a> {
    pub(crate) draft: Draft<'a>,
    pub(crate) core: &'a Core,
}

impl Claim<'_> {
    /// Sends the message. A [close](crate::Node::close) that began after the claim waits for this.
    #[inline(always)]
    pub fn commit(self) -> Ticket {
        let ticket = self.draft.commit();
        self.core.dispatch();
        ticket
    }
}

impl Deref for Claim<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.draft.body
    }
}

impl DerefMut for Claim<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.draft.body
    }
}

/// Room for many messages in the member's log. [`push`](Self::push) them and [`commit`](Self::commit), or drop it to
/// send nothing. They are delivered as separate messages.
#[must_use = "nothing is sent without a commit"]
pub struct BatchClaim<'a> {
    pub(crate) draft: BatchDraft<'a>,
    pub(crate) core: &'a Core,
}

impl BatchClaim<'_> {
    /// Adds a message of `len` bytes and returns them to be written, or returns `None` if the room is used up.
    /// They start as arbitrary bytes of earlier messages.
    #[inline(always)]
    pub fn push(&mut self, len: usize) -> Option<&mut [u8]> {
        self.draft.push(len)
    }

    /// Sends the messages, and returns the ticket of the last, if there is one.
    /// A [close](crate::Node::close) that began after the claim waits for this.
    #[inline]
    pub fn commit(self) -> Option<Ticket> {
        let ticket = self.draft.commit();
        self.core.dispatch();
        ticket
    }

    /// The unused room, and the prefix of an empty message, for a caller that writes frames itself.
    #[cfg(feature = "internals")]
    pub fn room(&mut self) -> (&mut [u8], u32) {
        self.draft.room()
    }

    /// Adds the first `len` bytes of the [`room`](Self::room), unless they are something other than whole messages.
    #[cfg(feature = "internals")]
    pub fn push_frames(&mut self, len: usize) -> bool {
        self.draft.push_frames(len)
    }
}
