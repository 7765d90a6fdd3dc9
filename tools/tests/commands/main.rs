//! The `vcast` command, as real processes on loopback and on test hosts.

mod cat;
mod check;
mod demo;
mod hosts;
mod refusals;
mod support;
mod topics;
