//! Virtually synchronous group multicast.

#[doc(hidden)]
pub mod wire;

#[doc(hidden)]
pub mod transport;
