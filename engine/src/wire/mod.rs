//! What travels in datagrams and lies in logs.
#![forbid(unsafe_code)]

pub mod envelope;
pub mod header;
mod replay;
pub(crate) mod seal;
mod transmitters;
