//! The queries of one connection at the leader.
//!
//! A query is answered once a majority has confirmed the epoch after its arrival, and the runner has applied all that
//! had been appended by then. All that arrives during one confirmation waits for the next.

use std::collections::VecDeque;

use vcast_wire::frame::measure_frames;
use vcast_wire::ids::Position;

use super::connection::OUTPUT_ROOM;
use super::flow::{Incoming, Outgoing};
use crate::protocol::app::{ANSWERS_AT_ONCE, Answers, Charge};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::log::Tail;

/// The runner is given no more queries while this many bytes of answers have not been taken.
const ANSWERS_AHEAD: usize = 1 << 20;
/// How many bytes of answers a client holds beyond those that it has taken. That is all that there can be, so a client
/// whose application does not read uses none of the leader's memory.
pub const ANSWERS_ROOM: usize = ANSWERS_AHEAD + ANSWERS_AT_ONCE + OUTPUT_ROOM;
/// A run of queries has no more bytes than this, unless it is one frame.
const RUN_LEN: usize = 128 << 10;

/// The length and the number of the frames in the next run of `bytes`: as many as fit in `limit`, or else one.
pub fn next_run(bytes: &[u8], limit: usize) -> (usize, u64) {
    match measure_frames(&bytes[..bytes.len().min(limit)], u64::MAX) {
        (_, 0) => measure_frames(bytes, 1),
        run => run,
    }
}

/// A round of confirmation, and the last entry that had been appended when it was asked for.
#[derive(Clone, Copy, Default)]
pub struct Confirmation {
    pub round: u64,
    pub index: u64,
}

/// The queries up to `end`, which had all arrived before a confirmation was asked for.
#[derive(Clone, Copy, Default)]
struct Batch {
    end: Position,
    confirmation: Confirmation,
}

#[derive(Default)]
pub struct Queries {
    confirming: Option<Batch>,
    confirmed: Batch,
    /// The round that had been confirmed when they were last listed as waiting.
    listed_at: Option<u64>,
    /// The answers that the client does not hold yet.
    pub answers: Tail,
    /// What each run of those counts towards the replica's total, with the run's end.
    charges: VecDeque<(Position, Charge)>,
    /// How far the client has taken the answers.
    taken: Position,
}

impl Queries {
    pub fn add_answers(&mut self, Answers { mut frames, charge }: Answers) {
        self.answers.take_from(&mut frames);
        self.charges.push_back((self.answers.end(), charge));
    }

    /// Frees the answers that have reached the client through `log`.
    pub fn release_answers(&mut self, log: &Outgoing) {
        self.taken = log.taken;
        self.answers.release(log.held);
        while self.charges.front().is_some_and(|(end, _)| *end <= log.held) {
            self.charges.pop_front();
        }
    }

    /// Moves the queries in `log` on, now that the round `confirmed` is done. `confirm` asks for another.
    /// Returns whether any have yet to be listed as waiting for a round after `confirmed`.
    pub fn advance(&mut self, log: &Incoming, confirmed: u64, confirm: impl FnOnce() -> Confirmation) -> bool {
        let is_done =
            |batch: &mut Batch| batch.confirmation.round <= confirmed || !obey(Rule::QueriesAwaitConfirmation);
        if let Some(batch) = self.confirming.take_if(is_done) {
            self.confirmed = batch;
        }
        if self.confirming.is_none() && log.received() > self.confirmed.end.max(log.taken()) {
            self.confirming = Some(Batch { end: log.received(), confirmation: confirm() });
            if let Some(batch) = self.confirming.take_if(is_done) {
                self.confirmed = batch;
            }
        }
        self.confirming.is_some() && self.listed_at.replace(confirmed) != Some(confirmed)
    }

    /// The next frames that may be answered, and the entry that must be applied first.
    pub fn ready<'a>(&self, log: &'a Incoming) -> Option<(&'a [u8], u64)> {
        let confirmed = log.pending().get(..self.confirmed.end - log.taken())?;
        let (len, _) = next_run(confirmed, RUN_LEN);
        let has_room = self.answers.end() - self.taken < ANSWERS_AHEAD;
        (len > 0 && has_room).then(|| (&confirmed[..len], self.confirmed.confirmation.index))
    }
}
