//! One process of `toolkit`. It writes and checks every byte, and fails on a wrong one.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use vcast::{
    Batch, Collect, Error, Event, Events, Founders, Group, Listen, Messages, Node, Order, Outcome, Request, Service,
};

use crate::member::{payload, peak_rss};
use crate::options::Mode;
use crate::{clock, control, summary};

const SIZE: usize = 64;
const WARM_UP: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(1);
/// How many messages it writes, and events it reads, in one turn.
const TURN: (u64, usize) = (4096, 64);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Read,
    Send {
        rate: Option<u64>,
    },
    /// From its first group to its last.
    Forward,
    Ping,
    Pong,
    Call {
        open: u64,
        shared: bool,
    },
    Serve,
    Listen,
}

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub index: usize,
    pub work: Work,
    pub groups: Vec<(String, usize)>,
    pub mode: Mode,
    pub length: Duration,
    /// Whether it measures the cost of doing nothing, first.
    pub idles: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub per_s: Option<f64>,
    pub p50_us: Option<f64>,
    pub longest_gap_ms: Option<f64>,
    pub idle_cpu_percent: Option<f64>,
    pub rss_bytes: u64,
}

struct Member {
    assignment: Assignment,
    group: Option<Group>,
    service: Option<Service>,
    views: usize,
    sent: u64,
    /// By rank, and last for what is to be forwarded.
    heard: Vec<u64>,
    /// The messages, or ends of round trips, that count.
    done: u64,
    forwards: u64,
    replies: VecDeque<Request>,
    asked_at: Duration,
    round_trips: Histogram<u64>,
    last_delivery: Duration,
    longest_gap: Duration,
}

pub fn serve() -> Result<()> {
    let input = control::lines(io::stdin());
    let (mut member, mut events) = Member::join(serde_json::from_str(&input.recv()?)?)?;
    while member.views < member.assignment.groups.len() {
        member.receive(&mut events, TICK)?;
    }
    let idle_cpu_percent = member.assignment.idles.then(|| member.idle(&mut events)).transpose()?;
    control::write(io::stdout(), &())?;
    let start: Duration = serde_json::from_str(&member.await_line(&mut events, &input)?.context("the run is off")?)?;
    member.work(&mut events, start, start + WARM_UP)?;
    let (before, began) = (member.done, clock::now());
    (member.longest_gap, member.last_delivery, member.round_trips) = (Duration::ZERO, began, summary::histogram());
    member.work(&mut events, start, start + WARM_UP + member.assignment.length)?;
    let work = member.assignment.work;
    ensure!(work == Work::Serve || member.done > before || work == Work::Pong, "nothing was delivered");
    let rate = (member.done - before) as f64 / (clock::now() - began).as_secs_f64();
    let report = Report {
        per_s: (!matches!(work, Work::Serve | Work::Pong)).then_some(rate),
        p50_us: (!member.round_trips.is_empty()).then(|| member.round_trips.value_at_quantile(0.5) as f64 / 1e3),
        longest_gap_ms: matches!(work, Work::Send { rate: Some(_) }).then(|| member.longest_gap.as_secs_f64() * 1e3),
        idle_cpu_percent,
        rss_bytes: peak_rss().unwrap_or(0),
    };
    control::write(io::stdout(), &report)?;
    member.await_line(&mut events, &input).ok();
    Ok(())
}

fn unless_full<T>(outcome: Result<T, Error>) -> Result<Option<T>> {
    if matches!(outcome, Err(Error::Full)) { Ok(None) } else { Ok(Some(outcome?)) }
}

impl Member {
    fn join(assignment: Assignment) -> Result<(Self, Events)> {
        let builder =
            Node::builder().name(format!("m{:02}", assignment.index)).interface(vcast_testnet::INTERFACE).insecure();
        let (node, events) = if assignment.mode == Mode::Inline { builder.inline()? } else { builder.spawn()? };
        let (mut group, mut service) = (None, None);
        for (name, size) in &assignment.groups {
            match assignment.work {
                Work::Listen => drop(node.listen(name, Listen::Messages)?),
                Work::Call { .. } | Work::Serve => service = Some(node.serve(name, Founders(*size))?),
                _ => group = Some(node.join(name, Founders(*size))?),
            }
        }
        let (views, sent, done, forwards, replies, asked_at, last_delivery, longest_gap) = Default::default();
        let (heard, round_trips) = (vec![0; 4], summary::histogram());
        let member = Self {
            assignment,
            group,
            service,
            views,
            sent,
            heard,
            done,
            forwards,
            replies,
            asked_at,
            round_trips,
            last_delivery,
            longest_gap,
        };
        Ok((member, events))
    }

    fn await_line(&mut self, events: &mut Events, input: &Receiver<String>) -> Result<Option<String>> {
        loop {
            match input.try_recv() {
                Err(TryRecvError::Empty) => self.receive(events, TICK)?,
                other => return Ok(other.ok()),
            }
        }
    }

