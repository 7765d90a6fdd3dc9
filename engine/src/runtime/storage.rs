//! Runs a journal's store on two threads, so that the engine never waits for a disk and no reading holds up an append.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use vcast_journal::job::{Done, ReadJob, WriteJob};
use vcast_journal::store::{Reader, Writer};
use vcast_ringbuf::ParentOnly;
use vcast_sync::lock;
use vcast_transport::spawn_thread;

use crate::protocol::journal::Storage;
use crate::protocol::time::Time;

/// Far more jobs than the protocol ever leaves unanswered. That also bounds the answers.
const MAX_JOBS: usize = 1024;

struct Waiting<T> {
    jobs: VecDeque<T>,
    is_thread_asleep: bool,
    is_closed: bool,
}

/// The jobs of one thread.
struct Jobs<T> {
    waiting: Mutex<Waiting<T>>,
    arrived: Condvar,
}

impl<T> Jobs<T> {
    fn new() -> Arc<Self> {
        let waiting = Waiting { jobs: VecDeque::new(), is_thread_asleep: false, is_closed: false };
        Arc::new(Self { waiting: Mutex::new(waiting), arrived: Condvar::new() })
    }

    fn change<R>(&self, change: impl FnOnce(&mut Waiting<T>) -> R) -> R {
        let mut waiting = lock(&self.waiting);
        let (result, wakes) = (change(&mut waiting), std::mem::take(&mut waiting.is_thread_asleep));
        drop(waiting);
        if wakes {
            self.arrived.notify_one();
        }
        result
    }

    /// Waits for jobs. Returns `None` once the queue is closed and empty.
    fn wait(&self) -> Option<MutexGuard<'_, Waiting<T>>> {
        let mut waiting = lock(&self.waiting);
        while waiting.jobs.is_empty() && !waiting.is_closed {
            waiting.is_thread_asleep = true;
            waiting = self.arrived.wait(waiting).unwrap_or_else(PoisonError::into_inner);
        }
        (!waiting.jobs.is_empty()).then_some(waiting)
    }
}

struct Answers {
    queue: Mutex<VecDeque<Done>>,
    /// Spares the engine the lock in most of its cycles.
    has_any: AtomicBool,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl Answers {
    fn push(&self, done: Done) {
        let mut queue = lock(&self.queue);
        queue.push_back(done);
        self.has_any.store(true, Release);
        drop(queue);
        (self.wake)();
    }

    fn pop(&self) -> Option<Done> {
        if !self.has_any.load(Acquire) {
            return None;
        }
        let mut queue = lock(&self.queue);
        let done = queue.pop_front();
        self.has_any.store(!queue.is_empty(), Release);
        done
    }
}

struct Threads {
    writes: Arc<Jobs<WriteJob>>,
    reads: Arc<Jobs<ReadJob>>,
    answers: Arc<Answers>,
    /// How many of the two threads still hold the directory.
    holding: Arc<AtomicUsize>,
}

impl Threads {
    fn close(&self) {
        self.writes.change(|waiting| waiting.is_closed = true);
        self.reads.change(|waiting| {
            waiting.jobs.clear();
            waiting.is_closed = true;
        });
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.close();
    }
}

/// A store on threads of its own. They are never joined, since a disk can hang.
pub struct StoreThreads(ParentOnly<Threads>);

impl StoreThreads {
    /// The threads call `wake` after each answer.
    pub fn start(mut writer: Writer, mut reader: Reader, wake: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        let answers = Answers { queue: Mutex::default(), has_any: AtomicBool::new(false), wake: Box::new(wake) };
        let holding = Arc::new(AtomicUsize::new(2));
        let threads = Threads { writes: Jobs::new(), reads: Jobs::new(), answers: answers.into(), holding };
        let (holding, answers) = (threads.holding.clone(), threads.answers.clone());
        let let_go = move || {
            holding.fetch_sub(1, Release);
            (answers.wake)();
        };

        let (writes, answers, writer_lets_go) = (threads.writes.clone(), threads.answers.clone(), let_go.clone());
        spawn_thread("vcast-append", move || {
            let mut batch = VecDeque::new();
            while let Some(mut waiting) = writes.wait() {
                std::mem::swap(&mut batch, &mut waiting.jobs);
                drop(waiting);
                writer.write(batch.drain(..), |done| answers.push(done));
            }
            writer.close();
            writer_lets_go();
        })?;

        let (reads, answers) = (threads.reads.clone(), threads.answers.clone());
        spawn_thread("vcast-read", move || {
            while let Some(job) = reads.wait().and_then(|mut waiting| waiting.jobs.pop_front()) {
                answers.push(reader.read(job));
            }
            drop(reader);
            let_go();
        })?;
        Ok(Self(ParentOnly::new(threads)))
    }

