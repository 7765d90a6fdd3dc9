//! The way of a sender's log into the journal. It is the same for a member's messages and a session's commands.
//!
//! The sender keeps its bytes until they are committed, and sends them again to each new leader. That leader's copy of
//! the log starts where its journal leaves off, so each frame is appended once and in order.

use vcast_wire::frame::{self, Kind, Prefix};

/// Consecutive messages of one order at the start of what a leader holds of a sender's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run<'a> {
    pub frames: &'a [u8],
    pub count: u32,
    /// How much of the log they take, with the frames before them that are no messages.
    pub len: usize,
}

/// The first run in `bytes`, if one message is whole. It has at most `most` bytes, unless that message has more.
#[inline]
pub fn first_run(bytes: &[u8], most: usize) -> Option<Run<'_>> {
    let mut rest = bytes;
    while let (kind, _, after) = frame::split(rest)?
        && !matches!(kind, Kind::Message(_))
    {
        rest = after;
    }
    let most = most.max(Prefix::read(rest)?.frame_len());
    let (len, count) = frame::measure_run(&rest[..most.min(rest.len())]);
    Some(Run { frames: &rest[..len], count: count as u32, len: bytes.len() - rest.len() + len })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Order;

    #[test]
    fn a_run_skips_stamps_and_ends_at_its_limit_unless_one_message_is_larger() {
        let mut log = Vec::new();
        for (kind, len) in [(Kind::Stamp, 4), (Kind::Message(Order::Total), 6), (Kind::Message(Order::Total), 6)] {
            let mut frame = vec![0; 4 + len];
            Prefix::new(kind, len).write(&mut frame);
            log.extend(frame);
        }
        let measure = |bytes, most| first_run(bytes, most).map(|run| (run.frames.len(), run.count, run.len));
        assert_eq!(measure(&log, 100), Some((20, 2, 28)));
        assert_eq!(measure(&log, 19), Some((10, 1, 18)));
        assert_eq!(measure(&log, 1), Some((10, 1, 18)));
        assert_eq!(measure(&log[..17], 100), None);
    }
}
