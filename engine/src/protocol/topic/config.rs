//! How a node takes part in a topic, and what follows from its settings.

use std::time::Duration;

use crate::protocol::settings::{Settings, group_hash};
use vcast_wire::control::NameHash;
use vcast_wire::gossip::FRESH;

/// Where a subscriber starts in the messages of publishers that were there before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// With what they publish from now on.
    Live,
    /// With the oldest message that is still retained, at the publisher or at any subscriber.
    History,
}

#[derive(Clone, Copy, Debug)]
pub struct TopicConfig {
    /// None for a node that only publishes.
    pub start: Option<Start>,
    /// The bytes of each log that are offered as history.
    pub retention: usize,
    pub retention_time: Duration,
    /// Bytes a second.
    pub rate: usize,
    /// What the host's monotonic clock read at time 0, if all nodes that have this one's key share that clock.
    pub host_clock: Option<Duration>,
}

impl TopicConfig {
    /// A ring holds more than is offered, so that the oldest of that outlasts its transfer.
    pub fn capacity(&self, settings: &Settings) -> usize {
        (self.retention + self.retention / 3).next_power_of_two().max(settings.ring_size)
    }

    /// The most bytes that a node repairs in a round.
    pub fn repair_cap(&self, settings: &Settings) -> usize {
        ((self.rate as f64 * round(settings).as_secs_f64()) as usize).max(64 << 10)
    }
}

/// The length of a round: 100 ms by default.
pub fn round(settings: &Settings) -> Duration {
    4 * settings.tick()
}

/// The hash in a topic's datagrams. No group's name has a control character, so the two are hashed apart.
pub fn topic_hash(name: &str) -> u32 {
    NameHash::of_topic(name).0
}

/// A second hash, since nodes of a topic never exchange its name.
pub fn topic_check(name: &str) -> u32 {
    group_hash(&format!("{name}\0")) & !FRESH
}
