//! Does the jobs that change a store.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use vcast_wire::ids::Position;

use super::Rule;
use super::appender::Appender;
use super::recovery::{CommitMark, Ending, Recovered, recover};
use super::repair::repair;
use super::retention::Retention;
use super::shared::Shared;
use crate::disk::Lock;
use crate::format::block::{HEADER_LEN, Kind, Marks};
use crate::format::segment::{Follows, Label, Walk};
use crate::format::vote::VoteFile;
use crate::job::{Done, Opened, Vote, WriteJob};
use crate::locked;
use crate::record::{Record, Records};
use crate::summary::{Summary, Tip};

/// How many recent summaries are kept, and how many full blocks lie between two of them.
const CHECKPOINTS: usize = 8;
const CHECKPOINT_BLOCKS: usize = 16;

/// Does a store's [`WriteJob`]s.
pub struct Writer {
    shared: Arc<Shared>,
    vote: VoteFile,
    /// The journal at its end, or before the damage.
    summary: Summary,
    /// How far the journal is synced, even past the damage.
    synced: Tip,
    commit: CommitMark,
    damage: Option<Range<Position>>,
    /// The marks of the latest block.
    marked: Marks,
    appender: Appender,
    ring: Option<vcast_ringbuf::Reader>,
    /// Whether damage has made the journal end elsewhere than the jobs that are already queued expect.
    is_diverted: bool,
    /// Whether nothing has been written since the last [`WriteJob::Prune`].
    is_idle: bool,
    /// The time of the first [`WriteJob::Prune`] that found records in the newest segment.
    filling_since: Option<u64>,
    retention: Retention,
    has_failed: bool,
    _lock: Arc<Lock>,
}

impl Writer {
    pub(super) fn recover(shared: Arc<Shared>, vote: VoteFile, lock: Arc<Lock>) -> io::Result<Self> {
        let recovered = recover(&shared, Marks::default())?;
        let segments = shared.extent().segments;
        let mut writer = Self {
            appender: Appender::open(&shared.directory, segments[segments.len() - 1], recovered.cursor)?,
            shared,
            vote,
            summary: Summary::default(),
            synced: Tip::default(),
            commit: CommitMark::default(),
            damage: None,
            marked: Marks::default(),
            ring: None,
            is_diverted: false,
            is_idle: true,
            filling_since: None,
            retention: Retention::default(),
            has_failed: false,
            _lock: lock,
        };
        writer.resume(recovered)?;
        Ok(writer)
    }

    /// Does `jobs` in order, and gives each answer as soon as it holds. After [`Done::Failed`] it does nothing more.
    pub fn write(&mut self, jobs: impl IntoIterator<Item = WriteJob>, mut answer: impl FnMut(Done)) {
        if !self.has_failed
            && let Err(error) = self.try_write(jobs, &mut answer)
        {
            (self.has_failed, self.ring) = (true, None);
            answer(Done::Failed(self.shared.fail(error)));
        }
    }

    /// Ends in good order: one more block marks the last records as synced. A mere drop writes nothing, like a crash.
    pub fn close(mut self) {
        if self.shared.state().failure.is_none() && self.damage.is_none() {
            self.mark()
                .and_then(|()| self.appender.trim())
                .and_then(|()| self.retention.drop_spares(&self.shared))
                .ok();
        }
    }

    fn try_write(&mut self, jobs: impl IntoIterator<Item = WriteJob>, answer: &mut impl FnMut(Done)) -> io::Result<()> {
        self.shared.check_open(&self.shared.state())?;
        let (mut append, mut prune) = (None::<(Position, Position)>, None);
        for job in jobs {
            if !matches!(job, WriteJob::Append { .. } | WriteJob::Prune { .. }) {
                self.append(append.take(), answer)?;
            }
            match job {
                WriteJob::Append { to, committed } => {
                    append = Some(append.map_or((to, committed), |last| (to.max(last.0), committed.max(last.1))));
                }
                WriteJob::Prune { keep_from, now } => prune = Some((keep_from, now)),
                WriteJob::ReadFrom(ring) => self.ring = Some(ring),
                WriteJob::SaveVote(vote) => {
                    self.save_vote(vote)?;
                    answer(Done::VoteSaved);
                }
                WriteJob::Cut(position) => {
                    self.cut(position)?;
                    answer(Done::Opened(Box::new(self.opened())));
                }
                WriteJob::Reset(summary) => {
                    self.reset(*summary)?;
                    answer(Done::Opened(Box::new(self.opened())));
                }
                WriteJob::Repair { from, bytes } => answer(self.repair(from, &bytes)?),
            }
        }
        self.append(append, answer)?;
        if let Some((keep_from, now)) = prune {
            self.prune(keep_from, now)?;
        }
        if self.damage.is_none() {
            // All is answered, so this is the time at which it is least likely that anybody waits.
            self.appender.prefill(&self.shared.options)?;
            self.shared.state().unused_bytes = self.unused_bytes();
        }
        Ok(())
    }

    pub(super) fn opened(&self) -> Opened {
        Opened {
            identity: self.vote.identity,
            vote: self.vote.vote.clone(),
            summary: self.summary.clone(),
            committed: self.commit.position,
            damage: self.damage.clone(),
        }
    }

