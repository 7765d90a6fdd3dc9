//! `vcast top`: the nodes of this host, for people, scripts and Prometheus.

mod diagnosis;
mod journal;
mod metrics;
mod report;
mod screen;
mod tables;
mod trigger;

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use vcast::inspect::Directory;

use self::metrics::Exporter;
use self::report::Report;
use self::trigger::Trigger;
use crate::json;
use crate::nodes::{self, Nodes, Place};
use crate::signals::Signals;
use crate::text::{inert, note};

/// How often views are looked for under `--on-view`.
const VIEW_POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vcast top
  vcast top --once --json | jq '.nodes[].groups[].held_back_by'
  vcast top --prometheus
  vcast top --on-view 'logger \"$VCAST_GROUP lost: $VCAST_LEFT\"'")]
pub struct Options {
    /// Print one report as text, and end; the default if standard output is not a terminal
    #[arg(long, conflicts_with_all = ["prometheus", "on_view"])]
    once: bool,
    /// Print each report as one line of JSON
    #[arg(long)]
    json: bool,
    /// The time between reports, over which rates are taken
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = humantime::parse_duration)]
    interval: Duration,
    /// Serve metrics in place of the screen; a port alone is on loopback [default port: 9427]
    #[arg(long, value_name = "[ADDRESS:]PORT", num_args = 0..=1, default_missing_value = "9427", value_parser = metrics::address)]
    prometheus: Option<SocketAddr>,
    /// In place of the screen, run this with `sh -c` for each new view and each lost quorum, with VCAST_EVENT,
    /// VCAST_GROUP, VCAST_LINEAGE, VCAST_VIEW, VCAST_MEMBERS, VCAST_JOINED, VCAST_LEFT and VCAST_UNREACHABLE set
    #[arg(long, value_name = "COMMAND")]
    on_view: Option<String>,
    #[command(flatten)]
    place: Place,
}

struct Watch {
    directory: Directory,
    interval: Duration,
    last: Nodes,
    trigger: Option<Trigger>,
}

impl Watch {
    /// Waits out an interval, and reports on it.
    fn next(&mut self) -> Result<Report> {
        let start = Instant::now();
        loop {
            let left = self.interval.saturating_sub(start.elapsed());
            thread::sleep(if self.trigger.is_some() { left.min(VIEW_POLL) } else { left });
            let nodes = nodes::read(&self.directory)?;
            if let Some(trigger) = &mut self.trigger {
                trigger.update(&nodes);
            }
            if start.elapsed() >= self.interval {
                return Ok(Report::new(&std::mem::replace(&mut self.last, nodes), &self.last));
            }
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(options.interval >= Duration::from_millis(100), "--interval is too short; use 100ms or more");
    let directory = options.place.directory()?;
    let vacant = format!(
        "no node has its counters in {:?}; run `vcast top` as the nodes' user and in their container, or give --dir",
        directory.path()
    );
    let last = nodes::read(&directory)?;
    let trigger = options.on_view.as_ref().map(|script| Trigger::start(script, &last)).transpose()?;
    let mut watch = Watch { directory, interval: options.interval, last, trigger };

    let serves = options.prometheus.is_some() || options.on_view.is_some();
    if options.once || !(serves || options.json || io::stdout().is_terminal()) {
        let report = watch.next()?;
        if report.nodes.is_empty() {
            note(vacant);
        }
        return Ok(if options.json {
            json::print(&report)
        } else {
            io::stdout().write_all(tables::plain(&report).as_bytes())
        }?);
    }
    if !serves && !options.json {
        return show(watch, inert(&vacant));
    }
    let exporter = options.prometheus.map(Exporter::start).transpose()?;
    loop {
        let report = watch.next()?;
        if let Some(exporter) = &exporter {
            exporter.update(&report)?;
        }
        if options.json {
            json::print(&report)?;
        }
    }
}

fn show(mut watch: Watch, vacant: String) -> Result<()> {
    // The terminal must be restored after a signal too.
    static STOPPED: AtomicBool = AtomicBool::new(false);
    Signals::hold()?.on_first(|| STOPPED.store(true, Relaxed))?;
    let (sender, reports) = sync_channel(1);
    crate::threads::spawn(move || {
        let mut report = Ok(Report::new(&watch.last, &watch.last));
        while sender.send(report).is_ok() {
            report = watch.next();
        }
    })?;
    screen::run(&reports, vacant, &STOPPED)
}
