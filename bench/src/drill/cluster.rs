//! The members of one drill, each on its own host.

use std::process::Stdio;
use std::sync::mpsc::Receiver;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use vcast_testnet::{Network, Process};

use super::history::{Interval, Outcome};
use super::{FOUNDERS, Instruction, JOINER, Workload};
use crate::control;

/// How long a member may take to answer, unless it has state to pull.
pub const PATIENCE: Duration = Duration::from_secs(30);
const WARM_UP: Duration = Duration::from_millis(300);

pub struct Cluster {
    members: Vec<(Process, Receiver<String>)>,
    pub network: Network,
    load: Workload,
    state: Option<u64>,
}

impl Cluster {
    /// Returns once the founders are under load. The joiner's process runs, and has no node yet.
    pub fn found(load: Workload, state: Option<u64>) -> Result<Self> {
        let network = load.network.build(JOINER + 1, load.transport)?;
        let start = |host| -> Result<_> {
            let mut command = network.command(host, env::current_exe()?);
            command.arg("drill-member").stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut process = Process::spawn(&mut command).context("cannot start a member")?;
            let lines = control::lines(process.stdout.take().expect("it is piped"));
            Ok((process, lines))
        };
        let mut cluster = Self { members: (0..=JOINER).map(start).collect::<Result<_>>()?, network, load, state };
        (0..FOUNDERS).try_for_each(|index| cluster.join(index))?;
        (0..FOUNDERS).try_for_each(|index| cluster.hear::<()>(index, "founding", PATIENCE))?;
        thread::sleep(WARM_UP);
        Ok(cluster)
    }

    pub fn join(&mut self, index: usize) -> Result<()> {
        self.tell(index, &Instruction::Join { index, load: self.load, state: self.state })
    }

    pub fn kill(&mut self, index: usize) -> Result<()> {
        Ok(self.members[index].0.kill()?)
    }

    pub fn tell(&mut self, index: usize, instruction: &Instruction) -> Result<()> {
        let input = self.members[index].0.stdin.as_mut().expect("it is piped");
        control::write(input, instruction).with_context(|| format!("member {index} has failed"))
    }

    pub fn hear<T: DeserializeOwned>(&self, index: usize, phase: &str, timeout: Duration) -> Result<T> {
        control::answer(&self.members[index].1, index, phase, timeout)
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        indices: &[usize],
        instruction: &Instruction,
        phase: &str,
    ) -> Result<Vec<T>> {
        indices.iter().try_for_each(|&index| self.tell(index, instruction))?;
        indices.iter().map(|&index| self.hear(index, phase, PATIENCE)).collect()
    }

    /// Ends an interval at these members, and starts the next.
    pub fn end_interval(&mut self, indices: &[usize]) -> Result<Vec<Interval>> {
        self.ask(indices, &Instruction::Interval, "under load")
    }

    /// An interval in which nothing happens.
    pub fn quiet_interval(&mut self, indices: &[usize], length: Duration) -> Result<Vec<Interval>> {
        self.end_interval(indices)?;
        thread::sleep(length);
        self.end_interval(indices)
    }

    /// Ends the load. The members must be those of the view.
    pub fn finish(mut self, indices: &[usize]) -> Result<Vec<(usize, Outcome)>> {
        Ok(indices.iter().copied().zip(self.ask(indices, &Instruction::Finish, "delivering")?).collect())
    }
}
