//! Answers requests for missing ranges, each peer within its own budget.

use std::collections::VecDeque;

use super::Log;
use super::fetch::MAX_BUDGET;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::Missing;
use vcast_wire::ids::{Position, Rank, Ranks};

const MAX_RANGES: usize = 2048;
/// A burst keeps this many bytes for the acknowledgements and the pong that follow repairs.
const KEPT: usize = 4096;
/// Repairs are not getting through if this many of a peer's last `REMEMBERED` requests start at one place.
const REPEATS: usize = 3;
const REMEMBERED: usize = 8;

/// What is left to send of a range that a peer has asked for.
struct Range {
    log: Rank,
    from: Position,
    to: Position,
}

#[derive(Default)]
struct Queue {
    ranges: VecDeque<Range>,
    /// The length of all those ranges.
    bytes: usize,
    ping: Option<u64>,
    /// The log and position at which each of the latest requests started, newest first.
    starts: [Option<(Rank, Position)>; REMEMBERED],
}

/// What each peer has asked for. A peer gets one burst a cycle, so none can crowd out the others.
pub struct Repairs {
    queues: Vec<Queue>,
    /// The peers that are owed something.
    pub owed: Ranks,
    unrepaired: Ranks,
}

impl Repairs {
    pub fn new(members: usize) -> Self {
        Self {
            queues: std::iter::repeat_with(Queue::default).take(members).collect(),
            owed: Ranks::NONE,
            unrepaired: Ranks::NONE,
        }
    }

    pub fn request(&mut self, peer: Rank, log: Rank, ranges: &[Missing]) {
        let queue = &mut self.queues[peer];
        if let Some(first) = ranges.first() {
            let start = Some((log, Position(first.from.get())));
            queue.starts.rotate_right(1);
            queue.starts[0] = start;
            if queue.starts.iter().filter(|&&earlier| earlier == start).count() >= REPEATS {
                self.unrepaired.set(peer, true);
            }
        }
        for range in ranges.iter().take(MAX_RANGES - queue.ranges.len()) {
            let from = Position(range.from.get());
            let to = from + (range.len.get() as usize).min(2 * MAX_BUDGET - queue.bytes);
            queue.ranges.push_back(Range { log, from, to });
            queue.bytes += to - from;
        }
        self.owed.set(peer, true);
    }

    /// The peers that have kept asking for the same bytes, since the last call.
    pub fn take_unrepaired(&mut self) -> Ranks {
        std::mem::take(&mut self.unrepaired)
    }

    /// Whether `peer` is owed bytes, and not only a pong.
    pub fn owes_bytes(&self, peer: Rank) -> bool {
        !self.queues[peer].ranges.is_empty()
    }

    pub fn ping(&mut self, peer: Rank, time: u64) {
        let ping = &mut self.queues[peer].ping;
        *ping = (*ping).max(Some(time));
        self.owed.set(peer, true);
    }

    /// Writes what is held of the ranges that `peer` asked for. Returns the bytes written and,
    /// if that was everything, the ping to answer.
    pub fn serve<'a>(
        &mut self,
        peer: Rank,
        burst: &mut Burst<'_>,
        logs: impl Fn(Rank) -> Option<&'a Log>,
    ) -> (usize, Option<u64>) {
        self.serve_from(peer, burst, |log, from, to| logs(log).map_or(&[][..], |held| held.read(from, to)))
    }

    /// Like [`serve`](Self::serve), where `read` gives what is held of a range of a log.
    pub fn serve_from<'a>(
        &mut self,
        peer: Rank,
        burst: &mut Burst<'_>,
        read: impl Fn(Rank, Position, Position) -> &'a [u8],
    ) -> (usize, Option<u64>) {
        let queue = &mut self.queues[peer];
        let mut written = 0;
        while let Some(Range { log, from, to }) = queue.ranges.front_mut() {
            let room = burst.data_room(KEPT);
            if room == 0 {
                return (written, None);
            }
            let held = read(*log, *from, *to);
            let len = burst.put_data(*log, *from, &held[..held.len().min(room)]) - *from;
            written += len;
            let done = if len == held.len() { *to - *from } else { len };
            queue.bytes -= done;
            *from += done;
            if from == to {
                queue.ranges.pop_front();
            }
        }
        self.owed.set(peer, false);
        (written, queue.ping.take())
    }
}
