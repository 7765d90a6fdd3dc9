//! One seed: a random journaled group under random faults of network, process and disk. Then all heals, every process
//! starts again, and they must agree.

use std::time::Duration;

use fastrand::Rng;
use vcast_journal::disk::Crash;
use vcast_journal::job::Start;

use super::application::Behaviour;
use super::{Journals, Ledger, Setup, TIMEOUT, World};
use crate::sim::network::Noise;
use crate::sim::{Draw, Host, Outcome, TICK};

/// What a seed may do beside the faults that every journal must survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Theme {
    /// A minority's disks are damaged and wiped.
    Damage,
    /// An operator adds and removes voters.
    Operator,
    /// The journal is in memory, and only a minority ever ends.
    Memory,
}

struct Chaos {
    world: World,
    rng: Rng,
    theme: Theme,
    /// The hosts that may lose their journals.
    fragile: Vec<Host>,
    /// Whether entries are deleted that an application may not have been handed.
    has_retention: bool,
}

pub fn run(seed: u64) -> Result<Ledger, String> {
    let mut chaos = Chaos::plan(Rng::with_seed(seed));
    for host in chaos.world.hosts() {
        chaos.start(host);
        let pause = chaos.rng.pick(&[Duration::ZERO, TICK, 4 * TICK]);
        chaos.world.run(pause)?;
    }
    let pace = TICK * chaos.rng.pick(&[1, 4, 12]);
    for _ in 0..chaos.rng.usize(5..40) {
        let pause = chaos.rng.span(pace);
        chaos.world.run(pause)?;
        chaos.strike()?;
    }
    chaos.end()?;
    Ok(chaos.world.workload.ledger)
}

impl Chaos {
    fn plan(mut rng: Rng) -> Self {
        let voters = rng.pick(&[1, 2, 3, 3, 3, 3, 4, 5, 5, 6, 7]);
        let (members, listeners) = (voters + rng.pick(&[0, 0, 1, 2]), rng.pick(&[0, 0, 1]));
        let theme = rng.pick(&[Theme::Damage, Theme::Damage, Theme::Operator, Theme::Memory]);
        let (stateful, unicast) = (rng.chance(0.4), rng.chance(0.25));
        let retain_bytes = (!stateful && theme != Theme::Memory && rng.chance(0.2)).then_some(16 << 10);
        let (padding, sync) = (rng.pick(&[0, 100, 600, 2032]), TICK / rng.pick(&[200, 50, 50, 10, 2]));
        let setups = (0..members + listeners).map(|host| {
            let mut setup = Setup::new(host, if host < members { voters } else { 0 }, rng.u64(..));
            setup.behaviour = Behaviour {
                gap: TICK * rng.pick(&[1, 4, 12]) * members as u32 / 2,
                burst: rng.pick(&[0, 3, 12]),
                padding,
                snapshot_every: rng.pick(&[20, 80]),
            };
            (setup.options.stateful, setup.options.standby) = (stateful, host >= voters);
            (setup.options.durable, setup.retain_bytes) = (theme != Theme::Memory, retain_bytes);
            setup.disk.set_sync_time(if rng.chance(0.1) { 2 * TICK } else { sync });
            (setup.tuning.interleaved, setup.tuning.bursts) = (rng.bool(), rng.pick(&[4, 256, 256]));
            setup.tuning.queue = rng.pick(&[4, 4096]);
            if unicast {
                (setup.settings.multicast, setup.seeds) = (None, voters);
            }
            setup
        });
        let mut world = World::new(Journals::default(), setups.collect(), rng.fork());
        world.network().noise = Noise {
            latency: TICK / rng.pick(&[100, 30, 10, 4]),
            jitter: rng.pick(&[Duration::ZERO, Duration::ZERO, TICK / 30, TICK / 3]),
            loss: rng.pick(&[0.0, 0.0, 0.01, 0.05, 0.1, 0.25]),
            duplication: rng.pick(&[0.0, 0.0, 0.05]),
            straggling: rng.pick(&[0.0, 0.0, 0.01, 0.05]),
            ..Noise::default()
        };
        let mut fragile: Vec<_> = (0..voters).collect();
        rng.shuffle(&mut fragile);
        fragile.truncate((voters - 1) / 2);
        fragile.extend(voters..members + listeners);
        trace!(
            1,
            world.now(),
            "{voters} voters of {members}, {listeners} listeners, {theme:?}, fragile {fragile:?}, stateful {stateful}, unicast {unicast}, retain {retain_bytes:?}, sync {sync:?}, {:?}",
            world.network().noise
        );
        Self { world, rng, theme, fragile, has_retention: retain_bytes.is_some() }
    }

    /// Starts a process on `host`, unless one runs there or its disk refuses.
    fn start(&mut self, host: Host) {
        if self.world.processes[host].is_some() {
            return;
        }
        let index = Start::Index(self.rng.u64(1..=self.world.workload.ledger.last_index().max(1)));
        let options = &mut self.world.setups[host].options;
        options.start = match (options.stateful, options.is_listener()) {
            (true, _) => Start::Snapshot,
            (false, false) if self.has_retention || self.rng.bool() => Start::Oldest,
            (false, _) if self.has_retention => Start::Index(self.world.workload.ledger.last_index().max(1)),
            (false, _) => index,
        };
        match self.world.try_start(host) {
            Ok(()) => self.world.send(host, 1000),
            Err(cause) => self.world.workload.stops.push((host, cause)),
        }
    }

