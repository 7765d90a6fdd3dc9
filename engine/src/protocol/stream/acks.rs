//! Decides when a member acknowledges the logs of its view, and which of them.

use std::time::Duration;

use crate::protocol::log::{Inflow, Log};
use crate::protocol::time::Time;
use vcast_wire::chunk::Ack;
use vcast_wire::ids::Rank;

/// Every member hears every acknowledgement, so both limits grow with the view.
const BYTES_PER_MEMBER: usize = 16 << 10;
const DELAY_PER_MEMBER: Duration = Duration::from_micros(25);
/// In a view this small, acknowledgements ride along with anything else that is sent.
const SMALL_VIEW: usize = 8;
/// In a view of more than this, each heartbeat repeats only one in `REPEAT_TURNS` of the entries.
const LARGE_VIEW: usize = 16;
const REPEAT_TURNS: usize = 4;

pub struct Acks {
    /// By log. The logs that this member writes have none.
    inflows: Vec<Option<Inflow>>,
    /// The bytes received of all logs since the last acknowledgement.
    unacknowledged: usize,
    due: Time,
    heartbeats: usize,
    list: Vec<Ack>,
}

impl Acks {
    /// `sizes` has the ring size of each log that another member writes.
    pub fn new(sizes: impl Iterator<Item = Option<usize>>) -> Self {
        let inflows: Vec<_> = sizes.map(|size| size.map(Inflow::new)).collect();
        Self { list: Vec::with_capacity(inflows.len()), inflows, unacknowledged: 0, due: Time::NEVER, heartbeats: 0 }
    }

    pub fn members(&self) -> usize {
        self.inflows.len() - 1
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
        let has_new_room = |(inflow, log): (&Option<Inflow>, _)| inflow.as_ref().is_some_and(|it| it.has_new_room(log));
        if self.due == Time::NEVER && self.inflows.iter().zip(logs).any(has_new_room) {
            self.due = now + self.delay();
        }
    }

    /// Acknowledges nothing that arrives from now on.
    pub fn freeze(&mut self, logs: &[Log]) {
        for (_, inflow, log) in received_logs(&mut self.inflows, logs) {
            inflow.freeze(log);
        }
    }

    /// The entries for all members: those that changed, and in a `heartbeat` the others again.
    pub fn for_group(&mut self, logs: &[Log], heartbeat: bool) -> &[Ack] {
        self.heartbeats += usize::from(heartbeat);
        let turns = if self.members() > LARGE_VIEW { REPEAT_TURNS } else { 1 };
        self.list.clear();
        for (rank, inflow, log) in received_logs(&mut self.inflows, logs) {
            let is_repeated = heartbeat && (self.heartbeats + rank.index()).is_multiple_of(turns);
            if is_repeated || inflow.unacknowledged(log) > 0 || inflow.has_new_room(log) {
                self.list.push(inflow.take_ack(rank, log));
            }
        }
        (self.unacknowledged, self.due) = (0, Time::NEVER);
        &self.list
    }

    /// Every entry, for one member that asked.
    pub fn for_peer(&mut self, logs: &[Log]) -> &[Ack] {
        self.list.clear();
        self.list.extend(received_logs(&mut self.inflows, logs).map(|(rank, inflow, log)| inflow.peek_ack(rank, log)));
        &self.list
    }
}

/// The logs that other members write.
fn received_logs<'a>(
    inflows: &'a mut [Option<Inflow>],
    logs: &'a [Log],
) -> impl Iterator<Item = (Rank, &'a mut Inflow, &'a Log)> {
    Rank::all(logs.len()).zip(inflows).zip(logs).filter_map(|((rank, inflow), log)| Some((rank, inflow.as_mut()?, log)))
}
