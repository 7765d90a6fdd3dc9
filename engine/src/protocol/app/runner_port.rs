//! The boundary between a replica's runner, on the application's thread, and its engine.
//!
//! Committed records reach the runner through its inbox. All else passes here: each session's output, queries and
//! their answers, and what the runner wants the leader to append.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use vcast_sync::lock;
use vcast_wire::frame;
use vcast_wire::ids::Position;
use vcast_wire::session::{Closure, MAX_OUTPUT, OutputKind};

use super::output::{Output, SharedLog, write_frame};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::counters::Counter;

/// A leader that has begun to save without handing over does so after this long.
pub const LONGEST_SAVE: Duration = Duration::from_millis(5);
/// A run of queries ends once its answers are this large, and so does a batch of runs. The runner then applies commands.
pub const ANSWERS_AT_ONCE: usize = 256 << 10;
/// A batch also ends after this many queries.
const QUERIES_AT_ONCE: usize = 4096;
/// No query is answered while this many bytes of answers, of all sessions, have yet to reach their clients.
const TOTAL_ANSWERS: usize = 128 << 20;

/// Bytes of answers, which count towards [`TOTAL_ANSWERS`] until this is dropped.
pub struct Charge {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Charge {
    fn new(total: &Arc<AtomicUsize>, bytes: usize) -> Self {
        total.fetch_add(bytes, SeqCst);
        Self { total: total.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, SeqCst);
    }
}

/// The answers to a run of queries.
pub struct Answers {
    pub frames: Vec<u8>,
    pub charge: Charge,
}

/// What the runner tells the engine.
pub enum Change {
    /// The runner starts again from a snapshot, and will name the sessions that are open there.
    Reset,
    Opened(u64, Arc<SharedLog>),
    /// The session has new output.
    Written(u64),
    Closed(u64, Closure),
    /// The queries of a connection have been answered up to a position.
    Answered {
        session: u64,
        connection: u64,
        to: Position,
        answers: Answers,
    },
    /// The changes so far are all that follow from the entries up to this index.
    Applied(u64),
}

/// Queries that have been confirmed.
pub struct QueryRun {
    pub session: u64,
    /// The connection that they came through.
    pub connection: u64,
    /// The entry that must have been applied before they are answered.
    pub index: u64,
    /// The end of `frames` in the log of queries.
    pub end: Position,
    pub frames: Vec<u8>,
}

/// A list that one thread adds to, and another empties. A look at an empty one takes no lock.
struct Mailbox<T> {
    items: Mutex<Vec<T>>,
    has_items: AtomicBool,
}

impl<T> Mailbox<T> {
    fn new() -> Self {
        Self { items: Mutex::default(), has_items: AtomicBool::new(false) }
    }

    fn put(&self, items: &mut Vec<T>) {
        let mut held = lock(&self.items);
        held.append(items);
        self.has_items.store(true, Release);
    }

    #[inline]
    fn take(&self, into: &mut Vec<T>) {
        if self.has_items.load(Acquire) {
            let mut held = lock(&self.items);
            self.has_items.store(false, Relaxed);
            into.append(&mut held);
        }
    }
}

/// The engine's end of the boundary.
pub struct EnginePort {
    changes: Mailbox<Change>,
    /// At most one run for each connection.
    queries: Mailbox<QueryRun>,
    /// Whether the runner has put off queries that were ready.
    has_deferred: AtomicBool,
    /// The sum of all charges.
    answer_bytes: Arc<AtomicUsize>,
    /// The epoch that this replica leads, or 0.
    leads: AtomicU32,
    next_timer: AtomicU64,
    yields: AtomicBool,
    is_saving: AtomicBool,
    wants_snapshot: AtomicBool,
    queries_answered: Counter,
    /// The last entry that the runner has applied.
    applied: AtomicU64,
}

impl EnginePort {
    #[inline]
    pub fn take_changes(&self, into: &mut Vec<Change>) {
        self.changes.take(into);
    }

    /// Hands `runs` to the runner, which must then be woken.
    pub fn ask(&self, runs: &mut Vec<QueryRun>) {
        self.queries.put(runs);
    }

    pub fn set_leads(&self, epoch: Option<u32>) {
        self.leads.store(epoch.unwrap_or(0), Release);
        fence(SeqCst);
    }

    pub fn queries_answered(&self) -> u64 {
        self.queries_answered.get()
    }

    fn has_room_for_answers(&self) -> bool {
        self.answer_bytes.load(SeqCst) < TOTAL_ANSWERS
    }

    /// Whether the runner can go on with queries that it has put off. It must then be woken.
    #[inline]
    pub fn can_resume_queries(&self) -> bool {
        self.has_deferred.load(SeqCst) && self.has_room_for_answers()
    }

    #[inline]
    fn has_queries(&self) -> bool {
        self.queries.has_items.load(Acquire) || self.can_resume_queries()
    }

