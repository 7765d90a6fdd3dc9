//! `service`: clients on hosts of their own send commands to three replicas, and check every reply.

mod caller;
mod calls;
mod clients;
mod cluster;
mod ledger;
mod lines;
mod machine;
pub mod member;
mod options;
mod replicas;
mod summary;

use std::time::Duration;

use anyhow::{Result, ensure};

pub use options::Options;
pub use summary::Summary;

use crate::clock;
use crate::members::PATIENCE;
use cluster::Cluster;
use lines::HostReport;
use summary::Usage;

const REPLICAS: usize = 3;
const GROUP: &str = "bench";
/// Time for every client to hear when to start.
const NOTICE: Duration = Duration::from_millis(50);
/// How long after the warm-up the `--event` starts.
const BEFORE_EVENT: Duration = Duration::from_millis(200);

pub fn measure(options: &Options) -> Result<Summary> {
    options.check()?;
    let mut cluster = Cluster::start(options)?;
    let start = clock::wall() + NOTICE;
    cluster.clients.tell(&start)?;
    let warm = clock::from_wall(start) + options.warm_up();
    let end = warm + options.duration();

    clock::sleep_until(warm);
    let cpu_before = cluster.cpu_used();
    let mut event_s = None;
    if let Some(event) = options.event {
        clock::sleep_until(warm + BEFORE_EVENT);
        cluster.disturb(event)?;
        let over = clock::now();
        ensure!(over < end, "the event ended {:.1?} after the measurement; raise --seconds", over - end);
        event_s = Some((over - warm - BEFORE_EVENT).as_secs_f64());
    }
    clock::sleep_until(end);
    let share = |(before, after): (Option<(u32, Duration)>, Option<_>)| {
        let ((process, before), (same_process, after)): (_, (u32, Duration)) = before.zip(after)?;
        (process == same_process).then(|| 100.0 * (after - before).div_duration_f64(options.duration()))
    };
    let cpu_percent = cpu_before.into_iter().zip(cluster.cpu_used()).map(share).collect();

    let hosts: Vec<HostReport> = cluster.clients.hear("waiting for replies", PATIENCE)?;
    let states = cluster.final_states(summary::commands(options, &hosts))?;
    let usage = Usage { rss_bytes: cluster.peak_rss()?, disk_bytes: cluster.disk_used()?, cpu_percent, event_s };
    Summary::new(options, &hosts, &states, usage)
}
