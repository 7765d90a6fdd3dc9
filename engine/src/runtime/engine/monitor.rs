//! Keeps a node's counters file up to date, and notices when the engine runs late.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use super::Engine;
use crate::protocol::status::totals;
use crate::protocol::time::Time;
use crate::stats::{self, Directory, NodeStatus, NodeSummary, StatsFile};

/// How often the status is written although no reader has asked. That shows what a node was doing when it hung.
const UNASKED: Duration = Duration::from_secs(2);
/// How often the file is checked for a reader's request, which takes a system call.
const POLL: Duration = Duration::from_millis(20);
/// A cycle that starts this much later than it should is a stall.
const STALL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Monitor {
    file: Option<(PathBuf, StatsFile)>,
    due: Time,
    next_poll: Time,
    /// When the next cycle should start at the latest.
    pub expected: Cell<Time>,
    stalls: u64,
    stalled: Duration,
}

impl Monitor {
    /// A node that cannot make the file runs without it.
    pub fn new() -> Self {
        let create = || -> io::Result<_> {
            let (path, file) = Directory::own()?.create()?;
            Ok((path, StatsFile::create(file)?))
        };
        let mut monitor = Self::default();
        match create() {
            Ok(file) => monitor.file = Some(file),
            Err(error) => tracing::warn!("`vcast top` will not see this node: {error}"),
        }
        monitor
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.file {
            fs::remove_file(path).ok();
        }
    }
}

impl Engine {
    /// Starts every cycle, once the clock has been read.
    #[inline]
    pub(super) fn watch(&mut self) {
        let monitor = &mut self.monitor;
        let late = self.now - monitor.expected.replace(self.now);
        if late >= STALL {
            (monitor.stalls, monitor.stalled) = (monitor.stalls + 1, monitor.stalled + late);
        }
        if self.now >= monitor.next_poll {
            monitor.next_poll = self.now + POLL;
            if monitor.file.as_ref().is_some_and(|(_, stats_file)| stats_file.take_asked() || self.now >= monitor.due) {
                self.write_status();
            }
        }
    }

    #[cold]
    fn write_status(&mut self) {
        self.monitor.due = self.now + UNASKED;
        if let Some((slot, view)) = self.monitor.file.as_ref().and_then(|(_, stats_file)| stats_file.take_force())
            && let Some(role) = self.roster.numbered(slot)
        {
            role.force(Some(view));
        }
        let status = NodeStatus { taken: stats::clock(), node: self.node_state(), groups: self.roster.show(self.now) };
        if let Some((_, stats_file)) = &mut self.monitor.file {
            // With no memory for a larger file, readers go without this status.
            stats_file.write(&status).ok();
        }
    }

    fn node_state(&mut self) -> NodeSummary {
        let (info, config, counters) = (&self.info, &self.parts.config, self.parts.hub.counters());
        let sharing = self.transport.sharing();
        let (shared_bursts, shared_drops) = sharing.as_ref().map_or((0, 0), |sharing| (sharing.sent, sharing.dropped));
        NodeSummary {
            name: info.name.clone(),
            pid: std::process::id(),
            interface: info.interface.clone(),
            address: info.address,
            transport: info.transport.to_string(),
            shared_with: sharing.map(|sharing| sharing.peers),
            multicast: info.multicast,
            peers: config.peers.len(),
            socket_buffer: info.socket_buffer,
            send_buffer: self.transport.info().send_buffer / 2,
            socket_buffer_asked: config.socket_buffer,
            max_datagram: info.max_datagram,
            counters: totals([
                ("cycles", counters.cycles),
                ("sleeps", counters.sleeps),
                ("malformed", counters.malformed),
                ("foreign", counters.foreign),
                ("send_errors", counters.send_errors),
                ("socket_drops", self.transport.socket_drops()),
                ("shared_bursts", shared_bursts),
                ("shared_drops", shared_drops),
                ("stalls", self.monitor.stalls),
                ("stalled_microseconds", self.monitor.stalled.as_micros() as u64),
            ]),
        }
    }
}
