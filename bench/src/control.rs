//! What a benchmark and its members say to each other: one JSON value a line, on the members' standard input and
//! output. This file has the members' end, and the lines of `run`. Any program that speaks those can be a member.
//!
//! | `run` sends | The member answers |
//! |---|---|
//! | its [`Assignment`] | `null`, once it can reach the others |
//! | the time to start, since 1970 | how many messages it sent, once it has stopped sending |
//! | those counts, of all members | its [`Report`], once it has delivered them |
//! | end of input | by exiting |

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::thread;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::options::RunOptions;

#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    /// The options, with every default written out.
    pub options: RunOptions,
    pub index: usize,
    /// Every member's address, by index.
    pub addresses: Vec<IpAddr>,
    /// Whether each member has a machine to itself.
    pub own_machines: bool,
    /// The member's journal under `--journal disk`, or the directory that Aeron's members share on one host.
    pub directory: Option<PathBuf>,
    /// The text of a key file, under `--encrypt`.
    pub key: Option<String>,
    /// Where the member has put that text.
    #[serde(skip)]
    pub key_file: Option<PathBuf>,
    /// A core for the application and, in thread mode, one for the engine. Empty unless the
    /// member is to be pinned and spin. The member chooses them, since it knows its machine.
    #[serde(skip)]
    pub cores: Vec<usize>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub msgs_per_s: f64,
    /// How many messages were delivered, by sender.
    pub delivered: Vec<u64>,
    /// Messages with the wrong length or bytes, which one out of its sender's order has too.
    pub corrupt: u64,
    pub order_hash: u64,
    /// Messages that were due under `--rate` and could not be sent in time.
    pub unsent: u64,
    /// Nanoseconds, and how often each was seen.
    pub latencies: Vec<(u64, u64)>,
    pub rss_bytes: u64,
    /// The share of a core used with nothing to do; none for a member that spins.
    pub idle_cpu: Option<f64>,
    pub traffic: Option<Traffic>,
}

/// Bytes that a member sent after the warm-up.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Traffic {
    pub all: u64,
    /// Stamps and sets-order.
    pub ordering: u64,
    pub repair: u64,
    /// Messages' frames, each counted once.
    pub frames: u64,
}

impl Traffic {
    /// Reads vcast's counters, which `counter` gives by name.
    pub fn new(counter: impl Fn(&str) -> u64) -> Self {
        let stamps = counter("stamp_bytes");
        Self {
            frames: counter("log_bytes").saturating_sub(stamps),
            ordering: stamps + counter("order_bytes"),
            repair: counter("repair_bytes"),
            all: counter("bytes_sent"),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            all: self.all - earlier.all,
            ordering: self.ordering - earlier.ordering,
            repair: self.repair - earlier.repair,
            frames: self.frames.saturating_sub(earlier.frames),
        }
    }
}

pub fn write(mut output: impl Write, value: &impl Serialize) -> Result<()> {
    output.write_all((serde_json::to_string(value)? + "\n").as_bytes())?;
    Ok(output.flush()?)
}

/// Reads lines on another thread, so that they can be polled for and given up on.
pub fn lines(input: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = sync_channel(1);
    thread::spawn(move || BufReader::new(input).lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    receiver
}

/// Reads a member's first line, without starting a thread.
pub fn first_line() -> Result<String> {
    Ok(io::stdin().lines().next().context("the benchmark ended before it gave an assignment")??)
}

/// A member's connection to the benchmark that started it.
pub struct Parent(Receiver<String>);

/// What [`Parent::poll`] found.
pub enum Input<T> {
    Line(T),
    Empty,
    Closed,
}

impl Parent {
    pub fn connect() -> Self {
        Self(lines(io::stdin()))
    }

    /// Waits for the next line.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.0.recv().context("the benchmark has ended")?)?)
    }

    pub fn poll<T: DeserializeOwned>(&self) -> Result<Input<T>> {
        Ok(match self.0.try_recv() {
            Ok(line) => Input::Line(serde_json::from_str(&line)?),
            Err(TryRecvError::Empty) => Input::Empty,
            Err(TryRecvError::Disconnected) => Input::Closed,
        })
    }

    /// Writes `value`, and then calls `meanwhile` until the next line comes. Returns `None` at the end of input.
    pub fn answer<T: DeserializeOwned>(
        &self,
        value: &impl Serialize,
        mut meanwhile: impl FnMut() -> Result<()>,
    ) -> Result<Option<T>> {
        write(io::stdout(), value)?;
        loop {
            match self.poll()? {
                Input::Line(line) => return Ok(Some(line)),
                Input::Empty => meanwhile()?,
                Input::Closed => return Ok(None),
            }
        }
    }
}
