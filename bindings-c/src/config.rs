//! `vcast_config`, and key files.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use vcast::{Config, ConfigError, Error, Keyring};

use crate::error::{Result, vcast_result};
use crate::panic::{free, guard};
use crate::pointer::{self, required};

/// A node's settings, as in docs/configuration.md. With the defaults, no packet leaves the machine.
pub struct vcast_config(pub(crate) Config);

/// Lets a Rust program hand its settings to its C parts.
impl From<Config> for vcast_config {
    fn from(config: Config) -> Self {
        Self(config)
    }
}

fn give(
    output: Option<&mut MaybeUninit<Box<vcast_config>>>,
    config: std::result::Result<Config, ConfigError>,
) -> Result {
    required(output, "config")?.write(Box::new(vcast_config(config.map_err(Error::from)?)));
    Ok(())
}

/// Makes the default settings, overridden by the environment: VCAST_NAME sets `name`, and so on.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_config_new(config: Option<&mut MaybeUninit<Box<vcast_config>>>) -> vcast_result {
    guard(|| give(config, Config::from_env()))
}

/// Reads settings from TOML text. The environment overrides them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_config_from_toml(
    toml: *const c_char,
    config: Option<&mut MaybeUninit<Box<vcast_config>>>,
) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    guard(|| give(config, Config::from_toml(unsafe { pointer::text(toml, "toml") }?)))
}

/// Reads settings from a TOML file. The environment overrides them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_config_load(
    path: *const c_char,
    config: Option<&mut MaybeUninit<Box<vcast_config>>>,
) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    guard(|| give(config, Config::load(unsafe { pointer::path(path, "path") }?)))
}

/// Changes one setting, given as plain text: "4 MiB", "700ms", "true", "a,b:27500".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_config_set(
    config: Option<&mut vcast_config>,
    key: *const c_char,
    value: *const c_char,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or C strings.
        let (key, value) = unsafe { (pointer::text(key, "key")?, pointer::text(value, "value")?) };
        Ok(required(config, "config")?.0.set(key, value).map_err(Error::from)?)
    })
}

/// Frees the settings. Nodes that were opened with them have their own copy.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_config_free(config: Option<Box<vcast_config>>) {
    free(config);
}

/// Writes a new random cluster key to a new file that only its owner can read. Never overwrites.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_key_file_create(path: *const c_char) -> vcast_result {
    // SAFETY: the caller passes NULL or a C string.
    guard(|| Ok(Keyring::create(unsafe { pointer::path(path, "path") }?).map(drop).map_err(Error::from)?))
}
