//! How a member of a journal says how far it has transmitted a pipe.

use vcast_wire::ids::Rank;

use crate::protocol::channel::{SendingPipe, Turn};

/// An acknowledgement whose log is a name plus this says how far the sender has transmitted that log.
pub const TAIL: u8 = 128;

/// Writes the new bytes of `pipe`, or else says how far it has been sent. Returns how many bytes it wrote.
pub fn write_data_or_tail(turn: &mut Turn<'_, '_>, name: Rank, pipe: &mut SendingPipe) -> usize {
    if turn.takes_data() && pipe.has_data() {
        return turn.data(name, pipe);
    }
    turn.tail(Rank(name.0 + TAIL), pipe);
    0
}
