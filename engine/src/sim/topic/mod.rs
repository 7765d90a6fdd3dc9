//! The workload of one topic, which is light enough for thousands of nodes.
//!
//! Every message and gap is checked as it is handed over. `vcast-bench topic` runs the experiments.

mod experiments;
mod judge;
mod paths;
#[cfg(test)]
mod tests;
mod workload;
mod world;

pub use experiments::{Load, Reach, Scale, publisher_dies, scale};
pub use judge::Violation;
pub use paths::{Delivery, Stream, ThinLink, long_path, thin_link, thin_replay};
