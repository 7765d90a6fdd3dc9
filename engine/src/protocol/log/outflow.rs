//! The sending side of a log: sends each byte once, within a window that follows the acknowledgements.

use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Ack, Missing};
use vcast_wire::ids::{Position, Rank, Ranks};

use super::window::Window;
use super::{AckTable, Log};
use crate::protocol::time::Time;

/// The window follows the log's table of acknowledgements, so it waits for all receivers or only for a quorum.
pub struct Outflow {
    pub window: Window,
    /// How far the receivers have freed their copies.
    pub freed: AckTable,
}

impl Outflow {
    pub fn new(start: Position, freed: AckTable) -> Self {
        Self { window: Window::new(start), freed }
    }

    /// Goes on from `start` with other receivers, and keeps what was learnt of the path.
    pub fn restart(mut self, start: Position, freed: AckTable) -> Self {
        self.window.restart(start);
        Self { freed, ..self }
    }

    /// How far the log has been transmitted.
    #[inline]
    pub fn sent(&self) -> Position {
        self.window.sent()
    }

    /// How many bytes have been taken up and not transmitted.
    #[inline]
    pub fn unsent(&self, log: &Log) -> usize {
        log.received - self.sent()
    }

    /// The receivers that have not acknowledged all that has been transmitted.
    pub fn awaited(&self, log: &Log) -> Ranks {
        log.held.behind(self.sent())
    }

    /// Takes in an acknowledgement, unless it is for bytes that `peer` cannot have.
    pub fn on_ack(&mut self, log: &mut Log, peer: Rank, ack: &Ack) {
        let received = Position(ack.received.get());
        if received <= log.received {
            log.held.raise(peer, received);
            self.freed.raise(peer, Position(ack.freed.get()));
        }
    }

    /// Learns that `peer` lacks `ranges`. Returns whether that shows a full queue.
    pub fn on_nak(&mut self, now: Time, log: &Log, peer: Rank, ranges: &[Missing], datagram: usize) -> bool {
        // The window does not wait for a receiver that is behind the quorum, so its losses do not shrink it either.
        log.held.of(peer) >= log.held.get() && self.window.lost(now, ranges, datagram)
    }

    /// Moves the window past what has been acknowledged.
    #[inline]
    pub fn advance(&mut self, now: Time, log: &Log, datagram: usize) {
        self.window.acknowledged(now, log.held.get(), datagram);
    }

    /// Takes the log up towards `end`, as far as the window allows. The receivers' sockets hold `ceiling` bytes.
    #[inline]
    pub fn take_up(&mut self, log: &mut Log, end: Position, ceiling: usize, datagram: usize) {
        log.received = log.received.max(self.window.admit(end, ceiling, datagram));
    }

    /// Writes the unsent bytes of `log`, which datagrams know as `name`. Returns how many fitted.
    #[inline]
    pub fn write_data(&mut self, now: Time, name: Rank, log: &Log, burst: &mut Burst<'_>) -> usize {
        let from = self.sent();
        self.window.transmitted(now, burst.put_data(name, from, log.read_from(from)));
        self.sent() - from
    }

    /// Says how far the log has been transmitted, which reveals a lost tail.
    pub fn tail(&self, name: Rank) -> Ack {
        Ack::new(name, self.sent(), Position(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::rings::ring;

    const DATAGRAM: usize = 1472;

    #[test]
    fn a_window_that_follows_a_majority_neither_waits_nor_shrinks_for_a_laggard() {
        let (_writer, [reader, _]) = ring(4096, 0).unwrap();
        let (leader, follower, laggard) = (Rank(0), Rank(1), Rank(2));
        let table = || AckTable::with_quorum(3, Ranks::of(leader), 1, |_| Position(0));
        let (mut log, mut flow) = (Log::local(reader, leader), Outflow::new(Position(0), table()));
        log.held = table();
        let send = |flow: &mut Outflow, log: &mut Log| {
            flow.advance(Time(0), log, DATAGRAM);
            flow.take_up(log, Position(1 << 30), 1 << 20, DATAGRAM);
            flow.window.transmitted(Time(0), log.received);
            flow.sent()
        };
        let first = send(&mut flow, &mut log);
        flow.on_ack(&mut log, follower, &Ack::new(Rank(0), first + 1, first));
        assert_eq!(send(&mut flow, &mut log), first, "an acknowledgement of unsent bytes counted");

        flow.on_ack(&mut log, follower, &Ack::new(Rank(0), first, first));
        assert!(send(&mut flow, &mut log) > first);
        let lost = [Missing { from: first.0.into(), len: 20_000.into() }];
        assert!(!flow.on_nak(Time(0), &log, laggard, &lost, DATAGRAM));
        assert!(flow.on_nak(Time(0), &log, follower, &lost, DATAGRAM));
    }
}
