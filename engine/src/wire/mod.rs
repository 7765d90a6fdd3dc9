//! What travels in datagrams and lies in logs.
#![forbid(unsafe_code)]

pub mod header;
