//! Error codes, and each thread's latest message.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};

use vcast::{Error, InquiryError};

use crate::error_text;
use crate::pointer::c_string;

/// How a call ended. The numbers never change; treat one that you do not know as a failure.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum vcast_result {
    /// Success.
    VCAST_OK = 0,
    /// Back-pressure: nothing was sent, and a VCAST_EVENT_WRITABLE follows.
    VCAST_ERROR_FULL = 1,
    /// The time ran out.
    VCAST_ERROR_TIMED_OUT = 2,
    /// The group was left, or the node was closed.
    VCAST_ERROR_CLOSED = 3,
    /// The message is larger than half a ring.
    VCAST_ERROR_TOO_LARGE = 4,
    /// The member departed before the message was known to be stable. From a close: before they all were.
    VCAST_ERROR_IN_DOUBT = 5,
    /// The state transfer is off, because the joiner or this member departed.
    VCAST_ERROR_CANCELLED = 6,
    /// The node cannot be in one of its groups; see vcast_events_refusal(). Its other groups go on.
    VCAST_ERROR_REFUSED = 7,
    /// A required pointer was NULL.
    VCAST_ERROR_NULL = 8,
    /// An unknown enum value or flag, text that is not UTF-8, or a number out of range.
    VCAST_ERROR_ARGUMENT = 9,
    /// The call does not fit the handle's state, or this thread.
    VCAST_ERROR_STATE = 10,
    /// A bad setting, name or config file.
    VCAST_ERROR_CONFIG = 11,
    /// A key file is needed, or cannot be used.
    VCAST_ERROR_KEY = 12,
    /// The interface or its sockets cannot be used.
    VCAST_ERROR_TRANSPORT = 13,
    /// The system refused a thread, a descriptor or memory.
    VCAST_ERROR_SYSTEM = 14,
    /// The engine stopped on an error, and the node is out of its groups.
    VCAST_ERROR_FAILED = 15,
    /// The handle was made before a fork, and this is the child.
    VCAST_ERROR_FORKED = 16,
    /// A bug in vcast. Free the handle, and report the message.
    VCAST_ERROR_PANIC = 17,
    /// An error that has no code of its own.
    VCAST_ERROR_OTHER = 18,
    /// A journal's directory or a snapshot cannot be used, or is damaged.
    VCAST_ERROR_JOURNAL = 19,
    /// A replica or a replay has stopped, because of its machine or what the journal holds.
    VCAST_ERROR_HALTED = 20,
    /// The session has ended for another cause than a close, and never reopens. Nothing was sent.
    VCAST_ERROR_SESSION_ENDED = 21,
    /// The machine failed over a query. The session goes on.
    VCAST_ERROR_QUERY_FAILED = 22,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Library(#[from] Error),
    #[error("{0} is NULL; pass a valid pointer")]
    Null(&'static str),
    #[error("{0}")]
    Argument(String),
    #[error("{0}")]
    State(&'static str),
    #[error("this handle belongs to the process that forked this one; open a new node here")]
    Forked,
    #[error("cannot write or read a snapshot: {0}; check the disk")]
    Snapshot(std::io::Error),
    #[error("internal error ({0}); free the handle, and report this as a bug in vcast")]
    Panic(String),
}

impl Cause {
    fn code(&self) -> vcast_result {
        use vcast_result::*;
        match self {
            Self::Null(_) => VCAST_ERROR_NULL,
            Self::Argument(_) => VCAST_ERROR_ARGUMENT,
            Self::State(_) => VCAST_ERROR_STATE,
            Self::Forked => VCAST_ERROR_FORKED,
            Self::Snapshot(_) => VCAST_ERROR_JOURNAL,
            Self::Panic(_) => VCAST_ERROR_PANIC,
            Self::Library(error) => match error {
                Error::Full => VCAST_ERROR_FULL,
                Error::TimedOut => VCAST_ERROR_TIMED_OUT,
                Error::Closed => VCAST_ERROR_CLOSED,
                Error::TooLarge { .. } => VCAST_ERROR_TOO_LARGE,
                Error::InDoubt | Error::Undelivered { .. } => VCAST_ERROR_IN_DOUBT,
                Error::Cancelled => VCAST_ERROR_CANCELLED,
                Error::Refused { .. } => VCAST_ERROR_REFUSED,
                Error::Founders(_) | Error::SendOnly | Error::NameCollision(..) => VCAST_ERROR_ARGUMENT,
                Error::ForeignTicket | Error::ForeignToken => VCAST_ERROR_ARGUMENT,
                Error::AlreadyReplied | Error::CallEnded => VCAST_ERROR_STATE,
                Error::AlreadyJoined(_) | Error::NotBlocked | Error::EventsDropped | Error::NotInline => {
                    VCAST_ERROR_STATE
                }
                Error::Inquiry { cause, .. } => match cause {
                    InquiryError::NoAnswer | InquiryError::Unconfirmed => VCAST_ERROR_TIMED_OUT,
                    InquiryError::NoSuchMember { .. } => VCAST_ERROR_ARGUMENT,
                    _ => VCAST_ERROR_STATE,
                },
                Error::Config(_) | Error::CoreUnavailable { .. } | Error::UnreachablePeer { .. } => VCAST_ERROR_CONFIG,
                Error::Key(_) | Error::KeyRequired(_) => VCAST_ERROR_KEY,
                Error::NoJournal => VCAST_ERROR_STATE,
                Error::Journal(_) => VCAST_ERROR_JOURNAL,
                Error::Halted(_) => VCAST_ERROR_HALTED,
                Error::SessionEnded(cause) | Error::NoReply { cause, .. } => match cause {
                    vcast::NoReply::Closed => VCAST_ERROR_CLOSED,
                    vcast::NoReply::TooLarge => VCAST_ERROR_TOO_LARGE,
                    vcast::NoReply::QueryFailed => VCAST_ERROR_QUERY_FAILED,
                    _ => VCAST_ERROR_SESSION_ENDED,
                },
                Error::Transport(_) => VCAST_ERROR_TRANSPORT,
                Error::System(_) => VCAST_ERROR_SYSTEM,
                Error::Failed(_) => VCAST_ERROR_FAILED,
                _ => VCAST_ERROR_OTHER,
            },
        }
    }
}

/// A thread's latest error. Its cause is put into words only on request, because a busy caller meets `Full` and
/// `TimedOut` all the time.
#[derive(Default)]
struct LatestError {
    cause: Option<Cause>,
    text: CString,
}

thread_local! {
    static LATEST: RefCell<LatestError> = RefCell::default();
}

/// An error whose cause has been left for [`vcast_last_error`] and [`error_text::vcast_error_text`].
pub(crate) struct Failure {
    code: vcast_result,
    number: c_int,
}

impl Failure {
    /// Sets `errno`, so it must be the last thing that a call does.
    #[cold]
    pub fn report(self) -> vcast_result {
        // SAFETY: every thread has an `errno` for as long as it runs.
        unsafe { libc::__errno_location().write(self.number) };
        self.code
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl<E: Into<Cause>> From<E> for Failure {
    #[cold]
    #[inline(never)]
    fn from(cause: E) -> Self {
        let cause = cause.into();
        let failure = Self { code: cause.code(), number: error_text::record(&cause) };
        // A thread that is exiting may have lost its slot, and then gets only the code.
        LATEST.try_with(|latest| latest.borrow_mut().cause = Some(cause)).ok();
        failure
    }
}

/// The cause and remedy of this thread's latest error, or "" if it has had none. Never NULL.
///
/// The string is valid until this thread calls this again, or exits.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_last_error() -> *const c_char {
    let worded = LATEST.try_with(|latest| {
        let LatestError { cause, text } = &mut *latest.borrow_mut();
        if let Some(cause) = cause.take() {
            *text = c_string(cause);
        }
        text.as_ptr()
    });
    worded.unwrap_or(c"".as_ptr())
}
