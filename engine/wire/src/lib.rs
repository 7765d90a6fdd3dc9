//! The wire format of vcast: what travels in datagrams and lies in logs, and the keys that seal it.
//!
//! This crate is internal to vcast, and may change in any release.
#![forbid(unsafe_code)]

pub mod burst;
pub mod channel_message;
pub mod chunk;
pub mod control;
pub mod default_name;
mod form;
pub mod fragments;
pub mod frame;
pub mod gossip;
pub mod header;
pub mod ids;
pub mod inquiry;
pub mod journal;
pub mod key;
pub mod record;
mod replay;
pub mod runs;
mod seal;
pub mod sealer;
pub mod session;
pub mod text_file;
mod transmitters;
