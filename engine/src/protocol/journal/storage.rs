//! How the protocol reaches its store, which may work on other threads.

use std::collections::VecDeque;

use vcast_journal::job::{Done, ReadJob, WriteJob};
use vcast_journal::store::{Reader, Writer};

use crate::protocol::time::Time;

/// Queues of jobs for a store, and of their answers. No call blocks.
pub trait Storage: Send {
    /// At most 64 of these are unanswered at a time.
    fn write(&mut self, now: Time, job: WriteJob);

    fn read(&mut self, now: Time, job: ReadJob);

    /// Takes the next answer.
    fn poll(&mut self, now: Time) -> Option<Done>;

    /// When there will be an answer, unless the store wakes the engine by itself.
    fn deadline(&self) -> Time {
        Time::NEVER
    }

    /// Has the store finish its writes and give up its directory. Returns whether it has.
    fn close(&mut self) -> bool {
        true
    }
}

/// Does each job at once. That suits only a store in memory, which waits for nothing.
pub struct InMemory {
    writer: Writer,
    reader: Reader,
    answers: VecDeque<Done>,
}

impl InMemory {
    pub fn new(writer: Writer, reader: Reader) -> Self {
        Self { writer, reader, answers: VecDeque::new() }
    }
}

impl Storage for InMemory {
    fn write(&mut self, _now: Time, job: WriteJob) {
        self.writer.write([job], |done| self.answers.push_back(done));
    }

    fn read(&mut self, _now: Time, job: ReadJob) {
        self.answers.push_back(self.reader.read(job));
    }

    fn poll(&mut self, _now: Time) -> Option<Done> {
        self.answers.pop_front()
    }

    fn deadline(&self) -> Time {
        if self.answers.is_empty() { Time::NEVER } else { Time(0) }
    }
}
