//! The leader of an epoch: it appends its senders' runs, sends the journal to all, and finds what is committed.

mod feed;
mod pipeline;
mod quorum;
mod remote;
mod transfer;
mod transmit;
mod upkeep;
mod views;

use std::collections::BTreeMap;
use std::time::Duration;

use vcast_journal::record::Kind;
use vcast_wire::chunk::Chunk;
use vcast_wire::ids::{Incarnation, Position, Ranks};
use vcast_wire::journal::{Follow, JournalMessage};

use pipeline::Pipeline;
use quorum::Quorum;
use remote::Remote;
use transfer::Transfer;
use transmit::Audience;
pub use views::Change;

use super::local::{LocalJournal, NewRecord};
use super::names::{TRANSFER, UPLINK};
use super::parts::Parts;
use super::tails::TAIL;
use super::uplink::first_run;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::channel::ReceivingPipe;
use crate::protocol::link::Source;
use crate::protocol::log::{AckTable, Outflow};
use crate::protocol::time::{Pace, Time, Watchdog};

/// A table of one receiver, which has reached `position`.
fn table_at(position: Position) -> AckTable {
    AckTable::new(1, Ranks::NONE, |_| position)
}

pub struct Leader {
    /// Where the first record of the epoch starts.
    start: Position,
    flow: Outflow,
    quorum: Quorum,
    pipeline: Pipeline,
    remotes: BTreeMap<Incarnation, Remote>,
    audience: Audience,
    /// The latest round of confirmations, and the latest that has been sent.
    round: u64,
    round_sent: u64,
    /// How far the followers have been told that the journal is committed.
    commit_told: Position,
    /// When they are next to be sent a `Lead`, and whether it asks for answers.
    lead_due: Time,
    asks: bool,
    watchdog: Watchdog,
    /// Whether the next view is to be planned again.
    review: bool,
    /// What an operator has asked for since the last beat. A request is repeated until it is met.
    asked: Option<Change>,
    /// For how many more beats it waits for a successor, appending nothing.
    handing_over: u32,
    /// When the successor is next told to take over.
    take_over_due: Time,
    /// For how many more beats a slow disk is no reason to hand over.
    settling: u32,
    /// The rank of the sender whose turn is first.
    turn: usize,
    /// Whether a record was held back that would be taken now.
    has_more: bool,
    transfers: u64,
    /// Whether a follower has found this leader's snapshots of no use, until an extension takes note of that.
    pub lacks_snapshot: bool,
    beat: Duration,
}

impl Leader {
    /// Starts the epoch in which this member has been elected.
    pub fn new(now: Time, parts: &mut Parts) -> Self {
        let start = parts.journal.summary.position;
        parts.journal.start_ring(now, true);
        for peer in parts.peers.all_mut() {
            // Followers do not hear each other, so their silence so far says nothing.
            if parts.journal.summary.roster.rank_of(peer.id().0).is_some() {
                peer.quiet = 0;
            }
            peer.connection.forget_requests();
        }
        let mut leader = Self {
            start,
            flow: Outflow::new(start, AckTable::default()),
            quorum: Quorum::default(),
            pipeline: Pipeline::new(start),
            remotes: BTreeMap::new(),
            audience: Audience::default(),
            round: 0,
            round_sent: 0,
            commit_told: Position(0),
            lead_due: now,
            asks: true,
            watchdog: Watchdog::IDLE,
            review: true,
            asked: None,
            handing_over: 0,
            take_over_due: Time::NEVER,
            settling: 0,
            turn: 0,
            has_more: false,
            transfers: 0,
            lacks_snapshot: false,
            beat: parts.beat,
        };
        leader.review(now, parts);
        leader
    }

    /// Whether a sender's record may be appended now. None may while enough waits to be sent or committed.
    #[inline]
    pub fn is_open(&mut self, journal: &LocalJournal) -> bool {
        let (end, sizes) = (journal.summary.position, journal.sizes);
        let is_far_ahead = end - self.flow.sent() >= 2 * sizes.run;
        self.has_more |= is_far_ahead;
        self.handing_over == 0 && !is_far_ahead && end - journal.committed.max(self.start) < self.pipeline.limit(sizes)
    }

