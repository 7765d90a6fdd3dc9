//! Runs a user's state machine on a journal. All of this runs on the application's thread.
//!
//! The [`Runner`] turns committed records into the inputs of a [`Machine`], and keeps the state that is replicated with
//! it: sessions, their output, and timers. The [`Driver`] connects a runner to its engine.

mod context;
mod divergence;
mod driver;
mod halt;
mod machine;
mod member;
mod note;
mod offline;
mod runner;
mod snapshot;
#[cfg(test)]
mod tests;
mod timers;
mod turns;

pub use context::{Context, Limits, Misuse, SessionId, TooManyTimers};
pub use divergence::Divergence;
pub use driver::{Driver, Progress};
pub use halt::Halt;
pub use machine::{Input, Machine};
pub use member::{Member, Piece};
pub use offline::Offline;
pub use runner::Runner;
