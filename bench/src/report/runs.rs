//! A run of the report: one command of `vcast-bench`, in a process of its own.

use std::io::{Read, Seek};
use std::time::{Duration, Instant};
use std::{env, process};

use anyhow::{Result, anyhow};
use clap::Parser;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Command;
use crate::members::{Child, PATIENCE};
use crate::options::SystemName;
use crate::run_log::RunLog;

/// Its keys are a run's command line and its round.
pub type Log = RunLog<(String, u16), Record>;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub seconds: f64,
    /// The JSON of a run that verified, or what went wrong.
    pub outcome: Result<Value, String>,
}

#[derive(Clone)]
pub struct Run {
    /// The arguments of `vcast-bench`, without `--json`. Tables that ask for the same line share its results.
    pub line: String,
    /// How long it is expected to take.
    pub seconds: f64,
    /// Whether it always gives the same result, so that one round is enough.
    pub once: bool,
}

impl Run {
    pub fn new(line: &str, seconds: f64) -> Self {
        Self { line: line.split_whitespace().collect::<Vec<_>>().join(" "), seconds, once: false }
    }

    pub fn once(line: &str, seconds: f64) -> Self {
        Self { once: true, ..Self::new(line, seconds) }
    }

    /// A `run` with these flags. No table has the idleness after the load, so that phase is cut short.
    pub fn members(flags: &str) -> Self {
        Self::timed("run --idle 0.01", flags, 0.6)
    }

    pub fn service(flags: &str) -> Self {
        Self::timed("service --network wire", flags, 1.5)
    }

    /// A run that measures for `seconds`, unless its flags say otherwise, and whose options tell its time.
    fn timed(command: &str, flags: &str, seconds: f64) -> Self {
        let length = if flags.contains("--seconds") { String::new() } else { format!("--seconds {seconds}") };
        let run = Self::new(&format!("{command} {length} {flags}"), 0.0);
        let (system, load, clients) = match run.parse() {
            Ok(Command::Run(options)) => (options.system, options.warm_up() + options.duration(), 0),
            Ok(Command::Service(options)) => {
                (options.system, options.warm_up() + options.duration(), options.clients())
            }
            // `check` reports the mistake.
            _ => return run,
        };
        // What each system adds to the load is its time to start and stop, on two cores.
        let load = load.as_secs_f64();
        let seconds = match system {
            SystemName::Vcast => load + 0.4,
            SystemName::Aeron => load + 0.5,
            // Raw runs once on each of two transports.
            SystemName::Raw => 2.0 * (load + 0.15),
            SystemName::Jgroups | SystemName::Corosync => load + 3.0,
            SystemName::AeronCluster => load + 5.2 + 0.06 * clients as f64,
        };
        Self { seconds, ..run }
    }

    pub fn key(&self, round: u16) -> (String, u16) {
        (self.line.clone(), round)
    }

    fn arguments(&self) -> impl Iterator<Item = &str> {
        self.line.split(' ').chain(["--json"])
    }

    pub(super) fn parse(&self) -> Result<Command> {
        Ok(Command::try_parse_from(["vcast-bench"].into_iter().chain(self.arguments()))?)
    }

    /// Refuses a run with wrong flags, or whose peer is not installed.
    pub fn check(&self) -> Result<()> {
        match self.parse()? {
            Command::Run(options) => crate::run::check(&options),
            Command::Service(options) => options.check(),
            Command::Topic(options) => options.check(),
            _ => Ok(()),
        }
    }

    pub fn make(&self) -> Record {
        let began = Instant::now();
        let outcome = self.result().map_err(|error| format!("{error:#}"));
        Record { seconds: began.elapsed().as_secs_f64(), outcome }
    }

    fn result(&self) -> Result<Value> {
        let mut messages = tempfile::tempfile()?;
        let mut command = process::Command::new(env::current_exe()?);
        command.args(self.arguments()).stderr(messages.try_clone()?);
        let mut child = Child::spawn("the run".into(), &mut command)?;
        let result = child.hear("measuring", Duration::from_secs_f64(2.0 * self.seconds) + PATIENCE);
        let result = result.and_then(|value| child.finish().map(|()| value));
        drop(child);

        let mut text = String::new();
        messages.rewind()?;
        messages.read_to_string(&mut text)?;
        eprint!("{text}");
        // The first error is the cause of any others.
        let cause = text.lines().find_map(|line| line.strip_prefix("Error: "));
        result.map_err(|error| cause.map_or(error, |cause| anyhow!("{cause}")))
    }
}
