//! Sets up the logs of a view, from those of the view before it.

use std::io;

use vcast_ringbuf::Reader;

use super::{Acks, Cursor, Dialogue, Gate, Gatherer, Laggards, LiveLogs, Streams};
use crate::protocol::app::AppPort;
use crate::protocol::log::{AckTable, Log, Outflow};
use crate::protocol::rings::RingReserve;
use crate::protocol::settings::Settings;
use crate::protocol::time::Watchdog;
use vcast_wire::control::Decision;
use vcast_wire::ids::{Position, Rank, Ranks};

/// Where a log of the view before is now, for members that still fetch from it.
pub enum Kept {
    /// Its writer goes on, with this rank.
    Continues(Rank),
    Ended(Box<Log>),
}

/// What a member brings to a view.
pub enum Before<'a> {
    /// A new life, with the engine's and the application's reader of its log.
    Joining([Reader; 2], &'a AppPort),
    /// The view that it finished.
    Member(&'a Decision, Box<Streams>),
}

impl Streams {
    /// Returns the streams of `view`, the application's readers of the logs that start in it,
    /// and the logs of the view before.
    pub fn open(
        view: &Decision,
        me: Rank,
        before: Before<'_>,
        settings: &Settings,
        rings: &mut RingReserve,
    ) -> io::Result<(Self, Vec<Option<Reader>>, Vec<Kept>)> {
        let (members, token_holder) = (view.members.len(), view.token_holder());
        let mut carried: Vec<Option<(Log, Cursor)>> = view.members.iter().map(|_| None).collect();
        let mut readers: Vec<Option<Reader>> = view.members.iter().map(|_| None).collect();
        let mut kept = Vec::new();
        let start = view.members[me].start;
        let (life, tally, gate, own_flow) = match before {
            Before::Joining([engine, application], app) => {
                carried[me] = Some((Log::local(engine, me), Cursor::new(Position(0))));
                readers[me] = Some(application);
                let flow = Outflow::new(start, carry_table(view, Ranks::of(me), start, start));
                (app.life.clone(), app.shared.tally.clone(), Gate::new(), flow)
            }
            Before::Member(old, streams) => {
                let Self { life, tally, gate, own_flow, logs, cursors, .. } = *streams;
                for (rank, (log, cursor)) in logs.into_iter().zip(cursors).enumerate() {
                    match old.members.get(rank).and_then(|writer| view.rank_of(writer.profile.member.incarnation())) {
                        Some(next) => {
                            carried[next] = Some((log, cursor));
                            kept.push(Kept::Continues(next));
                        }
                        None => kept.push(Kept::Ended(Box::new(log))),
                    }
                }
                let freed = carry_table(view, Ranks::of(me), start, own_flow.freed.get());
                (life, tally, gate, own_flow.restart(start, freed))
            }
        };

        let (mut logs, mut cursors) = (Vec::new(), Vec::new());
        for (rank, carried) in Rank::all(members).zip(carried) {
            let member = &view.members[rank];
            let (mut log, cursor) = match carried {
                Some(carried) => carried,
                None => {
                    let (log, reader) = Log::copy(rings.take(member.start)?, rank);
                    readers[rank] = Some(reader);
                    (log, Cursor::new(member.start))
                }
            };
            log.fetch.switch_to(rank);
            log.held = carry_table(view, Ranks::of(rank) | Ranks::of(me), member.start, log.held.get());
            logs.push(log);
            cursors.push(Cursor { scheduled: member.start, seen: member.seen, ..cursor });
        }
        let (mut order_log, _) = Log::copy(rings.take_order_log()?, token_holder);
        order_log.held = AckTable::new(members, Ranks::of(token_holder) | Ranks::of(me), |_| Position(0));
        logs.push(order_log);
        cursors.push(Cursor::new(Position(0)));

        let sizes = Rank::all(members).map(|rank| (rank != me).then_some(settings.ring_size));
        let others = Rank::all(members).filter(|&rank| rank != me);
        let acks = Acks::new(sizes.chain([(me != token_holder).then_some(settings.order_log_size)]));
        let streams = Self {
            view: view.id().number,
            me,
            token_holder,
            life,
            tally,
            ring_size: settings.ring_size,
            order_log_size: settings.order_log_size,
            logs,
            cursors,
            own_flow,
            order_flow: Outflow::new(Position(0), AckTable::new(members, Ranks::of(me), |_| Position(0))),
            laggards: Laggards::new(members, me, settings.tick(), acks.longest_delay()),
            live: LiveLogs::all(members),
            gatherer: (me == token_holder && acks.are_gathered())
                .then(|| Gatherer::new(members, me, acks.delay(), settings.ring_size)),
            acks,
            dialogue: Dialogue::default(),
            gate,
            buffer: others.map(|rank| view.members[rank].profile.buffer as usize).min().unwrap_or(settings.buffer),
            senders: members - 1,
            heard_from: Ranks::NONE,
            heard_last: me,
            watchdog: Watchdog::IDLE,
            wedged: None,
        };
        Ok((streams, readers, kept))
    }

    /// Keeps every log only to serve it, at a member that does not go on.
    pub fn retire(self) -> Vec<Kept> {
        self.logs.into_iter().map(|log| Kept::Ended(Box::new(log))).collect()
    }
}

/// The table in `view` of a log that goes on from `start`. A joiner's copy begins there. Of the other members it is
/// known only that all have `reached` some position.
fn carry_table(view: &Decision, exempt: Ranks, start: Position, reached: Position) -> AckTable {
    AckTable::new(view.members.len(), exempt, |peer| if view.members[peer].joined { start } else { reached.min(start) })
}
