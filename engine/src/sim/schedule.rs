//! When each host next runs.

use super::Host;
use crate::protocol::time::Time;

/// A tournament tree: the second half has a leaf for each host, and each other node the earlier of its two children.
pub struct Schedule {
    nodes: Vec<(Time, Host)>,
}

impl Schedule {
    const IDLE: (Time, Host) = (Time::NEVER, Host::MAX);

    pub fn new() -> Self {
        Self { nodes: vec![Self::IDLE; 2] }
    }

    /// The host that runs first, and when. Of two that are due together, it is the lower.
    pub fn first(&self) -> Option<(Time, Host)> {
        Some(self.nodes[1]).filter(|&(at, _)| at != Time::NEVER)
    }

    pub fn set(&mut self, host: Host, at: Time) {
        while host >= self.nodes.len() / 2 {
            self.grow();
        }
        let mut index = self.nodes.len() / 2 + host;
        let mut earliest = (at, host);
        while index > 0 && self.nodes[index] != earliest {
            self.nodes[index] = earliest;
            earliest = earliest.min(self.nodes[index ^ 1]);
            index /= 2;
        }
    }

    /// Makes `host` run no later than `at`.
    pub fn advance(&mut self, host: Host, at: Time) {
        if self.nodes.get(self.nodes.len() / 2 + host).is_none_or(|&(before, _)| at < before) {
            self.set(host, at);
        }
    }

    fn grow(&mut self) {
        let larger = vec![Self::IDLE; 2 * self.nodes.len()];
        let old = std::mem::replace(&mut self.nodes, larger);
        for (host, &(at, _)) in old[old.len() / 2..].iter().enumerate() {
            self.set(host, at);
        }
    }
}
