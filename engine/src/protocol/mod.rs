//! The protocol. It has no sockets, clocks or threads: time and randomness are arguments.
//!
//! A [`Participant`] runs on the engine's thread, and its two halves in [`app`] on the
//! application's. They share the rings of the logs, and a queue of notices runs between them.
#![forbid(unsafe_code)]

pub mod app;
pub mod audit;
pub mod calls;
mod context;
pub mod counters;
mod guest;
mod line;
pub mod link;
mod membership;
mod merger;
pub mod notice;
mod participant;
mod path;
pub mod report;
mod rings;
mod role;
pub mod roster;
pub mod seeds;
mod sent;
mod session;
pub mod settings;
pub mod snapshot;
mod stream;
pub mod time;
pub mod topic;

pub use context::Wakes;
pub use guest::Guest;
pub use participant::Participant;
pub use role::Role;
