//! The Rust API as users call it, on loopback.

mod membership;
mod messages;
mod refusals;
mod support;
mod waiting;
