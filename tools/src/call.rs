//! `vcast call`: lines in, replies out.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::poll::PollTimeout;
use serde::Serialize;
use vcast::{
    Answer, Builder, Client, Collect, Error, Event, Events, Node, Order, Outcome, Pipeline, Received, Refusal,
};

use crate::cat::input::{Input, Next};
use crate::cat::output::Output;
use crate::cat::wait;
use crate::options::NodeOptions;

/// How long the search waits for one kind of group before it looks for the other.
const LOOK: Duration = Duration::from_millis(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  echo 'buy 100' | vcast call orders
  echo depth | vcast call orders --query
  vcast call orders --subscribe </dev/null")]
pub struct Options {
    /// The name of the service, or of the replicas' group
    group: String,
    /// Send the lines as queries, which change nothing
    #[arg(long)]
    query: bool,
    /// Also print the replicas' snapshot and all that they publish or push, until a signal
    #[arg(long)]
    subscribe: bool,
    /// Fail if the group is not found, or the next reply does not come, in this time
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Print one JSON object a line, and pushes too
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeOptions,
}

/// A line of `--json`, without its bytes.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Line {
    Reply { line: u64 },
    Push,
    Snapshot { sequence: u64 },
    Published { sequence: u64 },
}

enum Callee {
    Replicas(Box<Pipeline>),
    /// With the answers that have overtaken those to earlier lines.
    Service(Client, BTreeMap<u64, Answer>),
}

struct Caller<'a> {
    options: &'a Options,
    callee: Callee,
    events: Events,
    input: Input,
    output: Output,
    /// How many lines have been sent, and how many of their replies printed.
    sent: u64,
    replied: u64,
    /// When a line was last replied to, or was sent while none was open.
    progressed: Instant,
}

pub fn run(options: &Options) -> Result<()> {
    let config = options.node.config()?;
    let (node, mut events) = Builder::from(config).spawn()?;
    let mut callee = find(&node, &mut events, options)?;
    let (ready, longest) = match &mut callee {
        Callee::Replicas(pipeline) => {
            if options.subscribe {
                pipeline.subscribe()?;
            }
            (pipeline.fd()?, pipeline.max_message())
        }
        Callee::Service(..) if options.subscribe => {
            bail!("{} is a service, which publishes nothing; leave out --subscribe", options.group)
        }
        Callee::Service(client, _) => (events.fd()?, client.max_message()),
    };
    let (input, output) = (Input::new(longest)?, Output::new(options.json, None)?);
    let mut caller = Caller { options, callee, events, input, output, sent: 0, replied: 0, progressed: Instant::now() };
    let outcome = caller.run(&ready, longest);
    let flushed = caller.output.flush();
    let closed = node.try_close();
    crate::unless_unread(outcome.and(flushed.map_err(Into::into)).and(closed.map_err(Into::into)))
}

/// Looks for replicas and for a service at once, and keeps whichever answers.
fn find(node: &Node, events: &mut Events, options: &Options) -> Result<Callee> {
    let (mut pipeline, client) = (node.pipeline(&options.group)?, node.connect(&options.group)?);
    let start = Instant::now();
    loop {
        match pipeline.wait_open(LOOK) {
            Ok(_) => {
                client.leave();
                return Ok(Callee::Replicas(Box::new(pipeline)));
            }
            Err(Error::TimedOut) => {}
            Err(error) => return Err(error.into()),
        }
        match events.try_recv() {
            Ok(Some(Event::View(_))) => return Ok(Callee::Service(client, BTreeMap::new())),
            Ok(_) | Err(Error::Refused { refusal: Refusal::HasReplicas, .. }) => {}
            Err(error) => return Err(error.into()),
        }
        if start.elapsed() >= options.timeout {
            bail!(
                "neither a service nor the leader of any replicas answers as {}; check that it runs, and the key, \
                 --interface and --peers",
                options.group
            );
        }
    }
}

