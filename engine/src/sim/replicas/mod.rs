//! Replicas of a machine and their clients, in the simulator. [`Cluster`] is public, as the test kit.

mod auditor;
#[cfg(test)]
pub mod chaos;
mod client;
mod cluster;
mod failure;
mod faults;
#[cfg(test)]
mod ledger;
mod plan;
mod replica;
#[cfg(test)]
mod stories;
mod workload;

pub use cluster::{Client, Cluster, Pending};
pub use failure::Failure;
#[cfg(test)]
pub use ledger::Ledger;
