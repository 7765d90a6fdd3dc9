//! A client process of the soak, which appends to the list and reads it, through one session after another.

use std::collections::VecDeque;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};
use std::{io, thread};

use vcast::{Error, Fate, NoReply, Node, Pipeline, Received, Session};

use super::GROUP;
use super::report::{Outcome, Report, now};

/// A client sends one batch of requests in this time.
const TICK: Duration = Duration::from_millis(20);
const LARGEST_BATCH: usize = 32;
/// A pipeline sends no batch while this many requests are open.
const MAX_OPEN: usize = 256;
const MEAN_BATCHES_OF_A_SESSION: u32 = 200;

/// A session that has ended, with its cause.
type Ended = Result<(), NoReply>;

trait Caller {
    /// Sends the appends of `values`, and a read. It need not wait for their outcomes.
    fn send(&mut self, values: &[u64]) -> Ended;

    /// Reports the outcomes that arrive within `timeout`, or until nothing is open.
    fn receive(&mut self, timeout: Duration) -> Ended;

    fn close(&mut self);

    fn has_room(&self) -> bool;
}

/// Runs until the process is killed. A line on standard input has it rest, and the next has it go on.
/// Its values count from `first_value`.
pub fn run(node: &Node, is_pipelined: bool, first_value: u64) {
    let (tell, lines) = channel();
    thread::spawn(move || io::stdin().lines().try_for_each(|line| tell.send(line.unwrap())));
    let (mut values, mut must_rest) = (first_value.., false);
    loop {
        Report::Opened.print();
        let mut caller: Box<dyn Caller> = if is_pipelined {
            Box::new(Pipelined { pipeline: node.pipeline(GROUP).unwrap(), appends: [].into(), reads: [].into() })
        } else {
            Box::new(node.session(GROUP).unwrap())
        };
        let mut work = || loop {
            must_rest = must_rest || lines.try_recv().is_ok();
            if must_rest {
                caller.receive(Duration::MAX)?;
                caller.send(&[values.next().unwrap()])?;
                caller.receive(Duration::MAX)?;
                Report::Ready.print();
                lines.recv().unwrap();
                must_rest = false;
            }
            let start = Instant::now();
            if caller.has_room() {
                caller.send(&Vec::from_iter(values.by_ref().take(fastrand::usize(..=LARGEST_BATCH))))?;
            }
            if fastrand::u32(..MEAN_BATCHES_OF_A_SESSION) == 0 {
                caller.close();
                return caller.receive(Duration::MAX);
            }
            caller.receive(TICK)?;
            thread::sleep(TICK.saturating_sub(start.elapsed()));
        };
        match work() {
            Ok(()) | Err(NoReply::Closed | NoReply::Unreachable) => {}
            Err(NoReply::Expired | NoReply::Forgotten) => Report::Expired.print(),
            Err(cause) => panic!("a session has ended without good cause: {cause}"),
        }
    }
}

/// Reports that `value` is about to be appended, and returns the command, which is padded to at most 1 KiB.
fn begin_append(value: u64) -> Vec<u8> {
    let mut command = value.to_le_bytes().to_vec();
    command.resize(8 << fastrand::u32(..8), b'.');
    Report::Appending { value, start: now() }.print();
    command
}

fn end_append(value: u64, outcome: Outcome) {
    Report::Appended { value, end: now(), outcome }.print();
}

fn outcome_of_reply(reply: &[u8]) -> Outcome {
    Outcome::Length(usize::from_le_bytes(reply.try_into().unwrap()))
}

fn outcome_of_fate(fate: Fate) -> Outcome {
    match fate {
        Fate::Done => Outcome::DoneWithoutReply,
        Fate::NotDone => Outcome::NotDone,
        Fate::Unknown => Outcome::Unknown,
    }
}

fn end_read(start: u64, answer: &[u8]) {
    let (len, last) = postcard::from_bytes(answer).unwrap();
    Report::Read { start, end: now(), len, last }.print();
}

/// Passes the errors with which a session may refuse a request.
fn expect_refusal(error: &Error) {
    assert!(matches!(error, Error::Full | Error::NoReply { fate: Fate::NotDone, .. }), "{error}");
}

/// Sends an append through `send`, and reports it if the session refuses it.
fn send_append<T>(value: u64, send: impl FnOnce(&[u8]) -> Result<T, Error>) -> Option<T> {
    let sent = send(&begin_append(value));
    if let Err(error) = &sent {
        expect_refusal(error);
        end_append(value, Outcome::Refused);
    }
    sent.ok()
}

/// A shared session waits for each batch as it sends it.
impl Caller for Session {
    fn send(&mut self, values: &[u64]) -> Ended {
        let mut calls = Vec::new();
        for &value in values {
            calls.extend(send_append(value, |command| Session::send(self, command)).map(|call| (value, call)));
        }
        let mut ended = Ok(());
        let mut note_end = |error| match error {
            Error::NoReply { fate, cause } => {
                ended = Err(cause);
                outcome_of_fate(fate)
            }
            other => panic!("{other}"),
        };
        let start = now();
        match self.query(b"").wait() {
            Ok(answer) => end_read(start, &answer),
            Err(error) => _ = note_end(error),
        }
        for (value, call) in calls {
            end_append(value, call.wait().map_or_else(&mut note_end, |reply| outcome_of_reply(&reply)));
        }
        ended
    }

    fn receive(&mut self, _: Duration) -> Ended {
        Ok(())
    }

    fn close(&mut self) {
        Session::close(self).ok();
    }

    fn has_room(&self) -> bool {
        true
    }
}

struct Pipelined {
    pipeline: Pipeline,
    /// The values of the open appends, and the times at which the open reads began.
    appends: VecDeque<u64>,
    reads: VecDeque<u64>,
}

impl Caller for Pipelined {
    fn send(&mut self, values: &[u64]) -> Ended {
        for &value in values {
            if send_append(value, |command| self.pipeline.send(command)).is_some() {
                self.appends.push_back(value);
            }
        }
        let start = now();
        match self.pipeline.query(b"") {
            Ok(_) => self.reads.push_back(start),
            Err(Error::NoReply { cause, .. }) => return self.receive(Duration::MAX).and(Err(cause)),
            Err(error) => expect_refusal(&error),
        }
        Ok(())
    }

    fn receive(&mut self, timeout: Duration) -> Ended {
        let (start, mut ended) = (Instant::now(), Ok(()));
        while !(self.appends.is_empty() && self.reads.is_empty()) {
            // A session that has ended has the outcomes of all its open requests ready.
            match self.pipeline.recv_timeout(timeout.saturating_sub(start.elapsed())).unwrap() {
                None => break,
                Some(Received::Reply { bytes, .. }) => {
                    end_append(self.appends.pop_front().unwrap(), outcome_of_reply(bytes));
                }
                Some(Received::Answer { bytes, .. }) => end_read(self.reads.pop_front().unwrap(), bytes),
                Some(Received::NoReply { fate, cause, .. }) => {
                    end_append(self.appends.pop_front().unwrap(), outcome_of_fate(fate));
                    ended = Err(cause);
                }
                Some(Received::NoAnswer { cause, .. }) => {
                    self.reads.pop_front().unwrap();
                    ended = Err(cause);
                }
                Some(other) => panic!("the machine sent no {other:?}"),
            }
        }
        ended
    }

    fn close(&mut self) {
        self.pipeline.close().ok();
    }

    fn has_room(&self) -> bool {
        self.appends.len() + self.reads.len() < MAX_OPEN
    }
}
