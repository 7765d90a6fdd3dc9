//! This member's copy of the journal: its newest bytes in a ring, and all of it in the store.
//!
//! Each epoch has a ring of its own, which starts at the end of a record. So bytes of two leaders never mix in one.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use vcast_journal::job::{Done, Found, Opened, ReadJob, Vote, WriteJob};
use vcast_journal::record::{HEADER_LEN, Header, Kind, Record};
use vcast_journal::summary::{Founding, Identity, Summary, Tip};
use vcast_ringbuf::Writer;
use vcast_wire::ids::{Position, Rank};
use zerocopy::IntoBytes;

use super::storage::Storage;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::log::Log;
use crate::protocol::report::Refusal;
use crate::protocol::rings::ring;
use crate::protocol::time::Time;

/// The most appends that the store has not answered.
const MAX_APPENDS: usize = 48;

/// The sizes that follow from `ring_size`.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// The size of the journal's ring.
    pub ring: usize,
    /// How much of the ring is kept for repairs and for delivery. No more than this is uncommitted.
    pub kept: usize,
    /// A follower takes the bytes that are sent to all while it is no further behind than this.
    pub near: usize,
    /// The most bytes of frames in a record, unless it has only one.
    pub run: usize,
}

impl Sizes {
    pub fn new(ring_size: usize) -> Self {
        Self { ring: 4 * ring_size, kept: ring_size / 2 * 5, near: ring_size, run: ring_size / 16 }
    }
}

/// What a leader appends. The journal adds the epoch, the index and the time.
#[derive(Clone, Copy)]
pub struct NewRecord<'a> {
    pub kind: Kind,
    pub count: u32,
    pub sender: u64,
    pub sent: Position,
    pub acknowledged: Position,
    pub body: &'a [u8],
}

impl<'a> NewRecord<'a> {
    /// A record of one entry that is from no sender.
    pub fn entry(kind: Kind, body: &'a [u8]) -> Self {
        Self { kind, count: 1, sender: 0, sent: Position(0), acknowledged: Position(0), body }
    }
}

/// The answer to a read, once the store has given it.
pub type Reading = Receiver<Found>;

pub struct LocalJournal {
    pub identity: Identity,
    /// The journal at the end of its last whole record.
    pub summary: Summary,
    pub committed: Position,
    pub synced: Position,
    pub log: Log,
    pub sizes: Sizes,
    /// Records that cannot be read, and that are to be fetched from a peer.
    pub damage: Option<Range<Position>>,
    /// Whether the end of the journal is unknown, because the store is cutting it or has found it damaged.
    is_unsettled: bool,
    /// How often records have been removed from its end. In memory that starts and ends within one cycle.
    pub removals: u64,
    /// Why the member must stop.
    pub failure: Option<Refusal>,
    vote: Vote,
    /// Whether the store is saving the vote, and whether that has changed since it was given it.
    is_saving: bool,
    is_vote_changed: bool,
    /// Whether the store is cutting, resetting or repairing the journal, which can raise the vote's claim.
    is_reopening: bool,
    saved_founding: Option<u64>,
    /// The writer of the ring, at a leader.
    writer: Option<Writer>,
    storage: Box<dyn Storage>,
    /// The ends of the appends that the store has not answered.
    appends: VecDeque<Position>,
    last_append: Time,
    /// How far the store has been told that the journal is committed.
    marked: Position,
    /// How long the mark may lag, if no append carries it.
    mark_delay: Duration,
    reads: VecDeque<SyncSender<Found>>,
}

impl LocalJournal {
    pub fn new(opened: Opened, storage: Box<dyn Storage>, sizes: Sizes, mark_delay: Duration) -> std::io::Result<Self> {
        let end = opened.summary.position;
        let mut journal = Self {
            identity: opened.identity,
            summary: Summary::default(),
            committed: end,
            synced: end,
            log: Log::copy(ring(4096, end.0)?, Rank(0)).0,
            sizes,
            damage: None,
            is_unsettled: false,
            removals: 0,
            failure: None,
            vote: opened.vote.clone(),
            is_saving: false,
            is_vote_changed: false,
            is_reopening: false,
            saved_founding: opened.vote.founding.as_ref().map(|founding| founding.id),
            writer: None,
            storage,
            appends: VecDeque::new(),
            last_append: Time(0),
            marked: end,
            mark_delay,
            reads: VecDeque::new(),
        };
        journal.on_opened(opened, Position(0));
        Ok(journal)
    }

    /// Takes what the store holds, of which all before `committed` is known to be committed anyway.
    fn on_opened(&mut self, opened: Opened, committed: Position) {
        let end = opened.summary.position;
        (self.summary, self.synced, self.marked) = (opened.summary, end, opened.committed);
        self.committed = opened.committed.max(committed.min(end));
        self.vote.claim = self.vote.claim.max(opened.vote.claim);
        (self.is_unsettled, self.is_reopening) = (opened.damage.is_some(), false);
        self.damage = opened.damage;
        self.appends.clear();
    }

