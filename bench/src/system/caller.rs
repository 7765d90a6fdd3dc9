//! vcast, through its C ABI. `caller.c` sends, receives, writes and checks; this only tells it when.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, null_mut};
use std::time::Duration;

use anyhow::{Result, bail};
use vcast_c::vcast_config;

use super::vcast::{RETAINED, batches_per_turn, config};
use super::{Shape, System, messages_per_turn};
use crate::control::{Assignment, Traffic};
use crate::load::FOUNDING;
use crate::load::payload::Sizes;
use crate::member::Tally;
use crate::options::Mode;

#[repr(C)]
pub struct Caller {
    handles: [*mut c_void; 4],
    scratch: *mut u8,
    own: usize,
    sizes: Sizes,
    order: u32,
    batches: usize,
    turn: usize,
    sending: u32,
}

#[repr(C)]
struct CTally {
    delivered: *mut u64,
    corrupt: u64,
    order_hash: u64,
    time_delivery: Option<extern "C" fn(&mut Tally, usize, u64)>,
    context: *mut c_void,
}

/// NULL, or a C string that lasts until the next call.
#[repr(transparent)]
pub struct Outcome(*const c_char);

impl Outcome {
    pub fn check(self) -> Result<()> {
        if !self.0.is_null() {
            // SAFETY: the callers in C return only C strings, and have not been called since.
            bail!("the C caller stopped: {}", unsafe { CStr::from_ptr(self.0) }.to_string_lossy());
        }
        Ok(())
    }
}

/// A member's directory as a C string.
pub fn c_directory(directory: Option<&Path>) -> Result<Option<CString>> {
    Ok(directory.map(|path| CString::new(path.as_os_str().as_bytes())).transpose()?)
}

unsafe extern "C" {
    fn caller_journal(caller: &mut Caller, directory: *const c_char, members: u32, retained: u64) -> Outcome;
    fn caller_open(caller: &mut Caller, config: *const c_void, inline: bool, members: u32, seconds: i64) -> Outcome;
    fn caller_send(caller: &Caller, first: u64, count: u64, sent: &mut u64) -> Outcome;
    fn caller_receive(caller: &Caller, timeout_ns: i64, tally: &mut CTally) -> Outcome;
    fn caller_counter(caller: &Caller, name: *const c_char) -> u64;
    fn caller_close(caller: &mut Caller);
}

impl Caller {
    /// Returns in the founding view.
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let (options, config) = (&assignment.options, vcast_config::from(config(assignment)?));
        // `OrderName` lists the orders as `vcast_order` does.
        let order = options.order as u32;
        let mut caller = Self {
            handles: [null_mut(); 4],
            scratch: null_mut(),
            own: assignment.index,
            sizes: options.sizes(),
            turn: messages_per_turn(options.sizes()),
            order,
            sending: options.send as u32,
            batches: batches_per_turn(assignment),
        };
        let (inline, members) = (options.mode == Mode::Inline, options.members() as u32);
        if options.journal.is_some() {
            let directory = c_directory(assignment.directory.as_deref())?;
            let directory = directory.as_ref().map_or(ptr::null(), |path| path.as_ptr());
            // SAFETY: the directory is NULL or a C string.
            unsafe { caller_journal(&mut caller, directory, members, RETAINED) }.check()?;
        }
        // SAFETY: the pointer is to a `vcast_config`.
        unsafe { caller_open(&mut caller, ptr::from_ref(&config).cast(), inline, members, FOUNDING.as_secs() as i64) }
            .check()?;
        Ok(caller)
    }
}

extern "C" fn time_delivery(tally: &mut Tally, sender: usize, number: u64) {
    tally.time_delivery(sender, number);
}

impl System for Caller {
    fn shape(&self) -> Shape {
        Shape::whole_messages(self.sizes)
    }

    fn send(&mut self, numbers: Range<u64>, _: &mut Tally) -> Result<u64> {
        let count = (numbers.end - numbers.start).min(self.turn as u64);
        let mut sent = 0;
        // SAFETY: the handles are open.
        unsafe { caller_send(self, numbers.start, count, &mut sent) }.check()?;
        Ok(sent)
    }

    fn receive(&mut self, timeout: Duration, tally: &mut Tally) -> Result<()> {
        let mut shared = CTally {
            delivered: tally.delivered.as_mut_ptr(),
            corrupt: tally.corrupt,
            order_hash: tally.order_hash,
            time_delivery: tally.schedule.rate.and(Some(time_delivery)),
            context: ptr::from_mut(tally).cast(),
        };
        // SAFETY: the handles are open. `delivered` has an entry for each member of the founding view, and nobody
        // else can join. `time_delivery` does not touch it.
        let outcome = unsafe { caller_receive(self, timeout.as_nanos() as i64, &mut shared) };
        (tally.corrupt, tally.order_hash) = (shared.corrupt, shared.order_hash);
        outcome.check()
    }

    fn traffic(&self) -> Option<Traffic> {
        Some(Traffic::new(|name| {
            let name = CString::new(name).expect("no counter's name has a NUL");
            // SAFETY: the handles are open, and the name is a C string.
            unsafe { caller_counter(self, name.as_ptr()) }
        }))
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        // SAFETY: each handle is NULL or open, and is not used again.
        unsafe { caller_close(self) }
    }
}
