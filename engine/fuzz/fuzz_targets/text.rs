//! The parsers of config files, single settings, peers and key files.
#![no_main]

use std::fmt::Display;

use vcast::{Config, Keyring};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Config::from_toml(text) {
        Ok(config) => config.validate().unwrap(),
        Err(error) => {
            assert!(error.line().is_some_and(|line| line <= text.split('\n').count()));
            assert_plain(error);
        }
    }
    if let Some((key, value)) = text.split_once('=') {
        let mut config = Config::default();
        if let Err(error) = config.set(key.trim(), value) {
            assert_eq!(config, Config::default());
            assert_plain(error);
        }
    }
    vcast::inspect::split_peer(text).err().into_iter().for_each(assert_plain);
    Keyring::parse(text).err().into_iter().for_each(assert_plain);
});

/// An error is one line, and cannot steer a terminal.
fn assert_plain(error: impl Display) {
    let message = error.to_string();
    assert!(!message.contains(char::is_control), "{message:?}");
}
