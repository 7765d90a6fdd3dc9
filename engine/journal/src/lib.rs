//! A journal's records, which are the same at every member, and the files in which one member keeps them.
//!
//! This crate is internal to vcast, and may change in any release. What it writes to disk may not.
#![forbid(unsafe_code)]

pub mod disk;
mod error;
mod format;
pub mod job;
pub mod offline;
pub mod record;
pub mod store;
pub mod summary;

pub use error::Error;

/// Locks `mutex`. No code here leaves what it guards half changed, so a panic elsewhere does not spoil it.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
