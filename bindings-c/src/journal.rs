//! `vcast_journal`, and what only the members of a journaled group can do.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::time::Duration;

use vcast::{Founders, Journaled};

use crate::error::{Cause, Result, vcast_result};
use crate::group::vcast_group;
use crate::node::vcast_node;
use crate::panic::{free, guard};
use crate::pointer::{self, required};
use crate::state::vcast_state_writer;
use crate::values::unknown;

/// How a node takes part in a journaled group, as in docs/journal.md. For one thread at a time.
pub struct vcast_journal {
    pub(crate) how: Journaled,
    pub(crate) snapshot_bytes: Option<u64>,
}

/// An option of a `vcast_journal`. The value 0 changes nothing.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_journal_option {
    /// The index of the entry to start at, in place of the oldest that is retained.
    VCAST_JOURNAL_FROM = 0,
    /// With 1, starts with the newest snapshot, in VCAST_EVENT_STATE.
    VCAST_JOURNAL_STATE = 1,
    /// With 1, is handed views but no messages.
    VCAST_JOURNAL_SEND_ONLY = 2,
    /// With 1, founds nothing, and takes a vote only when it is added as a voter.
    VCAST_JOURNAL_STANDBY = 3,
    /// The version of this member's application.
    VCAST_JOURNAL_VERSION = 4,
    /// Deletes this member's oldest entries once the newer ones take this many bytes.
    VCAST_JOURNAL_RETAIN_BYTES = 5,
    /// Deletes this member's entries once they are this many nanoseconds old.
    VCAST_JOURNAL_RETAIN_NS = 6,
    /// For a replica: the nanoseconds for which a client may be silent before its session is closed.
    VCAST_JOURNAL_SESSION_TIMEOUT_NS = 7,
    /// For a replica: by how many bytes the journal grows before a snapshot is due.
    VCAST_JOURNAL_SNAPSHOT_BYTES = 8,
}

impl vcast_journal {
    fn set(&mut self, number: u32, value: u64) -> Result {
        use vcast_journal_option::*;
        const OPTIONS: [vcast_journal_option; 9] = [
            VCAST_JOURNAL_FROM,
            VCAST_JOURNAL_STATE,
            VCAST_JOURNAL_SEND_ONLY,
            VCAST_JOURNAL_STANDBY,
            VCAST_JOURNAL_VERSION,
            VCAST_JOURNAL_RETAIN_BYTES,
            VCAST_JOURNAL_RETAIN_NS,
            VCAST_JOURNAL_SESSION_TIMEOUT_NS,
            VCAST_JOURNAL_SNAPSHOT_BYTES,
        ];
        let option = OPTIONS.get(number as usize).ok_or_else(|| unknown("vcast_journal_option", number))?;
        if value == 0 {
            return Ok(());
        }
        let how = self.how.clone();
        self.how = match option {
            VCAST_JOURNAL_FROM => how.from(value),
            VCAST_JOURNAL_STATE => how.with_state(),
            VCAST_JOURNAL_SEND_ONLY => how.send_only(),
            VCAST_JOURNAL_STANDBY => how.standby(),
            VCAST_JOURNAL_VERSION => {
                let too_large = |_| Cause::Argument(format!("the version {value} has more than 32 bits"));
                how.version(u32::try_from(value).map_err(too_large)?)
            }
            VCAST_JOURNAL_RETAIN_BYTES => how.retain_bytes(value),
            VCAST_JOURNAL_RETAIN_NS => how.retain_for(Duration::from_nanos(value)),
            VCAST_JOURNAL_SESSION_TIMEOUT_NS => how.session_timeout(Duration::from_nanos(value)),
            VCAST_JOURNAL_SNAPSHOT_BYTES => {
                self.snapshot_bytes = Some(value);
                how
            }
        };
        Ok(())
    }
}

/// Describes a journal whose first voters are `founders` processes. This member's copy will lie in `directory`, which
/// is created if need be. If that is NULL it is kept in memory, and lasts while a majority of the voters stay up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_journal_new(
    directory: *const c_char,
    founders: u32,
    journal: Option<&mut MaybeUninit<Box<vcast_journal>>>,
) -> vcast_result {
    guard(|| {
        let founders = Founders(founders as usize);
        let how = if directory.is_null() {
            founders.journal_in_memory()
        } else {
            // SAFETY: the caller passes NULL or a C string.
            let path = unsafe { pointer::path(directory, "directory") }?;
            if path.as_os_str().is_empty() {
                return Err(Cause::Argument("the journal's directory is empty text; name one".into()).into());
            }
            founders.journal(path)
        };
        required(journal, "journal")?.write(Box::new(vcast_journal { how, snapshot_bytes: None }));
        Ok(())
    })
}

/// Sets a `vcast_journal_option`.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_journal_set(journal: Option<&mut vcast_journal>, option: u32, value: u64) -> vcast_result {
    guard(|| required(journal, "journal")?.set(option, value))
}

/// Frees the description. Groups and replicas that were started with it have their own copy.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_journal_free(journal: Option<Box<vcast_journal>>) {
    free(journal);
}

/// Like vcast_node_join(), for a journaled group. A message is delivered, with its index, once a majority of the voters
/// have synced it. It gives VCAST_ERROR_JOURNAL if the directory cannot be used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_node_join_journal(
    node: Option<&vcast_node>,
    name: *const c_char,
    journal: Option<&vcast_journal>,
    group: Option<&mut MaybeUninit<Box<vcast_group>>>,
) -> vcast_result {
    guard(|| {
        let (node, journal, group) = (vcast_node::get(node)?, required(journal, "journal")?, required(group, "group")?);
        // SAFETY: the caller passes NULL or a C string.
        let name = unsafe { pointer::text(name, "name") }?;
        group.write(Box::new(vcast_group::new(node.join(name, journal.how.clone())?)));
        Ok(())
    })
}

/// Starts to store the application's state, which includes the entries up to `index`, with this member's journal.
///
/// Writes to this writer wait for the disk, whatever their time-out, and so does the finish, which makes the snapshot
/// durable. Two snapshots are kept, and the entries before the older one are deleted.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_save_snapshot(
    group: Option<&mut vcast_group>,
    index: u64,
    writer: Option<&mut MaybeUninit<Box<vcast_state_writer>>>,
) -> vcast_result {
    guard(|| {
        let (group, writer) = (vcast_group::get(group)?, required(writer, "writer")?);
        writer.write(Box::new(vcast_state_writer::of_snapshot(group.save_snapshot(index)?)));
        Ok(())
    })
}

/// Says that the application keeps its own state durably up to `index`, so that this member may delete those entries.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_group_release(group: Option<&mut vcast_group>, index: u64) -> vcast_result {
    guard(|| Ok(vcast_group::get(group)?.release(index)?))
}

/// Asks that the member with `name` become a further voter, once it has caught up. A view tells when it has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_group_add_voter(group: Option<&mut vcast_group>, name: *const c_char) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    guard(|| Ok(vcast_group::get(group)?.add_voter(unsafe { pointer::text(name, "name") }?)?))
}

/// Asks that the voter with `name` lose its vote, whether or not it is running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_group_remove_voter(
    group: Option<&mut vcast_group>,
    name: *const c_char,
) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    guard(|| Ok(vcast_group::get(group)?.remove_voter(unsafe { pointer::text(name, "name") }?)?))
}