    fn unused_bytes(&self) -> u64 {
        self.appender.size.saturating_sub(self.appender.batch.cursor.offset) + self.retention.spare_bytes()
    }

    fn marks(&self) -> Marks {
        Marks { synced: self.synced, committed: self.commit.position }
    }

    fn save_vote(&mut self, mut vote: Vote) -> io::Result<()> {
        let old = &self.vote.vote;
        let founding = |vote: &Vote| vote.founding.as_ref().map(|founding| founding.id);
        // The job may have been queued before the store raised the claim.
        if self.is_diverted && founding(&vote) == founding(old) {
            vote.claim = vote.claim.max(old.claim);
        }
        if vote == *old {
            return Ok(());
        }
        (self.vote.sequence, self.vote.vote) = (self.vote.sequence.saturating_add(1), vote);
        self.vote.save(&self.shared.directory, self.shared.options.obeys(Rule::SyncVote))
    }

    fn append(&mut self, job: Option<(Position, Position)>, answer: &mut impl FnMut(Done)) -> io::Result<()> {
        let Some((to, committed)) = job.filter(|_| self.damage.is_none()) else { return Ok(()) };
        let from = self.summary.position;
        if to > from && self.ring.as_ref().is_none_or(|ring| ring.read(from.0, to.0).is_none()) {
            let missing = format!("append {}..{}, which its ring does not hold", from.0, to.0);
            return if self.is_diverted { Ok(()) } else { Err(self.shared.directory.misused(missing)) };
        }
        loop {
            if self.appender.batch.cursor.offset >= self.shared.options.full_segment() && self.has_records() {
                self.roll()?;
            }
            let reaches_end = self.copy_records(to, committed)?;
            self.commit.advance(committed.min(self.summary.position));
            if self.appender.batch.size() > 0 {
                self.flush()?;
            } else {
                self.mark()?;
            }
            answer(Done::Synced(self.summary.position));
            if reaches_end {
                return Ok(());
            }
        }
    }

    /// Moves records from the ring into the batch. Returns false if that is full before `to`.
    fn copy_records(&mut self, to: Position, committed: Position) -> io::Result<bool> {
        let Some(ring) = &mut self.ring else { return Ok(true) };
        let (directory, batch) = (&self.shared.directory, &mut self.appender.batch);
        let mut rest = ring.read(self.summary.position.0, to.0).unwrap_or_default();
        while Record::first(rest).is_some() && batch.size() < self.shared.options.write_len {
            let mut len = 0;
            for record in Records(rest) {
                if len > 0 && HEADER_LEN + len + record.bytes.len() > directory.block_len {
                    break;
                }
                self.commit.add(&self.summary, &record);
                self.summary.apply(&record).map_err(|unsound| directory.misused(format!("append, but {unsound}")))?;
                len += record.bytes.len();
            }
            let committed = self.commit.position.max(committed.min(self.summary.position));
            self.marked = Marks { synced: self.synced, committed };
            batch.push(Kind::Data, &rest[..len], self.summary.tip().epoch, self.marked);
            rest = &rest[len..];
            self.is_diverted = false;
        }
        let reaches_end = Record::first(rest).is_none();
        ring.release(self.summary.position.0);
        Ok(reaches_end)
    }

    /// Writes a block with no records, if the latest block's marks are out of date.
    fn mark(&mut self) -> io::Result<()> {
        if self.damage.is_some() || self.marked == self.marks() {
            return Ok(());
        }
        self.marked = self.marks();
        self.appender.batch.push(Kind::Data, &[], self.synced.epoch, self.marked);
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        self.appender.flush(&self.shared.directory, &self.shared.options)?;
        (self.synced, self.is_idle) = (self.summary.tip(), false);
        self.publish();
        Ok(())
    }

    /// Lets the reader and the handles see how far the journal goes.
    fn publish(&self) {
        let mut state = self.shared.state();
        state.end = self.summary.position.max(self.commit.position);
        (state.committed, state.committed_index) = (self.commit.position, self.commit.index);
        (state.newest_bytes, state.unused_bytes) = (self.appender.batch.cursor.offset, self.unused_bytes());
        let last = state.checkpoints.back().map_or(Position(0), |last| last.position);
        if self.summary.position - last >= CHECKPOINT_BLOCKS * self.shared.directory.block_len {
            if state.checkpoints.len() == CHECKPOINTS {
                state.checkpoints.pop_front();
            }
            state.checkpoints.push_back(Arc::new(self.summary.clone()));
        }
        if state.waiters > 0 {
            self.shared.changed.notify_all();
        }
    }

    fn has_records(&self) -> bool {
        self.summary.position > self.appender.segment.start.position
    }

    fn roll(&mut self) -> io::Result<()> {
        let (number, chain) = (self.appender.segment.number, self.appender.batch.cursor.chain);
        self.start_segment(Follows::Segment { number, chain })
    }

