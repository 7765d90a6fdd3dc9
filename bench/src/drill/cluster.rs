//! The members of one drill, each on its own host.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use vcast_testnet::Network;

use super::history::{Interval, Outcome};
use super::{FOUNDERS, Instruction, JOINER, Lineup, Role, Workload};
use crate::disk::Disk;
use crate::members::{Child, Members, PATIENCE};
use crate::options::Topology;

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
    lineup: Lineup,
    /// When each founder's schedule starts.
    starts: Vec<Duration>,
}

impl Cluster {
    /// Returns once the founders are under load and the clients are calling. The joiner's process has no node yet.
    pub(super) fn found(load: &Workload, keeping: Keeping, lineup: Lineup) -> Result<Self> {
        ensure!(
            load.network != Topology::Host || !load.unicast,
            "--network host has default settings; leave out --unicast"
        );
        let network = load.network.build(JOINER + 1, load.transport)?;
        let (members, load) = (Members(Vec::new()), load.clone());
        let mut cluster = Self { members, network, load, keeping, lineup, starts: Vec::new() };
        cluster.spawn()?;
        for index in 0..FOUNDERS {
            cluster.join(index)?;
        }
        for index in 0..FOUNDERS {
            let start = cluster.member(index).hear("founding", PATIENCE)?;
            cluster.starts.push(start);
        }
        for index in cluster.clients() {
            cluster.join(index)?;
            cluster.member(index).hear::<()>("connecting", PATIENCE)?;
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

    /// Starts a process on each host, and those of the clients.
    pub fn spawn(&mut self) -> Result<()> {
        let hosts = (0..=JOINER + self.lineup.clients).map(|index| self.load.network.host_of(index.min(JOINER)));
        self.members = Members::with_disk("drill-member", &self.network, hosts, self.disk())?;
        Ok(())
    }

    pub fn clients(&self) -> Vec<usize> {
        (JOINER + 1..=JOINER + self.lineup.clients).collect()
    }

    /// Has these members time the messages of the other founders.
    pub fn time_messages(&mut self, indices: &[usize]) -> Result<()> {
        for &index in indices {
            self.members.0[index].tell(&Instruction::Time(self.starts.clone()))?;
        }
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
        let founders = (0..FOUNDERS).map(|index| self.network.ipv4(self.load.network.host_of(index))).collect();
        self.members.0[index].tell(&Instruction::Join {
            index,
            load: self.load.clone(),
            role,
            lineup: self.lineup,
            founders,
        })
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
        self.members.0.truncate(JOINER + 1);
        self.ask(indices, &Instruction::Finish, "delivering")
    }
}
