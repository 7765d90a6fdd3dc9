//! The systems that can be measured, behind one trait.

mod caller;
pub mod peer;
mod raw;
mod vcast;
mod window;

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

pub use self::vcast::Vcast;
pub use caller::{Caller, Outcome, c_directory};
pub use raw::Raw;

use crate::control::Traffic;
use crate::load::payload::Sizes;
use crate::member::Tally;

/// How the pieces that a system carries relate to the messages that are reported. They are the
/// same, except that raw's pieces are datagrams.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The lengths of the pieces.
    pub sizes: Sizes,
    /// How many pieces must arrive for one timed message.
    pub pieces: u64,
    pub messages_per_piece: f64,
}

impl Shape {
    fn whole_messages(sizes: Sizes) -> Self {
        Self { sizes, pieces: 1, messages_per_piece: 1.0 }
    }
}

/// About how much the application writes before it turns to reading.
const TURN_BYTES: usize = 256 << 10;

pub fn messages_per_turn(sizes: Sizes) -> usize {
    TURN_BYTES.div_ceil((sizes.mean() as usize).max(16))
}

/// A member's connection to all the others.
pub trait System {
    fn shape(&self) -> Shape;

    /// Writes and sends the first few of these pieces without waiting, and tells how many.
    fn send(&mut self, numbers: Range<u64>, tally: &mut Tally) -> Result<u64>;

    /// Hands over a bounded amount of what has arrived. If nothing has, waits up to `timeout`
    /// for that or for room to send.
    fn receive(&mut self, timeout: Duration, tally: &mut Tally) -> Result<()>;

    fn traffic(&self) -> Option<Traffic> {
        None
    }

    /// The peak memory of a process that works for this member.
    fn daemon_rss(&self) -> u64 {
        0
    }
}
