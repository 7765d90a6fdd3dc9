//! One member of a drill, which sends and checks messages between instructions.

use std::io;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use vcast::{Batch, Config, Error, Event, Events, Founders, Group, Listen, Node, Order, Service};

use super::history::{History, Outcome};
use super::{FOUNDERS, GROUP, Instruction, JOINER, Lineup, Role, Workload, client, state};
use crate::clock;
use crate::control::{self, Input, Parent};
use crate::load::{self, Schedule, Source, payload, peak_rss};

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

/// A group that has clients must be a service.
#[allow(clippy::large_enum_variant, reason = "a process has one")]
enum Handle {
    Plain(Group),
    Serving(Service),
    Listening,
}

struct Member {
    index: usize,
    load: Workload,
    schedule: Schedule,
    lineup: Lineup,
    handle: Handle,
    _node: Node,
    /// Whether the member has restarted, and has yet to deliver a message.
    resumes: bool,
    state_size: u64,
    phase: Phase,
    history: History,
    sent: u64,
    view: u32,
    state_read: u64,
    donated: bool,
}

pub fn serve() -> Result<()> {
    let parent = Parent::connect();
    let Instruction::Join { index, load, role, lineup, founders } = parent.read()? else { bail!("expected Join") };
    let config = load.config(index, &founders)?;
    if index > JOINER {
        return client::run(&parent, config);
    }
    let (mut member, mut events) = Member::join(index, load, role, lineup, config)?;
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
    fn join(index: usize, load: Workload, role: Role, lineup: Lineup, config: Config) -> Result<(Self, Events)> {
        let (node, events) = load.mode.start_node(config)?;
        let founders = Founders(FOUNDERS);
        let handle = match &role {
            Role::Plain { .. } if lineup.clients > 0 => Handle::Serving(node.serve(GROUP, founders)?),
            Role::Plain { state: None } => Handle::Plain(node.join(GROUP, founders)?),
            Role::Plain { state: Some(_) } => Handle::Plain(node.join(GROUP, founders.with_state())?),
            Role::Journaled { directory } => {
                Handle::Plain(node.join(GROUP, load::journaled(FOUNDERS, directory.as_deref()))?)
            }
            Role::Resuming { directory, from } => {
                Handle::Plain(node.join(GROUP, founders.journal(directory).from(*from))?)
            }
            Role::Listener => node.listen(GROUP, Listen::From(1)).map(|_| Handle::Listening)?,
        };
        let member = Self {
            index,
            lineup,
            phase: if matches!(handle, Handle::Listening) { Phase::Draining } else { Phase::Joining },
            handle,
            _node: node,
            resumes: matches!(role, Role::Resuming { .. }),
            schedule: Schedule::default(),
            history: History::new(load.size),
            load,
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
            Instruction::Time(starts) => {
                for (sender, start) in starts.into_iter().enumerate().filter(|&(sender, _)| sender != self.index) {
                    self.history.time(sender, Schedule { start, ..self.schedule });
                }
            }
            Instruction::Leave => {
                match &mut self.handle {
                    Handle::Plain(group) => group.leave(),
                    Handle::Serving(service) => service.leave(),
                    Handle::Listening => bail!("a listener cannot leave"),
                }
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
        if self.phase == Phase::Finishing {
            let sent = match &mut self.handle {
                Handle::Plain(group) => group.send(Order::Total, &[]),
                Handle::Serving(service) => service.send(Order::Total, &[]),
                Handle::Listening => return Ok(TICK),
            };
            match sent {
                Ok(_) => self.phase = Phase::Draining,
                Err(Error::Full) => {}
                Err(error) => return Err(error.into()),
            }
        }
        if self.phase != Phase::Sending || self.index >= self.lineup.senders {
            return Ok(TICK);
        }
        let numbers = (self.sent..self.schedule.due_by(now)).take(TURN_BYTES.div_ceil(self.load.size));
        let source = Source::fixed(self.index, self.load.size);
        let count = match &mut self.handle {
            Handle::Plain(group) => {
                source.send(numbers, |message| message.commit(group.claim(Order::Total, message.len)?))?
            }
            Handle::Serving(service) => {
                let mut bytes = vec![0; self.load.size];
                source.send(numbers, |message| {
                    payload::write(&mut bytes, message.seed);
                    service.send(Order::Total, &bytes).map(drop)
                })?
            }
            Handle::Listening => 0,
        };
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
            Event::Request(request) => {
                if let Handle::Serving(service) = &self.handle {
                    service.reply(request.token(), b"reply")?;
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
                    thread::sleep(self.lineup.loading);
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
        if self.resumes { Ok(()) } else { control::write(io::stdout(), &self.schedule.start) }
    }
}
