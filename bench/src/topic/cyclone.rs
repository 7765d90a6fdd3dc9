//! Cyclone DDS on the job of `speed`, through its own benchmark, `ddsperf`: a reliable topic that keeps all samples.
//!
//! Left to itself, Cyclone DDS chooses an interface and announces itself on it by multicast, with a TTL of 32. So it
//! runs on test hosts only, and is told their interface.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use vcast::TransportKind;
use vcast_testnet::{INTERFACE, Process};

use super::Table;
use super::speed::{Job, PLOT};
use crate::control;
use crate::members::PATIENCE;
use crate::system::peer;

const DDSPERF: &str = "cyclone/usr/bin/ddsperf";
/// A sample has a number, a key and the length of its other bytes.
const LEAST_SIZE: usize = 12;
/// The best settings found, in the form of `--set`.
const TUNING: [&str; 6] = [
    "General/MaxMessageSize=65500B",
    "General/FragmentSize=16000B",
    "Internal/Watermarks/WhcLow=500kB",
    "Internal/Watermarks/WhcHigh=1MB",
    "Internal/Watermarks/WhcHighInit=1MB",
    "Internal/Watermarks/WhcAdaptive=false",
];

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    job: Job,
    /// How a subscriber takes its samples [default: polling below 1KiB, and listener from there on]
    #[arg(long, value_parser = ["listener", "waitset", "polling"])]
    reader: Option<String>,
    /// Any setting of Cyclone DDS, such as General/MaxMessageSize=14720B
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// For how many whole seconds to measure, after one of warm-up
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=3600))]
    seconds: u16,
}

/// The directory of the peers, if Cyclone DDS is among them.
pub fn installed() -> Result<PathBuf> {
    peer::directory_with(DDSPERF)
}

pub fn measure(options: &Options, plot: Option<&Path>) -> Result<Table> {
    ensure!(options.job.sizes.iter().all(|&size| size >= LEAST_SIZE), "ddsperf needs --sizes of {LEAST_SIZE} or more");
    let row = |&size: &usize| Ok([size as f64, run(options, size)?]);
    let rows = options.job.sizes.iter().map(row).collect::<Result<_>>()?;
    Table::new([("size", 0), ("msgs_per_s", 0)], rows).with_lines(&[("msgs_per_s", "Cyclone DDS")], PLOT, plot)
}

/// Returns the messages a second at the slowest subscriber.
fn run(options: &Options, size: usize) -> Result<f64> {
    let (peers, configuration) = (installed()?, configuration(&options.set)?);
    let subscribers = usize::from(options.job.subscribers);
    let network = options.job.network.build(subscribers + 1, TransportKind::Auto)?;
    let start = |host: usize, mode: &[&str], output: Stdio| {
        let mut command = network.command(host, peers.join(DDSPERF));
        command.env("LD_LIBRARY_PATH", peers.join("cyclone/libraries")).env("CYCLONEDDS_URI", &configuration);
        // Each process waits until it has found all the others.
        command.args(["-k", "all", &format!("-Qminmatch:{subscribers}"), "-Qinitwait:20"]);
        Process::spawn(command.args(mode).stdout(output)).context("cannot start ddsperf")
    };
    let mut processes = vec![start(0, &["pub", "size", &size.to_string()], Stdio::null())?];
    let reader = options.reader.as_deref().unwrap_or(if size < 1024 { "polling" } else { "listener" });
    let mut outputs = Vec::new();
    for host in 1..=subscribers {
        let mut subscriber = start(host, &["sub", reader], Stdio::piped())?;
        outputs.push(control::lines(subscriber.stdout.take().expect("it is piped")));
        processes.push(subscriber);
    }
    let mut slowest = f64::MAX;
    for output in &outputs {
        // The first second is the warm-up.
        next_rate(output)?;
        let sum = (0..options.seconds).map(|_| next_rate(output)).sum::<Result<f64>>()?;
        slowest = slowest.min(sum / f64::from(options.seconds));
    }
    Ok(slowest)
}

/// The value of `CYCLONEDDS_URI`, which is a list of pieces of XML. A later piece overrides an earlier one.
fn configuration(settings: &[String]) -> Result<String> {
    let mut pieces = vec![
        format!(r#"<General><Interfaces><NetworkInterface name="{INTERFACE}"/></Interfaces></General>"#),
        r#"<Internal><SocketReceiveBufferSize max="4MiB"/><SocketSendBufferSize max="4MiB"/></Internal>"#.to_owned(),
    ];
    let own = ["General/MulticastTimeToLive=1", "General/EnableMulticastLoopback=false"].into_iter().chain(TUNING);
    for setting in own.chain(settings.iter().map(String::as_str)) {
        let (path, value) = setting.split_once('=').context("--set takes PATH=VALUE")?;
        pieces.push(path.rsplit('/').fold(value.to_owned(), |inner, name| format!("<{name}>{inner}</{name}>")));
    }
    Ok(pieces.join(","))
}

/// Waits for a subscriber's figures of its next second.
fn next_rate(output: &Receiver<String>) -> Result<f64> {
    loop {
        let line = output.recv_timeout(PATIENCE).context("a subscriber of ddsperf has stopped reporting")?;
        if let Some(rate) = parse_rate(&line)? {
            return Ok(rate);
        }
    }
}

/// The samples a second in a line of `ddsperf sub`, if it has a rate. Fails if any sample has been lost.
fn parse_rate(line: &str) -> Result<Option<f64>> {
    let after = |name: &str| line.split_whitespace().skip_while(|&word| word != name).nth(1);
    let (Some(lost), Some(thousands)) = (after("lost"), after("rate")) else { return Ok(None) };
    ensure!(lost == "0", "Cyclone DDS lost {lost} samples");
    Ok(Some(1000.0 * thousands.parse::<f64>().with_context(|| format!("cannot read ddsperf's `{line}`"))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_counts_only_if_nothing_was_lost() {
        let line =
            |lost| format!("[7] 2.0  size 64 total 9 lost {lost} delta 5 lost 0 rate 1.50 kS/s 0.8 Mb/s (0.1 kS/s)");
        assert_eq!(parse_rate(&line(0)).unwrap(), Some(1500.0));
        assert!(parse_rate(&line(3)).is_err());
        assert_eq!(parse_rate("[7] participant host:8: new").unwrap(), None);
    }
}
