//! The members of one drill, each on its own host.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use vcast_testnet::Network;

use super::history::{Interval, Outcome};
use super::{FOUNDERS, Instruction, JOINER, Workload};
use crate::members::{Child, Members, PATIENCE};

const WARM_UP: Duration = Duration::from_millis(300);

pub struct Cluster {
    members: Members,
    pub network: Network,
    load: Workload,
    state: Option<u64>,
}

impl Cluster {
    /// Returns once the founders are under load. The joiner's process runs, and has no node yet.
    pub fn found(load: Workload, state: Option<u64>) -> Result<Self> {
        let network = load.network.build(JOINER + 1, load.transport)?;
        let members = Members::on_hosts("drill-member", &network, JOINER + 1)?;
        let mut cluster = Self { members, network, load, state };
        for index in 0..FOUNDERS {
            cluster.join(index)?;
        }
        for index in 0..FOUNDERS {
            cluster.member(index).hear::<()>("founding", PATIENCE)?;
        }
        thread::sleep(WARM_UP);
        Ok(cluster)
    }

    pub fn member(&mut self, index: usize) -> &mut Child {
        &mut self.members.0[index]
    }

    pub fn join(&mut self, index: usize) -> Result<()> {
        self.members.0[index].tell(&Instruction::Join { index, load: self.load, state: self.state })
    }

    fn ask<T: DeserializeOwned>(&mut self, indices: &[usize], what: &Instruction, phase: &str) -> Result<Vec<T>> {
        for &index in indices {
            self.member(index).tell(what)?;
        }
        indices.iter().map(|&index| self.member(index).hear(phase, PATIENCE)).collect()
    }

    /// Ends an interval at these members, and starts the next.
    pub fn end_interval(&mut self, indices: &[usize]) -> Result<Vec<Interval>> {
        self.ask(indices, &Instruction::EndInterval, "under load")
    }

    /// An interval in which nothing happens.
    pub fn quiet_interval(&mut self, indices: &[usize], length: Duration) -> Result<Vec<Interval>> {
        self.end_interval(indices)?;
        thread::sleep(length);
        self.end_interval(indices)
    }

    /// Ends the load. The members must be those of the view.
    pub fn finish(mut self, indices: &[usize]) -> Result<Vec<Outcome>> {
        self.ask(indices, &Instruction::Finish, "delivering")
    }
}
