//! What `run` and its members say to each other: one JSON value a line, on the members' standard
//! input and output. Any program that speaks this can be a member.
//!
//! | `run` sends | The member answers |
//! |---|---|
//! | its [`Assignment`] | `null`, once it can reach the others |
//! | the time to start | how many messages it sent, once it has stopped sending |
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
    pub options: RunOptions,
    pub index: usize,
    /// Every member's address, by index.
    pub addresses: Vec<IpAddr>,
    pub key_file: Option<PathBuf>,
    /// A core for the application and, in thread mode, one for the engine. Empty unless the
    /// member is to be pinned and spin.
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

/// Bytes that a member sent.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Traffic {
    pub all: u64,
    /// Stamps and sets-order.
    pub ordering: u64,
    pub repair: u64,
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
