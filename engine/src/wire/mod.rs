//! What travels in datagrams and lies in logs.
#![forbid(unsafe_code)]

pub mod burst;
pub mod channel_message;
pub mod chunk;
pub mod control;
pub(crate) mod default_name;
pub mod fragments;
pub mod frame;
pub mod gossip;
pub mod header;
pub mod ids;
mod replay;
pub(crate) mod seal;
pub mod sealer;
mod transmitters;
