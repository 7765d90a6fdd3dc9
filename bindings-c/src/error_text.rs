//! The texts of the process's latest errors, by the number that a failed call leaves in `errno`.
//!
//! Go, Java, Python and .NET can all capture `errno` as part of a foreign call, so the number reaches a task that
//! moves to another thread straight afterwards.

use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use vcast::Error;

use crate::error::Cause;

/// How many texts are kept.
const KEPT: usize = 4096;
/// The numbers start above the kernel's own, and start again after this many.
const FIRST_NUMBER: u32 = 4096;
const NUMBERS: u32 = 1 << 30;

struct Entry {
    number: c_int,
    text: String,
}

static ENTRIES: [Mutex<Entry>; KEPT] = [const { Mutex::new(Entry { number: 0, text: String::new() }) }; KEPT];
static RECORDED: AtomicU32 = AtomicU32::new(0);

/// Gives the error its number. The errors that a busy caller meets all the time have fixed ones, and take no entry.
pub(crate) fn record(cause: &Cause) -> c_int {
    match cause {
        Cause::Library(Error::Full) => libc::EAGAIN,
        Cause::Library(Error::TimedOut) => libc::ETIMEDOUT,
        Cause::Library(Error::Closed) => libc::EPIPE,
        _ => keep(cause.to_string()),
    }
}

fn keep(text: String) -> c_int {
    loop {
        let number = FIRST_NUMBER + RECORDED.fetch_add(1, Relaxed) % NUMBERS;
        // A locked entry is passed over, since in a forked child it stays locked for ever.
        if let Ok(mut entry) = ENTRIES[number as usize % KEPT].try_lock() {
            *entry = Entry { number: number as c_int, text };
            return entry.number;
        }
    }
}

fn find(number: c_int) -> String {
    match number {
        libc::EAGAIN => Error::Full.to_string(),
        libc::ETIMEDOUT => Error::TimedOut.to_string(),
        libc::EPIPE => Error::Closed.to_string(),
        _ => {
            let entry = ENTRIES[number as usize % KEPT].lock().unwrap_or_else(PoisonError::into_inner);
            if entry.number == number { entry.text.clone() } else { String::new() }
        }
    }
}

/// Like vcast_last_error(), on any thread: `number` is the errno that the failed call left.
///
/// It returns the text's length, and writes as much of it as fits in `capacity` bytes with a NUL. `text` may be NULL,
/// to ask only for the length. The texts of the process's latest 4,096 errors are kept, and any other is "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_error_text(number: c_int, text: *mut c_char, capacity: usize) -> usize {
    let found = find(number).replace('\0', "\u{fffd}");
    if !text.is_null() && capacity > 0 {
        let len = found.len().min(capacity - 1);
        // SAFETY: the caller passes room for `capacity` bytes, which is more than `len`.
        unsafe {
            text.copy_from_nonoverlapping(found.as_ptr().cast(), len);
            text.add(len).write(0);
        }
    }
    found.len()
}
