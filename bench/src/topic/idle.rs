//! What many idle topics cost a process, and how soon they deliver when they wake.

use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use serde::{Deserialize, Serialize};
use vcast::{Builder, Config, Event, Events, Start, Topic, TransportKind};

use super::Table;
use crate::control::Parent;
use crate::members::{Members, PATIENCE};
use crate::options::{NetworkName, parse_seconds};
use crate::plot::{Axis, Plot, Scale};
use crate::{clock, control};

#[derive(Args)]
pub struct Options {
    /// How many topics each process subscribes to
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "300,1000", value_parser = value_parser!(u16).range(1..=5000))]
    topics: Vec<u16>,
    /// How many processes
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(2..=127))]
    processes: u8,
    /// How long to wait after the last message
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = parse_seconds)]
    settle: Duration,
    /// How long to measure then
    #[arg(long, default_value = "15", value_parser = parse_seconds)]
    seconds: Duration,
}

/// The first line of a process's input, answered with `null`. The second is `null`, and is answered with a [`Report`].
#[derive(Serialize, Deserialize)]
struct Assignment {
    index: usize,
    processes: usize,
    topics: usize,
    settle: Duration,
    length: Duration,
}

#[derive(Serialize, Deserialize)]
struct Report {
    sent_per_s: f64,
    received_per_s: f64,
    core_percent: f64,
}

pub fn measure(options: &Options, plot: Option<&Path>) -> Result<Table> {
    let row = |&topics: &u16| {
        let (processes, settle, length) = (options.processes.into(), options.settle, options.seconds);
        let network = NetworkName::Offload.build(processes, TransportKind::Auto)?;
        let mut members = Members::on_hosts("idle-topic-member", &network, processes)?;
        members.assign(|index| Assignment { index, processes, topics: topics.into(), settle, length })?;
        members.tell(&())?;
        let reports: Vec<Report> = members.hear("idling", settle + length + PATIENCE)?;
        let start = clock::now();
        members.tell(&())?;
        members.hear::<()>("delivering", PATIENCE)?;
        let waking = clock::now() - start;
        let most = |field: fn(&Report) -> f64| reports.iter().map(field).fold(0.0, f64::max);
        Ok([
            topics.into(),
            most(|report| report.sent_per_s),
            most(|report| report.received_per_s),
            most(|report| report.core_percent),
            1000.0 * waking.as_secs_f64(),
        ])
    };
    let columns = [("topics", 0), ("sent_per_s", 0), ("received_per_s", 0), ("core_percent", 2), ("waking_ms", 0)];
    let table = Table::new(columns, options.topics.iter().map(row).collect::<Result<_>>()?);
    let x = Axis { label: "topics", scale: Scale::Linear };
    let y = Axis { label: "datagrams a second", scale: Scale::Linear };
    let series = [("sent_per_s", "sent"), ("received_per_s", "received")];
    table.with_lines(&series, Plot { title: "The busiest process, while its topics are idle", x, y }, plot)
}

/// One process of the experiment.
pub fn serve() -> Result<()> {
    let parent = Parent::connect();
    let assignment: Assignment = parent.read()?;
    let (directory, mut config) = (tempfile::tempdir()?, Config::default());
    let key_file = directory.path().join("key");
    // The key is no secret: the test hosts lead nowhere, and it is there only for the cost of sealing.
    std::fs::write(&key_file, "5a".repeat(32))?;
    (config.interface, config.key_file) = (Some(vcast_testnet::INTERFACE.to_owned()), Some(key_file));
    let (node, mut events) = Builder::from(config).spawn()?;
    let subscribe = |number| node.subscribe(&format!("idle-{number}"), Start::Live);
    let mut topics = (0..assignment.topics).map(subscribe).collect::<Result<Vec<_>, _>>()?;
    control::write(io::stdout(), &())?;

    parent.read::<()>()?;
    exchange(&assignment, &mut topics, &mut events)?;
    thread::sleep(assignment.settle);
    let totals = |topics: &[Topic]| {
        let counters = topics.iter().map(Topic::counters);
        let (sent, received) =
            counters.fold((0, 0), |sum, each| (sum.0 + each.datagrams_sent, sum.1 + each.datagrams_received));
        [sent as f64, received as f64, 100.0 * clock::cpu_used().as_secs_f64()]
    };
    let before = totals(&topics);
    thread::sleep(assignment.length);
    let after = totals(&topics);
    let [sent_per_s, received_per_s, core_percent] =
        std::array::from_fn(|index| (after[index] - before[index]) / assignment.length.as_secs_f64());
    control::write(io::stdout(), &Report { sent_per_s, received_per_s, core_percent })?;

    parent.read::<()>()?;
    exchange(&assignment, &mut topics, &mut events)?;
    control::write(io::stdout(), &())?;
    // The others may still need repairs from this process.
    parent.read::<()>().ok();
    Ok(())
}

/// Publishes a message to this process's share of the topics, and waits for one from every topic.
fn exchange(assignment: &Assignment, topics: &mut [Topic], events: &mut Events) -> Result<()> {
    for topic in topics.iter_mut().skip(assignment.index).step_by(assignment.processes) {
        topic.send(b"awake")?;
    }
    let mut delivered = 0;
    while delivered < topics.len() {
        match events.recv_timeout(PATIENCE)?.context("a topic did not deliver")? {
            Event::Message(_) => delivered += 1,
            Event::Gap(gap) => bail!("{gap}"),
            _ => {}
        }
    }
    Ok(())
}
