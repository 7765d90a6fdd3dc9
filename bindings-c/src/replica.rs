//! `vcast_replica`, and the replay of its journal.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use vcast::{Error, Replica, Stopper};

use crate::error::{Cause, Result, vcast_result};
use crate::fork::Local;
use crate::journal::vcast_journal;
use crate::machine::{Callback, vcast_machine};
use crate::node::vcast_node;
use crate::panic::{free, guard};
use crate::pointer::{self, offer, required};
use crate::values::timeout;

/// The longest that vcast_replica_run() leaves a request for a snapshot unseen.
const RUN_STEP: Duration = Duration::from_millis(100);

/// One replica of a machine. Any threads may share it, and one at a time may run it.
///
/// It needs nobody to read the node's events, and logs its warnings.
pub struct vcast_replica(Local<Shared>);

/// Only `running` is held for long, so that other threads and the machine itself can use the rest.
struct Shared {
    running: Mutex<Replica<Callback>>,
    stopper: Stopper,
    status: Mutex<vcast_replica_status>,
    wants_snapshot: AtomicBool,
}

/// How far a replica had come at the end of its latest step. This struct never grows.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct vcast_replica_status {
    /// The last entry that has been applied.
    pub index: u64,
    /// The last entry that its newest snapshot includes, or 0.
    pub snapshot_index: u64,
    /// An entry by which some replicas were found to differ, or 0. The log names them.
    pub diverged_at: u64,
    /// Whether it leads, and so serves the clients.
    pub leader: bool,
    /// Whether it has applied all that came before it joined. In a rolling restart, wait for that.
    pub caught_up: bool,
}

fn shared(handle: Option<&vcast_replica>) -> Result<&Shared> {
    required(handle, "replica")?.0.get()
}

impl Shared {
    /// Returns false once the replica has stopped.
    ///
    /// # Safety
    /// `machine` can be called with `user`.
    unsafe fn step(&self, machine: vcast_machine, user: *mut c_void, timeout: Duration) -> Result<bool> {
        let busy = Cause::State("the replica is running already; run it on one thread, and not from its own machine");
        let mut replica = self.running.try_lock().map_err(|_| busy)?;
        // SAFETY: the machine runs only in the step below, and the next step lends its own.
        unsafe { replica.machine().lend(machine, user) }?;
        if self.wants_snapshot.swap(false, Relaxed) {
            replica.request_snapshot();
        }
        let is_running = replica.step(timeout);
        *self.status.lock().unwrap_or_else(PoisonError::into_inner) = vcast_replica_status {
            index: replica.index(),
            snapshot_index: replica.snapshot_index().unwrap_or(0),
            diverged_at: replica.divergence().map_or(0, |divergence| divergence.index),
            leader: replica.is_leader(),
            caught_up: replica.is_caught_up(),
        };
        Ok(is_running?)
    }
}

/// Starts a replica, and returns at once. Its machine must be in its first state, and is brought up to date from the
/// newest snapshot and the journal as the replica runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_replicate(
    node: Option<&vcast_node>,
    name: *const c_char,
    journal: Option<&vcast_journal>,
    replica: Option<&mut MaybeUninit<Box<vcast_replica>>>,
) -> vcast_result {
    guard(|| {
        let (node, journal) = (vcast_node::get(node)?, required(journal, "journal")?);
        // SAFETY: the caller passes NULL or a C string.
        let (name, replica) = (unsafe { pointer::text(name, "name") }?, required(replica, "replica")?);
        let mut running = node.replicate(name, journal.how.clone(), Callback::default())?;
        if let Some(bytes) = journal.snapshot_bytes {
            running.snapshot_every(bytes);
        }
        replica.write(Box::new(vcast_replica(Local::new(Shared {
            stopper: running.stopper(),
            running: Mutex::new(running),
            status: Mutex::default(),
            wants_snapshot: AtomicBool::new(false),
        }))));
        Ok(())
    })
}

