//! A machine that is a C function, and the `vcast_context` through which it acts.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::time::{Duration, SystemTime};

use vcast::{Context, Error, Input, Machine, SessionId};

use crate::error::{Cause, Result, vcast_result};
use crate::panic::guard;
use crate::pointer::{self, offer, required};
use crate::values::vcast_bytes;

/// What a machine is asked to do. Ignore kinds that you do not know.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_input_kind {
    /// A client's command. Answer it with vcast_context_reply(), or else its reply is empty.
    VCAST_INPUT_COMMAND = 1,
    /// A client subscribes to the feed. The reply is the snapshot that it starts from.
    VCAST_INPUT_SUBSCRIBED = 2,
    /// A client has opened a session.
    VCAST_INPUT_OPENED = 3,
    /// A session has ended, and never reopens.
    VCAST_INPUT_CLOSED = 4,
    /// A timer is due, and is no longer scheduled.
    VCAST_INPUT_TIMER = 5,
    /// Every voter now runs this version of the application, or a later one.
    VCAST_INPUT_VERSION = 6,
    /// A question, at the leader only. Change nothing, and answer with vcast_context_reply().
    VCAST_INPUT_QUERY = 7,
    /// Write the whole state with vcast_context_write(). Sessions and timers are saved by the library.
    VCAST_INPUT_SAVE = 8,
    /// Replace the state with what vcast_context_read() gives. If a read fails, keep the old state, and fail too.
    VCAST_INPUT_LOAD = 9,
}

/// One call of a machine. Fields that its kind does not use are zero, as are the last three in a query, save or load.
#[repr(C)]
pub struct vcast_input {
    /// What it is.
    pub kind: vcast_input_kind,
    /// COMMAND, SUBSCRIBED, OPENED and CLOSED: the session. No other session ever has its number.
    pub session: u64,
    /// COMMAND and QUERY: what was sent.
    pub bytes: vcast_bytes,
    /// TIMER: its id.
    pub timer: u64,
    /// The index of the entry.
    pub index: u64,
    /// Its time in microseconds of the Unix epoch, which is the same at every replica and never goes back.
    pub time_us: u64,
    /// The latest version that every voter runs, or 0.
    pub version: u32,
}

/// What a machine may do during one call. It is valid only during that call, on its thread.
pub struct vcast_context<'a>(Task<'a>);

enum Task<'a> {
    Apply(&'a mut Context),
    Query(&'a mut Vec<u8>),
    Save(&'a mut dyn Write),
    Load(&'a mut dyn Read),
}

/// A deterministic state machine. Every replica is given the same inputs in the same order, so what it does must follow
/// from those alone. It must not throw or longjmp.
///
/// It returns 0, or anything else to stop its replica with VCAST_ERROR_HALTED. That will stop every other replica at
/// the same entry, so answer a bad command with a reply that says so. For VCAST_INPUT_QUERY, anything but 0 fails only
/// that query, with VCAST_REASON_QUERY_FAILED.
pub type vcast_machine = Option<
    unsafe extern "C" fn(user: *mut c_void, context: *mut vcast_context<'_>, input: *const vcast_input) -> c_int,
>;

/// The caller lends its function for one step at a time.
#[derive(Default)]
pub(crate) struct Callback(Cell<Option<(vcast_machine, *mut c_void)>>);

// SAFETY: the pointer is used only during the call that lent it, on that call's thread.
unsafe impl Send for Callback {}

impl Callback {
    /// # Safety
    /// `machine` can be called with `user` until the next call of this.
    pub unsafe fn lend(&self, machine: vcast_machine, user: *mut c_void) -> Result {
        self.0.set(Some((Some(required(machine, "machine")?), user)));
        Ok(())
    }

    #[inline]
    fn call(&self, task: Task<'_>, input: &vcast_input) -> io::Result<()> {
        let Some((Some(machine), user)) = self.0.get() else { return Err(io::Error::other("there is no machine")) };
        // SAFETY: the caller of `lend` vouches for the function, and both pointers last for the call.
        match unsafe { machine(user, &mut vcast_context(task), input) } {
            0 => Ok(()),
            status => Err(io::Error::other(format!("it failed with status {status}"))),
        }
    }

    /// A panic halts the runner, or fails a query. This one is resumed, so that no hook prints it.
    #[inline]
    fn call_or_unwind(&self, task: Task<'_>, input: &vcast_input) {
        if let Err(error) = self.call(task, input) {
            std::panic::resume_unwind(Box::new(error.to_string()));
        }
    }
}

use vcast_input_kind::*;

fn blank(kind: vcast_input_kind, bytes: &[u8]) -> vcast_input {
    vcast_input { kind, session: 0, bytes: bytes.into(), timer: 0, index: 0, time_us: 0, version: 0 }
}

impl Machine for Callback {
    #[inline]
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        let of_session = |kind, session: SessionId, bytes| vcast_input { session: session.0, ..blank(kind, bytes) };
        let input = match input {
            Input::Command { session, bytes } => of_session(VCAST_INPUT_COMMAND, session, bytes),
            Input::Subscribed { session } => of_session(VCAST_INPUT_SUBSCRIBED, session, &[]),
            Input::Opened { session } => of_session(VCAST_INPUT_OPENED, session, &[]),
            Input::Closed { session } => of_session(VCAST_INPUT_CLOSED, session, &[]),
            Input::Timer { id } => vcast_input { timer: id, ..blank(VCAST_INPUT_TIMER, &[]) },
            Input::Version(_) => blank(VCAST_INPUT_VERSION, &[]),
            _ => return,
        };
        let time_us = cx.now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let input = vcast_input { index: cx.index(), time_us, version: cx.version(), ..input };
        self.call_or_unwind(Task::Apply(cx), &input);
    }

    fn query(&self, question: &[u8], reply: &mut Vec<u8>) {
        self.call_or_unwind(Task::Query(reply), &blank(VCAST_INPUT_QUERY, question));
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        self.call(Task::Save(to), &blank(VCAST_INPUT_SAVE, &[]))
    }

    fn load(_: &mut dyn Read) -> io::Result<Self> {
        Err(io::Error::other("a C machine is restored in place"))
    }

    fn restore(&mut self, from: &mut dyn Read) -> io::Result<()> {
        self.call(Task::Load(from), &blank(VCAST_INPUT_LOAD, &[]))
    }
}

#[inline]
fn applying<'a>(context: Option<&'a mut vcast_context<'_>>) -> Result<&'a mut Context> {
    match &mut required(context, "context")?.0 {
        Task::Apply(cx) => Ok(cx),
        _ => Err(Cause::State("a query, a save or a load cannot do that; do it while an input is applied").into()),
    }
}

/// Answers the current command, subscription or query. Reply once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_context_reply(
    context: Option<&mut vcast_context<'_>>,
    data: *const c_void,
    len: usize,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or `len` bytes.
        let bytes = unsafe { pointer::slice(data.cast(), len, "data") }?;
        match context {
            Some(vcast_context(Task::Query(reply))) => reply.extend_from_slice(bytes),
            other => applying(other)?.reply(bytes),
        }
        Ok(())
    })
}

