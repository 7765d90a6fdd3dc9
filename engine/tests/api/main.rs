//! The Rust API as users call it, on loopback.

#[cfg(feature = "tokio")]
mod asynchronous;
mod calls;
mod closing;
mod groups;
mod handles;
mod inquiries;
mod journal;
mod journal_reader;
mod membership;
mod messages;
mod refusals;
mod replicas;
mod sessions;
mod stand_ins;
mod support;
mod topics;
mod transfers;
mod waiting;
