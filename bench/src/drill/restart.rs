//! `restart`: fills three journals, replays them, kills every member, and times the return of a majority.

use std::path::Path;
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;
use vcast::{Batch, Event, JournalReader, Listen};

use super::cluster::{Cluster, Keeping};
use super::history::{History, Outcome, ViewDigest, disagreements};
use super::{FOUNDERS, JOINER, Lineup, Role, Workload};
use crate::clock;
use crate::disk::{Disk, DiskOptions};
use crate::members::PATIENCE;
use crate::summary::write_figures;

const POLL: Duration = Duration::from_millis(20);

#[derive(Args)]
pub struct Options {
    /// How many bytes of messages each journal is to hold, up to 6GiB
    #[arg(long, value_name = "SIZE", default_value = "0.5GiB")]
    history: ByteSize,
    #[command(flatten)]
    load: Workload,
    #[command(flatten)]
    disk: DiskOptions,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    load: Workload,
    messages: u64,
    payload_bytes: u64,
    /// The largest journal.
    disk_bytes: u64,
    /// Messages a second: as they were committed, to a late listener, and from the files.
    live_per_s: f64,
    listener_per_s: f64,
    offline_per_s: f64,
    /// From the start of a majority's processes until each has delivered a new message.
    restart_ms: f64,
    /// The largest member's peak while the journals were filled, and the listener's.
    rss_bytes: u64,
    listener_rss_bytes: u64,
    verified: bool,
    pub faults: Vec<String>,
}

pub fn measure(options: &Options) -> Result<Summary> {
    ensure!(options.history <= ByteSize::gib(6), "the most --history is 6GiB");
    let (load, founders) = (&options.load, Vec::from_iter(0..FOUNDERS));
    let mut cluster = Cluster::found(load, Keeping::JournalOn(Disk::create(&options.disk, false)?), Lineup::default())?;
    let live_per_s = fill(&mut cluster, options.history.as_u64() / load.size as u64)?;
    let mut outcomes = cluster.finish(&founders)?;
    let messages: u64 = outcomes[0].views.iter().map(|view| view.messages).sum();
    let rss_bytes = outcomes.iter().map(|outcome| outcome.rss_bytes).max().unwrap_or(0);
    let from = cluster.end_interval(&[0])?[0].next_index.context("the journal has no entries")?;

    let began = clock::now();
    cluster.join_as(JOINER, Role::Listener)?;
    let listener: Outcome = cluster.member(JOINER).hear("replaying", 10 * PATIENCE)?;
    let listener_per_s = messages as f64 / (clock::now() - began).as_secs_f64();
    let listener_rss_bytes = listener.rss_bytes;
    let mut faults = Vec::new();
    if listener.views.len() < outcomes[0].views.len() {
        faults.push("the listener was not handed the first views".to_owned());
    }
    outcomes.push(listener);
    faults.extend(disagreements(&outcomes));

    let disk = cluster.disk().context("there is no disk")?;
    let directories: Vec<_> = founders.iter().map(|&index| disk.directory(index)).collect();
    await_commit_mark(&directories[0], from - 1)?;
    cluster.kill();
    let disk_bytes = cluster.disk().context("there is no disk")?.most_used(FOUNDERS)?;
    let began = clock::now();
    let read = replay_offline(&directories[0], load.size)?;
    let offline_per_s = messages as f64 / (clock::now() - began).as_secs_f64();
    if !read.starts_with(&outcomes[0].views) {
        faults.push(format!("member 0 delivered {:?}, but its files hold {read:?}", outcomes[0].views));
    }

    let majority = &founders[FOUNDERS / 2..];
    let began = clock::now();
    cluster.spawn()?;
    for &index in majority {
        cluster.join_as(index, Role::Resuming { directory: directories[index].clone(), from })?;
    }
    for &index in majority {
        cluster.member(index).hear::<()>("restarting", PATIENCE)?;
    }
    Ok(Summary {
        load: load.clone(),
        restart_ms: (clock::now() - began).as_micros() as f64 / 1e3,
        messages,
        payload_bytes: messages * load.size as u64,
        disk_bytes,
        live_per_s: live_per_s.round(),
        listener_per_s: listener_per_s.round(),
        offline_per_s: offline_per_s.round(),
        rss_bytes,
        listener_rss_bytes,
        verified: faults.is_empty(),
        faults,
    })
}

/// Waits until the group has committed this many messages, and returns its rate since the warm-up.
fn fill(cluster: &mut Cluster, messages: u64) -> Result<f64> {
    let warm_up = cluster.end_interval(&[0])?[0].delivered;
    let (mut delivered, mut elapsed) = (0, Duration::ZERO);
    while elapsed.is_zero() || warm_up + delivered < messages {
        thread::sleep(POLL);
        let interval = cluster.end_interval(&[0])?.remove(0);
        ensure!(interval.longest_gap < PATIENCE, "the group has stopped committing");
        delivered += interval.delivered;
        elapsed += interval.elapsed;
    }
    Ok(delivered as f64 / elapsed.as_secs_f64())
}

/// Waits until a running member's files are marked committed up to the entry `last`. An offline reader ends at that
/// mark, which an idle member writes some time after it has delivered.
fn await_commit_mark(directory: &Path, last: u64) -> Result<()> {
    let deadline = clock::now() + PATIENCE;
    while JournalReader::open(directory, Listen::From(last))?.next_event()?.is_none() {
        ensure!(clock::now() < deadline, "entry {last} was delivered, but its files do not mark it committed");
        thread::sleep(POLL);
    }
    Ok(())
}

/// Checks every byte of the messages in a journal's files.
fn replay_offline(directory: &Path, size: usize) -> Result<Vec<ViewDigest>> {
    let mut journal = JournalReader::open(directory, Listen::Messages)?;
    let mut history = History::new(size);
    while let Some(batch) = journal.next_batch()? {
        match batch {
            Batch::Messages(run) => history.take(run)?,
            Batch::Event(Event::View(view)) => history.enter(&view)?,
            Batch::Event(_) => {}
        }
    }
    Ok(history.views)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "three journals of {} messages of {} B", self.messages, self.load.size)?;
        write_figures(
            f,
            &[
                ("live", Some(self.live_per_s), 0, "messages/s"),
                ("listener", Some(self.listener_per_s), 0, "messages/s"),
                ("offline", Some(self.offline_per_s), 0, "messages/s"),
                ("restart", Some(self.restart_ms), 1, "ms"),
                ("disk", Some(self.disk_bytes as f64 / self.payload_bytes as f64), 3, "times the payload"),
            ],
        )?;
        writeln!(f, "{:<11} {}", "memory", ByteSize(self.rss_bytes))?;
        writeln!(f, "{:<11} {}", "verified", if self.verified { "yes" } else { "NO" })
    }
}
