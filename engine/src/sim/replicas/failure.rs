//! What a simulated cluster reports.

use std::fmt;

use crate::protocol::replica::Halt;
use crate::protocol::report::{Fate, NoReply};

/// Why a step of a [`Cluster`](super::Cluster) has failed. Its `Debug` form is its message, since that is what a test prints.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// Copies of the machine did different things with the same inputs.
    #[error(
        "the machine is not deterministic: given the same inputs, its replies, pushes, publications or timers differed at entry {index}; look for a clock, random numbers, shared state, or the order of a HashMap"
    )]
    NotDeterministic {
        /// The last entry of the batch in which they first differed.
        index: u64,
    },
    /// A machine that was saved and loaded did something else than one that was not.
    #[error(
        "a snapshot does not restore the machine: after save and load, it behaved otherwise at entry {index}; look for state that one of them leaves out"
    )]
    BadSnapshot {
        /// The last entry that had been applied when they differed.
        index: u64,
    },
    /// A replica has stopped by itself.
    #[error(transparent)]
    Halted(#[from] Halt),
    /// The machine or the test has asked for something that cannot be done.
    #[error("{0}")]
    Misuse(String),
    /// A command or query has no reply, and will have none. Unlike the others, this one leaves the cluster usable.
    #[error("the call {fate}, and has no reply: {cause}")]
    NoReply {
        /// What became of it.
        fate: Fate,
        /// Why it has no reply.
        cause: NoReply,
    },
    /// What was waited for did not come. The cluster stays usable after this one too.
    #[error(
        "waited in vain until {0}; a majority of the replicas must be running, and reach each other and the client"
    )]
    TimedOut(String),
    /// The library has failed.
    #[error("vcast has failed, so please report this with the seed: {0}")]
    Internal(String),
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
