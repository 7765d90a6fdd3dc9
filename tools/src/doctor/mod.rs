//! `vcast doctor`: checks this host, and the path to another.

mod disk;
mod exchange;
mod host;
mod path;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::finding::{Finding, Level};
use crate::json;
use crate::options::NodeOptions;
use crate::text::{record_output, say};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vcast doctor --config vcast.toml --journal /var/lib/orders
  host1$ vcast doctor --interface eth0 --key-file cluster.key --with host2
  host2$ vcast doctor --interface eth0 --key-file cluster.key --with host1")]
pub struct Options {
    /// Also check the path to this host, where a second doctor must name this one
    #[arg(long, value_name = "HOST[:PORT]")]
    with: Option<String>,
    /// How long to wait for the second doctor
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// Also check this directory for a journal, and time its disk's syncs
    #[arg(long, value_name = "DIR")]
    journal: Option<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeOptions,
}

/// Prints findings as they come, because the path takes a while.
struct Report {
    json: bool,
    failed: bool,
}

impl Report {
    fn add(&mut self, finding: Finding) {
        self.failed |= finding.level == Level::Fail;
        if self.json {
            return record_output(json::print(&finding));
        }
        say(format_args!("{:5}{:15}{}", finding.level, finding.topic, finding.text));
        if let Some(fix) = &finding.fix {
            say(format_args!("{:20}fix: {fix}", ""));
        }
    }

    /// Reports a failure of the library, and passes anything else on.
    fn require<T>(&mut self, topic: &'static str, outcome: Result<T, impl ToString>) -> Option<T> {
        outcome.map_err(|error| self.add(Finding::from_message(Level::Fail, topic, error))).ok()
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut report = Report { json: options.json, failed: false };
    if let Some(config) = report.require("config", options.node.config())
        && let Some(mut host) = host::check(config, &mut report)
        && let Some(other) = &options.with
    {
        path::check(&mut host, other, options.wait, &mut report)?;
    }
    if let Some(directory) = &options.journal {
        disk::check(directory, &mut report);
    }
    ensure!(!report.failed, "vcast cannot work until the findings that failed are fixed");
    Ok(())
}
