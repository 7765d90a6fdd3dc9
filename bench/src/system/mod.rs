//! The systems that can be measured, behind one trait.

mod caller;
mod raw;
mod vcast;
mod window;

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

pub use self::vcast::Vcast;
pub use caller::Caller;
pub use raw::Raw;

use crate::control::Traffic;
use crate::member::Tally;

/// How the pieces that a system carries relate to the messages that are reported. They are the
/// same, except that raw's pieces are datagrams.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The size of a piece.
    pub bytes: usize,
    /// How many pieces must arrive for one timed message.
    pub pieces: u64,
    pub messages_per_piece: f64,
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
}