    /// Whether the runner has yet to answer queries, or to apply the entry at `index`.
    pub fn is_behind(&self, index: u64) -> bool {
        self.applied.load(Relaxed) < index || self.has_queries()
    }

    /// A number that changes whenever the runner gets anything done.
    pub fn progress(&self) -> u64 {
        self.applied.load(Relaxed).wrapping_add(self.queries_answered())
    }

    /// Whether this replica should let another lead.
    #[inline]
    pub fn yields(&self) -> bool {
        self.yields.load(Acquire)
    }

    /// Has the runner save a snapshot at its next turn. The caller must wake it.
    pub fn request_snapshot(&self) {
        self.wants_snapshot.store(true, Release);
    }

    /// Whether the runner is busy with a snapshot.
    #[inline]
    pub fn is_saving(&self) -> bool {
        self.is_saving.load(Relaxed)
    }

    /// When the first timer is due, in microseconds of the Unix epoch.
    #[inline]
    pub fn next_timer(&self) -> Option<u64> {
        Some(self.next_timer.load(Acquire)).filter(|&due| due != u64::MAX)
    }
}

/// The runner's end of the boundary. Nothing reaches the engine before [`publish`](Self::publish).
pub struct RunnerPort {
    engine: Arc<EnginePort>,
    changes: Vec<Change>,
    /// The queries that wait for an entry to be applied.
    queries: Vec<QueryRun>,
    answer: Vec<u8>,
    published: u64,
}

impl RunnerPort {
    pub fn new() -> (Self, Arc<EnginePort>) {
        let engine = Arc::new(EnginePort {
            changes: Mailbox::new(),
            queries: Mailbox::new(),
            has_deferred: AtomicBool::new(false),
            answer_bytes: Arc::default(),
            leads: AtomicU32::new(0),
            next_timer: AtomicU64::new(u64::MAX),
            yields: AtomicBool::new(false),
            is_saving: AtomicBool::new(false),
            wants_snapshot: AtomicBool::new(false),
            applied: AtomicU64::new(0),
            queries_answered: Counter::default(),
        });
        let (changes, queries, answer) = Default::default();
        (Self { engine: engine.clone(), changes, queries, answer, published: 0 }, engine)
    }

    /// The epoch that this replica leads, if it does. That may be out of date at once.
    #[inline]
    pub fn leads(&self) -> Option<u32> {
        Some(self.engine.leads.load(Acquire)).filter(|&epoch| epoch != 0)
    }

    /// Forgets all sessions, before those of a snapshot are restored.
    pub fn reset(&mut self) {
        self.changes.push(Change::Reset);
    }

    /// Makes the output of the session that the entry at `index` opens.
    pub fn open(&mut self, index: u64) -> Output {
        self.restore(index, Position(0), Vec::new())
    }

    /// Makes a session's output from what [`Output::save`] gave.
    pub fn restore(&mut self, session: u64, acknowledged: Position, rest: Vec<u8>) -> Output {
        let output = Output::new(session, acknowledged, rest);
        self.changes.push(Change::Opened(session, output.shared.clone()));
        output
    }

    /// Passes on what has been written to `output`, and frees what has been acknowledged. It takes a lock.
    pub fn flush(&mut self, output: &mut Output) {
        // An engine that starts to lead after this look finds the bytes when the client connects.
        if output.flush() && self.leads().is_some() {
            self.changes.push(Change::Written(output.session()));
        }
    }

    /// Ends a session, at its `Close` record or because the runner has decided so. In the second case the leader
    /// appends that record, and the runner must pass over the session's records up to it.
    pub fn close(&mut self, mut output: Output, closure: Closure) {
        output.flush();
        self.changes.push(Change::Closed(output.session(), closure));
    }

    /// Says when the first timer is due, in microseconds of the Unix epoch. If no record has such a time by then,
    /// the leader appends a `Service` record of one entry with no body.
    pub fn set_next_timer(&mut self, due: Option<u64>) {
        let due = due.unwrap_or(u64::MAX);
        if self.engine.next_timer.load(Relaxed) != due {
            self.engine.next_timer.store(due, Release);
            // Either this sees that the replica leads, or the engine sees the timer once it does.
            fence(SeqCst);
            if self.leads().is_some() {
                self.changes.push(Change::Applied(self.published));
            }
        }
    }

    /// While this is set, the replica hands over whenever it leads.
    pub fn set_yields(&mut self, yields: bool) {
        if self.engine.yields.swap(yields, Release) != yields {
            self.changes.push(Change::Applied(self.published));
        }
    }

    /// The replica hands over if this stays set for long. The engine needs no waking, since whatever waits for the
    /// runner passes through it.
    #[inline]
    pub fn set_saving(&mut self, is_saving: bool) {
        self.engine.is_saving.store(is_saving, Relaxed);
    }

