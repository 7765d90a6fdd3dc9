//! vcast's C ABI. The doc comments here become `include/vcast.h`, and `docs/c.md` has the conventions.
//!
//! Where C passes a pointer to one object, the parameter is an `Option` of a reference or a box, which has
//! the same ABI and makes the check for NULL unavoidable. Every other cast is in `pointer`.

#![allow(non_camel_case_types, reason = "types have the names that C sees")]

mod batch;
mod call;
mod config;
mod counters;
mod error;
mod error_text;
mod event;
mod events;
mod fork;
mod group;
mod journal;
mod log;
mod machine;
mod membership;
mod node;
mod output;
mod panic;
mod pending;
mod pointer;
mod reader;
mod reasons;
mod replica;
mod service;
mod session;
mod state;
mod topic;
mod values;
mod view;

pub use config::vcast_config;

/// The library's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
