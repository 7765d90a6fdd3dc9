//! The service's work. It reads every byte of a command, folds the command into its state, and writes a reply of the
//! same size. `AeronReplica.java` and `caller.c` do the same.

use serde::{Deserialize, Serialize};

use crate::load::payload;

/// What a replica has applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[repr(C)]
pub struct State {
    pub applied: u64,
    /// Commands with the wrong length or bytes.
    pub corrupt: u64,
    /// The sum of the commands' seeds, which shows one that is lost or doubled.
    pub seed_sum: u64,
    pub order_hash: u64,
}

/// A reply differs from its command in every byte of its first word, so an echo does not pass.
#[inline]
pub fn reply_seed(command_seed: u64) -> u64 {
    !command_seed
}

/// A request's seed, unless the request is corrupt.
#[inline]
pub fn read(request: &[u8], size: usize) -> Option<u64> {
    let seed = u64::from_le_bytes(*request.first_chunk()?);
    (request.len() == size && payload::matches(request, seed)).then_some(seed)
}

impl State {
    /// Applies a command that should have `size` bytes, and returns the seed of its reply.
    #[inline]
    pub fn apply(&mut self, command: &[u8], size: usize) -> u64 {
        let seed = read(command, size).unwrap_or_else(|| {
            self.corrupt += 1;
            0
        });
        self.applied += 1;
        self.seed_sum = self.seed_sum.wrapping_add(seed);
        self.order_hash = payload::hash_order(self.order_hash, seed);
        reply_seed(seed)
    }
}
