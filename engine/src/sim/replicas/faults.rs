//! The faults that a seed chooses for a cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use vcast_journal::disk::Crash;

use super::cluster::Cluster;
use super::failure::Failure;
use crate::protocol::replica::{Halt, Machine};
use crate::protocol::time::Time;
use crate::sim::network::Noise;
use crate::sim::{Draw, Host};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    PowerCut,
    PowerCutOfAll,
    /// The replica hands over and leaves, as in a rolling restart.
    Stop,
    Pause,
    /// The machine stands still, while its engine runs.
    SlowMachine,
    /// The replica is cut off, with some other replicas and clients.
    Partition,
    /// Nobody hears the replica, or it hears nobody.
    OneWay,
    Snapshot,
    StalledDisk,
    FailedSync,
    FullDisk,
    /// The power is cut in the middle of some write.
    TornWrite,
    Rot,
    Wipe,
}

impl Fault {
    fn may_end_process(self) -> bool {
        !matches!(self, Self::Pause | Self::SlowMachine | Self::Partition | Self::OneWay | Self::Snapshot)
    }
}

const FAULTS: [Fault; 15] = [
    Fault::Kill,
    Fault::PowerCut,
    Fault::PowerCutOfAll,
    Fault::Stop,
    Fault::Pause,
    Fault::SlowMachine,
    Fault::Partition,
    Fault::OneWay,
    Fault::Snapshot,
    Fault::StalledDisk,
    Fault::FailedSync,
    Fault::FullDisk,
    Fault::TornWrite,
    Fault::Rot,
    Fault::Wipe,
];

/// Faults come in rounds. A round has a few, and ends with all of them mended.
pub struct Faults {
    rng: Rng,
    /// The kinds that this seed has chosen. There are none while random faults are off.
    kinds: Vec<Fault>,
    due: Time,
    left_in_round: u32,
    /// The replicas whose disks may fail them.
    failing: BTreeSet<Host>,
    /// The one replica whose disk may lose what it has synced, so that a majority always keeps that.
    doomed: Option<Host>,
    calm: Noise,
}

impl Faults {
    pub fn new(rng: Rng) -> Self {
        let (kinds, failing, calm) = Default::default();
        Self { rng, kinds, due: Time::NEVER, left_in_round: 0, failing, doomed: None, calm }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }
}

impl<M: Machine> Cluster<M> {
    /// A span around the time that it takes to replace a leader, or to drop a member.
    fn random_span(&mut self) -> Duration {
        let longest = self.world.workload.plan.failure_timeout * self.faults.rng.pick(&[1, 8, 8, 32, 128]) / 64;
        self.faults.rng.span(longest)
    }

    pub(super) fn begin_faults(&mut self) {
        let (faults, noise) = (&mut self.faults, &mut self.world.network().noise);
        if faults.due != Time::NEVER {
            return;
        }
        let rng = &mut faults.rng;
        while faults.kinds.len() < 3 {
            faults.kinds = FAULTS.into_iter().filter(|_| rng.bool()).collect();
        }
        faults.calm = *noise;
        noise.latency = Duration::from_micros(rng.pick(&[20, 200, 1000]));
        noise.jitter = noise.latency * rng.pick(&[0, 0, 1, 3]);
        noise.loss = rng.pick(&[0.0, 0.0, 0.01, 0.05, 0.1]);
        noise.duplication = rng.pick(&[0.0, 0.0, 0.05]);
        noise.straggling = rng.pick(&[0.0, 0.0, 0.01]);
        faults.due = self.world.now();
    }

    pub(super) fn end_faults(&mut self) {
        if std::mem::replace(&mut self.faults.due, Time::NEVER) != Time::NEVER {
            self.mend();
            self.faults.kinds.clear();
            self.world.network().noise = self.faults.calm;
        }
    }

    fn mend(&mut self) {
        self.world.heal();
        for host in self.replicas() {
            self.disk(host).files.heal();
        }
        // A disk that has failed may not have told its replica yet.
        for host in std::mem::take(&mut self.faults.failing) {
            self.kill(host);
        }
        self.start_all();
    }

