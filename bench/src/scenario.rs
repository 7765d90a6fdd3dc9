//! Members that each have a role in a fixed arrangement: `toolkit` and `topic`. They write and check every byte, and
//! fail on a wrong one.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use vcast::{
    Batch, Collect, Error, Event, Events, Founders, Group, Join, Listen, Messages, Order, Outcome, Request, Service,
    Start, Topic,
};
use vcast_testnet::Network;

use crate::control::Parent;
use crate::load::{self, Schedule, Source, Worker, payload, peak_rss};
use crate::members::{Members, PATIENCE};
use crate::options::Mode;
use crate::system::messages_per_turn;
use crate::{clock, summary};

/// The size of every message and request outside `Publish` and `Subscribe`.
pub const SMALL: usize = 64;
const TICK: Duration = Duration::from_millis(1);
/// A paced publisher sends what is due this often.
const PUBLISHER_TICK: Duration = Duration::from_millis(2);
/// How long after the end a topic's gap still counts.
const DRAIN: Duration = Duration::from_millis(300);
const BATCHES_PER_TURN: usize = 64;

/// `Publish` and `Subscribe` are in a topic, or in `Fifo` order in a group that stands in for one. The rest is `Total`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Read,
    Send,
    /// Sends to the member's last group what it receives in its first.
    Forward,
    Ping,
    Pong,
    Call {
        open: u64,
        shared: bool,
    },
    Serve,
    Listen,
    Publish,
    Subscribe,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupSpec {
    pub name: String,
    /// A topic has none.
    pub founders: Option<usize>,
}

/// What a member does, and the groups that it joins. It is measured in the last of them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Role {
    pub work: Work,
    pub groups: Vec<GroupSpec>,
}

/// What all members of a scenario have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub mode: Mode,
    /// The size of published messages.
    pub size: usize,
    /// Settings of vcast, each as `KEY=VALUE`.
    pub settings: Vec<String>,
    /// Whether the members first measure the processor time that they use with nothing to do.
    pub idles: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub per_s: Option<f64>,
    pub p50_us: Option<f64>,
    pub longest_gap_ms: Option<f64>,
    pub idle_cpu_percent: Option<f64>,
    pub rss_bytes: u64,
    /// How many messages a topic reported in gaps, in the whole run.
    pub missed: u64,
}

/// Starts a member for each role, and waits for their views. Each then answers a [`Schedule`] with a [`Report`].
pub fn start(network: &Network, roles: &[Role], setup: &Setup) -> Result<Members> {
    let mut members = Members::on_hosts("scenario-member", network, roles.len())?;
    members.assign(|index| (index, &roles[index], setup))?;
    Ok(members)
}

enum Handle {
    Group(Group),
    Topic(Topic),
    Service(Service),
    None,
}

struct Member {
    role: Role,
    schedule: Schedule,
    events: Events,
    handle: Handle,
    size: usize,
    /// How many messages the member sends before it turns to receiving.
    turn: usize,
    views: usize,
    sent: u64,
    /// The requests whose replies found the ring full.
    unanswered: VecDeque<Request>,
    tally: Tally,
}

/// What a member has received.
#[derive(Default)]
struct Tally {
    /// The number of the next message from each rank, and of the next that is to be forwarded.
    next: [u64; 3],
    next_incoming: u64,
    /// How many messages were delivered, or round trips ended.
    done: u64,
    missed: u64,
    /// How many messages the member has been given to forward or answer.
    owed: u64,
    asked_at: Duration,
    round_trips: Option<Histogram<u64>>,
    last_delivery: Duration,
    longest_gap: Duration,
}

pub fn serve() -> Result<()> {
    let parent = Parent::connect();
    let (index, role, setup): (usize, Role, Setup) = parent.read()?;
    let views = role.groups.iter().filter(|group| group.founders.is_some()).count();
    let mut member = Member::join(index, role, &setup)?;
    member.await_views(PATIENCE, |member| member.views >= views)?;
    // Groups slow their heartbeats only after they have been quiet for a while.
    let (settle, length) = (Duration::from_millis(1300), Duration::from_secs(1));
    let idle_cpu_percent = if setup.idles { Some(100.0 * member.idle_cpu(settle, length)?) } else { None };
    let Some(schedule) = parent.answer(&(), || member.receive(10 * TICK))? else { return Ok(()) };
    let report = Report { idle_cpu_percent, ..member.work(schedule)? };
    // The members end one by one, which changes the views of those that are left.
    parent.answer::<()>(&report, || member.receive(10 * TICK)).ok();
    Ok(())
}

