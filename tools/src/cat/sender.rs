//! Sends lines, and keeps account of which of them the group has confirmed.

use anyhow::{Result, bail};
use vcast::{Error, Order, Ticket};

use super::endpoint::Endpoint;
use super::input::{Input, Next};
use super::output::Output;
use crate::text::count;

/// What keeps the next line from being sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaiting {
    /// The output must be flushed first.
    Turn,
    Input,
    Group,
    /// There is no next line.
    End,
}

pub struct Sender {
    pub group: Endpoint,
    /// Without a quorum, lines wait here, where an exclusion cannot put them in doubt.
    pub blocked: bool,
    pub evicted: bool,
    order: Order,
    lines: u64,
    /// The last line of this life, until the life ends.
    last: Option<Ticket>,
    in_doubt: u64,
    /// Whether a line is waiting for the group to regain its quorum.
    holding: bool,
    too_long: bool,
}

impl Sender {
    pub fn new(group: Endpoint, order: Order) -> Self {
        Self {
            group,
            blocked: false,
            evicted: false,
            order,
            lines: 0,
            last: None,
            in_doubt: 0,
            holding: false,
            too_long: false,
        }
    }

    /// Sends as many lines as can go now. It never blocks.
    pub fn send(&mut self, input: &mut Input, output: &mut Output) -> Result<Awaiting> {
        self.holding = false;
        while !output.is_full() {
            let line = match input.peek() {
                Next::Line(line) => line,
                Next::NeedsRead => return Ok(Awaiting::Input),
                Next::End => return Ok(Awaiting::End),
                Next::TooLong => {
                    self.too_long = true;
                    return Ok(Awaiting::End);
                }
            };
            if self.blocked {
                self.holding = true;
                return Ok(Awaiting::Group);
            }
            match self.group.send(self.order, line) {
                Ok(ticket) => (self.last, self.lines) = (Some(ticket), self.lines + 1),
                Err(Error::Full | Error::Closed) => return Ok(Awaiting::Group),
                Err(error) => return Err(error.into()),
            }
            output.sent(line)?;
            input.take();
        }
        Ok(Awaiting::Turn)
    }

    pub fn is_stable(&self) -> bool {
        self.last.is_none_or(|ticket| self.group.is_stable(ticket))
    }

    pub fn is_too_long(&self) -> bool {
        self.too_long
    }

    /// Ends a life, in which all lines are confirmed or else those up to `last_stable`. Returns how
    /// many are in doubt, and the number of the last line sent.
    pub fn end_life(&mut self, last_stable: Option<Ticket>) -> (u64, u64) {
        let doubted = self.last.take().zip(last_stable);
        let doubted = doubted.map_or(0, |(last, stable)| last.sequence.saturating_sub(stable.sequence));
        self.in_doubt += doubted;
        (doubted, self.lines)
    }

    /// Fails if a life has ended with lines in doubt.
    pub fn check_doubts(&self) -> Result<()> {
        if self.in_doubt > 0 {
            bail!("{} could not be confirmed; the others may or may not have them", count(self.in_doubt, "line"));
        }
        Ok(())
    }

    /// Fails after an eviction, and unless the group has confirmed every line that was taken for sending.
    pub fn verdict(&self) -> Result<()> {
        if self.evicted {
            bail!("out of {}: {}", self.group.name(), vcast::Reason::Evicted);
        }
        self.check_doubts()?;
        if !self.is_stable() {
            bail!("the lines up to {} were not all confirmed; the others may or may not have them", self.lines);
        }
        let next = self.lines + 1;
        if self.too_long {
            let max = self.group.max_message();
            bail!(
                "line {next} is over the limit of {max} bytes, so it and those after it were not sent; \
                 split it, or raise ring_size at all members to twice its length"
            );
        }
        if self.holding {
            bail!("line {next} and those after it were not sent, because the group had no quorum");
        }
        Ok(())
    }
}
