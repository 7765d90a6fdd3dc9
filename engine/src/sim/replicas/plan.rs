//! The settings of a simulated cluster.

use std::time::Duration;

use crate::protocol::replica::Limits;
use crate::protocol::sessions::{DEFAULT_TIMEOUT, MAX_SESSIONS};
use crate::sim::engine::Tuning;

/// What all processes of a cluster are started with.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub replicas: usize,
    /// Whether the journals are on the disks, and not in memory.
    pub durable: bool,
    pub ring_size: usize,
    pub failure_timeout: Duration,
    pub session_timeout: Duration,
    pub max_sessions: usize,
    pub snapshot_every: u64,
    /// How long a machine takes to save, or to load.
    pub save_time: Duration,
    /// Whether about half of the saves take no time.
    pub has_quick_saves: bool,
    pub limits: Limits,
    pub tuning: Tuning,
}

impl Plan {
    /// The library's defaults, but for frequent snapshots.
    pub fn new(replicas: usize) -> Self {
        Self {
            replicas,
            durable: true,
            ring_size: 2 << 20,
            failure_timeout: Duration::from_millis(700),
            session_timeout: DEFAULT_TIMEOUT,
            max_sessions: MAX_SESSIONS,
            snapshot_every: 16 << 10,
            save_time: Duration::from_millis(5),
            has_quick_saves: false,
            limits: Limits::default(),
            tuning: Tuning::default(),
        }
    }
}
