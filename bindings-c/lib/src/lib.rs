//! Links the C ABI into `libvcast.so` and `libvcast.a`.
//!
//! The functions are in a crate of their own so that Rust programs with C parts can link them too:
//! a Rust library with this name would collide with the `vcast` crate's.

use vcast_c as _;