/// Runs `machine` on this thread until the replica is stopped, or its node is closed. `user` is passed on to it.
///
/// It gives VCAST_ERROR_HALTED if the machine fails or diverges, and VCAST_ERROR_REFUSED if the replica cannot be in
/// its group, or its disk fails. The replica has then left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_replica_run(
    replica: Option<&vcast_replica>,
    machine: vcast_machine,
    user: *mut c_void,
) -> vcast_result {
    guard(|| {
        let replica = shared(replica)?;
        // SAFETY: the caller passes a function that takes `user`.
        while unsafe { replica.step(machine, user, RUN_STEP) }? {}
        Ok(())
    })
}

/// Like vcast_replica_run(), but waits at most the time-out for work, and does one batch of it. Call it all the time.
/// It gives VCAST_ERROR_CLOSED once the replica has stopped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_replica_step(
    replica: Option<&vcast_replica>,
    machine: vcast_machine,
    user: *mut c_void,
    timeout_ns: i64,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes a function that takes `user`.
        let is_running = unsafe { shared(replica)?.step(machine, user, timeout(timeout_ns)) }?;
        if is_running { Ok(()) } else { Err(Error::Closed.into()) }
    })
}

/// Has the replica hand over if it leads, and leave its group. vcast_replica_run() then returns.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_replica_stop(replica: Option<&vcast_replica>) -> vcast_result {
    guard(|| shared(replica).map(|replica| replica.stopper.stop()))
}

/// Tells how far the replica has come.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_replica_get_status(
    replica: Option<&vcast_replica>,
    status: Option<&mut MaybeUninit<vcast_replica_status>>,
) -> vcast_result {
    guard(|| {
        required(status, "status")?.write(*shared(replica)?.status.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(())
    })
}

/// Has the replica save a snapshot at its next turn.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_replica_request_snapshot(replica: Option<&vcast_replica>) -> vcast_result {
    guard(|| shared(replica).map(|replica| replica.wants_snapshot.store(true, Relaxed)))
}

/// Like vcast_group_add_voter().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_replica_add_voter(replica: Option<&vcast_replica>, name: *const c_char) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    guard(|| Ok(shared(replica)?.stopper.change_voter(unsafe { pointer::text(name, "name") }?, true)?))
}

/// Like vcast_group_remove_voter().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_replica_remove_voter(
    replica: Option<&vcast_replica>,
    name: *const c_char,
) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    guard(|| Ok(shared(replica)?.stopper.change_voter(unsafe { pointer::text(name, "name") }?, false)?))
}

/// Like vcast_group_force(). The sessions of the old founding end.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_replica_force(replica: Option<&vcast_replica>) -> vcast_result {
    guard(|| Ok(shared(replica)?.stopper.force()?))
}

/// Frees the handle, which must not be running, and leaves the group. The replica keeps its vote.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_replica_free(replica: Option<Box<vcast_replica>>) {
    free(replica);
}

/// Applies the committed entries in a replica's directory to `machine`, offline, up to the index `until`.
///
/// `index` gets the last entry that was applied. `diverged_at` gets 0, or an entry by which the machine had not done
/// what a majority of the replicas did. Both may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_replay(
    directory: *const c_char,
    until: u64,
    machine: vcast_machine,
    user: *mut c_void,
    index: Option<&mut MaybeUninit<u64>>,
    diverged_at: Option<&mut MaybeUninit<u64>>,
) -> vcast_result {
    guard(|| {
        let callback = Callback::default();
        // SAFETY: the caller passes a function that takes `user`.
        unsafe { callback.lend(machine, user) }?;
        // SAFETY: the caller passes NULL or a C string.
        let replayed = vcast::replay(unsafe { pointer::path(directory, "directory") }?, callback, until)?;
        offer(index, replayed.index);
        offer(diverged_at, replayed.diverged_at.unwrap_or(0));
        Ok(())
    })
}