impl Caller<'_> {
    fn run(&mut self, ready: &OwnedFd, longest: usize) -> Result<()> {
        loop {
            self.receive()?;
            self.output.flush()?;
            self.send()?;
            let is_open = self.replied < self.sent;
            let wants_input = match self.input.peek() {
                Next::End if !is_open && !self.options.subscribe => return Ok(()),
                Next::TooLong if !is_open => bail!(
                    "line {} is over the limit of {longest} bytes; split it, or raise ring_size here and in the group",
                    self.sent + 1
                ),
                next => matches!(next, Next::NeedsRead),
            };
            let left = self.options.timeout.saturating_sub(self.progressed.elapsed());
            if is_open && left.is_zero() {
                bail!("line {} has had no reply for too long; {}", self.replied + 1, self.doubt());
            }
            let timeout = PollTimeout::try_from(left + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX);
            wait(ready, &mut self.input, &self.output, wants_input, if is_open { timeout } else { PollTimeout::NONE })?;
        }
    }

    /// What a failure leaves open.
    fn doubt(&self) -> String {
        format!("the lines from there up to line {} may or may not have been done", self.sent)
    }

    /// Sends the lines that have been read, as far as there is room.
    fn send(&mut self) -> Result<()> {
        let Options { query, timeout, .. } = *self.options;
        while let Next::Line(line) = self.input.peek() {
            let sent = match &mut self.callee {
                Callee::Replicas(pipeline) if query => pipeline.query(line),
                Callee::Replicas(pipeline) => pipeline.send(line),
                Callee::Service(client, _) => {
                    let order = if query { Order::Total } else { Order::Safe };
                    client.call(order, line, Collect::First, timeout).map(|call| call.0)
                }
            };
            match sent {
                Ok(_) => self.input.take(),
                // The session's end is reported after the replies that came before it.
                Err(Error::Full | Error::NoReply { .. }) => break,
                Err(error) => return Err(error.into()),
            }
            if self.sent == self.replied {
                self.progressed = Instant::now();
            }
            self.sent += 1;
        }
        Ok(())
    }

    /// Prints all that has been received.
    fn receive(&mut self) -> Result<()> {
        let before = self.replied;
        let shows_pushes = self.options.json || self.options.subscribe;
        loop {
            let line = self.replied + 1;
            match &mut self.callee {
                Callee::Replicas(pipeline) => match pipeline.try_recv()? {
                    None => break,
                    Some(Received::Reply { bytes, .. } | Received::Answer { bytes, .. }) => {
                        self.output.record(&Line::Reply { line }, bytes)?;
                        self.replied = line;
                    }
                    Some(Received::Push(bytes)) if shows_pushes => self.output.record(&Line::Push, bytes)?,
                    Some(Received::Subscribed { sequence, snapshot, .. }) => {
                        self.output.record(&Line::Snapshot { sequence }, snapshot)?;
                    }
                    Some(Received::Published { sequence, bytes }) => {
                        self.output.record(&Line::Published { sequence }, bytes)?;
                    }
                    Some(Received::NoReply { fate, cause, .. }) => {
                        bail!("line {line} {fate}, and has no reply: {cause}")
                    }
                    Some(Received::NoAnswer { cause, .. }) => bail!("line {line} has no answer: {cause}"),
                    Some(_) => {}
                },
                Callee::Service(_, early) => {
                    if let Some(answer) = early.remove(&line) {
                        let Some(reply) = answer.replies.first().filter(|_| answer.outcome == Outcome::Answered) else {
                            bail!("the call of line {line} ended as {:?}; {}", answer.outcome, self.doubt());
                        };
                        self.output.record(&Line::Reply { line }, &reply.bytes)?;
                        self.replied = line;
                    } else {
                        match self.events.try_recv()? {
                            None => break,
                            Some(Event::Answer(answer)) => _ = early.insert(answer.call.0, answer),
                            Some(_) => {}
                        }
                    }
                }
            }
            if self.output.is_full() {
                self.output.flush()?;
            }
        }
        if self.replied > before {
            self.progressed = Instant::now();
        }
        Ok(())
    }
}
