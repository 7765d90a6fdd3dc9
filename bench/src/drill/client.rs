//! One client of a drill, which makes one call at a time and times the gaps between the answers.

use std::io;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use vcast::{Collect, Config, Event, Order, Outcome};

use super::history::Stopwatch;
use super::{GROUP, Instruction};
use crate::control::{self, Input, Parent};
use crate::members::PATIENCE;
use crate::options::Mode;

pub fn run(parent: &Parent, config: Config) -> Result<()> {
    let (node, mut events) = Mode::Inline.start_node(config)?;
    let client = node.connect(GROUP)?;
    let call = || client.call(Order::Total, b"request", Collect::First, PATIENCE);
    let (mut stopwatch, mut is_connected) = (Stopwatch::new(), false);
    call()?;
    loop {
        match parent.poll()? {
            Input::Line(Instruction::EndInterval) => control::write(io::stdout(), &stopwatch.end_interval())?,
            Input::Line(_) => bail!("a client only ends intervals"),
            Input::Empty => {}
            Input::Closed => return Ok(()),
        }
        if let Some(Event::Answer(answer)) = events.recv_timeout(Duration::from_millis(2))? {
            ensure!(answer.outcome == Outcome::Answered, "a call ended as {:?}", answer.outcome);
            stopwatch.count(1);
            if !std::mem::replace(&mut is_connected, true) {
                control::write(io::stdout(), &())?;
            }
            call()?;
        }
    }
}