    /// Returns a round that starts after this call.
    pub fn start_round(&mut self) -> u64 {
        self.round = self.round_sent + 1;
        self.quorum.on_own_round(self.round);
        self.round
    }

    pub fn confirmed(&self) -> u64 {
        self.quorum.confirmed().min(self.round)
    }

    /// Takes in a chunk of this epoch from a follower.
    #[inline]
    pub fn on_chunk(&mut self, now: Time, parts: &mut Parts, source: &Source, chunk: Chunk<'_>) {
        let (Some(remote), Some(peer)) = (self.remotes.get_mut(&source.sender), parts.peers.get_mut(source.sender))
        else {
            self.review = true;
            return;
        };
        let (journal, connection) = (&mut parts.journal, &mut peer.connection);
        match chunk {
            Chunk::Follow(report) => self.on_report(now, parts, source, report),
            Chunk::Data { log: UPLINK, from, bytes } => {
                if let Some(intake) = intake(remote, source.sender, journal) {
                    intake.log.insert(now, from, bytes);
                }
            }
            Chunk::Acks(acks) => {
                for ack in acks {
                    let end = Position(ack.received.get());
                    if ack.log == UPLINK.0 + TAIL
                        && end > Position(0)
                        && let Some(intake) = intake(remote, source.sender, journal)
                    {
                        intake.log.expect(end);
                    } else if let Some(transfer) = remote.transfer.as_mut().filter(|_| ack.log == TRANSFER.0) {
                        transfer.pipe.on_ack(ack);
                    }
                }
            }
            Chunk::Nak { log, ranges } => {
                if remote.on_nak(now, log, ranges, connection)
                    && let Some(voter) = self.quorum.rank_of_other(peer.greeting.identity)
                    && self.flow.on_nak(now, &journal.log, voter, ranges, self.audience.datagram)
                {
                    parts.app.shared.tally.congestion_events.add(1);
                }
            }
            _ => {
                let pinged = connection.on_chunk(now, source.len, chunk, |warning| parts.app.notices.warn(warning));
                if let Some((pinged, intake)) = pinged.zip(remote.intake.as_mut()) {
                    intake.log.fetch.answered(now, pinged, connection.pace());
                }
                self.audience.is_stale |= pinged.is_some();
            }
        }
    }

    fn on_report(&mut self, now: Time, parts: &mut Parts, source: &Source, report: &Follow) {
        let label = parts.label();
        let (Some(remote), Some(peer)) = (self.remotes.get_mut(&source.sender), parts.peers.get(source.sender)) else {
            return;
        };
        let (journal, before, was_fed) = (&mut parts.journal, remote.report, remote.feed.is_some());
        if !remote.on_report(report, source.counter) {
            return;
        }
        let voter = self.quorum.rank_of_other(peer.greeting.identity);
        if let Some(voter) = voter {
            self.quorum.on_report(voter, remote, journal, &mut self.flow);
        }
        remote.review_feed(voter.is_some() || report.is(Follow::MULTICAST), journal, self.beat);
        self.review |= (before.flags ^ report.flags) & (Follow::LEAVING | Follow::MATCHED) != 0;
        self.audience.is_stale |= before.flags != report.flags || was_fed != remote.feed.is_some();
        if report.is(Follow::MATCHING) {
            let (tip, end) = (report.tip(), journal.summary.end_of(report.epoch.get()));
            peer.tell(&mut parts.endpoint.link, label, JournalMessage::Match { tip, end });
        }
        if report.request.get() != 0 && remote.transfer.is_none() {
            self.transfers += 1;
            self.lacks_snapshot |= remote.note_request();
            remote.transfer =
                Transfer::new(now, self.transfers, report.request.get(), report.start.into(), journal).ok();
        }
    }

