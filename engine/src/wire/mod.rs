//! What travels in datagrams and lies in logs.
#![forbid(unsafe_code)]

pub mod burst;
pub mod chunk;
pub mod control;
pub(crate) mod default_name;
pub mod envelope;
pub mod fragments;
pub mod frame;
pub mod gossip;
pub mod header;
pub mod ids;
pub mod note;
mod replay;
pub(crate) mod seal;
mod transmitters;
