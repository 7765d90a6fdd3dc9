//! `vcast_state_writer`.

use std::ffi::c_void;
use std::io::Write;
use std::mem::MaybeUninit;

use vcast::{SnapshotWriter, StateWriter};

use crate::error::{Cause, Result, vcast_result};
use crate::fork::Local;
use crate::panic::{free, guard};
use crate::pointer::{self, required};
use crate::values::timeout;

/// Streams the group's state to a joiner, which pulls it as fast as it can read, or to a journal's snapshot. For one
/// thread at a time.
///
/// Take a snapshot before applying the next event. Writing waits for the joiner, so hand a large state to another
/// thread, or write with a time-out of 0 between events.
pub struct vcast_state_writer(Local<Option<Target>>);

enum Target {
    Joiner(StateWriter),
    Snapshot(Box<SnapshotWriter>),
}

const FINISHED: Cause = Cause::State("the state is already finished; free the writer");

impl vcast_state_writer {
    pub(crate) fn new(writer: StateWriter) -> Self {
        Self(Local::new(Some(Target::Joiner(writer))))
    }

    pub(crate) fn of_snapshot(writer: SnapshotWriter) -> Self {
        Self(Local::new(Some(Target::Snapshot(Box::new(writer)))))
    }

    fn get(handle: Option<&mut Self>) -> Result<&mut Option<Target>> {
        required(handle, "writer")?.0.get_mut()
    }
}

/// Writes the first `*written` of `len` bytes, or gives VCAST_ERROR_FULL if there is no room within the time-out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_state_writer_write(
    writer: Option<&mut vcast_state_writer>,
    data: *const c_void,
    len: usize,
    timeout_ns: i64,
    written: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    guard(|| {
        let writer = vcast_state_writer::get(writer)?.as_mut().ok_or(FINISHED)?;
        // SAFETY: the caller passes NULL or `len` bytes.
        let bytes = unsafe { pointer::slice(data.cast(), len, "data") }?;
        required(written, "written")?.write(match writer {
            Target::Joiner(writer) => writer.write_wait(bytes, timeout(timeout_ns))?,
            Target::Snapshot(writer) => writer.write(bytes).map_err(Cause::Snapshot)?,
        });
        Ok(())
    })
}

/// Marks the end of the state. It waits only for a snapshot's disk, and the writer must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_state_writer_finish(writer: Option<&mut vcast_state_writer>) -> vcast_result {
    guard(|| {
        match vcast_state_writer::get(writer)?.take().ok_or(FINISHED)? {
            Target::Joiner(writer) => writer.finish(),
            Target::Snapshot(writer) => writer.finish()?,
        }
        Ok(())
    })
}

/// Frees the handle. If the state was not finished, the joiner is excluded and tries again.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_state_writer_free(writer: Option<Box<vcast_state_writer>>) {
    free(writer);
}
