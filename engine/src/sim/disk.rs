//! A journal's store on a simulated disk, which takes virtual time for its jobs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use vcast_journal::disk::SimulatedDisk;
use vcast_journal::job::{Done, ReadJob, WriteJob};
use vcast_journal::store::{self, Options, Reader, Writer};
use vcast_sync::lock;

use super::{Draw, TICK};
use crate::protocol::journal::{OpenStore, Storage};
use crate::protocol::time::Time;

#[derive(Clone, Copy, Debug)]
struct Speed {
    /// A sync takes from half of this to all of it.
    sync: Duration,
    /// No job ends before this time of the world.
    stalled_until: Time,
}

/// A host's disk. It outlives the host's processes, and a clone is the same disk.
#[derive(Clone)]
pub struct Disk {
    pub files: SimulatedDisk,
    speed: Arc<Mutex<Speed>>,
}

impl Disk {
    pub fn new(seed: u64) -> Self {
        let speed = Speed { sync: TICK / 50, stalled_until: Time(0) };
        Self { files: SimulatedDisk::new(seed), speed: Arc::new(Mutex::new(speed)) }
    }

    pub fn set_sync_time(&self, sync: Duration) {
        lock(&self.speed).sync = sync;
    }

    pub fn stall_until(&self, until: Time) {
        lock(&self.speed).stalled_until = until;
    }

    /// Opens the store of a process that starts `now`.
    pub fn open(&self, now: Time, options: Options, rng: Rng) -> Result<OpenStore, vcast_journal::Error> {
        let store = store::open(self.files.mount(), options)?;
        let storage = SlowStore {
            writer: store.writer,
            reader: store.reader,
            speed: self.speed.clone(),
            born: now,
            rng,
            writes: Lane::default(),
            reads: Lane::default(),
            answers: VecDeque::new(),
        };
        Ok(OpenStore { opened: store.opened, storage: Box::new(storage), handle: store.handle })
    }
}

/// The jobs of one of the store's two threads.
struct Lane<T> {
    jobs: VecDeque<T>,
    /// How many of them the thread is working on, and when it will be done.
    taken: usize,
    due: Time,
}

impl<T> Default for Lane<T> {
    fn default() -> Self {
        Self { jobs: VecDeque::new(), taken: 0, due: Time::NEVER }
    }
}

impl<T> Lane<T> {
    /// Has an idle thread take up to `most` jobs, to be done at `due`.
    fn take_up(&mut self, most: usize, due: impl FnOnce() -> Time) {
        if self.taken == 0 && !self.jobs.is_empty() {
            (self.taken, self.due) = (self.jobs.len().min(most), due());
        }
    }

    /// The jobs that end by `now`.
    fn finish(&mut self, now: Time) -> Vec<T> {
        if self.due > now {
            return Vec::new();
        }
        self.due = Time::NEVER;
        self.jobs.drain(..std::mem::take(&mut self.taken)).collect()
    }
}

/// A job takes effect when it ends. The disk's own faults decide what a crash leaves of one that is under way.
struct SlowStore {
    writer: Writer,
    reader: Reader,
    speed: Arc<Mutex<Speed>>,
    /// The time of the world at which the engine's clock shows 0.
    born: Time,
    rng: Rng,
    writes: Lane<WriteJob>,
    reads: Lane<ReadJob>,
    answers: VecDeque<Done>,
}

impl SlowStore {
    fn take_up(&mut self, now: Time) {
        let Speed { sync, stalled_until } = *lock(&self.speed);
        let start = now.max(Time(0) + (stalled_until - self.born));
        self.writes.take_up(usize::MAX, || start + sync / 2 + self.rng.span(sync / 2));
        self.reads.take_up(1, || start + TICK / 200 + self.rng.span(TICK / 50));
    }
}

impl Storage for SlowStore {
    fn write(&mut self, now: Time, job: WriteJob) {
        self.writes.jobs.push_back(job);
        self.take_up(now);
    }

    fn read(&mut self, now: Time, job: ReadJob) {
        self.reads.jobs.push_back(job);
        self.take_up(now);
    }

    fn poll(&mut self, now: Time) -> Option<Done> {
        if self.deadline() <= now {
            self.writer.write(self.writes.finish(now), |done| self.answers.push_back(done));
            for job in self.reads.finish(now) {
                self.answers.push_back(self.reader.read(job));
            }
            self.take_up(now);
        }
        self.answers.pop_front()
    }

    fn deadline(&self) -> Time {
        self.writes.due.min(self.reads.due)
    }
}