    /// Appends the runs that wait, one from each sender in turn.
    fn take_runs(&mut self, date: u64, parts: &mut Parts) {
        let journal = &mut parts.journal;
        let (members, mut idle) = (journal.summary.senders.len(), 0);
        while idle < members && self.is_open(journal) {
            let rank = self.turn % members;
            let sender = Incarnation(journal.summary.roster.members[rank].incarnation);
            let intake = self.remotes.get_mut(&sender).and_then(|remote| remote.intake.as_mut());
            let log = if sender == parts.endpoint.id { parts.own.log() } else { intake.as_ref().map(|pipe| &pipe.log) };
            let sent = journal.summary.senders[rank].sent;
            idle += 1;
            if let Some(run) = log.and_then(|log| first_run(log.read_committed(sent), journal.sizes.run)) {
                let (count, sent, entry) = (run.count, sent + run.len, NewRecord::entry(Kind::Messages, run.frames));
                if !journal.append(date, NewRecord { count, sender: rank as u64, sent, ..entry }) {
                    return;
                }
                if let Some(pipe) = intake {
                    pipe.taken = sent;
                }
                idle = 0;
            }
            self.turn = rank + 1;
        }
    }

    /// Finds what is committed, and appends what waits.
    #[inline]
    pub fn advance(&mut self, now: Time, parts: &mut Parts) {
        let synced = self.quorum.synced(parts.journal.synced).min(parts.journal.summary.position);
        if (synced > self.start || !obey(Rule::CommitOwnEpoch)) && synced > parts.journal.committed {
            let roster_end = parts.journal.summary.roster_end;
            self.review |= parts.journal.committed < roster_end && roster_end <= synced;
            parts.journal.committed = synced;
            // Replicas that follow answer nobody, so the news can wait for the next run.
            let patience = if parts.params.replicas { self.beat / 8 } else { Duration::ZERO };
            self.lead_due = self.lead_due.min(now + patience);
        }
        if self.review || parts.peers.changed {
            self.review(now, parts);
        }
        self.has_more = false;
        self.take_runs(parts.endpoint.date(now), parts);
        for peer in parts.peers.all_mut() {
            if let Some(remote) = self.remotes.get_mut(&peer.id()) {
                remote.advance(now, &mut parts.journal, &mut peer.connection);
            }
        }
    }

    /// Takes up what the window allows, once all has been appended in this cycle.
    #[inline]
    pub fn take_up(&mut self, now: Time, parts: &mut Parts) {
        if self.audience.is_stale {
            self.audience = Audience::new(&self.remotes, &self.quorum, parts);
        }
        let (journal, datagram) = (&mut parts.journal, self.audience.datagram);
        self.pipeline.advance(now, journal.committed.max(self.start), journal.summary.position, journal.sizes);
        self.flow.advance(now, &journal.log, datagram);
        let end = journal.summary.position.min(self.flow.freed.get() + journal.sizes.ring);
        self.flow.take_up(&mut journal.log, end, self.audience.ceiling, datagram);

        let waits = journal.committed < journal.summary.position || self.confirmed() < self.round;
        let held = journal.log.held.get().min(self.flow.sent());
        let progress = waits.then(|| held.0 + journal.committed.0 + self.confirmed());
        let pace = Pace { first: self.audience.pace.first + self.beat / 16, ..self.audience.pace };
        if self.watchdog.fires(now, progress, pace) {
            parts.app.shared.tally.tail_probes.add(1);
            (self.lead_due, self.asks) = (now, true);
        }
        if self.handing_over > 0 && now >= self.take_over_due {
            self.name_successor(now, parts);
        }
    }
}

/// The leader's copy of `sender`'s log. It is made when first needed, if the sender is in the view.
#[inline]
fn intake<'a>(remote: &'a mut Remote, sender: Incarnation, journal: &LocalJournal) -> Option<&'a mut ReceivingPipe> {
    if remote.intake.is_none() {
        let start = journal.summary.senders.get(journal.summary.roster.rank_of(sender.0)?)?.sent;
        remote.intake = Some(ReceivingPipe::starting_at(start, journal.sizes.near).ok()?.0);
    }
    remote.intake.as_mut()
}
