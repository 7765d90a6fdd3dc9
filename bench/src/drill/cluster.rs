//! The members of one drill, each on its own host.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use vcast_testnet::Network;

use super::history::{Interval, Outcome};
use super::{FOUNDERS, Instruction, JOINER, Role, Workload};
use crate::disk::Disk;
use crate::members::{Child, Members, PATIENCE};

const WARM_UP: Duration = Duration::from_millis(300);

/// What the group keeps.
pub enum Keeping {
    /// Only a state of this size, if any, in its members' applications.
    State(Option<u64>),
    JournalInMemory,
    JournalOn(Disk),
}

/// The processes end before their disk is cleared, because the fields are dropped in order.
pub struct Cluster {
    members: Members,
    pub network: Network,
    load: Workload,
    keeping: Keeping,
}

impl Cluster {
    /// Returns once the founders are under load. The joiner's process runs, and has no node yet.
    pub fn found(load: Workload, keeping: Keeping) -> Result<Self> {
        let network = load.network.build(JOINER + 1, load.transport)?;
        let mut cluster = Self { members: Members(Vec::new()), network, load, keeping };
        cluster.spawn()?;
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

    pub fn disk(&self) -> Option<&Disk> {
        if let Keeping::JournalOn(disk) = &self.keeping { Some(disk) } else { None }
    }

    /// Kills every process that runs.
    pub fn kill(&mut self) {
        self.members.0.clear();
    }

    /// Starts a process on each host.
    pub fn spawn(&mut self) -> Result<()> {
        self.members = Members::with_disk("drill-member", &self.network, 0..=JOINER, self.disk())?;
        Ok(())
    }

    pub fn join(&mut self, index: usize) -> Result<()> {
        let role = match self.keeping {
            Keeping::State(state) => Role::Plain { state },
            _ => Role::Journaled { directory: self.disk().map(|disk| disk.directory(index)) },
        };
        self.join_as(index, role)
    }

    pub(super) fn join_as(&mut self, index: usize, role: Role) -> Result<()> {
        self.members.0[index].tell(&Instruction::Join { index, load: self.load, role })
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
    pub fn finish(&mut self, indices: &[usize]) -> Result<Vec<Outcome>> {
        self.ask(indices, &Instruction::Finish, "delivering")
    }
}
