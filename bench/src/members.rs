//! Starts the members' processes for every benchmark, and talks to them. `control` has their end of the conversation.

use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use vcast_testnet::{Network, Process, Signal};

use crate::control;
use crate::disk::Disk;

/// How long a member may overrun a phase. Its own time-outs are shorter.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A process that takes and gives one JSON value a line. It is killed when this is dropped.
pub struct Child {
    pub process: Process,
    name: String,
    output: Receiver<String>,
}

impl Child {
    pub fn spawn(name: String, command: &mut Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(command).with_context(|| format!("cannot start {name}"))?;
        let output = control::lines(process.stdout.take().expect("it is piped"));
        Ok(Self { process, name, output })
    }

    /// Runs a hidden subcommand as member `index` on a test host, with the syncs of `disk`.
    pub fn on_host(
        subcommand: &str,
        index: usize,
        network: &Network,
        host: usize,
        disk: Option<&Disk>,
    ) -> Result<Self> {
        let mut command = network.command(host, env::current_exe()?);
        if let Some(disk) = disk {
            disk.attach(index, &mut command)?;
        }
        Self::spawn(format!("member {index}"), command.arg(subcommand))
    }

    /// Stops the process for this long.
    pub fn pause(&mut self, length: Duration) -> Result<()> {
        // A thread in a sync stops only when that returns, but the others stop at once.
        let start = Instant::now();
        self.process.signal(Signal::SIGSTOP)?;
        thread::sleep(length.saturating_sub(start.elapsed()));
        Ok(self.process.signal(Signal::SIGCONT)?)
    }

    /// Ends the process's input, and waits for it to exit.
    pub fn finish(&mut self) -> Result<()> {
        self.process.stdin = None;
        let ended = self.output.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Disconnected);
        ensure!(ended && self.process.wait()?.success(), "{} did not stop gracefully", self.name);
        Ok(())
    }

    pub fn tell(&mut self, value: &impl Serialize) -> Result<()> {
        let input = self.process.stdin.as_mut().expect("it is piped");
        control::write(input, value).with_context(|| format!("{} has failed", self.name))
    }

    /// Waits for the process's next line. `phase` says what the process is doing, for errors.
    pub fn hear<T: DeserializeOwned>(&self, phase: &str, timeout: Duration) -> Result<T> {
        match self.output.recv_timeout(timeout) {
            Ok(line) => Ok(serde_json::from_str(&line)?),
            Err(RecvTimeoutError::Timeout) => bail!("{} is stuck {phase}", self.name),
            Err(RecvTimeoutError::Disconnected) => bail!("{} failed while {phase}", self.name),
        }
    }
}

/// The members of one measurement, by index.
pub struct Members(pub Vec<Child>);

impl Members {
    /// Runs a hidden subcommand with each of `commands`, which start `vcast-bench` somewhere.
    pub fn spawn(subcommand: &str, commands: impl Iterator<Item = Command>) -> Result<Self> {
        let mut members = Vec::new();
        for (index, mut command) in commands.enumerate() {
            members.push(Child::spawn(format!("member {index}"), command.arg(subcommand))?);
        }
        Ok(Self(members))
    }

    /// Runs a hidden subcommand on each of the first `count` test hosts.
    pub fn on_hosts(subcommand: &str, network: &Network, count: usize) -> Result<Self> {
        Self::with_disk(subcommand, network, 0..count, None)
    }

    /// Runs a hidden subcommand on each of `hosts`, which may repeat, with the syncs of `disk`.
    pub fn with_disk(
        subcommand: &str,
        network: &Network,
        hosts: impl Iterator<Item = usize>,
        disk: Option<&Disk>,
    ) -> Result<Self> {
        let members = hosts.enumerate().map(|(index, host)| Child::on_host(subcommand, index, network, host, disk));
        Ok(Self(members.collect::<Result<_>>()?))
    }

    /// Gives each member the assignment for its index, and waits until all have answered that they are ready.
    pub fn assign<A: Serialize>(&mut self, assignment: impl Fn(usize) -> A) -> Result<()> {
        for (index, member) in self.0.iter_mut().enumerate() {
            member.tell(&assignment(index))?;
        }
        self.hear::<()>("starting", PATIENCE)?;
        Ok(())
    }

    pub fn tell(&mut self, value: &impl Serialize) -> Result<()> {
        for member in &mut self.0 {
            member.tell(value)?;
        }
        Ok(())
    }

    /// Waits for the next line of each member.
    pub fn hear<T: DeserializeOwned>(&self, phase: &str, timeout: Duration) -> Result<Vec<T>> {
        self.0.iter().map(|member| member.hear(phase, timeout)).collect()
    }
}
