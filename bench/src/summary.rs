//! The members' reports, checked against each other and reduced to one result.

use std::fmt;

use anyhow::Result;
use bytesize::ByteSize;
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use vcast_transport::TransportKind;

use crate::control::{Report, Traffic};
use crate::options::{JournalKind, RunOptions, SystemName, Topology};
use crate::probe::Probe;

/// An empty histogram of nanoseconds, good to three digits.
pub fn histogram() -> Histogram<u64> {
    const HOUR: u64 = 3_600_000_000_000;
    Histogram::new_with_max(HOUR, 3).expect("the bounds are valid")
}

/// Each value of a histogram, and how often it was seen.
pub fn recorded(histogram: &Histogram<u64>) -> Vec<(u64, u64)> {
    histogram.iter_recorded().map(|value| (value.value_iterated_to(), value.count_at_value())).collect()
}

/// Latency, where it was measured.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub p999_us: Option<f64>,
}

impl Percentiles {
    /// `seen` has nanoseconds, and how often each was seen.
    pub fn of<'a>(seen: impl Iterator<Item = &'a (u64, u64)>) -> Result<Self> {
        let mut latencies = histogram();
        for &(nanos, count) in seen {
            latencies.record_n(nanos, count)?;
        }
        let micros = |quantile| (!latencies.is_empty()).then(|| latencies.value_at_quantile(quantile) as f64 / 1e3);
        Ok(Self { p50_us: micros(0.5), p99_us: micros(0.99), p999_us: micros(0.999) })
    }
}

