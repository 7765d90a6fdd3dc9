//! Follows the leader of one epoch: matches this journal with the leader's, fills it, and reports on it.

use std::time::Duration;

use vcast_journal::job::Start;
use vcast_journal::summary::Tip;
use vcast_wire::chunk::{Chunk, Tag};
use vcast_wire::ids::{Incarnation, Position, Rank};
use vcast_wire::journal::{Follow, Lead};

use super::fetch::Fetch;
use super::local::LocalJournal;
use super::names::{FEED, LIVE, TRANSFER, UPLINK};
use super::own::OwnMessages;
use super::parts::Parts;
use super::tails::{TAIL, write_data_or_tail};
use super::timing::{BEATS_TO_REPORT, BEATS_TO_SUSPECT};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::channel::{Content, SendingPipe, Turn};
use crate::protocol::link::{Outlet, Source};
use crate::protocol::time::{Pace, Time, Watchdog};

/// A report of bytes that are received but not synced waits this long, unless it is for this many.
const REPORT_DELAY: Duration = Duration::from_micros(300);
const REPORT_BYTES: usize = 16 << 10;

/// How this journal stands to the leader's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It may have records that the leader's has not.
    Unmatched,
    /// It is a prefix of the leader's, but its ring is that of an earlier epoch.
    Prefix,
    Matched,
}

pub struct Follower {
    pub leader: Incarnation,
    standing: Standing,
    /// The greatest values in the leader's [`Lead`]s.
    leader_committed: Position,
    leader_sent: Position,
    oldest: Position,
    round: u64,
    is_behind: bool,
    /// Beats since the leader's multicast was heard.
    multicast_quiet: u32,
    /// Beats since a feed brought anything.
    feed_quiet: u32,
    reported: Follow,
    report_due: Time,
    /// Fires while this journal is not committed to its end, which reveals a leader that has ended.
    watchdog: Watchdog,
    fetch: Option<Fetch>,
    /// The number of its latest request, which is odd. It starts at random, since the leader may still be serving a
    /// request that this member made before it lost touch.
    request: u32,
    has_fetched: bool,
    pub leaving: bool,
    /// Whether this journal is to give way to what is fetched, because nobody retains what is damaged in it.
    pub is_beyond_repair: bool,
}

impl Follower {
    pub fn new(now: Time, leader: Incarnation, parts: &mut Parts) -> Self {
        parts.own.restart();
        if let Some(peer) = parts.peers.get_mut(leader) {
            peer.connection.forget_requests();
        }
        Self {
            leader,
            standing: Standing::Unmatched,
            leader_committed: Position(0),
            leader_sent: Position(0),
            oldest: Position(0),
            round: 0,
            is_behind: false,
            multicast_quiet: u32::MAX,
            feed_quiet: u32::MAX,
            reported: zerocopy::FromZeros::new_zeroed(),
            report_due: now,
            watchdog: Watchdog::IDLE,
            fetch: None,
            request: if obey(Rule::RequestsAreNew) { parts.endpoint.random() as u32 | 1 } else { 1 },
            has_fetched: false,
            leaving: false,
            is_beyond_repair: false,
        }
    }

    pub fn is_matched(&self) -> bool {
        self.standing == Standing::Matched
    }

    pub fn leader_committed(&self) -> Position {
        self.leader_committed
    }

    pub fn has_fetched(&self) -> bool {
        self.has_fetched
    }

    /// Whether it knows of nothing committed that it lacks.
    pub fn is_current(&self, journal: &LocalJournal) -> bool {
        self.is_matched() && journal.committed >= self.leader_committed && journal.tip().epoch == journal.epoch()
    }

