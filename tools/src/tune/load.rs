//! One member's part in one trial.
//!
//! Hosts share no clock, so latency is a round trip: some messages ask the next member for an
//! answer, and are timed from when they should have been sent.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use vcast::{Batch, Error, Event, Events, Founders, Group, Node, View};

use crate::json::Order;

pub const LONGEST_TRIAL: Duration = Duration::from_secs(60);
const WARM_UP: Duration = Duration::from_millis(100);
/// The load goes on for this long after the count, so that members who started later count under it too.
const COOL_DOWN: Duration = Duration::from_millis(30);
const PATIENCE: Duration = Duration::from_secs(10);
const QUESTIONS_PER_SECOND: u64 = 4000;
const SENDS_PER_TURN: u64 = 1024;
const BATCHES_PER_TURN: usize = 256;

/// A message's first byte.
const PLAIN: u8 = 0;
const QUESTION: u8 = 1;
const ANSWER: u8 = 2;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Workload {
    pub members: usize,
    pub senders: usize,
    pub size: usize,
    pub order: Order,
    /// Messages a second from each sender, or as many as go.
    pub rate: Option<u64>,
    pub time: Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figures {
    /// Messages delivered a second.
    pub throughput: f64,
    /// The round trip in microseconds, or 0 if this member timed nothing.
    pub p99: f64,
}

struct Member {
    workload: Workload,
    group: Group,
    rank: usize,
    start: Instant,
    sent: u64,
    delivered: u64,
    /// How many questions this member has yet to answer.
    owed: u64,
    /// When each open question was due. Answers come in order.
    asked: VecDeque<Duration>,
    round_trips: Histogram<u64>,
}

pub fn run(node: &Node, mut events: Events, name: &str, workload: Workload) -> Result<Figures> {
    let group = node.join(name, Founders(workload.members))?;
    let rank = await_view(&mut events, workload.members, PATIENCE)?.rank();
    let (start, asked, round_trips) = (Instant::now(), VecDeque::new(), Histogram::new(3)?);
    let mut member = Member { workload, group, rank, start, sent: 0, delivered: 0, owed: 0, asked, round_trips };

    member.work(&mut events, WARM_UP)?;
    let (from, before) = (start.elapsed(), member.delivered);
    member.round_trips.reset();
    member.work(&mut events, from + workload.time)?;
    let to = start.elapsed();
    // A question that is still open has taken at least this long.
    for &due in &member.asked {
        member.round_trips.record(to.saturating_sub(due).as_nanos() as u64)?;
    }
    let figures = Figures {
        throughput: (member.delivered - before) as f64 / (to - from).as_secs_f64(),
        p99: member.round_trips.value_at_quantile(0.99) as f64 / 1e3,
    };
    member.work(&mut events, to + COOL_DOWN)?;
    Ok(figures)
}

fn await_view(events: &mut Events, members: usize, patience: Duration) -> Result<View> {
    loop {
        match events.recv_timeout(patience)? {
            Some(Event::View(view)) if view.members().len() >= members => return Ok(view),
            Some(_) => {}
            None => bail!("the members did not all meet"),
        }
    }
}

impl Member {
    fn work(&mut self, events: &mut Events, until: Duration) -> Result<()> {
        while let Some(left) = until.checked_sub(self.start.elapsed()) {
            let mut pause = self.send()?.min(left);
            for _ in 0..BATCHES_PER_TURN {
                match events.recv_batch(std::mem::take(&mut pause))? {
                    Some(batch) => self.receive(batch)?,
                    None => break,
                }
            }
        }
        Ok(())
    }

    /// Sends what is due, and returns how long there is nothing more to send.
    fn send(&mut self) -> Result<Duration> {
        while self.owed > 0 {
            if !self.put(ANSWER, 1)? {
                return Ok(Duration::MAX);
            }
            self.owed -= 1;
        }
        if self.rank >= self.workload.senders {
            return Ok(Duration::MAX);
        }
        let now = self.start.elapsed();
        for _ in 0..SENDS_PER_TURN {
            let mut question = None;
            if let Some(rate) = self.workload.rate {
                let due = Duration::from_secs_f64(self.sent as f64 / rate as f64);
                if due > now {
                    return Ok(due - now);
                }
                question = self.sent.is_multiple_of(rate.div_ceil(QUESTIONS_PER_SECOND)).then_some(due);
            }
            if !self.put(if question.is_some() { QUESTION } else { PLAIN }, self.workload.size)? {
                return Ok(Duration::MAX);
            }
            self.asked.extend(question);
            self.sent += 1;
        }
        Ok(Duration::ZERO)
    }

    /// Returns false if there is no room. An event says when there is.
    fn put(&mut self, kind: u8, size: usize) -> Result<bool> {
        match self.group.claim(self.workload.order.into(), size) {
            Ok(mut claim) => {
                claim.fill(kind);
                claim.commit();
                Ok(true)
            }
            Err(Error::Full) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn receive(&mut self, batch: Batch<'_>) -> Result<()> {
        let run = match batch {
            Batch::Messages(run) => run,
            Batch::Event(Event::Excluded(departure)) => bail!("{departure}"),
            Batch::Event(_) => return Ok(()),
        };
        let (from, members) = (run.rank(), self.workload.members);
        let (asks_me, answers_me) = ((from + 1) % members == self.rank, (self.rank + 1) % members == from);
        for message in run {
            match message.bytes().first() {
                Some(&ANSWER) => {
                    if answers_me && let Some(due) = self.asked.pop_front() {
                        self.round_trips.record(self.start.elapsed().saturating_sub(due).as_nanos() as u64)?;
                    }
                }
                kind => {
                    self.delivered += 1;
                    self.owed += u64::from(asks_me && kind == Some(&QUESTION));
                }
            }
        }
        Ok(())
    }
}

impl Workload {
    /// Whether a trial is possible, and ends soon.
    pub fn is_sound(&self) -> bool {
        (1..=self.members).contains(&self.senders)
            && self.size > 0
            && self.rate != Some(0)
            && self.time <= LONGEST_TRIAL
    }
}