    /// Whether a fault explains why the replica on `host` has stopped.
    pub(super) fn excuse_stop(&mut self, host: Host) -> bool {
        let (is_failing, failure) = (self.faults.failing.contains(&host), &mut self.world.workload.failure);
        failure.take_if(|failure| is_failing && matches!(failure, Failure::Halted(Halt::Save { .. })));
        is_failing
    }

    pub(super) fn run_fault(&mut self) {
        let mut span = self.random_span();
        if self.faults.left_in_round == 0 {
            self.mend();
            self.faults.left_in_round = self.faults.rng.u32(1..=3);
            span += self.random_span();
        } else {
            self.faults.left_in_round -= 1;
            let leads = |&host: &Host| self.replica(host).is_some_and(|replica| replica.driver.runner.leads());
            let (leader, replicas, rng) = (self.replicas().find(leads), self.replicas(), &mut self.faults.rng);
            let host = leader.filter(|_| rng.bool()).unwrap_or(rng.usize(replicas));
            let fault = rng.pick(&self.faults.kinds);
            trace!(1, self.world.now(), "{fault:?} strikes {host}");
            self.strike(fault, host);
        }
        self.faults.due = self.world.now() + span;
    }

    fn strike(&mut self, fault: Fault, host: Host) {
        let (span, disk, now) = (self.random_span(), self.disk(host).clone(), self.world.now());
        let rng = &mut self.faults.rng;
        match fault {
            _ if fault.may_end_process() && !self.world.workload.plan.durable => self.end_in_memory(fault, host),
            Fault::Kill => self.kill(host),
            Fault::PowerCut => self.cut_power(host),
            Fault::PowerCutOfAll => self.replicas().for_each(|host| self.cut_power(host)),
            Fault::Stop => self.stop(host),
            Fault::Pause => self.pause(host, span),
            Fault::SlowMachine => self.with_replica(host, |replica| replica.busy_until = now + span),
            Fault::Partition => {
                let side: Vec<_> = self.world.hosts().filter(|&other| other == host || rng.chance(0.3)).collect();
                self.world.network().partition(&side);
            }
            Fault::OneWay => {
                let (is_deaf, network) = (rng.bool(), self.world.network());
                let links = network.links_from(&[host]);
                network.cuts.extend(links.into_iter().map(|(from, to)| if is_deaf { (to, from) } else { (from, to) }));
            }
            Fault::Snapshot => self.with_replica(host, |replica| replica.driver.request_snapshot()),
            Fault::StalledDisk => disk.stall_until(now + span),
            Fault::FailedSync | Fault::FullDisk | Fault::TornWrite => {
                match fault {
                    Fault::FailedSync => disk.files.fail_sync_after(rng.u64(..8)),
                    Fault::FullDisk => disk.files.fill_after(rng.u64(..4096)),
                    _ => disk.files.crash_after(Crash::PowerCut, rng.u64(..16)),
                }
                self.faults.failing.insert(host);
            }
            Fault::Rot | Fault::Wipe => self.damage(fault, host),
        }
    }

    /// Has the replica on `host` hand over and leave.
    pub(super) fn stop(&mut self, host: Host) {
        let Some(shared) = self.replica(host).map(|replica| replica.driver.member.shared().clone()) else { return };
        self.world.with(host, |process| process.engine.leave(&shared));
    }

    /// The replica that may lose its journal, if one may. It is `host`, unless another has been chosen before.
    fn doom(&mut self, host: Host) -> Option<Host> {
        let is_founded = self.world.workload.auditor.as_ref().is_some_and(|auditor| auditor.applied() > 0);
        (self.replicas().len() >= 3 && is_founded).then(|| *self.faults.doomed.get_or_insert(host))
    }

    /// A journal in memory ends with its process.
    fn end_in_memory(&mut self, fault: Fault, host: Host) {
        let Some(host) = self.doom(host) else { return };
        match fault {
            Fault::Stop => self.stop(host),
            Fault::Kill => self.kill(host),
            _ => self.cut_power(host),
        }
    }

    fn damage(&mut self, fault: Fault, host: Host) {
        let Some(host) = self.doom(host) else { return };
        match fault {
            Fault::Wipe => self.wipe(host),
            _ => {
                self.disk(host).files.rot();
                self.faults.failing.insert(host);
            }
        }
    }
}