    /// Takes in a chunk of this epoch from the leader.
    #[inline]
    pub fn on_chunk(&mut self, now: Time, parts: &mut Parts, source: &Source, chunk: Chunk<'_>) {
        let journal = &mut parts.journal;
        if source.multicast {
            self.multicast_quiet = 0;
        }
        match chunk {
            Chunk::Data { log: TRANSFER, from, bytes } => {
                if let Some(pipe) = self.fetch.as_mut().and_then(|fetch| fetch.pipe_for(from, journal)) {
                    pipe.log.insert(now, from, bytes);
                }
            }
            Chunk::Data { log: log @ (LIVE | FEED), from, bytes } => {
                if log == FEED {
                    self.feed_quiet = 0;
                }
                let is_wanted = log == FEED || from <= journal.log.fetch.gaps.known() || self.takes_live(from, journal);
                if self.is_matched() && is_wanted {
                    journal.log.insert(now, from, bytes);
                }
            }
            Chunk::Lead(lead) => self.on_lead(now, lead, journal),
            Chunk::Acks(acks) => {
                for ack in acks {
                    let end = Position(ack.received.get());
                    if let Some(pipe) = parts.own.pipe.as_mut().filter(|_| ack.log == UPLINK.0) {
                        pipe.on_ack(ack);
                    } else if ack.log == FEED.0 + TAIL && self.is_matched() {
                        journal.log.expect(end);
                    } else if let Some(fetch) = self.fetch.as_mut().filter(|_| ack.log == TRANSFER.0 + TAIL)
                        && let Some(pipe) = fetch.pipe_for(end, journal)
                    {
                        pipe.log.expect(end);
                    }
                }
            }
            _ => self.on_connection_chunk(now, parts, source, chunk),
        }
    }

    fn on_connection_chunk(&mut self, now: Time, parts: &mut Parts, source: &Source, chunk: Chunk<'_>) {
        let Some(connection) = parts.peers.get_mut(self.leader).map(|peer| &mut peer.connection) else { return };
        if let (Chunk::Nak { log: UPLINK, ranges }, Some(pipe)) = (chunk, &mut parts.own.pipe) {
            pipe.on_nak(now, ranges, connection.path.mtu.size);
            connection.request(UPLINK, ranges);
        } else if let Some(pinged) =
            connection.on_chunk(now, source.len, chunk, |warning| parts.app.notices.warn(warning))
        {
            parts.journal.log.fetch.answered(now, pinged, connection.pace());
            if let Some(pipe) = self.fetch.as_mut().and_then(|fetch| fetch.pipe.as_mut()) {
                pipe.log.fetch.answered(now, pinged, connection.pace());
            }
        }
    }

    #[inline]
    fn takes_live(&self, position: Position, journal: &LocalJournal) -> bool {
        !self.is_behind && position - journal.log.received <= journal.sizes.near
    }

    #[inline]
    fn on_lead(&mut self, now: Time, lead: &Lead, journal: &mut LocalJournal) {
        self.leader_committed = self.leader_committed.max(Position(lead.committed.get()));
        self.leader_sent = self.leader_sent.max(Position(lead.sent.get()));
        self.oldest = self.oldest.max(Position(lead.oldest.get()));
        if lead.asks != 0 || lead.round.get() > self.round {
            (self.round, self.report_due) = (self.round.max(lead.round.get()), now);
        }
        // A feed goes at its own pace, and has a tail of its own.
        let gets_live = self.hears_multicast() || self.feed_quiet > BEATS_TO_SUSPECT;
        if self.is_matched() && gets_live && self.takes_live(self.leader_sent, journal) {
            journal.log.expect(self.leader_sent);
        }
    }

    fn hears_multicast(&self) -> bool {
        self.multicast_quiet < 2 * BEATS_TO_SUSPECT
    }

    /// The leader has compared its journal with one that ends at `tip`. See [`Summary::end_of`](vcast_journal::summary::Summary::end_of).
    pub fn on_match(&mut self, now: Time, journal: &mut LocalJournal, tip: Tip, end: Option<Tip>) {
        if self.standing != Standing::Unmatched || !journal.is_settled() || tip != journal.tip() {
            return;
        }
        if end.is_some_and(|end| end.epoch == tip.epoch && tip <= end) {
            self.standing = Standing::Prefix;
            return;
        }
        reach(Mark::TailCut);
        let shared = end.and_then(|theirs| {
            let ours = journal.summary.end_of(theirs.epoch)?;
            Some(if ours.epoch == theirs.epoch { ours.min(theirs) } else { ours }.position)
        });
        if shared.is_none() {
            // The journals last agreed longer ago than they remember, so the cut may take acknowledged records.
            journal.change_vote(|vote| vote.claim = vote.claim.max(tip));
        }
        journal.cut(now, shared.unwrap_or_default().max(journal.committed));
    }

    /// Asks the leader for a place to start from, unless that is under way.
    pub fn fetch(&mut self, start: Start) {
        if self.fetch.is_none() {
            (self.request, self.has_fetched) = (self.request.wrapping_add(2), true);
            self.fetch = Some(Fetch::new(self.request, start));
        }
    }

