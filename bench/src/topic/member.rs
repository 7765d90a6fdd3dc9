//! The publisher, or one subscriber, of a topic or of a `Fifo` group that is used as one.

use std::io;
use std::sync::mpsc::TryRecvError;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use vcast::{Batch, Builder, Claim, Config, Error, Event, Events, Founders, Group, Join, Order, Start, Topic};

use crate::member::payload;
use crate::options::Mode;
use crate::{clock, control};

/// A paced publisher sends what is due this often.
const TICK: Duration = Duration::from_millis(2);
const FOUNDING: Duration = Duration::from_secs(30);
/// How long after the end a gap still counts.
const DRAIN: Duration = Duration::from_millis(300);
/// About how much the publisher writes between looks at the clock.
const TURN_BYTES: usize = 256 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    /// A group in the place of the topic.
    pub group: bool,
    pub subscribers: usize,
    pub size: usize,
    /// Messages a second, or as many as can be sent.
    pub rate: Option<u64>,
    pub mode: Mode,
    pub settings: Vec<(String, String)>,
}

/// The first line of input, answered with `null`. Member 0 publishes.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub index: usize,
    pub setup: Setup,
}

/// The second, answered with a [`Report`]. What comes before `warm` is not measured.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Window {
    pub start: Duration,
    pub warm: Duration,
    pub end: Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Report {
    pub msgs_per_s: f64,
    /// Messages reported in gaps, in the whole run.
    pub missed: u64,
}

enum Sender {
    Topic(Topic),
    Group(Group),
}

impl Sender {
    #[inline]
    fn claim(&mut self, len: usize) -> Result<Claim<'_>, Error> {
        match self {
            Self::Topic(topic) => topic.claim(len),
            Self::Group(group) => group.claim(Order::Fifo, len),
        }
    }
}

struct Member {
    assignment: Assignment,
    sender: Sender,
    events: Events,
    in_view: bool,
    sent: u64,
    delivered: u64,
    missed: u64,
}

pub fn serve() -> Result<()> {
    let input = control::lines(io::stdin());
    let mut member = Member::open(serde_json::from_str(&input.recv()?)?)?;
    let deadline = clock::now() + FOUNDING;
    while member.assignment.setup.group && !member.in_view {
        member.receive(deadline.checked_sub(clock::now()).context("the group did not form")?)?;
    }
    let answer = |member: &mut Member, report: Option<Report>| -> Result<Option<String>> {
        control::write(io::stdout(), &report)?;
        loop {
            match input.try_recv() {
                Err(TryRecvError::Empty) => member.receive(10 * TICK)?,
                line => return Ok(line.ok()),
            }
        }
    };
    let Some(window) = answer(&mut member, None)? else { return Ok(()) };
    let report = member.work(serde_json::from_str(&window)?)?;
    answer(&mut member, Some(report)).map(drop)
}

impl Member {
    fn open(assignment: Assignment) -> Result<Self> {
        let Assignment { index, setup } = &assignment;
        let mut config = Config::default();
        config.name = Some(format!("member-{index:03}"));
        (config.interface, config.insecure) = (Some(vcast_testnet::INTERFACE.to_owned()), true);
        setup.settings.iter().try_for_each(|(key, value)| config.set(key, value))?;
        let builder = Builder::from(config);
        let (node, events) = if setup.mode == Mode::Inline { builder.inline() } else { builder.spawn() }?;
        let join = Join::from(Founders(setup.subscribers + 1));
        let sender = match (setup.group, index) {
            (true, 0) => Sender::Group(node.join("bench", join.send_only())?),
            (true, _) => Sender::Group(node.join("bench", join)?),
            (false, 0) => Sender::Topic(node.publish("bench")?),
            (false, _) => Sender::Topic(node.subscribe("bench", Start::Live)?),
        };
        Ok(Self { assignment, sender, events, in_view: false, sent: 0, delivered: 0, missed: 0 })
    }

    fn work(&mut self, window: Window) -> Result<Report> {
        self.run_until(window.start, None)?;
        let sends_from = (self.assignment.index == 0).then_some(window.start);
        self.run_until(window.warm, sends_from)?;
        let before = self.delivered;
        self.run_until(window.end, sends_from)?;
        let msgs_per_s = (self.delivered - before) as f64 / (window.end - window.warm).as_secs_f64();
        self.run_until(window.end + DRAIN, None)?;
        Ok(Report { msgs_per_s, missed: self.missed })
    }

    fn run_until(&mut self, deadline: Duration, sends_from: Option<Duration>) -> Result<()> {
        while let Some(left) = deadline.checked_sub(clock::now()) {
            let timeout = sends_from.map(|start| self.send(deadline - left - start)).transpose()?;
            self.receive(timeout.unwrap_or(left))?;
        }
        Ok(())
    }

    /// Sends some of what is due after `elapsed`, and returns how long there is nothing more to send.
    fn send(&mut self, elapsed: Duration) -> Result<Duration> {
        let Setup { size, rate, .. } = self.assignment.setup;
        let due = rate.map_or(u64::MAX, |rate| (elapsed.as_secs_f64() * rate as f64) as u64);
        for number in (self.sent..due).take(TURN_BYTES.div_ceil(size.max(16))) {
            let mut claim = match self.sender.claim(size) {
                Err(Error::Full) => return Ok(TICK),
                claim => claim?,
            };
            payload::write(&mut claim, payload::seed(0, number));
            self.sent = claim.commit().sequence;
        }
        Ok(if self.sent < due { Duration::ZERO } else { TICK })
    }

    /// Reads and checks one batch.
    fn receive(&mut self, timeout: Duration) -> Result<()> {
        let (size, mut next) = (self.assignment.setup.size, self.delivered + self.missed);
        match self.events.recv_batch(timeout)? {
            Some(Batch::Messages(run)) => {
                for message in run {
                    let intact =
                        message.bytes().len() == size && payload::matches(message.bytes(), payload::seed(0, next));
                    ensure!(intact, "message {} is corrupt or out of order", next + 1);
                    next += 1;
                }
                self.delivered = next - self.missed;
            }
            Some(Batch::Event(Event::Gap(gap))) => {
                ensure!(gap.first == next + 1, "after message {next}: {gap}");
                self.missed += gap.count;
            }
            Some(Batch::Event(Event::View(_))) => self.in_view = true,
            Some(Batch::Event(Event::Excluded(departure))) => bail!("{departure}"),
            _ => {}
        }
        Ok(())
    }
}
