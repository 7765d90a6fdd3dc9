//! The loop of `cat`, `pub` and `sub`.
//!
//! One thread both sends and receives, so the output shows the two in the order in which the
//! library saw them, which is what causal order is judged by.

use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use vcast::{Batch, Departure, Error, Event, Events, Node, Reason};

use super::SharedSender;
use super::input::Input;
use super::output::Output;
use super::sender::Awaiting;
use crate::json::{self, Line};
use crate::text::note;

/// No event announces stability, so it is looked for this often at the end of input.
const STABILITY_LOOK_MS: u8 = 5;
/// Sending gets a turn after this much output, however much more there is to receive.
const FLUSHES_PER_TURN: usize = 16;

pub struct Relay {
    pub input: Input,
    pub output: Output,
    pub sender: SharedSender,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Joining,
    Joined,
    Leaving,
}

/// Sleeps until there are events, or input if that is wanted, which it then reads.
pub fn wait(
    events: &OwnedFd,
    input: &mut Input,
    output: &Output,
    wants_input: bool,
    timeout: PollTimeout,
) -> Result<()> {
    let mut watched = [
        PollFd::new(events.as_fd(), PollFlags::POLLIN),
        PollFd::new(output.as_fd(), PollFlags::empty()),
        PollFd::new(input.as_fd(), PollFlags::POLLIN),
    ];
    match poll(&mut watched[..2 + usize::from(wants_input)], timeout) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(error) => return Err(error).context("cannot wait for input"),
    }
    match watched.map(|fd| fd.any() != Some(false)) {
        [_, true, _] => Err(io::Error::from(ErrorKind::BrokenPipe).into()),
        [_, _, true] => input.read().context("cannot read standard input"),
        _ => Ok(()),
    }
}

impl Relay {
    /// Runs until this member has left.
    pub fn run(&mut self, mut events: Events, mut phase: Phase, stay: bool) -> Result<()> {
        let ready = events.fd()?;
        loop {
            let received = self.receive(&mut events, &mut phase);
            self.flush()?;
            if received?.is_break() {
                return Ok(());
            }
            let mut sender = self.sender.lock();
            let awaiting = sender.send(&mut self.input, &mut self.output)?;
            let mut timeout = if awaiting == Awaiting::Turn { PollTimeout::ZERO } else { PollTimeout::NONE };
            if awaiting == Awaiting::End && phase == Phase::Joined && (!stay || sender.is_too_long()) {
                timeout = STABILITY_LOOK_MS.into();
                if sender.is_stable() {
                    sender.group.leave();
                    phase = Phase::Leaving;
                }
            }
            drop(sender);
            self.flush()?;
            wait(&ready, &mut self.input, &self.output, awaiting == Awaiting::Input, timeout)?;
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.output.flush().context("cannot write to standard output")
    }

    /// Prints the events that are there now, and breaks after the last one.
    fn receive(&mut self, events: &mut Events, phase: &mut Phase) -> Result<ControlFlow<()>> {
        for _ in 0..FLUSHES_PER_TURN {
            while !self.output.is_full() {
                match events.recv_batch(Duration::ZERO) {
                    Ok(None) => return Ok(ControlFlow::Continue(())),
                    Ok(Some(Batch::Messages(run))) => self.output.messages(run)?,
                    Ok(Some(Batch::Event(Event::Left(departure)))) => {
                        let line = Line::Left(self.depart(&departure));
                        self.output.event(&line)?;
                        self.sender.lock().evicted = departure.reason == Some(Reason::Evicted);
                        return Ok(ControlFlow::Break(()));
                    }
                    Ok(Some(Batch::Event(event))) => self.report(event, phase)?,
                    Err(Error::Closed) => return Ok(ControlFlow::Break(())),
                    Err(error) => return Err(error.into()),
                }
            }
            self.flush()?;
        }
        Ok(ControlFlow::Continue(()))
    }

    fn report(&mut self, event: Event<'_>, phase: &mut Phase) -> Result<()> {
        let line = match event {
            Event::View(view) => {
                if !self.output.is_json() {
                    self.flush()?;
                    note(&view);
                }
                // A journal's history comes first, with views from before this member joined.
                if *phase == Phase::Joining && view.rank() < view.members().len() {
                    *phase = Phase::Joined;
                }
                self.sender.lock().blocked = false;
                Line::View((&view).into())
            }
            Event::Gap(gap) => {
                if !self.output.is_json() {
                    self.flush()?;
                    note(&gap);
                }
                Line::Gap { from: gap.publisher.to_string(), first: gap.first, count: gap.count }
            }
            Event::Blocked(blocked) => {
                note(&blocked);
                self.sender.lock().blocked = true;
                Line::Blocked { unreachable: blocked.unreachable.iter().map(ToString::to_string).collect() }
            }
            Event::Excluded(departure) => {
                self.sender.lock().blocked = false;
                Line::Excluded(self.depart(&departure))
            }
            Event::Warning { warning, .. } => {
                note(format_args!("warning: {warning}"));
                return Ok(());
            }
            _ => return Ok(()),
        };
        Ok(self.output.event(&line)?)
    }

    fn depart(&self, departure: &Departure) -> json::Departure {
        let (in_doubt, last) = self.sender.lock().end_life(departure.reason.map(|_| departure.last_stable));
        // An eviction has two events, and is reported once, as the command's error.
        if departure.reason.is_some_and(|reason| reason != Reason::Evicted) {
            note(departure);
        }
        if in_doubt > 0 {
            let first = last + 1 - in_doubt;
            note(format_args!("input lines {first} to {last} are in doubt, and will not be sent again"));
        }
        json::Departure { reason: departure.reason.map(|reason| reason.to_string()), in_doubt: Some(in_doubt) }
    }

    pub fn counters(&mut self, node: &Node) -> Result<()> {
        let (group, node) = (self.sender.lock().group.counters(), node.counters());
        let of_node = [("node_malformed", node.malformed), ("node_foreign", node.foreign)];
        let all = group.iter().chain(of_node).map(|(name, value)| (name.to_owned(), value));
        self.output.event(&Line::Counters(all.collect()))?;
        self.flush()
    }
}
