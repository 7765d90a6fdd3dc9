//! The `vcast` command, as real processes on loopback and on test hosts.

mod call;
mod cat;
mod check;
mod demo;
mod doctor;
mod dump;
mod environment;
mod help;
mod hosts;
mod journal;
mod limits;
mod members;
mod power_cuts;
mod refusals;
mod shared_memory;
mod support;
mod surroundings;
mod top;
mod topics;
mod tune;
mod users;
