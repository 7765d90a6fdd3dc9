//! What a leader knows of one follower, and what it sends to that follower alone.

use std::time::Duration;

use vcast_wire::chunk::{Ack, Missing, Tag};
use vcast_wire::ids::{Position, Rank};
use vcast_wire::journal::{Follow, Lead};
use zerocopy::FromZeros;

use super::feed::Feed;
use super::transfer::Transfer;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::channel::{Content, ReceivingPipe, SendingPipe, Turn, Unicast};
use crate::protocol::journal::local::LocalJournal;
use crate::protocol::journal::names::{FEED, LIVE, TRANSFER, UPLINK};
use crate::protocol::journal::tails::write_data_or_tail;
use crate::protocol::journal::timing::BEATS_TO_FAIL;
use crate::protocol::log::Log;
use crate::protocol::time::{Stagnation, Time};

pub struct Remote {
    /// Its latest report, and the counter of that datagram.
    pub report: Follow,
    counter: u64,
    /// Whether it is to be sent a [`Lead`].
    pub is_owed_lead: bool,
    /// See [`Lead::oldest`].
    oldest: Position,
    pub feed: Option<Feed>,
    pub transfer: Option<Transfer>,
    /// The number of the request that the latest transfer was for.
    last_request: Option<u32>,
    /// The copy of its own log, from its first message on.
    pub intake: Option<ReceivingPipe>,
    /// Beats for which it has not heard the multicast that it should.
    pub beats_unheard: u32,
    stagnation: Stagnation,
}

impl Remote {
    pub fn new() -> Self {
        Self {
            report: Follow::new_zeroed(),
            counter: 0,
            is_owed_lead: true,
            oldest: Position(0),
            feed: None,
            transfer: None,
            last_request: None,
            intake: None,
            beats_unheard: 0,
            stagnation: Stagnation::default(),
        }
    }

    pub fn is_matched(&self) -> bool {
        self.report.is(Follow::MATCHED)
    }

    pub fn ack(&self) -> Ack {
        Ack { log: LIVE.0, received: self.report.received, freed: self.report.freed }
    }

    /// How far it has synced the leader's journal.
    pub fn synced(&self) -> Position {
        Position(if self.is_matched() { self.report.synced.get() } else { 0 })
    }

    /// Takes in a report, unless it has been overtaken. Returns whether it did.
    pub fn on_report(&mut self, report: &Follow, counter: u64) -> bool {
        if counter <= self.counter {
            return false;
        }
        (self.report, self.counter) = (*report, counter);
        self.transfer.take_if(|transfer| transfer.request != report.request.get());
        // A follower that knew its next records to be gone would be asking for a transfer.
        let is_unaware = report.tip().position < self.oldest && report.request.get() == 0;
        self.is_owed_lead |= is_unaware && obey(Rule::GoneIsRepeated);
        let (received, ack) = (Position(report.received.get()), self.ack());
        // A follower goes back when it replaces a damaged journal.
        self.feed.take_if(|feed| !report.is(Follow::MATCHED) || received < feed.pipe.acked());
        if let Some(feed) = &mut self.feed {
            feed.pipe.on_ack(&ack);
        }
        true
    }

    /// Notes the request in its report. Returns whether that shows the transfer before to have been of no use: it had no
    /// snapshot, or one from before the follower's journal.
    pub fn note_request(&mut self) -> bool {
        let request = self.report.request.get();
        let asks_again = self.last_request.replace(request).is_some_and(|last| last != request);
        asks_again && self.report.tip().position >= self.oldest
    }

    /// Starts or ends the feed. A follower that `takes_live` bytes has one only while it is behind.
    pub fn review_feed(&mut self, takes_live: bool, journal: &LocalJournal, beat: Duration) {
        let tip = self.report.tip().position;
        let is_behind = self.report.is(Follow::BEHIND) || Position(self.report.received.get()) < journal.log.floor();
        if !self.is_matched() || tip < self.oldest || tip > journal.summary.position || (takes_live && !is_behind) {
            self.feed = None;
        } else if self.feed.is_none() {
            reach(Mark::FollowerFed);
            // Without memory for the ring, the follower's next report tries again.
            self.feed = Feed::new(tip, journal, beat).ok();
        }
    }

