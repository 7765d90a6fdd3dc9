//! Goes after the bytes that a feed lacks, and decides when the first of them are gone for good.

use std::net::SocketAddr;

use super::feed::Feed;
use crate::protocol::time::{Pace, Retry, Time};
use vcast_wire::gossip::{Holding, Mark};
use vcast_wire::ids::Position;

/// Ranges are asked for in pieces that end at multiples of this, so that a server can take turns among them.
const PIECE: u64 = 32 << 10;
/// A hole is given up when this many digests show it expired, with none between that shows it held,
const EXPIRED_DIGESTS: u32 = 4;
/// or when this many digests, over this many rounds and as many round trips, lack it,
const FRUITLESS_DIGESTS: u32 = 30;
const FRUITLESS_ROUNDS: u32 = 10;
/// or when nobody has shown it for this many rounds.
const LONELY_ROUNDS: u32 = 100;
/// The publisher is spared until this many digests of others have lacked it.
const LAST_RESORT: u32 = 8;
/// Rounds in which a log grew and none of it came by multicast, after which it is taken not to.
const UNHEARD_ROUNDS: u32 = 3;

/// What digests have said of the byte at `position`, since one last showed it held.
#[derive(Clone, Copy, Default)]
struct Doubt {
    position: Position,
    lacking: u32,
    expired: u32,
    /// The oldest history that those offer at which it has expired.
    offered: Option<Mark>,
    rounds: u32,
    /// How many whole rounds a round trip takes.
    path_rounds: u32,
    /// It was given up, but no boundary after it was known.
    abandoned: bool,
}

impl Doubt {
    fn is_despair(&self) -> bool {
        self.expired >= EXPIRED_DIGESTS
            || (self.lacking >= FRUITLESS_DIGESTS && self.rounds >= FRUITLESS_ROUNDS * (1 + self.path_rounds))
            || self.rounds >= LONELY_ROUNDS.max(2 * FRUITLESS_ROUNDS * self.path_rounds)
    }
}

pub struct Recovery {
    /// The log is known to reach this far.
    known: Position,
    doubt: Option<Doubt>,
    retry: Retry,
    /// What was lacking when the timer started. Anything later may just be on its way.
    ripe: Position,
    /// History is fetched oldest first, since it expires in that order and none can be delivered before.
    pub replaying: bool,
    /// Where the publisher is, if it was heard directly.
    pub origin: Option<SocketAddr>,
    /// Whether the log has grown in this round, and whether multicast brought any of it.
    grew: bool,
    pub heard_multicast: bool,
    unheard: u32,
}

impl Default for Recovery {
    fn default() -> Self {
        Self {
            known: Position(0),
            doubt: None,
            retry: Retry::IDLE,
            ripe: Position(0),
            replaying: false,
            origin: None,
            grew: false,
            heard_multicast: false,
            unheard: 0,
        }
    }
}

impl Recovery {
    /// Learns that the log reaches `to`.
    #[inline]
    pub fn extend(&mut self, to: Position) {
        if to > self.known {
            (self.known, self.grew) = (to, true);
            // Whoever has brought this news may have the rest too.
            self.doubt.take_if(|doubt| doubt.abandoned);
        }
    }

    /// Notes a repair that brought something new.
    pub fn repaired(&mut self, now: Time, pace: Pace) {
        self.retry = Retry::IDLE;
        self.retry.arm(now, pace);
    }

    /// Asks again at once, since a solicitation has not brought all that it might.
    pub fn hurry(&mut self, now: Time) {
        (self.retry.at, self.ripe) = (now, self.known);
    }

    /// A round trip takes up to `path_rounds` whole rounds.
    pub fn next_round(&mut self, path_rounds: u32) {
        if let Some(doubt) = &mut self.doubt {
            (doubt.rounds, doubt.path_rounds) = (doubt.rounds.saturating_add(1), path_rounds);
        }
        let (grew, heard) = (std::mem::take(&mut self.grew), std::mem::take(&mut self.heard_multicast));
        self.unheard = if heard { 0 } else { self.unheard.saturating_add(grew.into()) };
    }

    pub fn is_unheard(&self) -> bool {
        self.unheard >= UNHEARD_ROUNDS
    }

    pub fn deadline(&self) -> Time {
        self.retry.at
    }

    /// The publisher, if it is its turn to be asked. Other peers get at least `spared_rounds` to bring the bytes.
    pub fn last_resort(&self, spared_rounds: u32) -> Option<SocketAddr> {
        let doubt = self.doubt.filter(|doubt| doubt.rounds >= spared_rounds)?;
        let lacking = doubt.lacking.max(doubt.rounds);
        self.origin.filter(|_| lacking >= LAST_RESORT && self.retry.attempts.is_multiple_of(4))
    }
}

impl Feed {
    /// The end of what exists and could be stored.
    fn goal(&self) -> Position {
        self.recovery.known.min(self.store.window_end())
    }

    /// Whether it lacks bytes that may yet come.
    pub fn is_chasing(&self) -> bool {
        let hopeless =
            self.recovery.doubt.is_some_and(|doubt| doubt.position == self.store.held() && doubt.is_despair());
        self.store.held() < self.recovery.known && !hopeless
    }

    /// The doubt about the first hole, if there is one.
    fn doubt(&mut self) -> Option<&mut Doubt> {
        let position = self.store.held();
        let doubt = self.recovery.doubt.filter(|doubt| doubt.position == position);
        self.recovery.doubt = (position < self.goal()).then(|| doubt.unwrap_or(Doubt { position, ..Doubt::default() }));
        self.recovery.doubt.as_mut()
    }

