//! Starting threads, where the system may refuse one.

use std::thread::{Builder, JoinHandle};

use anyhow::{Result, anyhow};

/// Like [`std::thread::spawn`], but a refusal is an error and no panic.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    let started = Builder::new().spawn(work);
    started.map_err(|error| anyhow!("cannot start a thread ({error}); check the process's limits"))
}
