//! Sessions on the wire, at both ends.
//!
//! A [`SessionClient`] greets the replicas, and the leader challenges it. The client returns the challenge's cookie,
//! which starts a connection. Through that it sends runs of commands, which the leader's [`Sessions`] appends whole,
//! and is sent its output. A new leader starts a new connection, in which the commands go on from the position in
//! the journal and the output from the position that the client holds. So neither is lost or doubled.

mod client;
mod connection;
mod flow;
mod leading;
mod letters;
mod outputs;
mod queries;
mod replica;
mod request_log;
mod search;
mod served;
mod shares;

pub use client::SessionClient;
pub use replica::{DEFAULT_TIMEOUT, MAX_SESSIONS, MIN_TIMEOUT, Sessions};
