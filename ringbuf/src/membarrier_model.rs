//! Stands in for `membarrier(2)` under loom.
//!
//! The call is ordered with each point at which a thread may be interrupted, one way or the other. An ordinary fence
//! is not ordered with those points.

use loom::sync::atomic::AtomicU8;
use loom::sync::atomic::Ordering::AcqRel;

#[derive(Debug)]
pub(crate) struct Membarrier(AtomicU8);

impl Membarrier {
    pub(crate) fn register() -> Option<Self> {
        Some(Self(AtomicU8::new(0)))
    }

    pub(crate) fn interruption_point(&self) {
        self.0.fetch_add(1, AcqRel);
    }

    pub(crate) fn fence_all_threads(&self) -> bool {
        self.0.fetch_add(1, AcqRel);
        true
    }
}
