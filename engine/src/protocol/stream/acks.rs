//! Decides when a member acknowledges the logs of its view, and which of them.

use std::time::Duration;

use super::gatherer::Gatherer;
use super::live::LiveLogs;
use crate::protocol::log::{Inflow, Log};
use crate::protocol::time::Time;
use vcast_wire::chunk::Ack;
use vcast_wire::ids::{Position, Rank};

/// Each round of acknowledgements takes a datagram from every member, so both limits grow with the view.
const BYTES_PER_MEMBER: usize = 16 << 10;
const DELAY_PER_MEMBER: Duration = Duration::from_micros(25);
/// In a view this small, acknowledgements ride along with anything else that is sent.
/// In a larger one they go to the token holder alone, which gathers them.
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

    pub fn are_gathered(&self) -> bool {
        self.members() > SMALL_VIEW
    }

    /// The longest that it takes, besides round trips, until a sender hears of an acknowledgement.
    pub fn longest_delay(&self) -> Duration {
        self.delay() + if self.are_gathered() { Gatherer::added_delay(self.delay()) } else { Duration::ZERO }
    }

    pub fn patience(&self, now: Time) -> Time {
        if self.are_gathered() { now + self.delay() } else { now }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn rides_along(&self) -> bool {
        self.due != Time::NEVER && !self.are_gathered()
    }

    #[inline]
    pub fn note_received(&mut self, now: Time, rank: Rank, log: &Log, bytes: usize) {
        self.unacknowledged += bytes;
        // A gathered acknowledgement is cheap, so it does not wait until a sender has used up its ring.
        let is_pressing = self.are_gathered() && self.inflows[rank].as_ref().is_some_and(|it| it.is_pressing(log));
        if is_pressing || self.unacknowledged >= BYTES_PER_MEMBER * self.members() {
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
    pub fn note_freed(&mut self, now: Time, logs: &[Log], live: LiveLogs) {
        let has_new_room =
            |rank: Rank| self.inflows[rank].as_ref().is_some_and(|it| it.has_new_room(&logs[rank.index()]));
        if self.due == Time::NEVER && live.iter().any(has_new_room) {
            self.due = now + self.delay();
        }
    }

    /// Whether no room that the application frees in `log` would be worth telling.
    pub fn is_settled(&self, rank: Rank, log: &Log) -> bool {
        self.inflows[rank].as_ref().is_none_or(|inflow| !inflow.may_get_new_room(log))
    }

    /// Counts a heartbeat, and returns which logs' entries it repeats.
    pub fn next_repeats(&mut self) -> impl Fn(Rank) -> bool + use<> {
        self.heartbeats += 1;
        let (heartbeats, turns) = (self.heartbeats, if self.members() > LARGE_VIEW { REPEAT_TURNS } else { 1 });
        move |log| (heartbeats + log.index()).is_multiple_of(turns)
    }

    /// Acknowledges nothing that arrives from now on.
    pub fn freeze(&mut self, logs: &[Log]) {
        for (_, inflow, log) in received_logs(&mut self.inflows, logs) {
            inflow.freeze(log);
        }
    }

    /// The entries for all members: those that changed, and in a `heartbeat` the others again.
    pub fn for_group(&mut self, logs: &[Log], heartbeat: bool) -> &[Ack] {
        let repeats = heartbeat.then(|| self.next_repeats());
        self.list.clear();
        for (rank, inflow, log) in received_logs(&mut self.inflows, logs) {
            let is_repeated = log.received > Position(0) && repeats.as_ref().is_some_and(|repeats| repeats(rank));
            if is_repeated || inflow.unacknowledged(log) > 0 || inflow.has_new_room(log) {
                self.list.push(inflow.take_ack(rank, log));
            }
        }
        (self.unacknowledged, self.due) = (0, Time::NEVER);
        &self.list
    }

    /// The entry of every log that has been written to, for one member that asked.
    pub fn for_peer(&mut self, logs: &[Log]) -> &[Ack] {
        self.list.clear();
        for (rank, inflow, log) in received_logs(&mut self.inflows, logs) {
            if log.received > Position(0) {
                self.list.push(inflow.peek_ack(rank, log));
            }
        }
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
