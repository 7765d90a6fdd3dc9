//! Decides when to acknowledge, and what.

use std::time::Duration;

use crate::protocol::log::Log;
use crate::protocol::time::Time;
use vcast_wire::chunk::Ack;
use vcast_wire::ids::{Position, Rank};

/// Every member hears every acknowledgement, so both limits grow with the view.
const BYTES_PER_MEMBER: usize = 16 << 10;
const DELAY_PER_MEMBER: Duration = Duration::from_micros(25);
/// In a view this small, acknowledgements ride along with anything else that is sent.
const SMALL_VIEW: usize = 8;
/// In a view of more than this, each heartbeat repeats only one in so many of the entries.
const REPEATS: (usize, usize) = (16, 4);

struct Told {
    received: Position,
    freed: Position,
    /// Freed room is announced in steps of this.
    step: usize,
}

pub struct Acks {
    /// By log; none for those that this member writes.
    told: Vec<Option<Told>>,
    /// What was received when this member wedged. It acknowledges nothing further.
    frozen: Option<Vec<Position>>,
    unacknowledged: usize,
    due: Time,
    heartbeats: usize,
    list: Vec<Ack>,
}

impl Acks {
    /// `sizes` has the ring size of each log that another member writes.
    pub fn new(sizes: impl Iterator<Item = Option<usize>>) -> Self {
        let told = |size: usize| Told { received: Position(0), freed: Position(0), step: size / 8 };
        let told: Vec<_> = sizes.map(|size| size.map(told)).collect();
        Self {
            list: Vec::with_capacity(told.len() + 1),
            told,
            frozen: None,
            unacknowledged: 0,
            due: Time::NEVER,
            heartbeats: 0,
        }
    }

    fn members(&self) -> usize {
        self.told.len() - 1
    }

    /// The longest that an acknowledgement waits for a datagram to ride in.
    pub fn delay(&self) -> Duration {
        DELAY_PER_MEMBER * self.members() as u32
    }

    pub fn patience(&self, now: Time) -> Time {
        if self.members() <= SMALL_VIEW { now } else { now + self.delay() }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn rides_along(&self) -> bool {
        self.due != Time::NEVER && self.members() <= SMALL_VIEW
    }

    #[inline]
    pub fn note_received(&mut self, now: Time, bytes: usize) {
        self.unacknowledged += bytes;
        if self.unacknowledged >= BYTES_PER_MEMBER * self.members() {
            self.due = now;
        } else if self.due == Time::NEVER {
            self.due = now + self.delay();
        }
    }

    /// Sends at once whatever is waiting.
    pub fn hurry(&mut self, now: Time) {
        if self.due != Time::NEVER {
            self.due = now;
        }
    }

    /// Looks for room that senders should hear of.
    pub fn note_freed(&mut self, now: Time, logs: &[Log]) {
        let moved = |(told, log): (&Option<Told>, &Log)| {
            told.as_ref()
                .is_some_and(|told| log.received - told.freed > told.step && log.freed() - told.freed > told.step)
        };
        if self.due == Time::NEVER && self.told.iter().zip(logs).any(moved) {
            self.due = now + self.delay();
        }
    }

    pub fn freeze(&mut self, logs: &[Log]) {
        self.frozen.get_or_insert_with(|| logs.iter().map(|log| log.received).collect());
    }

    fn entry(&self, rank: Rank, log: &Log) -> (Position, Position) {
        (self.frozen.as_ref().map_or(log.received, |frozen| frozen[rank]), log.freed())
    }

    /// The entries for all members: those that changed, and in a `heartbeat` the others again.
    pub fn for_group(&mut self, logs: &[Log], heartbeat: bool) -> &[Ack] {
        self.heartbeats += usize::from(heartbeat);
        let (turn, turns) = (self.heartbeats, if self.members() > REPEATS.0 { REPEATS.1 } else { 1 });
        self.list.clear();
        for (rank, log) in Rank::all(logs.len()).zip(logs) {
            let (received, freed) = self.entry(rank, log);
            if let Some(told) = &mut self.told[rank]
                && ((heartbeat && (turn + rank.index()).is_multiple_of(turns))
                    || received != told.received
                    || freed - told.freed > told.step)
            {
                (told.received, told.freed) = (received, freed);
                self.list.push(Ack::new(rank, received, freed));
            }
        }
        (self.unacknowledged, self.due) = (0, Time::NEVER);
        &self.list
    }

    /// Every entry, for one member that asked.
    pub fn for_peer(&mut self, logs: &[Log]) -> &[Ack] {
        self.list.clear();
        for (rank, log) in Rank::all(logs.len()).zip(logs) {
            if self.told[rank].is_some() {
                let (received, freed) = self.entry(rank, log);
                self.list.push(Ack::new(rank, received, freed));
            }
        }
        &self.list
    }
}
