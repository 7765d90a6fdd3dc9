//! The settings that are searched, and the values that each is tried with.

use std::fmt;

use serde::{Deserialize, Serialize};
use vcast::{Config, TransportKind};

use crate::text::bytes;

/// The only settings that a leader can change at its workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub ring_size: usize,
    pub socket_buffer: usize,
    #[serde(with = "vcast_transport::kind_by_name")]
    pub transport: TransportKind,
    pub multicast: bool,
    pub busy_poll: bool,
}

/// One setting: the given settings, with each of its values in turn.
pub type Axis = fn(Settings) -> Vec<Settings>;

pub const AXES: [Axis; 6] = [
    |from| [256, 1024, 4096, 16384].map(|kib| Settings { socket_buffer: kib << 10, ..from }).into(),
    |from| [256, 512, 1024, 2048, 4096, 16384].map(|kib| Settings { ring_size: kib << 10, ..from }).into(),
    // Each of those two can hide a gain in the other.
    |from| [8, 16].map(|mib| Settings { ring_size: mib << 20, socket_buffer: 16 << 20, ..from }).into(),
    |from| [true, false].map(|multicast| Settings { multicast, ..from }).into(),
    |from| [TransportKind::Auto, TransportKind::Socket].map(|transport| Settings { transport, ..from }).into(),
    |from| [false, true].map(|busy_poll| Settings { busy_poll, ..from }).into(),
];

impl Settings {
    pub fn of(config: &Config) -> Self {
        let Config { ring_size, socket_buffer, transport, multicast, busy_poll, .. } = *config;
        Self { ring_size, socket_buffer, transport, multicast, busy_poll }
    }

    pub fn apply(self, config: &mut Config) {
        let Self { ring_size, socket_buffer, transport, multicast, busy_poll } = self;
        (config.ring_size, config.socket_buffer, config.transport) = (ring_size, socket_buffer, transport);
        (config.multicast, config.busy_poll) = (multicast, busy_poll);
    }

    /// These settings, with a ring that is large enough for messages of `size`.
    pub fn fitting(self, size: usize) -> Self {
        Self { ring_size: self.ring_size.max((2 * size).next_power_of_two()), ..self }
    }

    /// Each name, and its value in TOML.
    pub fn entries(&self) -> [(&'static str, String); 5] {
        let size = |size: usize| match size.is_power_of_two() {
            true => format!("\"{}\"", bytes(size as f64)),
            false => size.to_string(),
        };
        [
            ("ring_size", size(self.ring_size)),
            ("socket_buffer", size(self.socket_buffer)),
            ("transport", format!("\"{}\"", self.transport)),
            ("multicast", self.multicast.to_string()),
            ("busy_poll", self.busy_poll.to_string()),
        ]
    }
}

/// Shows only what differs from the defaults.
impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let defaults = Self::of(&Config::default()).entries();
        let changed = self.entries().into_iter().filter(|entry| !defaults.contains(entry));
        let changed: Vec<_> =
            changed.map(|(name, value)| format!("{name}={}", value.replace(['"', ' '], ""))).collect();
        f.pad(&if changed.is_empty() { "defaults".to_owned() } else { changed.join(" ") })
    }
}