    /// The first byte to take from a peer. A replay starts no earlier than is offered, or it could lose the race with expiry.
    fn floor_at(&self, theirs: &Holding) -> Position {
        if self.joining && self.next.count == 0 { theirs.oldest.position } else { theirs.floor }
    }

    /// Takes in what a peer holds, or that it does not follow this log.
    pub fn weigh(&mut self, theirs: Option<&Holding>) {
        if let Some(theirs) = theirs {
            self.note(theirs.oldest);
            self.note(theirs.newest);
            self.recovery.extend(theirs.reach);
        }
        let theirs = theirs.map(|theirs| (theirs, self.floor_at(theirs)));
        let Some(doubt) = self.doubt() else { return };
        match theirs {
            Some((theirs, floor)) if (floor..theirs.held).contains(&doubt.position) => {
                *doubt = Doubt { position: doubt.position, ..Doubt::default() };
            }
            Some((theirs, floor)) if theirs.expired && floor > doubt.position => {
                (doubt.lacking, doubt.expired) = (doubt.lacking.saturating_add(1), doubt.expired.saturating_add(1));
                // Its history has moved on since any earlier digest, so the latest of equals is the one to trust.
                doubt.offered = doubt.offered.filter(|offered| offered.position >= floor).or(Some(theirs.oldest));
            }
            _ => doubt.lacking = doubt.lacking.saturating_add(1),
        }
    }

    /// How many bytes it lacks that could be stored.
    pub fn lacking(&self) -> usize {
        self.store.holes(self.goal()).map(|(from, to)| to - from).sum()
    }

    /// The ranges to ask a peer for, and whether more are lacking: at most `most` of them and `budget`
    /// bytes, and none of those `excluded`, which are sorted by their starts.
    pub fn wanted(
        &self,
        theirs: &Holding,
        excluded: &[(Position, Position)],
        most: usize,
        mut budget: usize,
    ) -> (Vec<(Position, u16)>, bool) {
        let (mut from, mut excluded, mut pieces) = (self.floor_at(theirs), excluded.iter().peekable(), Vec::new());
        for (start, end) in self.store.holes(self.goal().min(theirs.reach)) {
            from = from.max(start);
            while from < end {
                if let Some(&(_, excluded_end)) = excluded.next_if(|&&(excluded_start, _)| excluded_start <= from) {
                    from = from.max(excluded_end);
                    continue;
                }
                let next_excluded = excluded.peek().map_or(end, |&&(excluded_start, _)| excluded_start);
                let to = end.min(next_excluded).min(Position((from.0 + 1).next_multiple_of(PIECE)));
                pieces.push((from, to - from));
                from = to;
            }
        }
        if !self.recovery.replaying {
            pieces.reverse();
        }
        let mut ranges = Vec::new();
        for (from, len) in pieces.into_iter().take(most) {
            if len > budget {
                ranges.extend((budget > 0).then_some((from, budget as u16)));
                return (ranges, true);
            }
            ranges.push((from, len as u16));
            budget -= len;
        }
        (ranges, false)
    }

    /// Whether it is time to ask some peer what it holds.
    pub fn pulls(&mut self, now: Time, pace: Pace) -> bool {
        let (held, goal) = (self.store.held(), self.goal());
        let hopeful = self.doubt().is_some_and(|doubt| !doubt.is_despair());
        let recovery = &mut self.recovery;
        if !hopeful {
            recovery.retry = Retry::IDLE;
            recovery.replaying &= self.joining || held < recovery.known;
            return false;
        }
        let due = recovery.retry.is_due(now);
        if recovery.retry.is_idle() || (due && held >= recovery.ripe) {
            (recovery.retry, recovery.ripe) = (Retry::IDLE, goal);
            recovery.retry.arm(now, pace);
            return false;
        }
        if due {
            recovery.retry.arm(now, pace);
        }
        due
    }

    /// Where to resume, if the first hole is given up and a boundary after it is known.
    pub fn resumption(&mut self, retention: usize) -> Option<Mark> {
        self.after_overrun(retention).or_else(|| self.after_despair())
    }

    /// A hole that is nearly a ring behind is about to keep out the live stream. No digest is awaited,
    /// since a node that cannot keep up may never get to read one.
    fn after_overrun(&self, retention: usize) -> Option<Mark> {
        let (held, known, capacity) = (self.store.held(), self.recovery.known, self.store.capacity());
        if self.recovery.replaying || known - held <= capacity - capacity / 8 {
            return None;
        }
        let (_, end) = self.store.holes(self.goal()).next()?;
        let mark = match end < self.store.reach() {
            true => self.ahead.from(end).next(),
            false => self.ahead.before(Position(known.0.saturating_sub(retention as u64))),
        };
        mark.filter(|mark| mark.position > held)
    }

    fn after_despair(&mut self) -> Option<Mark> {
        let doubt = self.recovery.doubt.filter(|doubt| doubt.position == self.store.held() && doubt.is_despair())?;
        let (_, end) = self.store.holes(self.goal()).next()?;
        let after = self.ahead.from(end).next().or(self.ahead.last());
        let marks = after.into_iter().chain(doubt.offered).filter(|mark| mark.position > doubt.position);
        let mark = marks.min_by_key(|mark| mark.position);
        self.recovery.doubt = Some(Doubt { abandoned: mark.is_none(), ..doubt });
        mark
    }
}
