//! A journal's records, which are the same at every member, and the files in which one member keeps them.
//!
//! This crate is internal to vcast, and may change in any release. What it writes to disk may not.
#![forbid(unsafe_code)]

pub mod job;
pub mod record;
pub mod summary;