    /// The share of a core, once the groups have been quiet for long enough to notice.
    fn idle(&mut self, events: &mut Events) -> Result<f64> {
        let mut rest = |length| -> Result<Duration> {
            let end = clock::now() + length;
            while let Some(left) = end.checked_sub(clock::now()) {
                self.receive(events, left)?;
            }
            Ok(clock::cpu_used())
        };
        let before = rest(Duration::from_millis(1300))?;
        Ok((rest(Duration::from_secs(1))? - before).as_secs_f64() * 100.0)
    }

    fn work(&mut self, events: &mut Events, start: Duration, end: Duration) -> Result<()> {
        while let now = clock::now()
            && now < end
        {
            let quota = match self.assignment.work {
                _ if now < start => 0,
                Work::Send { rate: None } => u64::MAX,
                Work::Send { rate: Some(rate) } => ((now - start).as_secs_f64() * rate as f64) as u64,
                Work::Forward | Work::Pong => self.forwards,
                Work::Ping => self.done + 1,
                Work::Call { open, .. } => self.done + open,
                Work::Read | Work::Serve | Work::Listen => 0,
            };
            let before = self.sent;
            if self.sent < quota {
                self.asked_at = clock::now();
                self.send(quota.min(self.sent + TURN.0))?;
            }
            self.receive(events, if self.sent > before { Duration::ZERO } else { TICK })?;
        }
        Ok(())
    }

    fn send(&mut self, end: u64) -> Result<()> {
        let mut request = [0; SIZE];
        while self.sent < end {
            let seed = payload::seed(0, self.sent);
            if let (Some(service), Work::Call { shared, .. }) = (&self.service, self.assignment.work) {
                payload::write(&mut request, seed);
                let collect = if shared { Collect::Responsible } else { Collect::All };
                let Some(_) = unless_full(service.call(Order::Total, &request, collect, Duration::from_secs(30)))?
                else {
                    break;
                };
            } else if let Some(group) = &mut self.group {
                let Some(mut claim) = unless_full(group.claim(Order::Total, SIZE))? else { break };
                payload::write(&mut claim, seed);
                claim.commit();
            }
            self.sent += 1;
        }
        Ok(())
    }

    fn receive(&mut self, events: &mut Events, mut timeout: Duration) -> Result<()> {
        let prompt = matches!(self.assignment.work, Work::Ping | Work::Pong | Work::Call { open: 1, .. });
        // A call is an event by itself, where a run of messages is one for all.
        for _ in 0..if prompt { 1 } else { TURN.1 << (4 * usize::from(self.service.is_some())) } {
            match events.recv_batch(std::mem::take(&mut timeout))? {
                Some(Batch::Messages(run)) => self.take(run)?,
                Some(Batch::Event(Event::View(_))) => self.views += 1,
                Some(Batch::Event(Event::Request(request))) => {
                    self.replies.extend(request.is_mine().then_some(request))
                }
                Some(Batch::Event(Event::Answer(answer))) => {
                    let seed = payload::seed(0, answer.call.0 - 1);
                    let right = answer
                        .replies
                        .iter()
                        .all(|reply| reply.bytes.len() == SIZE && payload::matches(&reply.bytes, seed));
                    ensure!(
                        answer.outcome == Outcome::Answered && answer.failed.is_empty() && right,
                        "wrong: {answer:?}"
                    );
                    self.end_round_trip(prompt);
                }
                Some(Batch::Event(Event::Writable { .. } | Event::Warning { .. })) => {}
                Some(Batch::Event(event)) => bail!("the group did not hold together: {event:?}"),
                None => break,
            }
            while let (Some(service), Some(request)) = (&self.service, self.replies.front())
                && unless_full(service.reply(request.token(), request.bytes()))?.is_some()
            {
                self.replies.pop_front();
            }
        }
        Ok(())
    }

    fn end_round_trip(&mut self, timed: bool) {
        self.done += 1;
        if timed {
            self.round_trips.saturating_record((clock::now() - self.asked_at).as_nanos() as u64);
        }
    }

    fn take(&mut self, run: Messages<'_>) -> Result<()> {
        let (rank, work) = (run.rank(), self.assignment.work);
        let incoming = work == Work::Forward && run.view().group() == self.assignment.groups[0].0;
        let heard = &mut self.heard[if incoming { 3 } else { rank }];
        let first = *heard;
        for message in run {
            ensure!(
                message.bytes().len() == SIZE && payload::matches(message.bytes(), payload::seed(0, *heard)),
                "a wrong message"
            );
            *heard += 1;
        }
        let count = *heard - first;
        match work {
            Work::Ping if rank == 1 => self.end_round_trip(true),
            Work::Pong if rank == 0 => self.forwards += count,
            Work::Ping | Work::Pong => {}
            _ if incoming => self.forwards += count,
            _ => self.done += count,
        }
        let now = clock::now();
        self.longest_gap = self.longest_gap.max(now - std::mem::replace(&mut self.last_delivery, now));
        Ok(())
    }
}