impl Member {
    fn join(index: usize, role: Role, setup: &Setup) -> Result<Self> {
        let mut config = load::config(index);
        load::apply_settings(&mut config, &setup.settings)?;
        let (node, events) = setup.mode.start_node(config)?;
        let mut handle = Handle::None;
        for GroupSpec { name, founders } in &role.groups {
            handle = match (role.work, founders.map(|count| Join::from(Founders(count)))) {
                (Work::Publish, None) => Handle::Topic(node.publish(name)?),
                (_, None) => Handle::Topic(node.subscribe(name, Start::Live)?),
                (Work::Listen, _) => node.listen(name, Listen::Messages).map(|_| Handle::None)?,
                (Work::Call { .. } | Work::Serve, Some(join)) => Handle::Service(node.serve(name, join)?),
                (Work::Publish, Some(join)) => Handle::Group(node.join(name, join.send_only())?),
                (_, Some(join)) => Handle::Group(node.join(name, join)?),
            };
        }
        let (schedule, unanswered, tally) = Default::default();
        let (size, turn) = (setup.size, messages_per_turn(source(setup.size).sizes));
        Ok(Self { role, schedule, events, handle, size, turn, views: 0, sent: 0, unanswered, tally })
    }

    fn work(&mut self, schedule: Schedule) -> Result<Report> {
        let work = self.role.work;
        self.schedule = schedule;
        if let (Work::Publish, Some(rate)) = (work, schedule.rate) {
            self.schedule.burst = ((rate as f64 * PUBLISHER_TICK.as_secs_f64()) as u64).max(1);
        }
        let began = self.warm_up(self.schedule)?;
        let before = self.tally.done;
        self.tally.longest_gap = Duration::ZERO;
        self.tally.last_delivery = began;
        self.tally.round_trips = matches!(work, Work::Ping | Work::Call { open: 1, .. }).then(summary::histogram);
        let ended = self.work_until(self.schedule.end)?;

        let done = self.tally.done - before;
        let only_answers = matches!(work, Work::Serve | Work::Pong);
        if matches!(work, Work::Publish | Work::Subscribe) {
            self.receive_until(schedule.end + DRAIN)?;
        } else {
            ensure!(only_answers || done > 0, "nothing was delivered");
        }
        let paced = work == Work::Send && schedule.rate.is_some();
        Ok(Report {
            per_s: (!only_answers).then(|| done as f64 / (ended - began).max(schedule.length()).as_secs_f64()),
            p50_us: self.tally.round_trips.as_ref().map(|all| all.value_at_quantile(0.5) as f64 / 1e3),
            longest_gap_ms: paced.then_some(self.tally.longest_gap.as_secs_f64() * 1e3),
            idle_cpu_percent: None,
            rss_bytes: peak_rss("self")?,
            missed: self.tally.missed,
        })
    }
}

/// Every member sends the same messages, so that a gateway passes on what it was given.
const fn source(size: usize) -> Source {
    Source::fixed(0, size)
}

impl Worker for Member {
    fn send(&mut self, now: Duration) -> Result<Duration> {
        let quota = match self.role.work {
            Work::Send | Work::Publish => self.schedule.due_by(now),
            Work::Forward | Work::Pong => self.tally.owed,
            Work::Ping => self.tally.done + 1,
            Work::Call { open, .. } => self.tally.done + open,
            Work::Read | Work::Serve | Work::Listen => 0,
            Work::Subscribe => return Ok(Duration::MAX),
        };
        let numbers = (self.sent..quota).take(self.turn);
        if self.sent < quota {
            self.tally.asked_at = clock::now();
        }
        let (any, small) = (source(self.size), source(SMALL));
        let count = match (&mut self.handle, self.role.work) {
            (Handle::Topic(topic), _) => any.send(numbers, |message| message.commit(topic.claim(message.len)?))?,
            (Handle::Group(group), Work::Publish) => {
                any.send(numbers, |message| message.commit(group.claim(Order::Fifo, message.len)?))?
            }
            (Handle::Group(group), _) => {
                small.send(numbers, |message| message.commit(group.claim(Order::Total, SMALL)?))?
            }
            (Handle::Service(service), Work::Call { shared, .. }) => small.send(numbers, |message| {
                let mut request = [0; SMALL];
                payload::write(&mut request, message.seed);
                let collect = if shared { Collect::Responsible } else { Collect::All };
                service.call(Order::Total, &request, collect, Duration::from_secs(30)).map(drop)
            })?,
            _ => 0,
        };
        self.sent += count;
        Ok(match self.role.work {
            Work::Publish => self.schedule.wait(now, count, self.sent).min(PUBLISHER_TICK),
            _ if count > 0 => Duration::ZERO,
            _ => TICK,
        })
    }

