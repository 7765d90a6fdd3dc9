//! Why a replica stops by itself.

use std::any::Any;
use std::io;

use crate::protocol::report::Reason;

/// What has stopped a replica, or a replay.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Halt {
    /// The machine panicked.
    #[error("the machine panicked at entry {index} ({message}); replay the journal up to there to find the cause")]
    Panicked {
        /// The entry that it was applying. For a save or a load, it is the last that had been applied.
        index: u64,
        /// What the panic said.
        message: String,
    },
    /// A majority of the voters agree with each other, and not with this replica.
    #[error(
        "by entry {index}, this replica's machine had diverged from those of a majority; make it deterministic, put any change of behaviour behind a version, and start this replica with an empty directory"
    )]
    Diverged {
        /// They differed at this entry or before it.
        index: u64,
    },
    /// The service has moved on to a later version of the application.
    #[error("the service runs version {required} of the application, and this replica has version {own}; upgrade it")]
    Outdated {
        /// This replica's version.
        own: u32,
        /// The service's.
        required: u32,
    },
    /// The group has gone on without this replica: it was evicted, or was away for so long that it has been forgotten.
    #[error("this replica is out of its group: {0}")]
    Excluded(Reason),
    /// A snapshot could not be written.
    #[error("cannot save a snapshot at entry {index}: {cause}; check the disk, and the machine's save")]
    Save {
        /// The last entry that it was to include.
        index: u64,
        /// Why.
        cause: io::Error,
    },
    /// A snapshot could not be read.
    #[error("cannot load a snapshot: {0}; check that the machine's load reads what its save wrote")]
    Load(io::Error),
    /// Entries are missing, and no snapshot stands for them.
    #[error(
        "the journal goes on at entry {next}, and no snapshot covers those after {applied}; start from a copy that has them"
    )]
    Gap {
        /// The last entry that has been applied.
        applied: u64,
        /// The next that the journal has.
        next: u64,
    },
    /// An entry was written by a later release of vcast.
    #[error("entry {index} is of a kind that this release of vcast does not know; upgrade it")]
    UnknownEntry {
        /// Its index.
        index: u64,
    },
}

impl Halt {
    pub(crate) fn panicked(index: u64, panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Self::Panicked { index, message: text.unwrap_or("no message").to_owned() }
    }

    /// Runs a part of the machine other than `apply`, when `index` is the last entry that has been applied.
    pub(crate) fn catch<T>(index: u64, work: impl FnOnce() -> T) -> Result<T, Self> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| Self::panicked(index, &*panic))
    }
}
