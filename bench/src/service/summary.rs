//! The reports of clients and replicas, checked against each other and reduced to one result.

use std::fmt;

use anyhow::Result;
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::lines::{ClientReport, HostReport};
use super::machine::State;
use super::options::{Options, Requests};
use crate::load::payload;
use crate::options::{JournalKind, NetworkName, SystemName};
use crate::summary::{Percentiles, write_figures};

/// What the benchmark sees of the members from outside.
#[derive(Default, Serialize, Deserialize)]
pub struct Usage {
    /// The largest replica's peak.
    pub rss_bytes: u64,
    /// The largest journal at the end.
    pub disk_bytes: Option<u64>,
    /// The share of a core that each member used, the replicas first. None for one that was stopped.
    pub cpu_percent: Vec<Option<f64>>,
    /// How long the `--event` took.
    pub event_s: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    system: SystemName,
    journal: JournalKind,
    network: NetworkName,
    requests: Requests,
    clients: usize,
    open: u64,
    pub size: usize,
    pub per_s: f64,
    #[serde(flatten)]
    pub latency: Percentiles,
    longest_gap_ms: f64,
    #[serde(flatten)]
    pub usage: Usage,
    verified: bool,
    pub faults: Vec<String>,
}

impl Summary {
    /// `states` has the index and the final state of each replica that is left.
    pub fn new(options: &Options, hosts: &[HostReport], states: &[(usize, State)], usage: Usage) -> Result<Self> {
        let clients = by_index(options, hosts);
        let replies: u64 = clients.iter().map(|(_, client)| client.measured).sum();
        let longest_gap_ns = clients.iter().map(|(_, client)| client.longest_gap_ns).max().unwrap_or(0);
        let faults = faults(options, &clients, states);
        Ok(Self {
            system: options.system,
            journal: options.journal,
            network: options.network,
            requests: options.requests,
            clients: options.clients(),
            open: options.open,
            size: options.size,
            per_s: (replies as f64 / options.duration().as_secs_f64()).round(),
            latency: Percentiles::of(hosts.iter().flat_map(|host| &host.latencies))?,
            longest_gap_ms: (longest_gap_ns / 1000) as f64 / 1e3,
            usage,
            verified: faults.is_empty(),
            faults,
        })
    }
}

/// How many commands each replica must have applied in the end.
pub fn commands(options: &Options, hosts: &[HostReport]) -> u64 {
    match options.requests {
        Requests::Queries => 0,
        Requests::Commands | Requests::Calls => hosts.iter().flat_map(|host| &host.clients).map(|c| c.sent).sum(),
    }
}

fn by_index(options: &Options, hosts: &[HostReport]) -> Vec<(usize, ClientReport)> {
    let hosts = options.hosts_with_clients().zip(hosts);
    hosts.flat_map(|(host, report)| options.clients_on(host).zip(report.clients.iter().copied())).collect()
}

fn faults(options: &Options, clients: &[(usize, ClientReport)], states: &[(usize, State)]) -> Vec<String> {
    let mut faults = Vec::new();
    let mut expected = State { order_hash: states[0].1.order_hash, ..State::default() };
    for &(index, ClientReport { sent, answered, wrong, .. }) in clients {
        if wrong > 0 {
            faults.push(format!("client {index} got {wrong} wrong or misplaced replies"));
        }
        if answered != sent || answered == 0 {
            faults.push(format!("client {index} got {answered} replies to {sent} requests"));
        }
        if options.requests != Requests::Queries {
            expected.applied += sent;
            let seeds = (0..sent).map(|number| payload::seed(index, number));
            expected.seed_sum = seeds.fold(expected.seed_sum, u64::wrapping_add);
        }
    }
    for &(index, state) in states {
        if state != expected {
            faults.push(format!("replica {index} has {state:?}, and should have {expected:?}"));
        }
    }
    faults
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { system, journal, network, requests, clients, open, size, .. } = self;
        let title = format!("{system} on {network:?}, journal {journal:?}: {clients} × {open} open {requests:?}");
        writeln!(f, "{} of {size} B", title.to_lowercase())?;
        let busiest_replica = self.usage.cpu_percent.iter().take(super::REPLICAS).flatten().copied().reduce(f64::max);
        write_figures(
            f,
            &[
                ("throughput", Some(self.per_s), 0, "replies/s"),
                ("p50", self.latency.p50_us, 1, "µs"),
                ("p99", self.latency.p99_us, 1, "µs"),
                ("p99.9", self.latency.p999_us, 1, "µs"),
                ("longest gap", Some(self.longest_gap_ms), 1, "ms"),
                ("event", self.usage.event_s, 2, "s"),
                ("processor", busiest_replica, 1, "% of a core, at the busiest replica"),
                ("disk", self.usage.disk_bytes.map(|bytes| bytes as f64 / 1e6), 0, "MB"),
            ],
        )?;
        writeln!(f, "{:<11} {}", "memory", ByteSize(self.usage.rss_bytes))?;
        writeln!(f, "{:<11} {}", "verified", if self.verified { "yes" } else { "NO" })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// Two clients send two commands each. The second replica applies `commands`, each as a client and a number.
    fn verifies(commands: &[(usize, u64)], spoil: fn(&mut ClientReport)) -> bool {
        let state = |commands: &[(usize, u64)]| {
            let mut state = State::default();
            for &(client, number) in commands {
                state.apply(&payload::seed(client, number).to_le_bytes(), 8);
            }
            state
        };
        let mut clients = [0, 1].map(|index| (index, ClientReport { sent: 2, answered: 2, ..Default::default() }));
        spoil(&mut clients[1].1);
        let options = Options::parse_from(["service", "--clients=2"]);
        faults(&options, &clients, &[(0, state(&ALL)), (1, state(commands))]).is_empty()
    }

    const ALL: [(usize, u64); 4] = [(0, 0), (1, 0), (0, 1), (1, 1)];

    #[test]
    fn a_lost_doubled_or_reordered_command_shows_and_so_does_a_bad_reply() {
        assert!(verifies(&ALL, |_| {}));
        assert!(!verifies(&ALL[..3], |_| {}));
        assert!(!verifies(&[(0, 0), (1, 0), (0, 1), (0, 1)], |_| {}));
        assert!(!verifies(&[(1, 0), (0, 0), (0, 1), (1, 1)], |_| {}));
        assert!(!verifies(&ALL, |client| client.wrong = 1));
        assert!(!verifies(&ALL, |client| client.answered = 1));
    }
}
