//! Work that may block, and so is repeated on a thread of its own, such as reloading keys.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use super::hub::Hub;
use crate::{KeyError, Keyring};

const PERIOD: Duration = Duration::from_secs(1);

/// A thread that repeats some work, and ends when this is dropped.
pub struct Task {
    _alive: SyncSender<()>,
}

/// Runs `work` at once, and then after each pause. A complaint is logged when it differs from the one before.
pub fn repeat(name: &str, mut work: impl FnMut() -> Result<(), String> + Send + 'static) -> io::Result<Task> {
    let (alive, ended) = sync_channel(0);
    super::core::spawn(name, move || {
        let mut before = Ok(());
        loop {
            let outcome = work();
            if let Err(complaint) = &outcome
                && outcome != before
            {
                tracing::warn!("{complaint}");
            }
            before = outcome;
            if ended.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    })?;
    Ok(Task { _alive: alive })
}

/// Gives the engine the keys from `load` whenever they differ from those `in_use`.
pub fn reload_keys(
    hub: Arc<Hub>,
    mut in_use: Keyring,
    load: impl Fn(&Keyring) -> Result<Keyring, KeyError> + Send + 'static,
) -> io::Result<Task> {
    repeat("vcast-keys", move || {
        let keys = load(&in_use).map_err(|error| format!("keeping the keys in use: {error}"))?;
        if keys != in_use {
            tracing::info!("the key file has changed; using its keys");
            in_use = keys.clone();
            hub.post(move |engine| engine.set_keys(keys));
        }
        Ok(())
    })
}
