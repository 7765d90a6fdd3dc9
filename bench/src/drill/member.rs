//! One member of a drill, which sends and checks messages between instructions.

use std::io;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use vcast::{Batch, Error, Event, Events, Founders, Group, Listen, Node, Order};

use super::history::{History, Outcome};
use super::{FOUNDERS, Instruction, JOINER, Role, Workload, state};
use crate::clock;
use crate::control::{self, Input, Parent};
use crate::load::{self, Schedule, Source, peak_rss};

/// The longest sleep between looks for an instruction.
const TICK: Duration = Duration::from_millis(2);
/// About how much is written, and for how long events are read, in one turn.
const TURN_BYTES: usize = 64 << 10;
const TURN: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Joining,
    Sending,
    Leaving,
    Left,
    /// The member's last message is still to be sent.
    Finishing,
    Draining,
    Finished,
}

struct Member {
    index: usize,
    load: Workload,
    schedule: Schedule,
    /// A listener has none.
    group: Option<Group>,
    _node: Node,
    /// Whether the member has restarted, and has yet to deliver a message.
    resumes: bool,
    phase: Phase,
    history: History,
    sent: u64,
    view: u32,
    state_size: u64,
    state_read: u64,
    donated: bool,
}

pub fn serve() -> Result<()> {
    let parent = Parent::connect();
    let Instruction::Join { index, load, role } = parent.read()? else { bail!("expected Join") };
    let (mut member, mut events) = Member::join(index, load, role)?;
    while member.phase != Phase::Left {
        match parent.poll()? {
            Input::Line(instruction) => member.on_instruction(instruction)?,
            Input::Empty => member.turn(&mut events).with_context(|| format!("member {index}"))?,
            Input::Closed => break,
        }
    }
    Ok(())
}

impl Member {
    fn join(index: usize, load: Workload, role: Role) -> Result<(Self, Events)> {
        let mut config = load::config(index);
        config.transport = load.transport;
        let (node, events) = load.mode.start_node(config)?;
        let (founders, name) = (Founders(FOUNDERS), "bench");
        let group = match &role {
            Role::Plain { state: None } => Some(node.join(name, founders)?),
            Role::Plain { state: Some(_) } => Some(node.join(name, founders.with_state())?),
            Role::Journaled { directory } => Some(node.join(name, load::journaled(FOUNDERS, directory.as_deref()))?),
            Role::Resuming { directory, from } => Some(node.join(name, founders.journal(directory).from(*from))?),
            Role::Listener => node.listen(name, Listen::From(1)).map(|_| None)?,
        };
        let member = Self {
            index,
            load,
            phase: if group.is_some() { Phase::Joining } else { Phase::Draining },
            group,
            _node: node,
            resumes: matches!(role, Role::Resuming { .. }),
            schedule: Schedule::default(),
            history: History::new(load.size),
            sent: 0,
            view: 0,
            state_size: if let Role::Plain { state: Some(size) } = role { size } else { 0 },
            state_read: 0,
            donated: false,
        };
        Ok((member, events))
    }

    fn on_instruction(&mut self, instruction: Instruction) -> Result<()> {
        match instruction {
            Instruction::Join { .. } => bail!("already joined"),
            Instruction::EndInterval => control::write(io::stdout(), &self.history.end_interval())?,
            Instruction::Leave => {
                self.group.as_mut().context("a listener cannot leave")?.leave();
                self.phase = Phase::Leaving;
            }
            Instruction::Finish => self.phase = Phase::Finishing,
        }
        Ok(())
    }

    fn turn(&mut self, events: &mut Events) -> Result<()> {
        let mut timeout = self.send(clock::now())?;
        let end = clock::now() + TURN;
        while let Some(batch) = events.recv_batch(std::mem::take(&mut timeout))? {
            match batch {
                Batch::Messages(run) => {
                    self.history.take(run)?;
                    if std::mem::take(&mut self.resumes) {
                        control::write(io::stdout(), &())?;
                    }
                }
                Batch::Event(event) => self.on_event(event)?,
            }
            if clock::now() > end {
                break;
            }
        }
        if self.phase == Phase::Draining && self.history.all_finished() {
            self.phase = Phase::Finished;
            let (views, rss_bytes) = (self.history.views.clone(), peak_rss("self")?);
            control::write(io::stdout(), &Outcome { index: self.index, views, donated: self.donated, rss_bytes })?;
        }
        Ok(())
    }

    /// Sends what is due, and returns how long the member may then wait.
    fn send(&mut self, now: Duration) -> Result<Duration> {
        let Some(group) = &mut self.group else { return Ok(TICK) };
        if self.phase == Phase::Finishing {
            match group.send(Order::Total, &[]) {
                Ok(_) => self.phase = Phase::Draining,
                Err(Error::Full) => {}
                Err(error) => return Err(error.into()),
            }
        }
        if self.phase != Phase::Sending || self.index == JOINER {
            return Ok(TICK);
        }
        let numbers = (self.sent..self.schedule.due_by(now)).take(TURN_BYTES.div_ceil(self.load.size));
        let source = Source::fixed(self.index, self.load.size);
        let count = source.send(numbers, |message| message.commit(group.claim(Order::Total, message.len)?))?;
        self.sent += count;
        Ok(self.schedule.wait(now, count, self.sent).min(TICK))
    }

    fn on_event(&mut self, event: Event<'_>) -> Result<()> {
        match event {
            Event::View(view) => {
                self.history.enter(&view)?;
                self.view = view.number();
                if self.phase == Phase::Joining && !view.state_follows() {
                    self.start()?;
                }
            }
            Event::StateRequest(writer) => {
                let (view, size) = (self.view, self.state_size);
                self.donated = true;
                // If this fails the joiner is excluded, which ends the run.
                thread::spawn(move || state::give(writer, view, size));
            }
            Event::State(piece) => {
                let offset = self.state_read;
                ensure!(state::matches(piece.bytes(), self.view, offset), "the state is corrupt after byte {offset}");
                self.state_read += piece.bytes().len() as u64;
                if piece.is_last() {
                    ensure!(self.state_read == self.state_size, "the state ended after {} bytes", self.state_read);
                    self.start()?;
                }
            }
            Event::Left(departure) => {
                ensure!(departure.reason.is_none(), "{departure}");
                self.phase = Phase::Left;
            }
            Event::Excluded(departure) => bail!("{departure}"),
            Event::Warning { warning, .. } => eprintln!("member {}: {warning}", self.index),
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        self.phase = Phase::Sending;
        self.schedule = Schedule::new(clock::now(), Duration::ZERO, Duration::MAX, self.load.rate);
        if self.resumes { Ok(()) } else { control::write(io::stdout(), &()) }
    }
}
