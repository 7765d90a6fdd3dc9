//! One publisher's log at one node: turns its bytes into runs, and retains them by size and age.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use super::config::TopicConfig;
use super::loss::LossMeter;
use super::marks::Marks;
use super::recovery::Recovery;
use super::store::Store;
use crate::protocol::app::AppPort;
use crate::protocol::notice::{Notice, Run, Skip};
use crate::protocol::report::Gap;
use crate::protocol::time::Time;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::Tag;
use vcast_wire::control::{Member, new_member};
use vcast_wire::frame::{self, Kind, Order, Prefix};
use vcast_wire::gossip::{Announce, Holding, LogId, Mark};
use vcast_wire::ids::{Incarnation, Position, Rank, ViewNumber};

/// Retention is exact to one part in this many, of its size and of its time.
const STEPS: usize = 64;
/// A run ends soon after this many bytes, since it pins them until the application is through.
const LONG_RUN: usize = 256 << 10;
const MAX_UNPUSHED: usize = 256;

/// When a log's first message was published, in microseconds on this node's clock. It may be before that began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Birth(i64);

impl Birth {
    pub fn of(now: Time, age: u64) -> Self {
        Self((now.0 / 1000) as i64 - age as i64)
    }

    /// The birth that a publisher has dated `born`, on a clock that read `clock_at_zero` at this node's time 0.
    pub fn dated(born: u64, clock_at_zero: Duration) -> Self {
        Self(born as i64 - clock_at_zero.as_micros() as i64)
    }

    /// No other estimate of it is later, unless that was ten seconds on its way.
    pub fn at_the_latest(self) -> Self {
        Self(self.0 + 10_000_000)
    }

    /// The time at which the log was `age` microseconds old.
    pub fn after(self, age: u64) -> Self {
        Self(self.0.saturating_add_unsigned(age))
    }

    pub fn age(self, now: Time) -> u64 {
        (Self::of(now, 0).0 - self.0).max(0) as u64
    }
}

/// What the application knows the node with this `log` as.
pub fn member_of(log: LogId, name: &str) -> Member {
    let mut incarnation = [0; 16];
    incarnation[8..].copy_from_slice(&log.0.to_be_bytes());
    new_member(Incarnation(incarnation), name)
}

pub struct Feed {
    pub id: LogId,
    pub member: Member,
    pub birth: Birth,
    /// In this node's own log: the date of its birth on the host's clock, in microseconds. Otherwise 0.
    pub born: u64,
    pub store: Store,
    /// The boundary that scheduling has come to.
    pub next: Mark,
    /// Boundaries after that.
    pub ahead: Marks,
    /// Boundaries before it, from the oldest that is offered as history.
    retained: Marks,
    /// Whether retention, and not a start or a skip, made that one the oldest.
    expired: bool,
    /// What had grown too old by the last round. It stays one more, for those that are fetching it.
    aged: Position,
    /// History is being replayed and no message was delivered yet, so none can have been missed.
    pub joining: bool,
    pub recovery: Recovery,
    pub loss: LossMeter,
    /// What is to be pushed to peers that hear no multicast.
    pub unpushed: VecDeque<(Position, Position)>,
    /// Rounds since more was scheduled.
    pub quiet: u32,
}

impl Feed {
    pub fn new(id: LogId, name: &str, birth: Birth, store: Store, start: Mark) -> Self {
        Self {
            id,
            member: member_of(id, name),
            birth,
            born: 0,
            store,
            next: start,
            ahead: Marks::default(),
            retained: Marks::default(),
            expired: false,
            aged: Position(0),
            joining: false,
            recovery: Recovery::default(),
            loss: LossMeter::default(),
            unpushed: VecDeque::new(),
            quiet: 0,
        }
    }

    /// Learns of a frame boundary.
    pub fn note(&mut self, mark: Mark) {
        if mark.position > self.next.position && mark.count > self.next.count {
            self.ahead.insert(mark);
            self.recovery.extend(mark.position);
        }
    }

    pub fn push_later(&mut self, from: Position, to: Position) {
        let has_room = self.unpushed.len() < MAX_UNPUSHED;
        match self.unpushed.back_mut() {
            Some((_, end)) if *end == from => *end = to,
            _ if has_room => self.unpushed.push_back((from, to)),
            _ => {}
        }
    }

    /// Passes over the whole frames that are held, and queues them if the feed has a `rank`.
    pub fn schedule(&mut self, now: Time, rank: Option<Rank>, config: &TopicConfig, app: &mut AppPort) {
        let mut from = self.next.position;
        while let Some(prefix) = Prefix::read(self.store.unscheduled()) {
            let (bytes, first, age) = (self.store.unscheduled(), prefix.frame_len(), self.birth.age(now));
            let dated = self.ahead.first();
            let time = dated.map_or(age, |mark| mark.time.min(age)).max(self.next.time);
            if first > self.store.capacity() || prefix.kind() != Kind::Message(Order::Fifo) {
                self.queue(from, rank, app);
                let after = Mark { position: self.next.position + first, count: self.next.count + 1, time };
                self.joining = false;
                return self.skip(after, rank, app);
            }
            let step = config.retention / STEPS;
            let limit = dated.map_or(step, |mark| step.min(mark.position - self.next.position)).max(first);
            let (len, count) = frame::measure_run(&bytes[..limit.min(bytes.len())]);
            if count == 0 {
                break;
            }
            let is_far = |last: Mark| {
                self.next.position + len - last.position > step
                    || time - last.time > config.retention_time.as_micros() as u64 / STEPS as u64
            };
            if self.retained.last().is_none_or(is_far) {
                self.retained.insert(self.next);
            }
            self.move_to(Mark { position: self.next.position + len, count: self.next.count + count, time });
            (self.joining, self.quiet) = (false, 0);
            if self.next.position - from >= LONG_RUN {
                self.queue(std::mem::replace(&mut from, self.next.position), rank, app);
            }
        }
        self.queue(from, rank, app);
    }

