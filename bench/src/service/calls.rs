//! The service on a plain group, through `serve`, `connect` and `call` in Rust.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use vcast::{Batch, Client, Collect, Error, Event, Events, Founders, Node, Order, Outcome, Service, Token};

use super::clients::Connections;
use super::ledger::Ledger;
use super::lines::{Assignment, Status};
use super::machine::State;
use super::member::{Replica, config};
use super::{GROUP, REPLICAS};
use crate::load::{Source, payload};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How many requests or answers are read in one turn.
const EVENTS_PER_TURN: usize = 4096;

pub struct Server {
    service: Service,
    events: Events,
    _node: Node,
    state: State,
    reply: Vec<u8>,
    /// The requests that are still to be answered, and the seeds of their replies.
    unanswered: VecDeque<(Token, u64)>,
}

impl Server {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let (node, events) = assignment.options.mode.start_node(config(assignment)?)?;
        let service = node.serve(GROUP, Founders(REPLICAS))?;
        let reply = vec![0; assignment.options.size];
        Ok(Self { service, events, _node: node, state: State::default(), reply, unanswered: VecDeque::new() })
    }

    fn reply(&mut self) -> Result<()> {
        while let Some(&(token, seed)) = self.unanswered.front() {
            payload::write(&mut self.reply, seed);
            match self.service.reply(token, &self.reply) {
                Ok(()) => self.unanswered.pop_front(),
                Err(Error::Full) => break,
                Err(error) => return Err(error.into()),
            };
        }
        Ok(())
    }
}

impl Replica for Server {
    fn step(&mut self, mut timeout: Duration) -> Result<()> {
        for _ in 0..EVENTS_PER_TURN {
            let Some(batch) = self.events.recv_batch(mem::take(&mut timeout))? else { break };
            if let Batch::Event(Event::Request(request)) = batch {
                let seed = self.state.apply(request.bytes(), self.reply.len());
                if request.is_mine() {
                    self.unanswered.push_back((request.token(), seed));
                }
            }
            self.reply()?;
        }
        Ok(())
    }

    fn status(&self) -> Result<Status> {
        Ok(Status { state: self.state, ..Status::default() })
    }
}

pub struct Caller {
    client: Client,
    events: Events,
    _node: Node,
    request: Vec<u8>,
}

impl Caller {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let (node, events) = assignment.options.mode.start_node(config(assignment)?)?;
        Ok(Self { client: node.connect(GROUP)?, events, _node: node, request: vec![0; assignment.options.size] })
    }
}

impl Connections for Caller {
    fn send(&mut self, _: usize, source: Source, numbers: Range<u64>) -> Result<u64> {
        source.send(numbers, |message| {
            payload::write(&mut self.request, message.seed);
            self.client.call(Order::Safe, &self.request, Collect::Responsible, CALL_TIMEOUT).map(drop)
        })
    }

    fn receive(&mut self, mut timeout: Duration, ledgers: &mut [Ledger]) -> Result<()> {
        for _ in 0..EVENTS_PER_TURN {
            let Some(batch) = self.events.recv_batch(mem::take(&mut timeout))? else { break };
            if let Batch::Event(Event::Answer(answer)) = batch {
                ensure!(answer.outcome == Outcome::Answered && answer.replies.len() == 1, "a call failed: {answer:?}");
                // Calls are numbered from 1.
                ledgers[0].check(answer.call.0 - 1, &answer.replies[0].bytes);
                self.events.recycle(answer);
            }
        }
        Ok(())
    }
}