    fn submit<T>(&self, jobs: &Jobs<T>, add: impl FnOnce(&mut VecDeque<T>)) {
        let has_room = jobs.change(|waiting| {
            let has_room = waiting.jobs.len() < MAX_JOBS && !waiting.is_closed;
            if has_room {
                add(&mut waiting.jobs);
            }
            // No job may be done after one that was left out.
            waiting.is_closed = !has_room;
            has_room
        });
        if !has_room {
            let failure = "the journal's disk has stalled with too much work waiting; check the disk, and start again";
            self.0.answers.push(Done::Failed(failure.into()));
        }
    }
}

impl Storage for StoreThreads {
    fn write(&mut self, _: Time, job: WriteJob) {
        self.submit(&self.0.writes, |jobs| merge(jobs, job));
    }

    fn read(&mut self, _: Time, job: ReadJob) {
        self.submit(&self.0.reads, |jobs| jobs.push_back(job));
    }

    fn poll(&mut self, _: Time) -> Option<Done> {
        self.0.answers.pop()
    }

    fn close(&mut self) -> bool {
        self.0.close();
        self.0.holding.load(Acquire) == 0
    }
}

/// Queues `job` in place of one that it makes needless, so that a stalled disk does not make the queue grow.
fn merge(jobs: &mut VecDeque<WriteJob>, job: WriteJob) {
    let is_prune = |job: &WriteJob| matches!(job, WriteJob::Prune { .. });
    if is_prune(&job) {
        jobs.retain(|old| !is_prune(old));
    }
    match (jobs.iter_mut().rfind(|old| !is_prune(old)), &job) {
        (Some(WriteJob::Append { to, committed }), WriteJob::Append { to: further, committed: mark }) => {
            (*to, *committed) = (*further.max(to), *mark.max(committed));
        }
        _ => jobs.push_back(job),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::time::Duration;

    use vcast_journal::disk::Files;
    use vcast_journal::job::{Found, Start, Vote};
    use vcast_journal::store::{Options, open};
    use vcast_wire::ids::Position;

    use super::*;

    #[test]
    fn answers_wake_the_engine_and_a_close_finishes_the_writes_and_frees_the_directory() {
        let directory = tempfile::tempdir().unwrap();
        let open = || open(Files::new(&directory), Options::new("orders", [1; 24]));
        let (store, (wake, woken), now) = (open().unwrap(), channel(), Time::NEVER);
        let mut threads = StoreThreads::start(store.writer, store.reader, move || _ = wake.send(())).unwrap();
        threads.read(now, ReadJob::Base(Start::Oldest));
        woken.recv_timeout(Duration::from_secs(60)).unwrap();
        assert!(matches!(threads.poll(now), Some(Done::Read(Found::Base(_)))));
        assert!(threads.poll(now).is_none() && open().is_err());
        for epoch in 1..=3 {
            threads.write(now, WriteJob::SaveVote(Vote { epoch, ..Vote::default() }));
        }
        while !threads.close() {
            woken.recv_timeout(Duration::from_secs(60)).unwrap();
        }
        assert_eq!(open().unwrap().opened.vote.epoch, 3);
    }

    #[test]
    fn appends_and_prunes_do_not_pile_up() {
        let mut jobs = VecDeque::new();
        for end in (1..100).map(Position) {
            merge(&mut jobs, WriteJob::Append { to: end, committed: end.back(1) });
            merge(&mut jobs, WriteJob::Prune { keep_from: end, now: end.0 });
        }
        assert!(matches!(
            jobs.make_contiguous(),
            [WriteJob::Append { to: Position(99), committed: Position(98) }, WriteJob::Prune { now: 99, .. }]
        ));
    }
}