/// Writes a line for each figure that has a value. A figure is a name, a value, its decimal places and its unit.
pub fn write_figures(f: &mut fmt::Formatter<'_>, figures: &[(&str, Option<f64>, usize, &str)]) -> fmt::Result {
    for &(name, value, digits, unit) in figures {
        if let Some(value) = value {
            writeln!(f, "{name:<11} {value:.digits$} {unit}")?;
        }
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    system: SystemName,
    /// The network of the test hosts, or none on the user's own machines.
    network: Option<Topology>,
    journal: Option<JournalKind>,
    #[serde(with = "vcast_transport::kind_by_name")]
    transport: TransportKind,
    members: usize,
    senders: usize,
    pub size: usize,
    pub msgs_per_s: f64,
    pub bytes_per_s: f64,
    /// Under `--tcp`: that flow's payload, and the system's share of the two payloads.
    tcp_bytes_per_s: Option<f64>,
    share_percent: Option<f64>,
    #[serde(flatten)]
    pub latency: Percentiles,
    pub rss_bytes: u64,
    /// The largest journal at the end, and the bytes of all messages that were sent.
    disk_bytes: Option<u64>,
    #[serde(default)]
    payload_bytes: f64,
    #[serde(flatten)]
    probe: Option<Probe>,
    pub idle_cpu_percent: Option<f64>,
    idle_total_percent: Option<f64>,
    /// This and the next two are shares of all bytes sent.
    pub ordering_percent: Option<f64>,
    pub repair_percent: Option<f64>,
    /// All but messages' frames and repairs. Unknown under unicast, where a frame leaves several times.
    pub control_percent: Option<f64>,
    /// The share of the deliveries due that never happened. Only raw may lose any.
    lost_percent: f64,
    unsent: u64,
    pub verified: bool,
    pub faults: Vec<String>,
}

impl Summary {
    pub fn new(options: &RunOptions, sent: &[u64], reports: &[Report]) -> Result<Self> {
        let bytes = |part: fn(Traffic) -> u64| reports.iter().map(|r| r.traffic.map(part)).sum::<Option<u64>>();
        let share = |part| Some(percent(bytes(part)?, bytes(|traffic| traffic.all)?));
        let due = sent.iter().sum::<u64>() * reports.len() as u64;
        let delivered = reports.iter().flat_map(|report| &report.delivered).sum();
        let msgs_per_s = reports.iter().map(|report| report.msgs_per_s).fold(f64::MAX, f64::min);
        let faults = faults(options, sent, reports);
        Ok(Self {
            system: options.system,
            network: options.machines.is_empty().then_some(options.network),
            journal: options.journal,
            transport: options.transport,
            members: options.members(),
            senders: options.senders(),
            size: options.size,
            msgs_per_s: msgs_per_s.round(),
            bytes_per_s: (msgs_per_s * options.sizes().mean()).round(),
            tcp_bytes_per_s: None,
            share_percent: None,
            latency: Percentiles::of(reports.iter().flat_map(|report| &report.latencies))?,
            probe: None,
            disk_bytes: None,
            payload_bytes: (sent.iter().sum::<u64>() as f64 * options.sizes().mean()).round(),
            rss_bytes: reports.iter().map(|report| report.rss_bytes).max().unwrap_or(0),
            idle_total_percent: reports.iter().map(|report| Some(100.0 * report.idle_cpu?)).sum(),
            idle_cpu_percent: reports.iter().filter_map(|r| r.idle_cpu).reduce(f64::max).map(|cpu| cpu * 100.0),
            ordering_percent: share(|traffic| traffic.ordering),
            repair_percent: share(|traffic| traffic.repair),
            control_percent: share(|t| t.all.saturating_sub(t.frames + t.repair)).filter(|_| !options.unicast),
            lost_percent: percent(due.saturating_sub(delivered), due),
            unsent: reports.iter().map(|report| report.unsent).sum(),
            verified: faults.is_empty(),
            faults,
        })
    }

    /// Adds the rate of a TCP flow that shared the link.
    pub fn add_tcp(&mut self, bytes_per_s: f64) {
        self.tcp_bytes_per_s = Some(bytes_per_s.round());
        self.share_percent = Some(percent(self.bytes_per_s as u64, (self.bytes_per_s + bytes_per_s) as u64));
    }

    pub fn add_disk(&mut self, bytes: u64, probe: Option<Probe>) {
        self.probe = probe;
        self.disk_bytes = Some(bytes);
    }

    /// Whether this run is the better: in latency where that was measured, and otherwise in throughput.
    pub fn beats(&self, other: &Self) -> bool {
        match self.latency.p50_us.zip(other.latency.p50_us) {
            Some((own, others)) => own < others,
            None => self.msgs_per_s > other.msgs_per_s,
        }
    }
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// Where the members fell short of what the system promises.
fn faults(options: &RunOptions, sent: &[u64], reports: &[Report]) -> Vec<String> {
    let reliable = options.system != SystemName::Raw;
    let ordered = options.ordered();
    let mut faults = Vec::new();
    for (index, report) in reports.iter().enumerate() {
        let delivered = &report.delivered;
        let plausible = |(&got, &sent): (&u64, &u64)| got == sent || !reliable && (1..sent).contains(&got);
        if report.corrupt > 0 {
            faults.push(format!("member {index} got {} corrupt or misplaced messages", report.corrupt));
        }
        if delivered.len() != sent.len()
            || !delivered.iter().zip(sent).all(plausible)
            || delivered.iter().all(|&got| got == 0)
        {
            faults.push(format!("member {index} delivered {delivered:?} of {sent:?}"));
        } else if ordered && report.order_hash != reports[0].order_hash {
            faults.push(format!("members 0 and {index} delivered in different orders"));
        }
    }
    faults
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { system, network, transport, members, senders, size, .. } = self;
        let network = network.map_or("your machines".into(), |network| format!("{network:?}").to_lowercase());
        let transport = if system.is_peer() { String::new() } else { format!(", transport {transport}") };
        writeln!(f, "{system} on {network}{transport}: {senders} of {members} members sending {size} B")?;
        let figures = [
            ("throughput", Some(self.msgs_per_s), 0, "messages/s"),
            ("payload", Some(self.bytes_per_s / 1e6), 1, "MB/s"),
            ("TCP", self.tcp_bytes_per_s.map(|rate| rate / 1e6), 1, "MB/s"),
            ("share", self.share_percent, 1, "% of both payloads"),
            ("p50", self.latency.p50_us, 1, "µs"),
            ("p99", self.latency.p99_us, 1, "µs"),
            ("p99.9", self.latency.p999_us, 1, "µs"),
            ("disk", self.disk_bytes.map(|bytes| bytes as f64 / self.payload_bytes), 3, "times the payload"),
            ("raw sync", self.probe.map(|probe| probe.sync_us), 1, "µs"),
            ("raw disk", self.probe.map(|probe| probe.disk_ceiling_bytes_per_s / 1e6), 1, "MB/s for each member"),
            ("idle", self.idle_cpu_percent, 2, "% of a core"),
            ("all idle", self.idle_total_percent, 2, "% of a core"),
            ("ordering", self.ordering_percent, 3, "% of bytes"),
            ("repair", self.repair_percent, 3, "% of bytes"),
            ("control", self.control_percent, 3, "% of bytes"),
            ("lost", Some(self.lost_percent).filter(|&lost| lost > 0.0), 3, "% of deliveries"),
            ("unsent", Some(self.unsent as f64).filter(|&n| n > 0.0), 0, "messages: the rate is out of reach"),
        ];
        write_figures(f, &figures)?;
        writeln!(f, "{:<11} {}", "memory", ByteSize(self.rss_bytes))?;
        writeln!(f, "{:<11} {}", "verified", if self.verified { "yes" } else { "NO" })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn verifies(flags: &str, spoil: fn(&mut Report)) -> bool {
        let options = RunOptions::parse_from(["run"].into_iter().chain(flags.split_whitespace()));
        let mut reports = vec![Report { delivered: vec![5, 7], ..Report::default() }; 2];
        spoil(&mut reports[1]);
        Summary::new(&options, &[5, 7], &reports).unwrap().verified
    }

    #[test]
    fn each_system_is_held_to_its_promises() {
        assert!(verifies("", |_| {}));
        assert!(!verifies("", |report| report.order_hash = 1));
        assert!(verifies("--order causal", |report| report.order_hash = 1));
        assert!(verifies("--system aeron", |report| report.order_hash = 1));
        assert!(!verifies("--system corosync --order fifo", |report| report.order_hash = 1));
        assert!(!verifies("--system aeron", |report| report.delivered[0] = 4));
        assert!(!verifies("", |report| report.delivered.truncate(1)));
        assert!(!verifies("", |report| report.delivered[0] = 4));
        assert!(verifies("--system raw", |report| report.delivered[0] = 4));
        assert!(!verifies("--system raw", |report| report.delivered[0] = 0));
        assert!(!verifies("--system raw", |report| report.delivered[0] = 6));
        assert!(!verifies("--system raw", |report| report.corrupt = 1));
    }
}
