//! Virtually synchronous group multicast.

#[doc(hidden)]
pub mod wire;