    pub fn beat(&mut self, now: Time, parts: &mut Parts) {
        self.multicast_quiet = self.multicast_quiet.saturating_add(1);
        self.feed_quiet = self.feed_quiet.saturating_add(1);
        if parts.beats.is_multiple_of(BEATS_TO_REPORT) || !self.is_matched() || self.fetch.is_some() {
            self.report_due = now;
        }
        if let Some(peer) = parts.peers.get_mut(self.leader) {
            peer.connection.ping |= peer.quiet >= 2;
            if let Some(pipe) = parts.own.pipe.as_ref().filter(|pipe| !pipe.is_drained()) {
                peer.connection.plan_probes(pipe.is_stuck(), true);
            }
        }
    }

    /// Takes the records that have arrived, up to `limit`. Returns whether a fetch has just ended.
    #[inline]
    pub fn advance(&mut self, now: Time, parts: &mut Parts, limit: Position) -> bool {
        let has_fetched = self.advance_fetch(now, parts);
        let journal = &mut parts.journal;
        if !self.is_matched() && journal.is_settled() {
            let is_committed = journal.committed == journal.summary.position;
            let awaits_start = parts.options.is_listener() && !journal.is_established() && self.fetch.is_some();
            if (self.standing == Standing::Prefix || is_committed) && !awaits_start {
                journal.start_ring(now, false);
                self.standing = Standing::Matched;
            }
        }
        if self.is_matched() {
            journal.take_arrived(limit);
            journal.log.fetch.advance(now);
            journal.committed = journal.committed.max(self.leader_committed.min(journal.summary.position));
            let lag = self.leader_sent - journal.log.received;
            self.is_behind = lag > journal.sizes.near / if self.is_behind { 2 } else { 1 };
            if journal.summary.position < self.oldest {
                self.fetch(Start::Snapshot);
            }
        }
        journal.flush(now);
        journal.poll(now);
        self.plan_report(now, parts);
        has_fetched
    }

    fn advance_fetch(&mut self, now: Time, parts: &mut Parts) -> bool {
        let journal = &mut parts.journal;
        // A claim must reach the store before the reset that makes it necessary.
        let is_idle = journal.is_idle();
        let Some(base) = self.fetch.as_mut().and_then(|fetch| fetch.advance(now, journal, is_idle)) else {
            return false;
        };
        self.fetch = None;
        // The oldest records may have been deleted during a long transfer, and this application needs none of them.
        let snapshot = base.snapshot.filter(|_| parts.options.start == Start::Snapshot);
        let summary = snapshot.map_or(base.summary, |snapshot| snapshot.summary);
        let replaces =
            self.is_beyond_repair && journal.damage.as_ref().is_some_and(|damage| damage.start < summary.position);
        if replaces {
            let claim = Tip { epoch: journal.epoch(), position: self.leader_sent }.max(journal.tip());
            journal.change_vote(|vote| vote.claim = vote.claim.max(claim));
        }
        if replaces || (summary.position > journal.summary.position && journal.knows_end()) {
            journal.reset(now, summary);
            self.standing = Standing::Prefix;
        }
        true
    }

    #[inline]
    fn report(&self, journal: &LocalJournal, own: &OwnMessages) -> Follow {
        let flags = [
            (Follow::MATCHED, self.is_matched()),
            (
                Follow::MATCHING,
                self.standing == Standing::Unmatched
                    && journal.is_settled()
                    && journal.committed < journal.summary.position,
            ),
            (Follow::MULTICAST, self.hears_multicast()),
            (Follow::BEHIND, self.is_behind),
            (Follow::LEAVING, self.leaving),
            (Follow::ADMITTED, own.is_admitted),
        ];
        let synced = if obey(Rule::AcknowledgeOnlySynced) { journal.synced } else { journal.summary.position };
        Follow {
            flags: flags.into_iter().filter(|&(_, is_set)| is_set).map(|(flag, _)| flag).sum(),
            epoch: journal.tip().epoch.into(),
            position: journal.summary.position.0.into(),
            last_index: journal.summary.last_index.into(),
            received: journal.log.received.0.into(),
            freed: journal.log.freed().0.into(),
            synced: synced.0.into(),
            committed: journal.committed.0.into(),
            round: self.round.into(),
            request: self.fetch.as_ref().map_or(0, |fetch| fetch.request).into(),
            start: self.fetch.as_ref().map_or(Start::Oldest, |fetch| fetch.start).into(),
        }
    }

