//! The order in which members finish a view whose token holder has crashed.

use proptest::collection::vec;
use proptest::prelude::*;
use vcast_wire::frame::{self, Entry, Kind, Order, PREFIX_LEN, Prefix};
use vcast_wire::ids::{Position, Rank, Ranks, ViewNumber};

use super::{Cursor, Gate, Scheduler};
use crate::protocol::counters::Tally;
use crate::protocol::log::Log;
use crate::protocol::rings::ring;
use crate::protocol::time::Time;

const SENDERS: usize = 3;
const VIEW: ViewNumber = ViewNumber(1);
const RING_SIZE: usize = 16 << 10;
const MESSAGE_LEN: usize = PREFIX_LEN + 3;
const ORDERS: [Order; 4] = [Order::Fifo, Order::Causal, Order::Total, Order::Safe];

/// A message, by its log and the position at which it ends.
type MessageId = (usize, Position);

/// The scheduler of a member that sends nothing.
struct Member {
    logs: Vec<Log>,
    cursors: Vec<Cursor>,
    gate: Gate,
    tally: Tally,
}

impl Member {
    fn new() -> Self {
        let logs = Rank::all(SENDERS + 1).map(|rank| Log::copy(ring(RING_SIZE, 0).unwrap(), rank).0).collect();
        Self { logs, cursors: vec![Cursor::new(Position(0)); SENDERS + 1], gate: Gate::new(), tally: Tally::default() }
    }

    fn scheduler(&mut self) -> Scheduler<'_> {
        let Self { logs, cursors, gate, tally } = self;
        Scheduler { logs, cursors, live: Ranks::all(SENDERS), gate, tally, view: VIEW, me: Rank(u8::MAX), moved: false }
    }

    fn append(&mut self, log: usize, bytes: &[u8]) {
        let end = self.logs[log].received;
        self.logs[log].insert(Time(0), end, bytes);
    }

    /// Gets the bytes of `source`'s `log` up to `to`.
    fn receive(&mut self, source: &Member, log: usize, to: Position) {
        self.logs[log].insert(Time(0), Position(0), source.logs[log].read(Position(0), to));
    }

    fn delivered(&mut self) -> Vec<(MessageId, Order)> {
        self.gate.note_stable(|_| true);
        let mut messages = Vec::new();
        while let Some((_, run)) = self.gate.pass() {
            for count in 1..=(run.to - run.from) / MESSAGE_LEN {
                messages.push(((run.log.index(), run.from + count * MESSAGE_LEN), run.order));
            }
        }
        messages
    }
}

proptest! {
    #[test]
    fn survivors_finish_with_the_same_messages_in_one_total_order_and_after_their_causes(
        sends in vec((0..SENDERS, 0..ORDERS.len(), any::<bool>(), any::<bool>()), 1..60),
        arrivals in vec(vec((0..=SENDERS, 0..=100usize), 0..16), 2),
    ) {
        let mut holder = Member::new();
        let mut causes: Vec<(MessageId, MessageId)> = Vec::new();
        let mut latest: Option<MessageId> = None;
        for (log, order, follows_latest, is_scheduled_at_once) in sends {
            let cause = latest.filter(|_| follows_latest);
            if let Some((cause_log, end)) = cause {
                let entries = [Entry::new(Rank(cause_log as u8), end)];
                let mut stamp = vec![0; frame::stamp_len(&entries)];
                frame::write_stamp(&mut stamp, VIEW, &entries);
                holder.append(log, &stamp);
            }
            let mut message = [0; MESSAGE_LEN];
            Prefix::new(Kind::Message(ORDERS[order]), MESSAGE_LEN - PREFIX_LEN).write(&mut message);
            holder.append(log, &message);
            latest = Some((log, holder.logs[log].received));
            causes.extend(cause.zip(latest));
            if is_scheduled_at_once {
                holder.scheduler().lead(Position(RING_SIZE as u64));
            }
        }

        // Each survivor has some percentage of each log, which may end within a frame or an entry.
        let mut survivors = [Member::new(), Member::new()];
        for (survivor, arrivals) in survivors.iter_mut().zip(arrivals) {
            for (log, percent) in arrivals {
                survivor.receive(&holder, log, Position(holder.logs[log].received.0 * percent as u64 / 100));
                survivor.scheduler().follow();
            }
        }
        let furthest = |log: usize| survivors[0].logs[log].received.max(survivors[1].logs[log].received);
        let cut: Vec<_> = (0..=SENDERS).map(furthest).collect();
        for (log, &end) in cut.iter().enumerate() {
            survivors[0].receive(&holder, log, end);
            // Bytes past the cut may still arrive.
            survivors[1].receive(&holder, log, holder.logs[log].received);
        }
        let [mut first, mut second] = survivors.map(|mut survivor| {
            survivor.scheduler().finish(&cut);
            survivor.delivered()
        });

        for delivered in [&first, &second] {
            let place = |id: MessageId| delivered.iter().position(|&(other, _)| other == id);
            for &(cause, effect) in &causes {
                prop_assert!(place(effect).is_none() || (place(cause).is_some() && place(cause) < place(effect)));
            }
            for log in 0..SENDERS {
                let ends = delivered.iter().filter(|(id, _)| id.0 == log).map(|(id, _)| id.1);
                prop_assert!(ends.is_sorted_by(|earlier, later| earlier < later));
            }
        }
        let totally_ordered = |delivered: &[(MessageId, Order)]| -> Vec<MessageId> {
            delivered.iter().filter(|(_, order)| *order >= Order::Total).map(|&(id, _)| id).collect()
        };
        prop_assert_eq!(totally_ordered(&first), totally_ordered(&second));
        first.sort();
        second.sort();
        prop_assert_eq!(first, second);
    }
}
