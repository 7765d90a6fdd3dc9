//! Hands the library's `tracing` events to a C function or a descriptor.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Debug;
use std::sync::{OnceLock, PoisonError, RwLock};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::error::{Cause, vcast_result};
use crate::panic::guard;
use crate::pointer::{self, c_string};
use crate::values::unknown;

/// How much a line of the log matters.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum vcast_log_level {
    /// Something failed.
    VCAST_LOG_ERROR = 1,
    /// An operator should act.
    VCAST_LOG_WARNING = 2,
    /// What was chosen, and what changed.
    VCAST_LOG_INFO = 3,
    /// Details for vcast's developers.
    VCAST_LOG_DEBUG = 4,
}

/// Takes a line of the log, which is valid only during the call.
///
/// It is called on any thread, the engine's included, and on several at once. It must not block, call vcast, throw
/// or longjmp.
pub type vcast_log_callback =
    Option<unsafe extern "C" fn(context: *mut c_void, level: vcast_log_level, line: *const c_char)>;

struct Sink {
    callback: vcast_log_callback,
    /// The address of the caller's context, which it has agreed to share among threads.
    context: usize,
    max_level: u32,
}

/// Read-locked during each call, so that a callback that has been replaced is no longer running.
static SINK: RwLock<Sink> = RwLock::new(Sink { callback: None, context: 0, max_level: 0 });

struct Forwarder;

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::DEBUG
    }

    fn event(&self, event: &Event<'_>) {
        let level = match *event.metadata().level() {
            Level::ERROR => vcast_log_level::VCAST_LOG_ERROR,
            Level::WARN => vcast_log_level::VCAST_LOG_WARNING,
            Level::INFO => vcast_log_level::VCAST_LOG_INFO,
            _ => vcast_log_level::VCAST_LOG_DEBUG,
        };
        let sink = SINK.read().unwrap_or_else(PoisonError::into_inner);
        let Some(callback) = sink.callback.filter(|_| level as u32 <= sink.max_level) else {
            return;
        };
        let mut words = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            words.push(if field.name() == "message" { format!("{value:?}") } else { format!("{field}={value:?}") });
        });
        let line = c_string(words.join(" "));
        // SAFETY: whoever set the callback vouched for it and its context until it is replaced, which the lock delays.
        unsafe { callback(std::ptr::with_exposed_provenance_mut(sink.context), level, line.as_ptr()) };
    }

    // No span is enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Sends the lines of all nodes, up to the `vcast_log_level` `max_level`, to `callback`. Without one, vcast is silent.
///
/// `callback` and `context` may be NULL. When this returns, the callback before it has finished and is not called again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_set_log(
    callback: vcast_log_callback,
    context: *mut c_void,
    max_level: u32,
) -> vcast_result {
    static SUBSCRIBED: OnceLock<bool> = OnceLock::new();
    guard(|| {
        let levels = vcast_log_level::VCAST_LOG_ERROR as u32..=vcast_log_level::VCAST_LOG_DEBUG as u32;
        if !levels.contains(&max_level) {
            return Err(unknown("vcast_log_level", max_level));
        }
        if !SUBSCRIBED.get_or_init(|| tracing::subscriber::set_global_default(Forwarder).is_ok()) {
            return Err(Cause::State("this program's own tracing subscriber gets vcast's log; read it there").into());
        }
        let sink = Sink { callback, context: context.expose_provenance(), max_level };
        *SINK.write().unwrap_or_else(PoisonError::into_inner) = sink;
        Ok(())
    })
}

/// Like vcast_set_log(), but each line is one write() to `fd`, and starts with "error: ", "warning: ", "info: " or
/// "debug: ". It suits runtimes in which a callback may have to wait.
///
/// The engine's thread writes too, so make a pipe or socket non-blocking; a line that does not fit is then dropped.
/// Keep `fd` open until the log is set again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_set_log_fd(fd: c_int, max_level: u32) -> vcast_result {
    unsafe extern "C" fn write(fd: *mut c_void, level: vcast_log_level, line: *const c_char) {
        let label = ["error", "warning", "info", "debug"][level as usize - 1];
        // SAFETY: `Forwarder` passes a C string.
        let line = format!("{label}: {}\n", unsafe { CStr::from_ptr(line) }.to_string_lossy());
        // SAFETY: the bytes are live, and the caller has lent the descriptor.
        unsafe { libc::write(fd.addr() as c_int, line.as_ptr().cast(), line.len()) };
    }
    let Ok(fd) = usize::try_from(fd) else {
        return guard(|| Err(Cause::Argument(format!("{fd} is not a descriptor; pass an open one")).into()));
    };
    // SAFETY: `write` may run on any thread, and takes its context as a number.
    unsafe { vcast_set_log(Some(write), std::ptr::without_provenance_mut(fd), max_level) }
}

/// Adds a warning to the log, such as why a machine failed a query. The log's callback must not call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_log_warning(line: *const c_char) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or a C string.
        let line = unsafe { pointer::path(line, "line") }?;
        tracing::warn!("{}", line.display());
        Ok(())
    })
}
