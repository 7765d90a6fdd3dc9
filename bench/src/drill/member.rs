//! One member's process, which sends and checks messages between instructions.

use std::io;
use std::sync::mpsc::TryRecvError;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use vcast::{Batch, Error, Event, Events, Founders, Group, Node, Order};

use super::history::{self, History, Outcome};
use super::{FOUNDERS, Instruction, JOINER, Workload, state};
use crate::control;
use crate::member::peak_rss;
use crate::options::Mode;

/// The longest sleep between looks for an instruction.
const TICK: Duration = Duration::from_millis(2);
/// About how much is written, and for how long events are read, in one turn.
const TURN_BYTES: usize = 64 << 10;
const TURN: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Joining,
    /// Since when.
    Sending(Instant),
    Leaving,
    Left,
    /// Its last message is still to be sent.
    Finishing,
    Draining,
    Finished,
}

struct Member {
    index: usize,
    load: Workload,
    group: Group,
    phase: Phase,
    history: History,
    sent: u64,
    view: u32,
    state_size: u64,
    state_read: u64,
    donated: bool,
}

pub fn serve() -> Result<()> {
    let instructions = control::lines(io::stdin());
    let Instruction::Join { index, load, state } = serde_json::from_str(&instructions.recv()?)? else {
        bail!("expected Join")
    };
    let (mut member, mut events) = Member::join(index, load, state)?;
    while member.phase != Phase::Left {
        match instructions.try_recv() {
            Ok(line) => member.on_instruction(serde_json::from_str(&line)?)?,
            Err(TryRecvError::Disconnected) => break,
            Err(TryRecvError::Empty) => member.turn(&mut events).with_context(|| format!("member {index}"))?,
        }
    }
    Ok(())
}

impl Member {
    fn join(index: usize, load: Workload, state: Option<u64>) -> Result<(Self, Events)> {
        let builder = Node::builder().name(history::name(index)).interface(vcast_testnet::INTERFACE);
        let builder = builder.insecure().transport(load.transport);
        let (node, events) = if load.mode == Mode::Inline { builder.inline()? } else { builder.spawn()? };
        let founders = Founders(FOUNDERS);
        let member = Self {
            index,
            load,
            group: node.join("bench", if state.is_some() { founders.with_state() } else { founders.into() })?,
            phase: Phase::Joining,
            history: History::new(),
            sent: 0,
            view: 0,
            state_size: state.unwrap_or(0),
            state_read: 0,
            donated: false,
        };
        Ok((member, events))
    }

    fn on_instruction(&mut self, instruction: Instruction) -> Result<()> {
        match instruction {
            Instruction::Join { .. } => bail!("already joined"),
            Instruction::Interval => control::write(io::stdout(), &self.history.end_interval())?,
            Instruction::Leave => {
                self.group.leave();
                self.phase = Phase::Leaving;
            }
            Instruction::Finish => self.phase = Phase::Finishing,
        }
        Ok(())
    }

    fn turn(&mut self, events: &mut Events) -> Result<()> {
        let mut timeout = match self.send() {
            Err(Error::Full) => TICK,
            other => other?,
        };
        let end = Instant::now() + TURN;
        while let Some(batch) = events.recv_batch(std::mem::take(&mut timeout))? {
            match batch {
                Batch::Messages(run) => self.history.take(run)?,
                Batch::Event(event) => self.on_event(event)?,
            }
            if Instant::now() > end {
                break;
            }
        }
        if self.phase == Phase::Draining && self.history.all_finished() {
            self.phase = Phase::Finished;
            let (views, rss_bytes) = (self.history.views.clone(), peak_rss().context("cannot read VmHWM")?);
            control::write(io::stdout(), &Outcome { views, donated: self.donated, rss_bytes })?;
        }
        Ok(())
    }

    /// Sends what is due, and returns how long it is until more is.
    fn send(&mut self) -> Result<Duration, Error> {
        let since = match self.phase {
            Phase::Sending(since) if self.index != JOINER => since,
            Phase::Finishing => {
                self.group.send(Order::Total, &[])?;
                self.phase = Phase::Draining;
                return Ok(TICK);
            }
            _ => return Ok(TICK),
        };
        let due_at = |number| self.load.rate.map_or(0.0, |rate| number as f64 / rate as f64);
        let now = since.elapsed().as_secs_f64();
        for number in (self.sent..).take(TURN_BYTES.div_ceil(self.load.size)) {
            if due_at(number) > now {
                return Ok(Duration::from_secs_f64(due_at(number) - now).min(TICK));
            }
            let mut claim = self.group.claim(Order::Total, self.load.size)?;
            history::write_message(&mut claim, self.index, number);
            claim.commit();
            self.sent += 1;
        }
        Ok(Duration::ZERO)
    }

    fn on_event(&mut self, event: Event<'_>) -> Result<()> {
        match event {
            Event::View(view) => {
                self.history.enter(&view);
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
        self.phase = Phase::Sending(Instant::now());
        control::write(io::stdout(), &())
    }
}