    /// Goes on from the summary in a new segment, which replaces in one step whatever the older ones hold past it.
    fn start_segment(&mut self, follows: Follows) -> io::Result<()> {
        let (shared, position) = (self.shared.clone(), self.summary.position);
        let (disk, options) = (&shared.directory.disk, &shared.options);
        let mut label = Label { follows, summary: self.summary.clone() };
        if !options.obeys(Rule::SegmentsCarrySenders) {
            label.summary.senders.fill(Default::default());
        }
        let (number, spare) = (self.appender.segment.number + 1, self.retention.take_spare());
        let next = Appender::create(&shared.directory, number, &label, self.commit.position, spare.as_deref())?;
        let syncs = options.obeys(if follows == Follows::Cut { Rule::SyncCut } else { Rule::SyncDirectory });
        if syncs {
            disk.sync()?;
        }
        // A segment that ends early would keep much of what its file held before, which has been released.
        if self.appender.batch.cursor.offset < options.full_segment() && syncs {
            self.appender.trim()?;
        }
        let mut state = shared.state();
        let kept = state.segments.partition_point(|old| follows != Follows::Nothing && old.start.position < position);
        let segments = Arc::make_mut(&mut state.segments);
        let replaced = segments.split_off(kept);
        segments.push(next.segment);
        if !matches!(follows, Follows::Segment { .. }) {
            state.checkpoints.retain(|checkpoint| kept > 0 && checkpoint.position <= position);
            (state.cuts, state.end, state.committed) = (state.cuts + 1, position, self.commit.position);
        }
        state.older_bytes += self.appender.size;
        drop(state);
        self.appender.move_to(next);
        (self.synced, self.filling_since) = (self.summary.tip(), None);
        self.marked = self.marks();
        self.publish();
        if replaced.is_empty() || !syncs {
            return Ok(());
        }
        for name in replaced.iter().map(|segment| segment.name()) {
            let size = disk.size(&name)?;
            disk.remove(&name)?;
            let mut state = shared.state();
            state.older_bytes = state.older_bytes.saturating_sub(size);
        }
        disk.sync()
    }

    fn cut(&mut self, position: Position) -> io::Result<()> {
        if self.damage.is_some() || position >= self.summary.position {
            return Ok(());
        }
        if position < self.commit.position {
            return Err(self.shared.directory.misused(format!("cut committed records at {}", position.0)));
        }
        let segments = self.shared.extent().segments;
        if let Some(mut summary) = self.shared.summary_before(&segments, |start, _| start <= position)? {
            let mut walk = Walk::new(&self.shared.directory, &segments, summary.position..position);
            if walk.fold(&mut summary, |_, _| true)?.is_none() {
                self.summary = summary;
                self.commit.cut(position);
                return self.start_segment(Follows::Cut);
            }
        }
        self.recover_again()
    }

    fn reset(&mut self, summary: Summary) -> io::Result<()> {
        (self.commit, self.damage) = (CommitMark::new(summary.position, &summary), None);
        self.summary = summary;
        self.start_segment(Follows::Nothing)?;
        self.shared.drop_useless_snapshots()
    }

    fn repair(&mut self, from: Position, bytes: &[u8]) -> io::Result<Done> {
        repair(&self.shared, from, bytes)?;
        if self.damage.as_ref().is_none_or(|damage| damage.start != from) {
            return Ok(Done::Repaired);
        }
        self.recover_again()?;
        Ok(Done::Opened(Box::new(self.opened())))
    }

    fn recover_again(&mut self) -> io::Result<()> {
        self.is_diverted = true;
        self.resume(recover(&self.shared, self.marks())?)
    }

    fn resume(&mut self, recovered: Recovered) -> io::Result<()> {
        (self.summary, self.commit, self.damage) = (recovered.summary, recovered.commit, None);
        (self.synced, self.marked) = (recovered.end, recovered.marks);
        self.appender.batch.cursor = recovered.cursor;
        match recovered.ending {
            Ending::Damaged(range) => self.damage = Some(range),
            Ending::Lost(end) => {
                self.save_vote(Vote { claim: self.vote.vote.claim.max(end), ..self.vote.vote.clone() })?;
                self.start_segment(Follows::Cut)?;
            }
            Ending::Whole if self.appender.segment.label(&self.shared.directory)?.is_none() => {
                self.start_segment(Follows::Cut)?;
            }
            Ending::Whole => self.appender.trim()?,
        }
        self.publish();
        Ok(())
    }

    fn prune(&mut self, keep_from: Position, now: u64) -> io::Result<()> {
        if self.damage.is_some() {
            return Ok(());
        }
        if self.is_idle {
            self.mark()?;
        }
        self.is_idle = true;
        // Only whole segments are deleted, so one that fills slowly must not span much of the age that is retained.
        if let Some(age) = self.shared.options.retain_for.filter(|_| self.has_records()) {
            let since = *self.filling_since.get_or_insert(now.min(self.summary.time));
            if u128::from(now.saturating_sub(since)) >= age.as_micros() / 4 {
                self.roll()?;
            }
        }
        self.retention.prune(&self.shared, keep_from, now)?;
        self.retention.expire_spares(&self.shared, now)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _naming = locked(&self.shared.naming);
        self.shared.state().is_closed = true;
        self.shared.changed.notify_all();
    }
}
