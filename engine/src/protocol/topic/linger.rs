//! How long a publisher stays after it was asked to leave.

use super::peers::Peers;
use super::rounds::Rounds;

/// A publisher stays until it has been asked for nothing for this many rounds and three round trips.
const QUIET_ROUNDS: u32 = 5;
/// It stays at most this many rounds after it has published everything.
const MAX_ROUNDS: u32 = 50;

pub struct Linger {
    /// Rounds since this node's own log was last published or asked for.
    unwanted: u32,
    /// Rounds since the node was leaving and had published everything.
    stayed: u32,
}

impl Linger {
    pub fn new() -> Self {
        Self { unwanted: u32::MAX, stayed: 0 }
    }

    /// Notes that this node's own log was published or asked for.
    #[inline]
    pub fn note_wanted(&mut self) {
        self.unwanted = 0;
    }

    /// The last round counts for `elapsed`.
    pub fn next_round(&mut self, elapsed: u32, is_lingering: bool) {
        self.unwanted = self.unwanted.saturating_add(elapsed);
        self.stayed += u32::from(is_lingering);
    }

    /// Whether no subscriber seems to need this node any more.
    pub fn is_unneeded(&self, peers: &Peers, rounds: &Rounds) -> bool {
        // A node that knows no peer waits one round trip of the longest path, to hear of any.
        let round_trips = if peers.is_empty() { 1 } else { 3 };
        self.unwanted > QUIET_ROUNDS + rounds.count_in(round_trips * rounds.round_trip.longest())
    }

    pub fn is_overdue(&self) -> bool {
        self.stayed > MAX_ROUNDS
    }
}
