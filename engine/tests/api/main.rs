//! The Rust API as users call it, on loopback.

#[cfg(feature = "tokio")]
mod asynchronous;
mod membership;
mod messages;
mod refusals;
mod support;
mod topics;
mod waiting;
