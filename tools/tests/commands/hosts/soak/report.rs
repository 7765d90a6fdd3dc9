//! What the soak's processes tell the test, as lines of JSON.

use serde::{Deserialize, Serialize};

/// What a client learnt about an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The reply gave the list's new length.
    Length(usize),
    DoneWithoutReply,
    NotDone,
    Unknown,
    /// The session refused to send it.
    Refused,
}

/// Times are those of [`now`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "event")]
pub enum Report {
    /// A client has started a new session.
    Opened,
    /// A client's session has ended, and the client had not asked for that.
    Expired,
    /// A client is about to send an append. It says so first, since it may be killed at any time.
    Appending {
        value: u64,
        start: u64,
    },
    Appended {
        value: u64,
        end: u64,
        outcome: Outcome,
    },
    Read {
        start: u64,
        end: u64,
        len: usize,
        last: Option<u64>,
    },
    /// A replica has caught up since its start, or a client that was told to rest has had a last append and a last
    /// read answered.
    Ready,
    /// A replica saves a snapshot.
    Saved,
    /// A replica has read a snapshot.
    Loaded,
}

impl Report {
    pub fn print(self) {
        println!("{}", serde_json::to_string(&self).unwrap());
    }
}

/// The nanoseconds of a clock that all processes share, and that is never set.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the call.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) }, 0);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
