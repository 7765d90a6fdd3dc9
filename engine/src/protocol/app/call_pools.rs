//! The memory that a group's calls carry from one thread to another, and that comes back for later calls.

use std::sync::Arc;

use vcast_ringbuf::{Slot, oneshot};

use super::allowance::Allowance;
use super::answers::{AnswerPool, AnswerSlot, Promise};
use super::spares::Pool;

/// The bytes of a request or reply that is too large for a cell of a mailbox.
#[derive(Default)]
pub(super) struct Parcel(pub Vec<u8>);

#[derive(Default)]
pub struct CallPools {
    parcels: Pool<Box<Parcel>, { Allowance::LIMIT }>,
    pub(super) answers: Arc<AnswerPool>,
    slots: Pool<AnswerSlot, { Allowance::LIMIT }>,
}

impl CallPools {
    /// A parcel with a copy of `bytes`.
    pub(super) fn pack(&self, bytes: &[u8]) -> Box<Parcel> {
        let mut parcel = self.parcels.take().unwrap_or_default();
        parcel.0.clear();
        parcel.0.extend_from_slice(bytes);
        parcel
    }

    pub(super) fn give_back_parcel(&self, parcel: Box<Parcel>) {
        let bytes = parcel.0.capacity();
        self.parcels.give_back(parcel, bytes);
    }

    /// The two ends of an answer that is to be awaited.
    pub fn promise(&self) -> (Promise, AnswerSlot) {
        let renew = |mut slot: Slot<_>| Some((slot.renew()?, slot));
        let (filler, slot) = self.slots.take().and_then(renew).unwrap_or_else(oneshot);
        (Promise::new(filler), slot)
    }

    /// The answer of `slot` has been taken.
    pub fn give_back_slot(&self, slot: AnswerSlot) {
        self.slots.give_back(slot, 0);
    }

    /// Frees the memory that no call is using.
    pub fn clear(&self) {
        self.parcels.clear();
        self.answers.clear();
        self.slots.clear();
    }
}