    /// Whether the engine has asked for a snapshot since the last call.
    #[inline]
    pub fn take_snapshot_request(&mut self) -> bool {
        self.engine.wants_snapshot.load(Acquire) && self.engine.wants_snapshot.swap(false, Relaxed)
    }

    /// Whether there may be queries that can be answered. The engine sets `Wakes::state` when it makes that so.
    #[inline]
    pub fn has_queries(&self) -> bool {
        self.engine.has_queries()
    }

    /// Has `query` answer a batch of the queries that wait for no entry after `applied`. Returns how many it answered.
    /// `query` returns whether it could answer.
    pub fn answer_queries(&mut self, applied: u64, mut query: impl FnMut(&[u8], &mut Vec<u8>) -> bool) -> usize {
        self.engine.queries.take(&mut self.queries);
        if self.queries.is_empty() {
            return 0;
        }
        let is_ready = |run: &QueryRun| run.index <= applied || !obey(Rule::QueriesAwaitApplied);
        let (mut count, mut bytes) = (0, 0);
        let mut runs = self.queries.extract_if(.., |run| is_ready(run));
        while count < QUERIES_AT_ONCE
            && bytes < ANSWERS_AT_ONCE
            && self.engine.has_room_for_answers()
            && let Some(run) = runs.next()
        {
            let (mut rest, mut frames) = (&run.frames[..], Vec::with_capacity(run.frames.len()));
            while count < QUERIES_AT_ONCE
                && frames.len() < ANSWERS_AT_ONCE
                && let Some((_, question, after)) = frame::split(rest)
            {
                self.answer.clear();
                if !query(question, &mut self.answer) {
                    write_frame(&mut frames, OutputKind::FailedAnswer, &[]);
                } else if self.answer.len() <= MAX_OUTPUT {
                    write_frame(&mut frames, OutputKind::Answer, &self.answer);
                } else {
                    write_frame(&mut frames, OutputKind::OversizedAnswer, &[]);
                    bytes += self.answer.len();
                    self.answer = Vec::new();
                }
                (rest, count) = (after, count + 1);
            }
            bytes += frames.len();
            let answers = Answers { charge: Charge::new(&self.engine.answer_bytes, frames.len()), frames };
            let to = run.end.back(rest.len());
            self.changes.push(Change::Answered { session: run.session, connection: run.connection, to, answers });
        }
        drop(runs);
        self.engine.has_deferred.store(self.queries.iter().any(is_ready), SeqCst);
        self.engine.queries_answered.add(count);
        count
    }

    /// Hands all changes to the engine, with the index of the last entry that has been applied. If it returns true,
    /// the caller must mark the group active and ring the engine's bell. At a follower it seldom does.
    #[must_use]
    pub fn publish(&mut self, applied: u64) -> bool {
        self.engine.applied.store(applied, Relaxed);
        if self.changes.is_empty() {
            return false;
        }
        self.published = applied;
        self.changes.push(Change::Applied(applied));
        self.engine.changes.put(&mut self.changes);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A port at which each of `sessions` has left a run of `queries`.
    fn asked(sessions: u64, queries: usize) -> (RunnerPort, Arc<EnginePort>) {
        let (runner, engine) = RunnerPort::new();
        let mut frames = Vec::new();
        for _ in 0..queries {
            write_frame(&mut frames, OutputKind::Answer, b"?");
        }
        let end = Position(frames.len() as u64);
        let run = |session| QueryRun { session, connection: session, index: 0, end, frames: frames.clone() };
        engine.ask(&mut (0..sessions).map(run).collect());
        (runner, engine)
    }

    #[test]
    fn many_queries_are_answered_in_batches() {
        let (mut runner, _engine) = asked(8, QUERIES_AT_ONCE / 4);
        for _ in 0..2 {
            assert!(runner.has_queries());
            assert_eq!(runner.answer_queries(0, |_, _| true), QUERIES_AT_ONCE);
        }
        assert!(!runner.has_queries());
    }

    #[test]
    fn queries_wait_while_the_answers_of_all_sessions_are_too_many() {
        let (fitting, dump) = (TOTAL_ANSWERS / MAX_OUTPUT, vec![0; MAX_OUTPUT]);
        let (mut runner, engine) = asked(fitting as u64 + 1, 1);
        let answer = |runner: &mut RunnerPort| {
            runner.answer_queries(0, |_, answer| {
                answer.extend_from_slice(&dump);
                true
            })
        };
        for _ in 0..fitting {
            assert_eq!(answer(&mut runner), 1);
        }
        assert_eq!(answer(&mut runner), 0);
        assert!(!runner.has_queries() && !engine.is_behind(0));

        assert!(runner.publish(0));
        engine.take_changes(&mut Vec::new());
        assert!(engine.can_resume_queries() && runner.has_queries());
        assert_eq!(answer(&mut runner), 1);
    }
}
