//! The layout of the files, and the reading of them. docs/journal-files.md describes it.

pub mod block;
pub mod contents;
pub mod directory;
pub mod names;
pub mod scan;
pub mod segment;
pub mod snapshot;
pub mod vote;