    pub fn tip(&self) -> Tip {
        self.summary.tip()
    }

    /// Whether the journal holds all that this member may ever have acknowledged.
    pub fn has_all_it_claims(&self) -> bool {
        self.tip() >= self.vote.claim || !obey(Rule::DamageIsNotLess)
    }

    /// Whether the store is working on neither the vote nor the journal's end.
    pub fn is_idle(&self) -> bool {
        !(self.is_saving || self.is_vote_changed || self.is_reopening)
    }

    pub fn knows_end(&self) -> bool {
        !self.is_unsettled
    }

    /// Whether the journal's end is known, and the vote is synced.
    pub fn is_settled(&self) -> bool {
        !self.is_unsettled && self.is_idle()
    }

    /// Whether the store holds all that it can be given.
    pub fn is_flushed(&self) -> bool {
        self.appends.is_empty() && self.is_vote_saved() && self.flush_due() == Time::NEVER
    }

    pub fn vote(&self) -> &Vote {
        &self.vote
    }

    pub fn is_vote_saved(&self) -> bool {
        !(self.is_saving || self.is_vote_changed) || !obey(Rule::SyncVoteFirst)
    }

    pub fn epoch(&self) -> u32 {
        self.vote.epoch
    }

    pub fn founding(&self) -> Option<u64> {
        self.vote.founding.as_ref().map(|founding| founding.id)
    }

    /// Whether the store has synced which founding this member belongs to.
    pub fn is_founding_saved(&self) -> bool {
        self.saved_founding == self.founding()
    }

    /// Whether the journal has ever had a record.
    pub fn is_established(&self) -> bool {
        self.summary.position > Position(0) || self.is_unsettled || self.vote.claim > Tip::default()
    }

    /// The voters that were named last, whether or not that is committed.
    pub fn voters(&self) -> &Founding {
        let named = &self.summary.roster.founding;
        self.vote.founding.as_ref().filter(|pledged| pledged.id != named.id).unwrap_or(named)
    }

    /// Changes the vote. Changes in one cycle share a sync.
    pub fn change_vote(&mut self, change: impl FnOnce(&mut Vote)) {
        change(&mut self.vote);
        self.is_vote_changed = true;
    }

    /// Has the store sync the vote, if that has changed.
    #[inline]
    pub fn save_vote(&mut self, now: Time) {
        if self.is_vote_changed && !self.is_saving && !self.is_reopening {
            self.submit_append(now);
            self.storage.write(now, WriteJob::SaveVote(self.vote.clone()));
            (self.is_saving, self.is_vote_changed) = (true, false);
        }
    }

    /// Starts a ring at the end of the last whole record, to write it as a leader or to fill it as a follower.
    pub fn start_ring(&mut self, now: Time, leads: bool) {
        self.submit_append(now);
        let (writer, [own, store]) = match ring(self.sizes.ring, self.summary.position.0) {
            Ok(ring) => ring,
            Err(error) => return self.failure = Some(error.into()),
        };
        let store = if leads {
            (self.log, self.writer) = (Log::local(own, Rank(0)), Some(writer));
            store
        } else {
            let (log, store) = Log::copy((writer, [own, store]), Rank(0));
            (self.log, self.writer) = (log, None);
            store
        };
        self.storage.write(now, WriteJob::ReadFrom(store));
    }

    /// Appends a record in this member's epoch, at the time `date`. Returns whether it had room and was sound.
    pub fn append(&mut self, date: u64, new: NewRecord<'_>) -> bool {
        let len = HEADER_LEN + new.body.len();
        let Some(mut room) = self.writer.as_mut().and_then(|writer| writer.lend(self.summary.position.0, len)) else {
            return false;
        };
        let header = Header {
            len: (len as u32).into(),
            kind: new.kind as u8,
            reserved: [0; 3],
            epoch: self.vote.epoch.into(),
            count: new.count.into(),
            index: self.summary.last_index.saturating_add(1).into(),
            time: date.max(self.summary.time).into(),
            sender: new.sender.into(),
            sent: new.sent.0.into(),
            acknowledged: new.acknowledged.0.into(),
        };
        room[..HEADER_LEN].copy_from_slice(header.as_bytes());
        room[HEADER_LEN..].copy_from_slice(new.body);
        let is_sound = Record::first(&room).is_some_and(|record| self.summary.apply(&record).is_ok());
        if is_sound {
            room.commit();
        }
        is_sound
    }

    /// Takes the whole records that have arrived, until the journal reaches `limit`.
    #[inline]
    pub fn take_arrived(&mut self, limit: Position) {
        while self.summary.position < limit
            && let Some(record) = Record::first(self.log.read_committed(self.summary.position))
        {
            if record.header.epoch.get() > self.vote.epoch || self.summary.apply(&record).is_err() {
                let index = self.summary.last_index;
                let cause = format!(
                    "the leader's record after entry {index} does not follow from this journal; \
                     if a directory was copied or rolled back, empty it or use `vcast journal restore`"
                );
                return self.failure = Some(Refusal::JournalFailed(cause));
            }
        }
    }

