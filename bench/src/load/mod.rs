//! The paced, verified load that the members of every benchmark run.
//!
//! A [`Schedule`] says when messages are due, a [`Source`] writes and checks them, and a [`Worker`] takes turns of
//! sending and receiving. A benchmark implements [`Worker`], and adds only what it alone sends or measures.

pub mod payload;
mod schedule;
mod source;

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use vcast::{Config, Founders, Journaled};

pub use schedule::Schedule;
pub use source::Source;

use crate::clock;

/// How long a group may take to form.
pub const FOUNDING: Duration = Duration::from_secs(20);

/// A member's application.
pub trait Worker {
    /// Sends some of what is due at `now` without waiting, and returns how long the member may then wait to receive.
    fn send(&mut self, now: Duration) -> Result<Duration>;

    /// Checks a bounded amount of what has arrived. If nothing has, waits up to `timeout`.
    fn receive(&mut self, timeout: Duration) -> Result<()>;

    /// Sends and receives in turns, and returns the time at which it stopped.
    fn work_until(&mut self, deadline: Duration) -> Result<Duration> {
        loop {
            let now = clock::now();
            if now >= deadline {
                return Ok(now);
            }
            let timeout = self.send(now)?;
            self.receive(timeout.min(deadline - now))?;
        }
    }

    fn receive_until(&mut self, deadline: Duration) -> Result<()> {
        while let Some(left) = deadline.checked_sub(clock::now()) {
            self.receive(left)?;
        }
        Ok(())
    }

    /// Receives until `formed` holds, for at most `timeout`.
    fn await_views(&mut self, timeout: Duration, formed: impl Fn(&Self) -> bool) -> Result<()> {
        let deadline = clock::now() + timeout;
        while !formed(self) {
            self.receive(deadline.checked_sub(clock::now()).context("the group did not form")?)?;
        }
        Ok(())
    }

    /// Waits for the start of the schedule and works through its warm-up. Returns the time at which that ended.
    fn warm_up(&mut self, schedule: Schedule) -> Result<Duration> {
        self.receive_until(schedule.start)?;
        self.work_until(schedule.warm)
    }

    /// Sends nothing for `settle`, and returns the share of a core that the process then uses over `length`.
    fn idle_cpu(&mut self, settle: Duration, length: Duration) -> Result<f64> {
        self.receive_until(clock::now() + settle)?;
        let (began, used) = (clock::now(), clock::cpu_used());
        self.receive_until(began + length)?;
        Ok((clock::cpu_used() - used).div_duration_f64(clock::now() - began))
    }
}

/// A plain group's views are sorted by name, so these names make its founders' ranks their indices.
pub fn member_name(index: usize) -> String {
    format!("member-{index:03}")
}

/// The inverse of [`member_name`].
pub fn member_index(name: &str) -> Option<usize> {
    name.strip_prefix("member-")?.parse().ok()
}

/// A journaled group of `founders`, on disk if there is a `directory`.
pub fn journaled(founders: usize, directory: Option<&Path>) -> Journaled {
    match directory {
        Some(directory) => Founders(founders).journal(directory),
        None => Founders(founders).journal_in_memory(),
    }
}

/// The configuration of an unsealed node on a test host.
pub fn config(index: usize) -> Config {
    let mut config = Config::default();
    config.name = Some(member_name(index));
    config.interface = Some(vcast_testnet::INTERFACE.to_owned());
    config.insecure = true;
    config
}

/// Applies the values of `--set`.
pub fn apply_settings(config: &mut Config, settings: &[String]) -> Result<()> {
    for setting in settings {
        let (key, value) = setting.split_once('=').context("--set takes KEY=VALUE")?;
        config.set(key, value)?;
    }
    Ok(())
}

/// The peak memory of a process, given as its id or `self`. Unlike `getrusage`, this does not count its parent's.
pub fn peak_rss(process: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let kibibytes = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kibibytes.with_context(|| format!("/proc/{process}/status has no VmHWM"))?.parse::<u64>()? << 10)
}
