//! Work that may block, and so is repeated on a thread of its own: reloading keys, and following the interface.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use super::hub::Hub;
use crate::{KeyError, Keyring};
use vcast_transport::{Change, Interface, InterfaceWatch, spawn_thread};

/// How often a file or a name is looked at again.
pub const PERIOD: Duration = Duration::from_secs(1);
/// A member that binds again well within the failure time-out keeps its place in the view.
const INTERFACE_PERIOD: Duration = Duration::from_millis(100);

/// A thread that repeats some work, and ends when this is dropped.
pub struct Task {
    _alive: SyncSender<()>,
}

/// Runs `work` at once, and then after each `pause`. A complaint is logged when it differs from the one before.
pub fn repeat(
    name: &str,
    pause: Duration,
    mut work: impl FnMut() -> Result<(), String> + Send + 'static,
) -> io::Result<Task> {
    let (alive, ended) = sync_channel(0);
    spawn_thread(name, move || {
        let mut before = Ok(());
        loop {
            let outcome = work();
            if let Err(complaint) = &outcome
                && outcome != before
            {
                tracing::warn!("{complaint}");
            }
            before = outcome;
            if ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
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
    repeat("vcast-keys", PERIOD, move || {
        let keys = load(&in_use).map_err(|error| format!("keeping the keys in use: {error}"))?;
        if keys != in_use {
            tracing::info!("the key file has changed; using its keys");
            in_use = keys.clone();
            hub.post(move |engine| engine.set_keys(keys));
        }
        Ok(())
    })
}

/// Tells the engine whenever the interface that `spec` chooses differs from the one `in_use`.
pub fn follow_interface(hub: Arc<Hub>, spec: Option<String>, mut in_use: Interface) -> io::Result<Task> {
    let mut watch = InterfaceWatch::open()?;
    // The interface may have changed before the watch began.
    let mut pending = Change::Other;
    repeat("vcast-interface", INTERFACE_PERIOD, move || {
        pending = pending.max(watch.look(in_use.index));
        if pending == Change::None {
            return Ok(());
        }
        let current = in_use
            .successor(spec.as_deref())
            .map_err(|_| format!("{} is down or has lost {}; waiting for an address", in_use.name, in_use.address))?;
        let was_removed = std::mem::replace(&mut pending, Change::None) == Change::Removed;
        if was_removed || current != in_use {
            in_use = current.clone();
            hub.post(move |engine| engine.follow_interface(current, was_removed));
        }
        Ok(())
    })
}
