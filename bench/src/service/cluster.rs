//! The processes of one run of `service`, and what is done to them.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use vcast::TransportKind;
use vcast_testnet::Network;

use super::lines::{Assignment, Instruction, Status};
use super::machine::State;
use super::options::Disturbance;
use super::{Options, REPLICAS};
use crate::clock;
use crate::disk::Disk;
use crate::load::peak_rss;
use crate::members::{Child, Members, PATIENCE};
use crate::options::JournalKind;

const SUBCOMMAND: &str = "service-member";
/// How often the replicas are asked, while the benchmark waits for something.
const POLL: Duration = Duration::from_millis(20);
/// How long a replica may take to apply the last commands.
const DRAIN: Duration = Duration::from_secs(15);

/// The processes end before the disk is cleared, because the fields are dropped in order.
pub struct Cluster<'a> {
    pub clients: Members,
    replicas: Members,
    killed: Option<usize>,
    disk: Option<Disk>,
    network: Network,
    options: &'a Options,
}

impl<'a> Cluster<'a> {
    /// Returns once every client has had a reply.
    pub fn start(options: &'a Options) -> Result<Self> {
        let can_stall = options.event == Some(Disturbance::StallDisk);
        let disk =
            (options.journal == JournalKind::Disk).then(|| Disk::create(&options.disk, can_stall)).transpose()?;
        let network = options.network.build(options.hosts_with_clients().end, TransportKind::Auto)?;
        let (clients, replicas) = (Members(Vec::new()), Members(Vec::new()));
        let mut cluster = Self { clients, replicas, killed: None, disk, network, options };
        for host in 0..REPLICAS {
            let replica = cluster.spawn(host)?;
            cluster.replicas.0.push(replica);
        }
        cluster.replicas.hear::<()>("starting", PATIENCE)?;
        for host in options.hosts_with_clients() {
            let clients = cluster.spawn(host)?;
            cluster.clients.0.push(clients);
        }
        cluster.clients.hear::<()>("connecting", PATIENCE)?;
        Ok(cluster)
    }

    fn spawn(&self, index: usize) -> Result<Child> {
        let disk = self.disk.as_ref().filter(|_| index < REPLICAS);
        let mut member = Child::on_host(SUBCOMMAND, index, &self.network, index, disk)?;
        member.tell(&Assignment {
            options: self.options.resolved(),
            index,
            addresses: (0..self.options.hosts_with_clients().end).map(|host| self.network.ipv4(host).into()).collect(),
            directory: disk.map(|disk| disk.directory(index)),
        })?;
        Ok(member)
    }

    fn living(&self) -> impl Iterator<Item = usize> + use<> {
        let killed = self.killed;
        (0..REPLICAS).filter(move |&index| Some(index) != killed)
    }

    fn ask(&mut self, replica: usize, instruction: Instruction) -> Result<Status> {
        self.replicas.0[replica].tell(&instruction)?;
        self.replicas.0[replica].hear("serving", PATIENCE)
    }

    /// Asks a replica until its status passes `test` or `patience` is over, and returns the last status.
    fn poll(&mut self, replica: usize, patience: Duration, test: impl Fn(&Status) -> bool) -> Result<Status> {
        let deadline = clock::now() + patience;
        loop {
            let status = self.ask(replica, Instruction::Report)?;
            if test(&status) || clock::now() > deadline {
                return Ok(status);
            }
            thread::sleep(POLL);
        }
    }

    fn leader(&mut self) -> Result<usize> {
        let deadline = clock::now() + DRAIN;
        loop {
            for replica in self.living() {
                if self.ask(replica, Instruction::Report)?.leads {
                    return Ok(replica);
                }
            }
            ensure!(clock::now() < deadline, "no replica leads");
            thread::sleep(POLL);
        }
    }

    /// Returns when the disturbance is over.
    pub fn disturb(&mut self, event: Disturbance) -> Result<()> {
        let (leader, pause) = (self.leader()?, self.options.pause);
        let follower = (leader + 1) % REPLICAS;
        match event {
            Disturbance::PauseFollower => self.replicas.0[follower].pause(pause)?,
            Disturbance::PauseLeader => self.replicas.0[leader].pause(pause)?,
            Disturbance::StallDisk => self.disk.as_ref().context("there is no disk")?.stall(follower, pause)?,
            Disturbance::KillLeader => {
                self.replicas.0[leader].process.kill()?;
                self.killed = Some(leader);
            }
            Disturbance::SilenceLeader => {
                self.network.isolate(leader)?;
                thread::sleep(pause);
                self.network.heal()?;
            }
            Disturbance::Roll => {
                for replica in 0..REPLICAS {
                    self.restart(replica)?;
                }
            }
            Disturbance::Snapshot => self.save_snapshots()?,
        }
        Ok(())
    }

    fn restart(&mut self, replica: usize) -> Result<()> {
        self.replicas.0[replica].finish()?;
        self.replicas.0[replica] = self.spawn(replica)?;
        self.replicas.0[replica].hear::<()>("starting again", PATIENCE)?;
        // The replica has caught up once it applies, within two polls, what another had applied before them.
        let deadline = clock::now() + PATIENCE;
        while clock::now() < deadline {
            let ahead = self.ask((replica + 1) % REPLICAS, Instruction::Report)?.state.applied;
            let caught_up = |status: &Status| status.caught_up && status.state.applied >= ahead;
            thread::sleep(POLL);
            if caught_up(&self.ask(replica, Instruction::Report)?) {
                return Ok(());
            }
        }
        bail!("replica {replica} did not catch up after its restart")
    }

    fn save_snapshots(&mut self) -> Result<()> {
        let mut before = Vec::new();
        for replica in 0..REPLICAS {
            before.push(self.ask(replica, Instruction::Snapshot)?.snapshot_index);
        }
        for (replica, before) in before.into_iter().enumerate() {
            let status = self.poll(replica, PATIENCE, |status| status.snapshot_index > before)?;
            ensure!(status.snapshot_index > before, "replica {replica} saved no snapshot");
        }
        Ok(())
    }

    /// The index and state of each living replica, once it has applied `commands` or has had time to.
    pub fn final_states(&mut self, commands: u64) -> Result<Vec<(usize, State)>> {
        let mut states = Vec::new();
        for replica in self.living() {
            states.push((replica, self.poll(replica, DRAIN, |status| status.state.applied >= commands)?.state));
        }
        Ok(states)
    }

    /// Each member's process and the processor time that it has used, unless it was killed.
    pub fn cpu_used(&self) -> Vec<Option<(u32, Duration)>> {
        let processes = self.replicas.0.iter().chain(&self.clients.0).map(|member| member.process.id());
        let used = |(index, id)| Some((id, clock::cpu_used_by(id).filter(|_| Some(index) != self.killed)?));
        processes.enumerate().map(used).collect()
    }

    pub fn peak_rss(&self) -> Result<u64> {
        let mut most = 0;
        for replica in self.living() {
            most = most.max(peak_rss(&self.replicas.0[replica].process.id().to_string())?);
        }
        Ok(most)
    }

    pub fn disk_used(&self) -> Result<Option<u64>> {
        self.disk.as_ref().map(|disk| disk.most_used(REPLICAS)).transpose()
    }
}