    /// Returns whether the ranges are to be served from the live ring.
    pub fn on_nak(&mut self, now: Time, name: Rank, ranges: &[Missing], connection: &mut Unicast) -> bool {
        let from = ranges.first().map_or(Position(0), |range| Position(range.from.get()));
        let pipe = match name {
            LIVE => self.feed.as_mut().map(|feed| (FEED, &mut feed.pipe)).filter(|(_, pipe)| from < pipe.flow.sent()),
            _ => self.transfer.as_mut().map(|transfer| (TRANSFER, &mut transfer.pipe)),
        };
        let Some((name, pipe)) = pipe else {
            connection.request(name, ranges);
            return name == LIVE;
        };
        pipe.on_nak(now, ranges, connection.path.mtu.size);
        connection.request(name, ranges);
        false
    }

    #[inline]
    pub fn advance(&mut self, now: Time, journal: &mut LocalJournal, connection: &mut Unicast) {
        if let Some(feed) = &mut self.feed {
            feed.pipe.release();
            if feed.fill(now, journal).is_ok() {
                connection.advance(now, &mut feed.pipe);
            } else {
                reach(Mark::FollowerPastRetention);
                (self.oldest, self.feed, self.is_owed_lead) = (self.report.tip().position + 1, None, true);
            }
        }
        if let Some(transfer) = &mut self.transfer {
            transfer.pipe.release();
            transfer.fill(now, journal);
            connection.advance(now, &mut transfer.pipe);
        }
        if let Some(intake) = &mut self.intake {
            intake.advance(now);
        }
    }

    fn pipes(&self) -> impl Iterator<Item = &SendingPipe> {
        self.feed.iter().map(|feed| &feed.pipe).chain(self.transfer.iter().map(|transfer| &transfer.pipe))
    }

    pub fn beat(&mut self) {
        self.transfer.take_if(|transfer| transfer.has_failed);
        let transferred = self.transfer.as_ref().map_or(0, |transfer| transfer.pipe.acked().0);
        self.stagnation.tick(self.report.received.get().wrapping_add(transferred));
    }

    /// From where on it needs the journal, if it is making progress. During a transfer that is not known yet.
    pub fn needed_from(&self) -> Option<Position> {
        let is_known = self.is_matched() && self.transfer.is_none();
        (self.stagnation.ticks < BEATS_TO_FAIL).then(|| if is_known { self.report.tip().position } else { Position(0) })
    }

    pub fn is_stuck(&self) -> bool {
        self.pipes().any(SendingPipe::is_stuck)
    }

    /// When there is next something to transmit, unless it is a ping.
    #[inline]
    pub fn due(&self, now: Time) -> Time {
        if self.is_owed_lead || self.pipes().any(SendingPipe::has_data) {
            return now;
        }
        self.intake.as_ref().map_or(Time::NEVER, ReceivingPipe::deadline)
    }

    pub fn deadline(&self, now: Time) -> Time {
        self.pipes().map(|pipe| pipe.watchdog.retry.at).fold(self.due(now), Time::min)
    }
}

/// What a leader sends to one follower in one burst.
pub struct ToFollower<'a> {
    pub remote: &'a mut Remote,
    pub live: &'a Log,
    pub lead: Lead,
}

impl Content for ToFollower<'_> {
    fn read(&self, name: Rank, from: Position, to: Position) -> &[u8] {
        let log = match name {
            LIVE => Some(self.live),
            FEED => self.remote.feed.as_ref().map(|feed| &feed.pipe.log),
            TRANSFER => self.remote.transfer.as_ref().map(|transfer| &transfer.pipe.log),
            _ => None,
        };
        log.map_or(&[], |log| log.read(from, to))
    }

    fn write(&mut self, turn: &mut Turn<'_, '_>) {
        let remote = &mut *self.remote;
        let asks = u8::from(turn.is_pinging());
        turn.burst.put(Tag::Lead, &Lead { asks, oldest: remote.oldest.0.into(), ..self.lead }, &[]);
        remote.is_owed_lead = false;
        if let Some(intake) = &mut remote.intake {
            turn.receiving(UPLINK, intake);
        }
        if let Some(transfer) = &mut remote.transfer {
            write_data_or_tail(turn, TRANSFER, &mut transfer.pipe);
        }
        if let Some(feed) = &mut remote.feed {
            write_data_or_tail(turn, FEED, &mut feed.pipe);
        }
    }
}
