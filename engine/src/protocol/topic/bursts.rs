//! Finds out from the fate of repairs whether the way to a subscriber loses bursts, and passes single datagrams.

use super::sender::SAFE_DATAGRAM;

/// A repair of no more bytes than this says nothing about bursts, so it is always asked for singly.
const SMALL: usize = 2 * SAFE_DATAGRAM;
/// Bursts in a row of which nothing arrives that are not chance.
const MISSES: u32 = 5;
/// While bursts are lost, one solicitation in this many still asks for one.
const TRIAL_PERIOD: u32 = 32;

#[derive(Default)]
pub struct Bursts {
    misses: u32,
    since_trial: u32,
    /// Whether single datagrams have arrived since bursts were given up.
    is_confirmed: bool,
    is_reported: bool,
}

impl Bursts {
    /// Whether the next solicitation, for `len` bytes, should ask for single datagrams.
    pub fn ask_singly(&mut self, len: usize) -> bool {
        if len <= SMALL {
            return true;
        }
        if self.misses < MISSES {
            return false;
        }
        self.since_trial = (self.since_trial + 1) % TRIAL_PERIOD;
        self.since_trial != 0
    }

    /// Takes the outcome of a solicitation, in bytes that the peer says it sent and bytes that came.
    pub fn on_outcome(&mut self, singly: bool, served: usize, arrived: usize) {
        if singly {
            self.is_confirmed |= self.misses >= MISSES && arrived > 0;
        } else if served > SMALL && arrived == 0 {
            self.misses = self.misses.saturating_add(1);
        } else if served > SMALL {
            *self = Self::default();
        }
    }

    /// Returns true once each time that bursts have turned out to be lost.
    pub fn take_news(&mut self) -> bool {
        self.is_confirmed && !std::mem::replace(&mut self.is_reported, true)
    }
}