    /// The whole records from `from` on, if the ring has them.
    #[inline]
    pub fn in_ring(&self, from: Position, to: Position) -> Option<&[u8]> {
        let bytes = self.log.read_committed(from);
        (from >= self.log.floor() && !self.is_unsettled).then(|| bytes.get(..to - from)).flatten()
    }

    /// When the store is next to be given an append.
    fn flush_due(&self) -> Time {
        let waiting = self.appends.len();
        if !self.is_settled() || waiting >= MAX_APPENDS {
            Time::NEVER
        } else if self.summary.position > self.appends.back().copied().unwrap_or(self.synced) {
            // Appends that wait together share a sync, so they can be the further apart the slower the disk is.
            self.last_append + Duration::from_micros((waiting * waiting) as u64)
        } else if self.committed > self.marked && waiting == 0 {
            self.last_append + self.mark_delay
        } else {
            Time::NEVER
        }
    }

    /// Gives the store what is new, and frees the oldest bytes of the ring.
    #[inline]
    pub fn flush(&mut self, now: Time) {
        if self.flush_due() <= now {
            self.submit_append(now);
        }
        self.log.release(self.summary.position.back(self.sizes.kept));
    }

    /// Has the store given all that is new, without delay.
    pub fn hurry(&mut self) {
        self.mark_delay = Duration::ZERO;
    }

    fn submit_append(&mut self, now: Time) {
        let (to, committed) = (self.summary.position, self.committed);
        let is_new = to > self.appends.back().copied().unwrap_or(self.synced) || committed > self.marked;
        if is_new && !self.is_unsettled {
            self.storage.write(now, WriteJob::Append { to, committed });
            self.appends.push_back(to);
            (self.marked, self.last_append) = (committed, now);
        }
    }

    /// Removes the uncommitted records from `to` on.
    pub fn cut(&mut self, now: Time, to: Position) {
        self.save_vote(now);
        self.submit_append(now);
        self.storage.write(now, WriteJob::Cut(to));
        self.removals += 1;
        (self.is_unsettled, self.is_reopening) = (true, true);
    }

    /// Removes all records, and goes on from the committed `summary`.
    pub fn reset(&mut self, now: Time, summary: Summary) {
        self.save_vote(now);
        self.storage.write(now, WriteJob::Reset(Box::new(summary)));
        self.removals += 1;
        (self.is_unsettled, self.is_reopening, self.damage) = (true, true, None);
    }

    /// Puts `bytes` in place of the damaged records.
    pub fn repair(&mut self, now: Time, bytes: Vec<u8>) {
        if let Some(damage) = self.damage.take_if(|_| !self.is_reopening) {
            self.is_reopening = self.is_unsettled;
            self.storage.write(now, WriteJob::Repair { from: damage.start, bytes });
        }
    }

    /// Lets the store delete what is released and ends before `keep_from`. The time is `date`.
    pub fn prune(&mut self, now: Time, keep_from: Position, date: u64) {
        if self.is_settled() && self.appends.len() < MAX_APPENDS {
            self.storage.write(now, WriteJob::Prune { keep_from: keep_from.min(self.committed), now: date });
        }
    }

    pub fn read(&mut self, now: Time, job: ReadJob) -> Reading {
        let (tell, reading) = sync_channel(1);
        self.reads.push_back(tell);
        self.storage.read(now, job);
        reading
    }

    /// Takes in what the store has done.
    #[inline]
    pub fn poll(&mut self, now: Time) {
        while let Some(done) = self.storage.poll(now) {
            match done {
                Done::Synced(to) => {
                    self.synced = to;
                    self.appends.retain(|&end| end > to);
                }
                Done::VoteSaved => {
                    self.is_saving = false;
                    if !self.is_vote_changed {
                        self.saved_founding = self.founding();
                    }
                }
                Done::Opened(opened) => {
                    self.on_opened(*opened, self.committed);
                    self.start_ring(now, false);
                }
                Done::Repaired => {}
                Done::Read(found) => {
                    if let Found::Damaged(range) = &found
                        && !self.is_unsettled
                    {
                        self.damage.get_or_insert(range.clone());
                    }
                    // The one that asked may have lost interest.
                    self.reads.pop_front().and_then(|tell| tell.try_send(found).ok());
                }
                Done::Failed(cause) => self.failure = Some(Refusal::JournalFailed(cause)),
            }
        }
    }

    /// Has the store finish its writes and give up its directory. Returns whether it has.
    pub fn close(&mut self) -> bool {
        self.storage.close()
    }

    pub fn deadline(&self) -> Time {
        let can_save = self.is_vote_changed && !self.is_saving && !self.is_reopening;
        if can_save { Time(0) } else { self.flush_due().min(self.storage.deadline()) }
    }
}
