//! Spaces out the greetings to addresses from which nobody answers.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::protocol::settings::TICKS_TO_SUSPECT;

/// An address gets every greeting for this many ticks, which is the longest that a process listens before it founds.
const EAGER_TICKS: u32 = TICKS_TO_SUSPECT;
/// The longest pause is shorter than a lone founder listens, so one that starts late is still found in time.
const LONGEST_PAUSE: u32 = 7;

struct Silence {
    /// The ticks since the first greeting that has had no answer, and since the latest.
    since_first: u32,
    since_latest: u32,
    /// How many ticks must lie between two greetings.
    pause: u32,
}

#[derive(Default)]
pub struct Backoff {
    silent: BTreeMap<SocketAddr, Silence>,
}

impl Backoff {
    /// Forgets the addresses that have been `heard` from, and those that are no longer greeted.
    pub fn tick(&mut self, heard: impl Iterator<Item = SocketAddr>) {
        for address in heard {
            self.silent.remove(&address);
        }
        self.silent.retain(|_, silence| {
            silence.since_first = silence.since_first.saturating_add(1);
            silence.since_latest += 1;
            silence.since_latest < TICKS_TO_SUSPECT
        });
    }

    /// Whether `to` may be greeted now. If so, the greeting is counted.
    pub fn admit(&mut self, to: SocketAddr) -> bool {
        if to.ip().is_multicast() {
            return true;
        }
        let silence = self.silent.entry(to).or_insert(Silence { since_first: 0, since_latest: 0, pause: 0 });
        if silence.since_latest < silence.pause {
            return false;
        }
        silence.since_latest = 0;
        if silence.since_first >= EAGER_TICKS {
            silence.pause = (2 * silence.pause).clamp(2, LONGEST_PAUSE);
        }
        true
    }
}
