//! State transfer: one more log, from a donor to a joiner by unicast, outside the group's order.
//! The joiner pulls it by announcing room, and repairs it like any other.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Release};

use vcast_ringbuf::{Reader, ring};

use super::app::{Signals, StateSource};
use super::context::Context;
use super::counters::Tally;
use super::path::Paths;
use super::stream::{Log, Window};
use super::time::{Time, Watchdog};
use crate::wire::burst::Burst;
use crate::wire::chunk::{Ack, Missing, Tag};
use crate::wire::control::Decision;
use crate::wire::frame::{self, Kind, PREFIX_LEN};
use crate::wire::ids::{Incarnation, Position, Rank, Ranks};

/// The most state in flight, so that the group's own traffic does not queue behind it.
const MOST_IN_FLIGHT: usize = 256 << 10;

/// State on its way to a joiner.
struct Gift {
    joiner: Incarnation,
    peer: Rank,
    log: Log,
    window: Window,
    ceiling: usize,
    acked: Position,
    freed: Position,
    watchdog: Watchdog,
    signals: Arc<Signals>,
}

impl Drop for Gift {
    fn drop(&mut self) {
        self.signals.cancelled.store(true, Release);
    }
}

/// State on its way here. Its donor is the source of its log.
struct Receipt {
    log: Log,
    told: (Position, Position),
    /// The last frame, once it has arrived.
    end: Option<Kind>,
}

#[derive(Default)]
pub struct Transfers {
    gifts: Vec<Gift>,
    receipt: Option<Receipt>,
    /// The peers that there is something to send to.
    pub due: Ranks,
}

impl Transfers {
    /// Starts and ends transfers as `view` says. Returns the application's reader if this member
    /// is to get state, and its writers for the joiners that it is to give state to.
    pub fn install(
        &mut self,
        view: &Decision,
        me: Rank,
        cx: &Context,
    ) -> io::Result<(Option<Reader>, Vec<StateSource>)> {
        self.due = Ranks::NONE;
        let mine = view.ranks().filter(|rank| view.seats[rank].donor == Some(cx.id));
        self.gifts.retain_mut(|gift| {
            view.rank_of(gift.joiner).filter(|&rank| mine.has(rank)).map(|rank| gift.peer = rank).is_some()
        });
        let mut sources = Vec::new();
        for peer in mine.filter(|rank| view.seats[rank].joined).iter() {
            let (writer, [reader, _]) = ring(cx.settings.ring_size, 0)?;
            let (profile, start, signals) = (&view.seats[peer].profile, Position(0), Arc::<Signals>::default());
            sources.push(StateSource::new(profile.member.clone(), writer, signals.clone(), cx.shared.clone()));
            let (log, window, ceiling) =
                (Log::local(reader, me), Window::new(start), MOST_IN_FLIGHT.min(profile.buffer as usize / 2));
            self.gifts.push(Gift {
                joiner: profile.member.id,
                peer,
                log,
                window,
                ceiling,
                acked: start,
                freed: start,
                watchdog: Watchdog::IDLE,
                signals,
            });
        }
        let mut reader = None;
        match (view.seats[me].donor.and_then(|donor| view.rank_of(donor)), &mut self.receipt) {
            (None, _) => self.receipt = None,
            (Some(donor), Some(receipt)) => receipt.log.fetch.source = donor,
            (Some(donor), None) => {
                let (log, application) = Log::copy(cx.settings.ring_size, Position(0), donor)?;
                self.receipt = Some(Receipt { log, told: Default::default(), end: None });
                reader = Some(application);
            }
        }
        Ok((reader, sources))
    }

    pub fn is_awaiting(&self) -> bool {
        self.receipt.as_ref().is_some_and(|receipt| receipt.end != Some(Kind::End))
    }

    pub fn is_aborted(&self) -> bool {
        self.receipt.as_ref().is_some_and(|receipt| receipt.end == Some(Kind::Abort))
    }

    pub fn incoming(&self) -> Option<&Log> {
        self.receipt.as_ref().map(|receipt| &receipt.log)
    }

    pub fn incoming_mut(&mut self) -> Option<&mut Log> {
        self.receipt.as_mut().map(|receipt| &mut receipt.log)
    }

    pub fn outgoing(&self, peer: Rank) -> Option<&Log> {
        self.gifts.iter().find(|gift| gift.peer == peer).map(|gift| &gift.log)
    }

    fn receipt_from(&mut self, peer: Rank) -> Option<&mut Receipt> {
        self.receipt.as_mut().filter(|receipt| receipt.log.fetch.source == peer)
    }

