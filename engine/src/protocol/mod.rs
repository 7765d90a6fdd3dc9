//! The protocol. It has no sockets, clocks or threads: time and randomness are arguments.
//!
//! A [`Participant`] runs on the engine's thread, and its two halves in [`app`] on the
//! application's. They share the rings of the logs, and a queue of notices runs between them.
#![forbid(unsafe_code)]

pub mod app;
pub mod audit;
pub mod calls;
mod channel;
mod coalescer;
mod context;
pub mod counters;
pub mod cycle;
pub mod endpoint;
mod inquirer;
pub mod journal;
pub mod link;
mod log;
mod membership;
mod outsider;
mod participant;
mod path;
mod refusals;
pub mod replica;
pub mod report;
mod rings;
mod role;
pub mod roster;
pub mod seeds;
mod sent;
pub mod sessions;
pub mod settings;
pub mod status;
mod stream;
pub mod time;
pub mod topic;
mod view_state;

pub use app::{Wakes, notice};
pub use inquirer::{Errand, Inquirer, Outcome};
pub use outsider::{Outsider, Purpose};
pub use participant::Participant;
#[cfg(test)]
pub use role::MemberProgress;
pub use role::Role;
