//! The boundary between a node's engine and the application's threads: each exchange whose correctness rests on the
//! order of memory accesses. It knows nothing of the protocol, so that `tests/loom.rs` can explore it.
//!
//! This crate is internal to vcast, and may change in any release.
#![forbid(unsafe_code)]

mod claim_gate;
mod fence_queue;
mod liveness;
mod room;
mod signal;
mod vector_time;

pub use claim_gate::ClaimGate;
pub use fence_queue::FenceQueue;
pub use liveness::{Activations, Liveness};
pub use room::{Offer, Room};
pub use signal::{Signal, Waiter};
pub use vector_time::{Epoch, VectorTime};

#[cfg(loom)]
use loom::{hint, sync};
#[cfg(not(loom))]
use std::{hint, sync};

/// Locks `mutex`, even if a thread of the application has panicked while it held it.
pub fn lock<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