    fn gift_to(&mut self, peer: Rank) -> Option<&mut Gift> {
        self.gifts.iter_mut().find(|gift| gift.peer == peer)
    }

    pub fn on_data(&mut self, peer: Rank, from: Position, bytes: &[u8]) {
        if let Some(receipt) = self.receipt_from(peer) {
            receipt.log.insert(from, bytes);
        }
    }

    pub fn on_ack(&mut self, peer: Rank, ack: &Ack) {
        let received = Position(ack.received.get());
        if let Some(receipt) = self.receipt_from(peer) {
            receipt.log.expect(received);
        } else if let Some(gift) = self.gift_to(peer).filter(|gift| received <= gift.window.sent) {
            gift.acked = gift.acked.max(received);
            gift.freed = gift.freed.max(Position(ack.freed.get()));
        }
    }

    pub fn on_nak(&mut self, peer: Rank, ranges: &[Missing], datagram: usize) {
        if let Some(gift) = self.gift_to(peer) {
            gift.window.lost(ranges, datagram);
        }
    }

    /// Returns the joiners whose acknowledgements are overdue.
    pub fn advance(&mut self, now: Time, cx: &mut Context, paths: &Paths) -> Ranks {
        let (ring_size, mut overdue) = (cx.settings.ring_size, Ranks::NONE);
        self.gifts.retain(|gift| !(gift.log.is_abandoned() && gift.acked == gift.log.committed()));
        for gift in &mut self.gifts {
            let (datagram, committed) = (paths.to[gift.peer].mtu.size, gift.log.committed());
            gift.window.acknowledged(gift.acked, datagram);
            cx.wakes.room |= gift.acked > gift.log.freed();
            gift.log.release(gift.acked);
            if committed - gift.acked <= ring_size / 2 && gift.signals.owed_event.swap(false, AcqRel) {
                cx.announce_writable();
            }
            let admitted = gift.window.admit(committed.min(gift.freed + ring_size), gift.ceiling, datagram);
            gift.log.received = gift.log.received.max(admitted);
            if gift.window.sent < gift.log.received {
                self.due.set(gift.peer, true);
            }
            let progress = (gift.acked < committed).then_some(gift.acked.0.wrapping_add(gift.freed.0));
            overdue.set(gift.peer, gift.watchdog.fires(now, progress, paths.pace_to(gift.peer)));
        }
        if let Some(Receipt { log, told, end }) = &mut self.receipt {
            while let Some((kind, body, _)) = frame::split(log.unscheduled()).filter(|_| end.is_none()) {
                *end = Some(kind)
                    .filter(|&kind| kind != Kind::Piece)
                    .map(|kind| if kind == Kind::End { kind } else { Kind::Abort });
                log.scheduled += PREFIX_LEN + body.len();
            }
            log.release(log.scheduled);
            if log.received > told.0 || log.freed() - told.1 > ring_size / 8 {
                self.due.set(log.fetch.source, true);
                cx.wakes.state = true;
            }
        }
        overdue
    }

    /// The joiners that have acknowledged nothing for several probes.
    pub fn long_overdue(&self) -> Ranks {
        let stuck = self.gifts.iter().filter(|gift| gift.watchdog.is_desperate() && !gift.window.is_idle());
        stuck.fold(Ranks::NONE, |set, gift| set | Ranks::of(gift.peer))
    }

    pub fn deadline(&self) -> Time {
        self.gifts.iter().map(|gift| gift.watchdog.retry.at).min().unwrap_or(Time::NEVER)
    }

    /// Writes how far the transfer with `peer` has come, and then its next bytes if `with_data`.
    pub fn write(&mut self, peer: Rank, burst: &mut Burst<'_>, with_data: bool, tally: &Tally) {
        self.due.set(peer, false);
        if let Some(Receipt { log, told, .. }) = self.receipt_from(peer) {
            *told = (log.received, log.freed());
            burst.put(Tag::Acks, &Ack::new(Rank::STATE, told.0, told.1), &[]);
        } else if let Some(gift) = self.gift_to(peer) {
            let from = gift.window.sent;
            burst.put(Tag::Acks, &Ack::new(Rank::STATE, from, Position(0)), &[]);
            let to = if with_data { gift.log.received } else { from };
            gift.window.transmitted(burst.put_data(Rank::STATE, from, gift.log.read(from, to)));
            tally.state_bytes.add(gift.window.sent - from);
            let more = gift.window.sent < gift.log.received;
            self.due.set(peer, more);
        }
    }
}
