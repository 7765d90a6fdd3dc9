//! The service as a replicated machine, and its clients' sessions, through vcast's Rust API.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use vcast::{Context, Events, Input, Machine, Node, Pipeline, Received};

use super::clients::Connections;
use super::ledger::Ledger;
use super::lines::{Assignment, Status};
use super::machine::{self, State};
use super::member::{self, config};
use super::options::Requests;
use super::{GROUP, REPLICAS};
use crate::clock;
use crate::load::{self, FOUNDING, Source, payload};

/// A snapshot's padding is written and checked in blocks of this size.
const BLOCK: usize = 64 << 10;
/// How many replies a client reads in one turn.
const REPLIES_PER_TURN: usize = 8192;

struct Tally {
    state: State,
    /// Room for one reply.
    reply: Vec<u8>,
    /// How many generated blocks follow the state in a snapshot.
    padding: u64,
}

impl Machine for Tally {
    #[inline]
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        if let Input::Command { bytes, .. } = input {
            let seed = self.state.apply(bytes, self.reply.len());
            payload::write(&mut self.reply, seed);
            cx.reply(&self.reply);
        }
    }

    #[inline]
    fn query(&self, question: &[u8], reply: &mut Vec<u8>) {
        if let Some(seed) = machine::read(question, self.reply.len()) {
            let start = reply.len();
            reply.resize(start + question.len(), 0);
            payload::write(&mut reply[start..], machine::reply_seed(seed));
        }
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        let State { applied, corrupt, seed_sum, order_hash } = self.state;
        let words = [applied, corrupt, seed_sum, order_hash, self.reply.len() as u64, self.padding];
        to.write_all(words.map(u64::to_le_bytes).as_flattened())?;
        let mut block = vec![0; BLOCK];
        for number in 0..self.padding {
            payload::write(&mut block, payload::seed(0, number));
            to.write_all(&block)?;
        }
        Ok(())
    }

    fn load(from: &mut dyn Read) -> io::Result<Self> {
        let mut words = [[0; 8]; 6];
        from.read_exact(words.as_flattened_mut())?;
        let [applied, corrupt, seed_sum, order_hash, size, padding] = words.map(u64::from_le_bytes);
        let mut block = vec![0; BLOCK];
        for number in 0..padding {
            from.read_exact(&mut block)?;
            if !payload::matches(&block, payload::seed(0, number)) {
                return Err(io::Error::other(format!("block {number} of the snapshot is corrupt")));
            }
        }
        let state = State { applied, corrupt, seed_sum, order_hash };
        Ok(Self { state, reply: vec![0; size as usize], padding })
    }
}

pub struct Replica {
    replica: vcast::Replica<Tally>,
    _events: Events,
    _node: Node,
}

impl Replica {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let options = &assignment.options;
        let (node, events) = options.mode.start_node(config(assignment)?)?;
        let padding = options.state.div_ceil(BLOCK) as u64;
        let tally = Tally { state: State::default(), reply: vec![0; options.size], padding };
        let replica = node.replicate(GROUP, load::journaled(REPLICAS, assignment.directory.as_deref()), tally)?;
        Ok(Self { replica, _events: events, _node: node })
    }
}

impl member::Replica for Replica {
    fn step(&mut self, timeout: Duration) -> Result<()> {
        ensure!(self.replica.step(timeout)?, "the replica has stopped");
        Ok(())
    }

    fn status(&self) -> Result<Status> {
        let tally = self.replica.machine();
        let (leads, caught_up) = (self.replica.is_leader(), self.replica.is_caught_up());
        Ok(Status { leads, caught_up, snapshot_index: self.replica.snapshot_index(), state: tally.state })
    }

    fn request_snapshot(&mut self) -> Result<()> {
        self.replica.request_snapshot();
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        self.replica.stopper().stop();
        Ok(self.replica.run()?)
    }
}

pub struct Sessions {
    pipelines: Vec<Pipeline>,
    _events: Events,
    _node: Node,
    /// Room for one question, if the clients send queries.
    question: Option<Vec<u8>>,
}

impl Sessions {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let options = &assignment.options;
        let (node, events) = options.mode.start_node(config(assignment)?)?;
        let mut pipelines = Vec::new();
        for _ in options.clients_on(assignment.index) {
            pipelines.push(node.pipeline(GROUP)?);
        }
        let deadline = clock::now() + FOUNDING;
        for pipeline in &mut pipelines {
            pipeline.wait_open(deadline.saturating_sub(clock::now()))?;
        }
        let question = (options.requests == Requests::Queries).then(|| vec![0; options.size]);
        Ok(Self { pipelines, _events: events, _node: node, question })
    }
}

impl Connections for Sessions {
    fn send(&mut self, connection: usize, source: Source, numbers: Range<u64>) -> Result<u64> {
        let pipeline = &mut self.pipelines[connection];
        match &mut self.question {
            Some(question) => source.send(numbers, |message| {
                payload::write(question, message.seed);
                pipeline.query(question).map(drop)
            }),
            None => source.send(numbers, |message| {
                let mut claim = pipeline.claim(message.len)?;
                payload::write(&mut claim, message.seed);
                claim.commit();
                Ok(())
            }),
        }
    }

    fn receive(&mut self, timeout: Duration, ledgers: &mut [Ledger]) -> Result<()> {
        if !Pipeline::wait_any(&mut self.pipelines, timeout) {
            return Ok(());
        }
        for (pipeline, ledger) in self.pipelines.iter_mut().zip(ledgers) {
            // A look that finds nothing gives an inline engine a cycle, which is wasted after the last reply.
            let open = ledger.report.sent - ledger.report.answered;
            for _ in 0..REPLIES_PER_TURN.min(open.max(1) as usize) {
                match pipeline.try_recv()? {
                    Some(Received::Reply { bytes, .. } | Received::Answer { bytes, .. }) => {
                        ledger.check(ledger.report.answered, bytes);
                    }
                    Some(other) => bail!("client {} was handed {other:?}", ledger.source.sender),
                    None => break,
                }
            }
        }
        Ok(())
    }
}
