//! Sets up the logs of a view, from those of the view before it.

use std::io;

use vcast_ringbuf::Reader;

use super::{Acks, Gate, Streams};
use crate::protocol::app::AppPort;
use crate::protocol::log::{AckTable, Log, Window};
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

/// A log of the next view, and how far the members that go on are known to hold it.
type Carried = Option<(Log, Position)>;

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
        let members = view.members.len();
        let mut carried: Vec<Carried> = view.members.iter().map(|_| None).collect();
        let mut readers: Vec<Option<Reader>> = view.members.iter().map(|_| None).collect();
        let start = view.members[me].start;
        let (mut gate, mut window, mut freed, mut kept) = (Gate::new(), Window::new(start), start, Vec::new());
        let (life, tally) = match before {
            Before::Joining([engine, application], app) => {
                carried[me] = Some((Log::local(engine, me), start));
                readers[me] = Some(application);
                (app.life.clone(), app.shared.tally.clone())
            }
            Before::Member(old, streams) => {
                freed = streams.freed[0].get().min(start);
                (gate, window) = (streams.gate, streams.window);
                window.restart(start);
                kept = carry(old, view, streams.logs, &streams.held, &mut carried);
                (streams.life, streams.tally)
            }
        };

        let (mut logs, mut held) = (Vec::new(), Vec::new());
        for (rank, carried) in Rank::all(members).zip(carried) {
            let member = &view.members[rank];
            let (mut log, known) = match carried {
                Some(carried) => carried,
                None => {
                    let (log, reader) = Log::copy_into(rings.take(member.start)?, rank);
                    readers[rank] = Some(reader);
                    (log, member.start)
                }
            };
            (log.scheduled, log.seen) = (member.start, member.seen);
            log.fetch.switch_to(rank);
            logs.push(log);
            let holds = |peer: Rank| {
                if view.members[peer].joined { member.start } else { known.min(member.start) }
            };
            held.push(AckTable::new(members, Ranks::of(rank) | Ranks::of(me), holds));
        }
        logs.push(Log::copy_into(rings.take_order_log()?, Rank::OLDEST).0);
        held.push(AckTable::new(members, Ranks::of(Rank::OLDEST) | Ranks::of(me), |_| Position(0)));

        let sizes = Rank::all(members).map(|rank| (rank != me).then_some(settings.ring_size));
        let others = Rank::all(members).filter(|&rank| rank != me);
        let streams = Self {
            view: view.id().number,
            me,
            life,
            tally,
            ring_size: settings.ring_size,
            order_log_size: settings.order_log_size,
            logs,
            held,
            freed: [
                AckTable::new(members, Ranks::of(me), |peer| if view.members[peer].joined { start } else { freed }),
                AckTable::new(members, Ranks::of(me), |_| Position(0)),
            ],
            acks: Acks::new(sizes.chain([(me != Rank::OLDEST).then_some(settings.order_log_size)])),
            gate,
            window,
            buffer: others.map(|rank| view.members[rank].profile.buffer as usize).min().unwrap_or(settings.buffer),
            senders: members - 1,
            heard_from: Ranks::NONE,
            heard_last: me,
            order_sent: Position(0),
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

fn carry(old: &Decision, view: &Decision, logs: Vec<Log>, held: &[AckTable], carried: &mut [Carried]) -> Vec<Kept> {
    let next_rank = |rank: Rank| view.rank_of(old.members.get(rank.index())?.profile.member.id);
    let keep = |(rank, log): (Rank, Log)| match next_rank(rank) {
        Some(next) => {
            carried[next.index()] = Some((log, held[rank.index()].get()));
            Kept::Continues(next)
        }
        None => Kept::Ended(Box::new(log)),
    };
    Rank::all(held.len()).zip(logs).map(keep).collect()
}
