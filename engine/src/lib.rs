//! Virtually synchronous group multicast.

#[doc(hidden)]
pub mod wire;

#[doc(hidden)]
pub mod transport;

mod config;
mod key;
mod text_file;

pub use config::{Config, ConfigError, DEFAULT_PORT};
#[doc(hidden)]
pub use config::{check_name, split_peer};
pub use key::{KeyError, Keyring};