    fn strike(&mut self) -> Outcome {
        let hosts = self.world.hosts();
        let leader = self.world.leader().filter(|_| self.rng.chance(0.4));
        let (host, other) = (leader.unwrap_or_else(|| self.rng.usize(hosts.clone())), self.rng.usize(hosts.clone()));
        let (now, span) = (self.world.now(), self.rng.pick(&[TICK, 4 * TICK, 2 * TIMEOUT]));
        let (span, crash) = (self.rng.span(span), self.rng.pick(&[Crash::Kill, Crash::PowerCut]));
        let (disk, is_fragile) = (self.world.setups[host].disk.clone(), self.fragile.contains(&host));
        let (may_end, may_damage) =
            (self.theme != Theme::Memory || is_fragile, self.theme == Theme::Damage && is_fragile);
        let fault = self.rng.u8(..24);
        trace!(1, now, "fault {fault} for {host} and {other}, {span:?}, {crash:?}");
        match fault {
            0 | 1 if may_end => self.world.strike(host, crash),
            2 if self.theme != Theme::Memory => {
                for host in hosts {
                    self.world.strike(host, crash);
                }
            }
            3 => disk.files.crash_after(crash, self.rng.u64(..12)),
            4 => disk.files.fail_sync_after(self.rng.u64(..6)),
            5 => disk.files.fill_after(self.rng.u64(..4000)),
            6 => disk.stall_until(now + span),
            7 => self.world.pause(host, span),
            8 => self.world.network().partition(&[host]),
            9 => self.world.network().partition(&[host, other]),
            10 => _ = self.world.network().cuts.insert((host, other)),
            11 => {
                self.world.network().ports[other].blocks_multicast =
                    self.world.setups[other].seeds > 0 || self.world.view(other).is_some()
            }
            12 => self.world.with(other, |process| process.application.reads_from = now + span),
            13 if may_end => self.world.with(host, |process| process.engine.leave(&process.application.shared)),
            14 | 15 if may_damage => _ = if fault == 14 { disk.files.rot() } else { disk.files.misdirect() },
            16 if may_damage => {
                self.world.strike(host, Crash::PowerCut);
                disk.files.wipe();
            }
            14..=16 if self.theme == Theme::Operator => {
                let (name, add) = (self.world.setups[host].settings.name.clone(), self.rng.bool());
                self.world.with(other, |process| {
                    if let Some(role) = process.engine.roster.role(&process.application.shared) {
                        role.change_voter(name, add);
                    }
                });
            }
            17 | 18 => self.world.heal(),
            _ => {
                for host in hosts {
                    if self.rng.chance(0.8) {
                        self.world.setups[host].disk.files.heal();
                        self.restart(host)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Starts `host` as an operator would, who empties a directory that is beyond repair.
    fn restart(&mut self, host: Host) -> Outcome {
        let files = self.world.setups[host].disk.files.clone();
        if self.world.processes[host].is_none() {
            files.crash(Crash::Kill);
            if self.rng.chance(0.1) {
                files.crash_after(Crash::PowerCut, self.rng.u64(..8));
            }
        }
        self.start(host);
        for (host, cause) in std::mem::take(&mut self.world.workload.stops) {
            let is_damaged = cause.contains("damaged") || cause.contains("cannot be read back");
            let is_by_fault = ["is full", "cannot be read or written", "Unconfirmed", "NotJoined"]
                .iter()
                .any(|text| cause.contains(text));
            if is_damaged && self.theme == Theme::Damage && self.fragile.contains(&host) {
                if cause.contains("move the directory away") && self.world.processes[host].is_none() {
                    self.world.setups[host].disk.files.wipe();
                }
            } else if !(is_by_fault
                || (self.has_retention && cause.starts_with("NotRetained"))
                || cause.contains("deleted while it was read"))
            {
                return Err(format!("Stop: {host} stopped with {cause}"));
            }
        }
        Ok(())
    }

    fn end(&mut self) -> Outcome {
        self.world.heal();
        let hosts: Vec<_> = self.world.hosts().collect();
        let mut agreements = 0;
        for tick in 0..1500 {
            // A lone reader seems settled whenever its queue is empty, even if its engine has more to put there.
            agreements = if self.world.agree(&hosts) { agreements + 1 } else { 0 };
            if tick >= 3 && agreements >= 2 {
                break;
            }
            for &host in &hosts {
                self.world.setups[host].disk.files.heal();
                let was_running = self.world.processes[host].is_some();
                self.restart(host)?;
                self.world.with(host, |process| {
                    // A member that has lost its snapshots waits for the leader to have one.
                    process.application.wants_snapshot = tick % 50 == 49;
                    if tick == 0 || !was_running {
                        process.application.quota = 3;
                    }
                });
            }
            self.world.run(TICK)?;
        }
        self.world.settle(&hosts)?;
        self.world.judge()
    }
}
