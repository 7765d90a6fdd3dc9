//! One publisher and its subscribers, each a process on its own host.

use std::process::Stdio;
use std::sync::mpsc::Receiver;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use vcast::TransportKind;
use vcast_testnet::{Network, Process, Signal};

use super::member::{Assignment, Report, Setup, Window};
use crate::options::NetworkName;
use crate::{clock, control};

const PATIENCE: Duration = Duration::from_secs(60);
/// Time for a topic's nodes to meet, before the first message.
const NOTICE: Duration = Duration::from_millis(200);
const WARM_UP: Duration = Duration::from_millis(400);
/// As in the paper, a sleeper is stopped or not for this long at a time.
const NAP: Duration = Duration::from_millis(100);

/// The last `count` subscribers are stopped for `share` of the time.
#[derive(Clone, Copy, Default)]
pub struct Sleep {
    pub count: usize,
    pub share: f64,
}

/// Processes of this program, one on each host, that are driven over their standard input and output.
pub struct Members {
    processes: Vec<Process>,
    lines: Vec<Receiver<String>>,
}

impl Members {
    /// Starts `subcommand` for each of the `assignments`, gives it that, and waits until all are ready.
    pub fn start(
        network: &Network,
        subcommand: &str,
        assignments: impl Iterator<Item = impl Serialize>,
    ) -> Result<Self> {
        let mut members = Self { processes: Vec::new(), lines: Vec::new() };
        for (index, assignment) in assignments.enumerate() {
            let mut command = network.command(index, env::current_exe()?);
            command.arg(subcommand).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut process = Process::spawn(&mut command).context("cannot start a member")?;
            control::write(process.stdin.as_mut().expect("it is piped"), &assignment)?;
            members.lines.push(control::lines(process.stdout.take().expect("it is piped")));
            members.processes.push(process);
        }
        members.answers::<()>("starting", PATIENCE)?;
        Ok(members)
    }

    pub fn tell(&mut self, line: &impl Serialize) -> Result<()> {
        let mut inputs = self.processes.iter_mut().map(|process| process.stdin.as_mut().expect("it is piped"));
        inputs.try_for_each(|input| control::write(input, line))
    }

    /// The next line of each.
    pub fn answers<T: DeserializeOwned>(&self, phase: &str, timeout: Duration) -> Result<Vec<T>> {
        self.lines.iter().enumerate().map(|(index, lines)| control::answer(lines, index, phase, timeout)).collect()
    }
}

/// Returns the subscribers' reports.
pub fn run(setup: &Setup, network: NetworkName, sleep: Sleep, length: Duration) -> Result<Vec<Report>> {
    let network = network.build(setup.subscribers + 1, TransportKind::Auto)?;
    let assignments = (0..=setup.subscribers).map(|index| Assignment { index, setup: setup.clone() });
    let mut members = Members::start(&network, "topic-member", assignments)?;
    let start = clock::now() + NOTICE;
    let window = Window { start, warm: start + WARM_UP, end: start + WARM_UP + length };
    members.tell(&window)?;
    disturb(&mut members.processes[setup.subscribers + 1 - sleep.count..], sleep.share, window)?;
    Ok(members.answers("delivering", PATIENCE)?.split_off(1))
}

/// Each sleeper naps in its share of the intervals, picked at random, and the same ones in every run.
fn disturb(sleepers: &mut [Process], share: f64, window: Window) -> Result<()> {
    let intervals = (window.end - window.start).div_duration_f64(NAP).ceil() as usize;
    let mut rng = fastrand::Rng::with_seed(1999);
    let mut plan = || {
        let mut naps: Vec<_> =
            (0..intervals).map(|interval| (interval as f64 + 0.5) < share * intervals as f64).collect();
        rng.shuffle(&mut naps);
        naps
    };
    let plans: Vec<_> = sleepers.iter().map(|_| plan()).collect();
    for interval in 0..=intervals {
        thread::sleep((window.start + NAP * interval as u32).saturating_sub(clock::now()));
        for (sleeper, naps) in sleepers.iter_mut().zip(&plans) {
            sleeper.signal(if naps.get(interval) == Some(&true) { Signal::SIGSTOP } else { Signal::SIGCONT })?;
        }
    }
    Ok(())
}