    #[inline]
    fn plan_report(&mut self, now: Time, parts: &mut Parts) {
        let (journal, last) = (&parts.journal, &self.reported);
        let report = self.report(journal, &parts.own);
        let received = report.received.get().saturating_sub(last.received.get()) as usize;
        let freed = report.freed.get().saturating_sub(last.freed.get()) as usize;
        let is_voter = journal.voters().has_voter(journal.identity);
        let is_awaited = is_voter || self.feed_quiet <= BEATS_TO_SUSPECT;
        let is_urgent = report.flags != last.flags
            || report.request != last.request
            || (self.leaving && report.committed != last.committed)
            || (is_voter && report.synced != last.synced)
            || (is_awaited && (received >= REPORT_BYTES.min(journal.sizes.run) || freed >= journal.sizes.near / 2))
            || received >= journal.sizes.near / 2;
        if is_urgent {
            self.report_due = now;
        } else if is_awaited && received > 0 {
            self.report_due = self.report_due.min(now + REPORT_DELAY);
        }

        let Some(connection) = parts.peers.get_mut(self.leader).map(|peer| &mut peer.connection) else { return };
        let waits = is_voter && journal.committed < journal.summary.position;
        let pace = Pace { first: connection.pace().first + parts.beat / 4, ..connection.pace() };
        connection.ping |= self.watchdog.fires(now, waits.then_some(journal.committed.0), pace);
        if let Some(pipe) = parts.own.pipe.as_mut().filter(|_| parts.own.is_admitted) {
            connection.advance(now, pipe);
        }
    }

    /// When there is next something to transmit, unless it is a ping.
    #[inline]
    fn due(&self, now: Time, parts: &Parts) -> Time {
        if parts.own.pipe.as_ref().is_some_and(SendingPipe::has_data) {
            return now;
        }
        let repair = if self.is_matched() { parts.journal.log.fetch.deadline() } else { Time::NEVER };
        self.report_due.min(repair).min(self.fetch.as_ref().map_or(Time::NEVER, Fetch::deadline))
    }

    /// Returns whether it sent new bytes of its own log.
    pub fn transmit(&mut self, now: Time, parts: &mut Parts, out: &mut dyn Outlet) -> bool {
        let (label, is_due) = (parts.label(), self.due(now, parts) <= now);
        let Parts { endpoint, journal, peers, own, .. } = parts;
        let Some(peer) = peers.get_mut(self.leader).filter(|peer| is_due || peer.connection.is_owing()) else {
            return false;
        };
        let content = &mut ToLeader { follower: self, journal, own, sent: 0 };
        peer.connection.transmit(now, label, &mut endpoint.link, out, content);
        endpoint.link.tally.log_bytes.add(content.sent);
        content.sent > 0
    }

    pub fn deadline(&self, now: Time, parts: &Parts) -> Time {
        let uplink = parts.own.pipe.as_ref().map_or(Time::NEVER, |pipe| pipe.watchdog.retry.at);
        self.due(now, parts).min(uplink).min(self.watchdog.retry.at)
    }
}

/// What a follower sends to its leader in one burst.
struct ToLeader<'a> {
    follower: &'a mut Follower,
    journal: &'a mut LocalJournal,
    own: &'a mut OwnMessages,
    /// How many new bytes of its own log that was.
    sent: usize,
}

impl Content for ToLeader<'_> {
    fn read(&self, name: Rank, from: Position, to: Position) -> &[u8] {
        self.own.log().filter(|_| name == UPLINK).map_or(&[], |log| log.read(from, to))
    }

    fn write(&mut self, turn: &mut Turn<'_, '_>) {
        let follower = &mut *self.follower;
        (follower.reported, follower.report_due) = (follower.report(self.journal, self.own), Time::NEVER);
        turn.burst.put(Tag::Follow, &follower.reported, &[]);
        if follower.is_matched() {
            turn.request(LIVE, &mut self.journal.log.fetch);
        }
        if let Some(pipe) = follower.fetch.as_mut().and_then(|fetch| fetch.pipe.as_mut()) {
            turn.receiving(TRANSFER, pipe);
        }
        if let Some(pipe) = self.own.pipe.as_mut().filter(|pipe| pipe.log.received > self.own.committed.sent) {
            self.sent = write_data_or_tail(turn, UPLINK, pipe);
        }
    }
}
