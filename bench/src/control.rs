//! What `run` and its members say to each other: one JSON value a line, on the members' standard
//! input and output. Any program that speaks this can be a member.
//!
//! | `run` sends | The member answers |
//! |---|---|
//! | its [`Assignment`] | `null`, once it can reach the others |
//! | the time to start, since 1970 | how many messages it sent, once it has stopped sending |
//! | those counts, of all members | its [`Report`], once it has delivered them |
//! | end of input | by exiting |

use std::io::{BufRead, BufReader, Read, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::options::RunOptions;

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    /// With no default left open.
    pub options: RunOptions,
    pub index: usize,
    /// Every member's address, by index.
    pub addresses: Vec<IpAddr>,
    /// Whether each member has a machine to itself.
    pub own_machines: bool,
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
    /// By sender.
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
    /// From vcast's counters, by name.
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

/// The next of a member's [`lines`].
pub fn answer<T: DeserializeOwned>(
    lines: &Receiver<String>,
    index: usize,
    phase: &str,
    timeout: Duration,
) -> Result<T> {
    match lines.recv_timeout(timeout) {
        Ok(line) => Ok(serde_json::from_str(&line)?),
        Err(RecvTimeoutError::Timeout) => bail!("member {index} is stuck {phase}"),
        Err(RecvTimeoutError::Disconnected) => bail!("member {index} failed while {phase}"),
    }
}
