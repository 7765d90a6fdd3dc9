//! What each step of a message's path costs: `cargo bench -p vcast --bench hot_paths`.
//!
//! One thread plays all parts, so these figures leave out cache lines moving between cores. `vcast-bench` has those.
#![allow(missing_docs, reason = "criterion's macros define undocumented public functions")]

mod datagrams;
mod messages;
mod transports;

use criterion::{criterion_group, criterion_main};

criterion_group!(
    benches,
    messages::sending,
    messages::receiving,
    datagrams::checksums,
    datagrams::bursts,
    datagrams::runs,
    transports::bursts
);
criterion_main!(benches);
