//! The runs of requests that a member has handed over. Once the application has dropped all requests of one, a later
//! run is made in its memory.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::protocol::app::{ORDINARY_BYTES, SPARE_BYTES};
use crate::protocol::report::{Batch, BatchHead};

/// The most batches that are kept track of.
const MAX_LENT: usize = 4096;
/// How many of the oldest are looked at, since the application may keep some requests for long.
const LOOKS: usize = 4;

#[derive(Default)]
pub struct Batches {
    /// Oldest first.
    lent: VecDeque<Arc<Batch>>,
    bytes: usize,
}

impl Batches {
    /// A batch with a copy of `frames`.
    pub fn lend(&mut self, head: BatchHead, frames: &[u8]) -> Arc<Batch> {
        let batch = if let Some(mut spare) = self.take_spare()
            && let Some(batch) = Arc::get_mut(&mut spare)
        {
            batch.head = head;
            frames.clone_into(&mut batch.frames);
            batch.frames.shrink_to(ORDINARY_BYTES.max(2 * frames.len()));
            spare
        } else {
            Arc::new(Batch { head, frames: frames.to_vec() })
        };
        while self.lent.len() >= MAX_LENT || self.bytes >= SPARE_BYTES {
            self.take_oldest();
        }
        self.bytes += batch.frames.capacity();
        self.lent.push_back(batch.clone());
        batch
    }

    /// Takes a batch that the application has finished with. The older ones that it still holds are left to it.
    fn take_spare(&mut self) -> Option<Arc<Batch>> {
        let held = self.lent.iter().take(LOOKS).position(|batch| Arc::strong_count(batch) == 1)?;
        for _ in 0..held {
            self.take_oldest();
        }
        self.take_oldest()
    }

    fn take_oldest(&mut self) -> Option<Arc<Batch>> {
        let batch = self.lent.pop_front()?;
        self.bytes -= batch.frames.capacity();
        Some(batch)
    }
}
