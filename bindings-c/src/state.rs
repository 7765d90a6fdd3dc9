//! `vcast_state_writer`.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use vcast::StateWriter;

use crate::error::{Cause, Result, vcast_result};
use crate::fork::Local;
use crate::panic::{free, guard};
use crate::pointer::{self, required};
use crate::values::timeout;

/// Streams the group's state to a joiner, which pulls it as fast as it can read. For one thread at a time.
///
/// Take a snapshot before applying the next event. Writing waits for the joiner, so hand a large state to another
/// thread, or write with a time-out of 0 between events.
pub struct vcast_state_writer(Local<Option<StateWriter>>);

const FINISHED: Cause = Cause::State("the state is already finished; free the writer");

impl vcast_state_writer {
    pub(crate) fn new(writer: StateWriter) -> Self {
        Self(Local::new(Some(writer)))
    }

    fn get(handle: Option<&mut Self>) -> Result<&mut Option<StateWriter>> {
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
        required(written, "written")?.write(writer.write_wait(bytes, timeout(timeout_ns))?);
        Ok(())
    })
}

/// Marks the end of the state. It never waits, and the writer must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_state_writer_finish(writer: Option<&mut vcast_state_writer>) -> vcast_result {
    guard(|| Ok(vcast_state_writer::get(writer)?.take().map(StateWriter::finish).ok_or(FINISHED)?))
}

/// Frees the handle. If the state was not finished, the joiner is excluded and tries again.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_state_writer_free(writer: Option<Box<vcast_state_writer>>) {
    free(writer);
}
