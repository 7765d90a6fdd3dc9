//! Clients call a ledger while a seed chooses faults.

use std::time::Duration;

use fastrand::Rng;
use vcast_journal::record::encode;

use super::ledger::{Append, Ledger};
use super::plan::Plan;
use super::workload::Setup;
use super::{Client, Cluster};
use crate::protocol::app::RequestKind;
use crate::protocol::replica::Limits;
use crate::sim::engine::Tuning;
use crate::sim::{Draw, TICK, rng_for};

/// How many times the clients act in one run.
const ACTS: usize = 150;

fn plan(rng: &mut Rng) -> Plan {
    let defaults = Plan::new(rng.pick(&[1, 2, 3, 3, 3, 3, 3, 4, 5, 5]));
    Plan {
        ring_size: rng.pick(&[4, 4, 16, 64]) << 10,
        session_timeout: defaults.failure_timeout * rng.pick(&[1, 2, 14]),
        snapshot_every: rng.pick(&[4 << 10, 16 << 10, u64::MAX]),
        save_time: TICK * rng.pick(&[0, 5, 200]),
        has_quick_saves: rng.bool(),
        limits: Limits {
            backlog: rng.pick(&[1 << 10, 64 << 20]),
            total_backlog: rng.pick(&[2 << 10, 1 << 30, 1 << 30]),
            ..Limits::default()
        },
        tuning: Tuning { lag: TICK / rng.pick(&[200, 20, 2]), interleaved: rng.bool(), ..Tuning::default() },
        durable: rng.chance(0.75),
        ..defaults
    }
}

fn send_commands(cluster: &mut Cluster<Ledger>, client: Client, rng: &mut Rng, next_value: &mut u64) {
    let longest = cluster.world.workload.plan.ring_size / 2 - 64;
    for _ in 0..rng.pick(&[1, 1, 3, 12]) {
        *next_value += 1;
        let command = Append {
            value: *next_value,
            reminder: rng.chance(0.1).then(|| Duration::from_micros(rng.u64(1..500_000))),
            dismisses: rng.chance(0.003),
            padding: vec![0; if rng.chance(0.05) { rng.usize(..longest.min(6000)) } else { 0 }],
        };
        cluster.send(client, &encode(&command));
    }
}

/// Returns the ledger as it ends.
pub fn run(seed: u64) -> Result<Ledger, String> {
    let rng = &mut rng_for(seed);
    let plan = plan(rng);
    trace!(1, crate::protocol::time::Time(0), "{plan:?}");
    let mut cluster = Cluster::with_plan(plan, rng.fork(), Ledger::default);
    for setup in &mut cluster.world.setups {
        if let Setup::Replica { skew, disk, .. } = setup {
            disk.set_sync_time(TICK * rng.pick(&[1, 10, 50]) / 10);
            *skew = rng.span(TICK * 300);
        }
    }
    let mut clients: Vec<_> = (0..rng.usize(1..=4)).map(|_| cluster.client()).collect();
    let (gap, mut next_value) = (TICK * rng.pick(&[10, 30, 60]), 0);
    cluster.random_faults();
    for _ in 0..ACTS {
        let client = rng.choice(&mut clients).unwrap();
        if !cluster.is_live(*client) {
            *client = cluster.client();
        }
        match rng.u32(..100) {
            0 => cluster.kill_client(*client),
            1 => {
                cluster.begin_close(*client);
                *client = cluster.client();
            }
            2..=3 => cluster.with_client(*client, |client| client.is_reading ^= true),
            4..=6 => _ = cluster.request(*client, RequestKind::Subscription, &[]),
            7..=45 => _ = cluster.send_query(*client, &[]),
            _ => send_commands(&mut cluster, *client, rng, &mut next_value),
        }
        cluster.advance(rng.span(gap))?;
    }
    cluster.judge()?;
    Ok(cluster.running().next().map(|replica| replica.machine.clone()).unwrap_or_default())
}
