//! One sender's numbered messages: the loop that writes them, and the loop that checks them.

use std::ops::Range;

use anyhow::{Result, ensure};
use vcast::{Claim, Error, Group, Order};

use super::payload::{self, Sizes};

/// The messages of one sender. Each one's length and bytes follow from the sender's index and the message's number.
#[derive(Clone, Copy)]
pub struct Source {
    pub sender: usize,
    pub sizes: Sizes,
}

/// A message that is about to be sent.
#[derive(Clone, Copy)]
pub struct Message {
    pub len: usize,
    pub seed: u64,
}

impl Message {
    /// Writes the message into a claim of its length, and commits that.
    #[inline(always)]
    pub fn commit(self, mut claim: Claim<'_>) -> Result<(), Error> {
        payload::write(&mut claim, self.seed);
        claim.commit();
        Ok(())
    }
}

/// What [`Source::check`] found.
pub struct Checked {
    /// The number of the message that must come next.
    pub next: u64,
    /// How many messages had the wrong length or bytes, which one that is out of order has too.
    pub corrupt: u64,
    pub order_hash: u64,
}

impl Source {
    /// A source whose messages all have `size` bytes.
    pub const fn fixed(sender: usize, size: usize) -> Self {
        Self { sender, sizes: Sizes::new(size, false) }
    }

    /// Passes the messages with these numbers to `send` until it finds the ring full, and returns how many were sent.
    #[inline(always)]
    pub fn send(
        self,
        numbers: impl Iterator<Item = u64>,
        mut send: impl FnMut(Message) -> Result<(), Error>,
    ) -> Result<u64> {
        let mut sent = 0;
        for number in numbers {
            let seed = payload::seed(self.sender, number);
            match send(Message { len: self.sizes.of(seed), seed }) {
                Ok(()) => sent += 1,
                Err(Error::Full) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(sent)
    }

    /// Like [`Self::send`], with many messages in each claim.
    #[inline(never)]
    pub fn send_batches(self, numbers: Range<u64>, group: &mut Group, order: Order) -> Result<u64> {
        let mut next = numbers.start;
        while next < numbers.end {
            let mut batch = match group.claim_batch(order, self.sizes.of(payload::seed(self.sender, next))) {
                Err(Error::Full) => break,
                claimed => claimed?,
            };
            while next < numbers.end {
                let seed = payload::seed(self.sender, next);
                let Some(bytes) = batch.push(self.sizes.of(seed)) else { break };
                payload::write(bytes, seed);
                next += 1;
            }
            batch.commit();
        }
        Ok(next - numbers.start)
    }

    /// Checks every byte of `messages`, which should be those from number `first` on, and adds them to a hash of the
    /// order of delivery.
    #[inline(always)]
    pub fn check<'a>(self, first: u64, mut order_hash: u64, messages: impl Iterator<Item = &'a [u8]>) -> Checked {
        let (mut next, mut corrupt) = (first, 0);
        for bytes in messages {
            let seed = payload::seed(self.sender, next);
            if bytes.len() != self.sizes.of(seed) || !payload::matches(bytes, seed) {
                corrupt += 1;
            }
            order_hash = payload::hash_order(order_hash, seed);
            next += 1;
        }
        Checked { next, corrupt, order_hash }
    }

    /// Like [`Self::check`], but fails if a message is wrong.
    #[inline(always)]
    pub fn verify<'a>(self, first: u64, order_hash: u64, messages: impl Iterator<Item = &'a [u8]>) -> Result<Checked> {
        let checked = self.check(first, order_hash, messages);
        let (sender, next) = (self.sender, checked.next);
        ensure!(checked.corrupt == 0, "one of messages {first}..{next} of member {sender} is corrupt or out of order");
        Ok(checked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_sent_verifies_only_whole_and_in_order() {
        let (source, mut ring) = (Source::fixed(1, 20), Vec::new());
        let sent = source.send(5.., |message| {
            if ring.len() == 3 {
                return Err(Error::Full);
            }
            let mut bytes = vec![0; message.len];
            payload::write(&mut bytes, message.seed);
            ring.push(bytes);
            Ok(())
        });
        assert_eq!(sent.unwrap(), 3);
        let next = |messages: &[&[u8]]| source.verify(5, 0, messages.iter().copied()).ok().map(|checked| checked.next);
        assert_eq!(next(&[&ring[0], &ring[1], &ring[2]]), Some(8));
        assert_eq!(next(&[&ring[0], &ring[2]]), None);
        assert_eq!(next(&[&ring[0][..19]]), None);
    }
}