    fn receive(&mut self, mut timeout: Duration) -> Result<()> {
        let batches = match self.role.work {
            Work::Ping | Work::Pong | Work::Call { open: 1, .. } | Work::Publish | Work::Subscribe => 1,
            // A call is a batch by itself, where a run of messages is one for all.
            Work::Call { .. } | Work::Serve => 16 * BATCHES_PER_TURN,
            _ => BATCHES_PER_TURN,
        };
        for _ in 0..batches {
            match self.events.recv_batch(std::mem::take(&mut timeout))? {
                Some(Batch::Messages(run)) if matches!(self.role.work, Work::Publish | Work::Subscribe) => {
                    let next = self.tally.done + self.tally.missed;
                    let checked = source(self.size).verify(next, 0, run.map(|message| message.bytes()))?;
                    self.tally.done += checked.next - next;
                }
                Some(Batch::Event(Event::Gap(gap))) => {
                    let next = self.tally.done + self.tally.missed;
                    ensure!(gap.first == next + 1, "after message {next}: {gap}");
                    self.tally.missed += gap.count;
                }
                Some(Batch::Messages(run)) => self.tally.take(run, &self.role)?,
                Some(Batch::Event(Event::View(_))) => self.views += 1,
                Some(Batch::Event(Event::Request(request))) => {
                    self.unanswered.extend(request.is_mine().then_some(request))
                }
                Some(Batch::Event(Event::Answer(answer))) => {
                    ensure!(answer.outcome == Outcome::Answered && answer.failed.is_empty(), "wrong: {answer:?}");
                    for reply in &answer.replies {
                        source(SMALL).verify(answer.call.0 - 1, 0, std::iter::once(&reply.bytes[..]))?;
                    }
                    self.tally.end_round_trip();
                }
                Some(Batch::Event(Event::Writable { .. } | Event::Warning { .. })) => {}
                Some(Batch::Event(event)) => bail!("the group did not hold together: {event:?}"),
                None => break,
            }
            while let (Handle::Service(service), Some(request)) = (&self.handle, self.unanswered.front()) {
                match service.reply(request.token(), request.bytes()) {
                    Ok(_) => self.unanswered.pop_front(),
                    Err(Error::Full) => break,
                    Err(error) => return Err(error.into()),
                };
            }
        }
        Ok(())
    }
}

impl Tally {
    fn end_round_trip(&mut self) {
        self.done += 1;
        if let Some(round_trips) = &mut self.round_trips {
            round_trips.saturating_record((clock::now() - self.asked_at).as_nanos() as u64);
        }
    }

    fn take(&mut self, run: Messages<'_>, role: &Role) -> Result<()> {
        let rank = run.rank();
        let incoming = role.work == Work::Forward && run.view().group() == role.groups[0].name;
        let next = if incoming { &mut self.next_incoming } else { &mut self.next[rank] };
        let count = source(SMALL).verify(*next, 0, run.map(|message| message.bytes()))?.next - *next;
        *next += count;
        match role.work {
            Work::Ping if rank == 1 => self.end_round_trip(),
            Work::Pong if rank == 0 => self.owed += count,
            Work::Ping | Work::Pong => {}
            _ if incoming => self.owed += count,
            _ => self.done += count,
        }
        let now = clock::now();
        self.longest_gap = self.longest_gap.max(now - self.last_delivery);
        self.last_delivery = now;
        Ok(())
    }
}