    fn move_to(&mut self, mark: Mark) {
        (self.next, self.store.scheduled) = (mark, mark.position);
        self.ahead.forget(mark.position + 1);
    }

    fn queue(&mut self, from: Position, rank: Option<Rank>, app: &mut AppPort) {
        if let Some(log) = rank.filter(|_| from < self.next.position) {
            let (from, to) = (self.store.in_ring(from), self.store.in_ring(self.next.position));
            let run = Run { log, order: Order::Fifo, from, to, sent_in: ViewNumber(0), entry_end: None, index: 0 };
            app.notices.push(Notice::Run(run));
        }
    }

    /// Resumes at `mark`, and tells the application which messages that passes over.
    pub fn skip(&mut self, mark: Mark, rank: Option<Rank>, app: &mut AppPort) {
        let (first, count) = (self.next.count + 1, mark.count.saturating_sub(self.next.count));
        self.store.skip(mark.position);
        self.move_to(Mark { count: self.next.count + count, time: mark.time.max(self.next.time), ..mark });
        (self.retained, self.expired) = (Marks::default(), false);
        let gap = (count > 0 && !self.joining).then(|| {
            app.shared.tally.messages_missed.add(count as usize);
            Gap { topic: app.group.clone(), publisher: self.member.clone(), first, count }
        });
        if let Some(log) = rank {
            app.notices.push(Notice::Skip(Box::new(Skip { log, to: self.store.in_ring(mark.position), gap })));
        }
    }

    /// Stops offering what is past retention.
    pub fn expire(&mut self, now: Time, config: &TopicConfig) {
        let too_old = self.birth.age(now).checked_sub(config.retention_time.as_micros() as u64);
        while let Some(oldest) = self.retained.first() {
            let second = self.retained.from(oldest.position + 1).next().unwrap_or(self.next);
            if too_old.is_some_and(|time| second.time <= time) {
                self.aged = second.position;
            } else if oldest.position >= self.store.floor() && self.next.position - second.position < config.retention {
                break;
            }
            self.retained.forget(oldest.position + 1);
            self.expired = true;
        }
    }

    /// The last round counts for `elapsed`.
    pub fn next_round(&mut self, now: Time, elapsed: u32, config: &TopicConfig) {
        if self.aged > self.store.floor() {
            self.store.release(self.aged);
            self.store.trim();
        }
        self.expire(now, config);
        self.quiet = self.quiet.saturating_add(elapsed);
    }

    /// False for the log of a node that has published nothing.
    pub fn is_begun(&self) -> bool {
        self.store.held() > Position(0) || !self.store.is_local()
    }

    pub fn retains_nothing(&self) -> bool {
        self.retained.first().is_none()
    }

    /// The boundaries that date the bytes of `from..to`.
    pub fn marks_over(&self, from: Position, to: Position) -> impl Iterator<Item = Mark> {
        let mut passed = false;
        self.retained.from(from + 1).take_while(move |mark| !std::mem::replace(&mut passed, mark.position >= to))
    }

    pub fn holding(&mut self, now: Time, reordering: Duration) -> Holding {
        Holding {
            log: self.id,
            name: self.member.name().to_string(),
            age: self.birth.age(now),
            floor: self.store.floor(),
            oldest: self.retained.first().unwrap_or(self.next),
            expired: self.expired,
            held: self.store.held(),
            reach: self.store.reach(),
            newest: self.ahead.last().unwrap_or(self.next),
            loss: self.loss.report(now, reordering),
        }
    }

    /// Announces a burst that starts at or after `start` and ends at `reach`.
    pub fn announce(&self, now: Time, burst: &mut Burst<'_>, start: Mark, reach: Position, transmitter: SocketAddr) {
        let announce = Announce {
            age: self.birth.age(now).into(),
            born: self.born.into(),
            reach: reach.0.into(),
            marks: [start.into(), self.next.into()],
            transmitter: transmitter.into(),
        };
        burst.put(Tag::Announce, &announce, self.member.name().as_bytes());
    }

    /// Writes an announcement and as much of `range` as fits, and returns where that ends.
    pub fn write_fresh(
        &mut self,
        now: Time,
        burst: &mut Burst<'_>,
        start: Mark,
        range: Range<Position>,
        transmitter: SocketAddr,
    ) -> Position {
        self.announce(now, burst, start, range.end, transmitter);
        let bytes = self.store.read(range.start, range.end);
        if bytes.is_empty() { range.end } else { burst.put_data(Rank(0), range.start, bytes) }
    }

    /// The last boundary that is known at or before `position`, unless all are after it.
    pub fn mark_before(&self, position: Position) -> Mark {
        let earlier = self.retained.before(position).filter(|_| self.next.position > position);
        earlier.unwrap_or(self.next)
    }
}