/// Sends bytes to a session's client, in order with its replies. Nothing happens if the session has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_context_push(
    context: Option<&mut vcast_context<'_>>,
    session: u64,
    data: *const c_void,
    len: usize,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or `len` bytes.
        applying(context)?.push(SessionId(session), unsafe { pointer::slice(data.cast(), len, "data") }?);
        Ok(())
    })
}

/// Adds bytes to the service's feed. `sequence` may be NULL; it gets their number there, from 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_context_publish(
    context: Option<&mut vcast_context<'_>>,
    data: *const c_void,
    len: usize,
    sequence: Option<&mut MaybeUninit<u64>>,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or `len` bytes.
        offer(sequence, applying(context)?.publish(unsafe { pointer::slice(data.cast(), len, "data") }?));
        Ok(())
    })
}

/// Sets the timer `id`, in place of any that has that id. It fires once, at `time_us` or after.
/// This gives VCAST_ERROR_STATE if 4,000,000 are set already.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_context_schedule(
    context: Option<&mut vcast_context<'_>>,
    id: u64,
    time_us: u64,
) -> vcast_result {
    guard(|| {
        let at = SystemTime::UNIX_EPOCH + Duration::from_micros(time_us);
        let too_many = Cause::State("too many timers are set; cancel some, or let one stand for many deadlines");
        Ok(applying(context)?.schedule(id, at).map_err(|_| too_many)?)
    })
}

/// Cancels the timer `id`. `was_set` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_context_cancel(
    context: Option<&mut vcast_context<'_>>,
    id: u64,
    was_set: Option<&mut MaybeUninit<bool>>,
) -> vcast_result {
    guard(|| applying(context).map(|cx| offer(was_set, cx.cancel(id))))
}

/// Ends a session after the current input. Its client is told, and none of its later commands is applied.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_context_close(context: Option<&mut vcast_context<'_>>, session: u64) -> vcast_result {
    guard(|| applying(context).map(|cx| cx.close(SessionId(session))))
}

/// Writes all of `len` bytes of the state, during VCAST_INPUT_SAVE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_context_write(
    context: Option<&mut vcast_context<'_>>,
    data: *const c_void,
    len: usize,
) -> vcast_result {
    guard(|| {
        let Task::Save(to) = &mut required(context, "context")?.0 else {
            return Err(Cause::State("the state can be written only during a save").into());
        };
        // SAFETY: the caller passes NULL or `len` bytes.
        Ok(to.write_all(unsafe { pointer::slice(data.cast(), len, "data") }?).map_err(Cause::Snapshot)?)
    })
}

/// Reads the next `*len` bytes of the state, up to `capacity`, during VCAST_INPUT_LOAD. At its end that is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_context_read(
    context: Option<&mut vcast_context<'_>>,
    data: *mut c_void,
    capacity: usize,
    len: Option<&mut MaybeUninit<usize>>,
) -> vcast_result {
    guard(|| {
        let (Task::Load(from), len) = (&mut required(context, "context")?.0, required(len, "len")?) else {
            return Err(Cause::State("the state can be read only during a load").into());
        };
        // The room is cleared first, so a large one is not used whole for each small piece.
        let capacity = capacity.min(64 << 10);
        // SAFETY: the caller passes NULL or room for `capacity` bytes.
        let room = unsafe { pointer::room(data.cast::<u8>(), capacity, "data") }?;
        room.fill(MaybeUninit::new(0));
        // SAFETY: every byte has just been initialised.
        let room = unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), capacity) };
        match from.read(room) {
            Ok(read) => _ = len.write(read),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => return Err(Error::Cancelled.into()),
            Err(error) => return Err(Cause::Snapshot(error).into()),
        }
        Ok(())
    })
}
