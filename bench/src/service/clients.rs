//! The clients of one host: when they send, whatever the API that they send through.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;

use super::ledger::Ledger;
use super::lines::{Assignment, HostReport};
use crate::control::Parent;
use crate::load::{Schedule, Source, Worker};
use crate::system::messages_per_turn;
use crate::{clock, summary};

/// The longest sleep while there is an instruction to look out for.
const TICK: Duration = Duration::from_millis(5);
/// How long to go on waiting for the first replies, and for the last.
const DRAIN: Duration = Duration::from_secs(15);

/// The connections of one host's clients, which are in the same order as their ledgers.
pub trait Connections {
    /// Writes and sends the first few of these commands without waiting, and tells how many.
    fn send(&mut self, connection: usize, source: Source, numbers: Range<u64>) -> Result<u64>;

    /// Has the ledgers check a bounded number of replies. If there is none, waits up to `timeout`.
    fn receive(&mut self, timeout: Duration, ledgers: &mut [Ledger]) -> Result<()>;
}

struct Clients<C> {
    connections: C,
    ledgers: Vec<Ledger>,
    latencies: Histogram<u64>,
    schedule: Schedule,
    open: u64,
    /// About how many commands are sent before the clients turn to their replies.
    turn: u64,
    /// The client that sends first in the next turn, so that none is favoured.
    first: usize,
}

pub fn serve(connections: impl Connections, assignment: &Assignment, parent: &Parent) -> Result<()> {
    let options = &assignment.options;
    let source = |client| Source::fixed(client, options.size);
    let mut clients = Clients {
        connections,
        ledgers: options.clients_on(assignment.index).map(|client| Ledger::new(source(client))).collect(),
        latencies: summary::histogram(),
        schedule: Schedule { warm: Duration::MAX, end: Duration::MAX, ..Schedule::default() },
        open: 1,
        turn: messages_per_turn(source(0).sizes) as u64,
        first: 0,
    };
    clients.finish(1)?;
    let Some(start) = parent.answer(&(), || clients.receive(TICK))? else { return Ok(()) };

    let schedule =
        Schedule::new(clock::from_wall(start), options.warm_up(), options.duration(), options.rate_of_each());
    clients.schedule = schedule;
    clients.open = options.open;
    clients.receive_until(schedule.start)?;
    clients.work_until(schedule.end)?;
    clients.finish(if schedule.rate.is_some() { schedule.due_by(schedule.end) } else { 0 })?;

    let report = HostReport {
        clients: clients.ledgers.iter().map(|ledger| ledger.report).collect(),
        latencies: summary::recorded(&clients.latencies),
    };
    parent.answer::<()>(&report, || clients.receive(TICK)).map(drop)
}

impl<C: Connections> Clients<C> {
    /// Sends until each client has sent `quota` commands, and waits for all replies.
    fn finish(&mut self, quota: u64) -> Result<()> {
        let deadline = clock::now() + DRAIN;
        let waits = |ledger: &Ledger| ledger.report.answered < quota.max(ledger.report.sent);
        while self.ledgers.iter().any(waits) && clock::now() < deadline {
            let sent = self.send_up_to(clock::now(), quota)?;
            self.receive(if sent > 0 { Duration::ZERO } else { TICK })?;
        }
        Ok(())
    }

    /// Takes one turn of sending, in which no client goes past `quota`, and tells how many commands were sent.
    fn send_up_to(&mut self, now: Duration, quota: u64) -> Result<u64> {
        let mut total = 0;
        for _ in 0..self.ledgers.len() {
            let connection = self.first;
            self.first = (self.first + 1) % self.ledgers.len();
            let ledger = &mut self.ledgers[connection];
            let first = ledger.report.sent;
            let end = quota.min(ledger.report.answered + self.open).min(first + self.turn);
            let count = if first < end { self.connections.send(connection, ledger.source, first..end)? } else { 0 };
            if count > 0 {
                ledger.add_turn(count, now);
                total += count;
            }
            if total >= self.turn {
                break;
            }
        }
        Ok(total)
    }
}

impl<C: Connections> Worker for Clients<C> {
    fn send(&mut self, now: Duration) -> Result<Duration> {
        let quota = self.schedule.due_by(now);
        if self.send_up_to(now, quota)? >= self.turn {
            return Ok(Duration::ZERO);
        }
        // Each client has sent all that is due, or waits for a reply.
        Ok(match self.schedule.rate {
            Some(_) => self.schedule.due_at(quota).saturating_sub(now),
            None => Duration::MAX,
        })
    }

    fn receive(&mut self, timeout: Duration) -> Result<()> {
        self.connections.receive(timeout, &mut self.ledgers)?;
        let now = clock::now();
        for ledger in &mut self.ledgers {
            if ledger.has_untimed_replies() {
                ledger.time(now, &self.schedule, &mut self.latencies);
            }
        }
        Ok(())
    }
}
