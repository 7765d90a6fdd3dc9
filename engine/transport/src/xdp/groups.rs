//! Which multicast addresses the node may take for itself.
//!
//! A redirected frame never reaches the kernel. So while another socket of this host has joined
//! the same address, that address is left to the kernel, which copies it to both.
#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use super::program::{MAX_DESTINATIONS, Redirect};
use crate::Interface;
use crate::listeners::ListenerCounts;

/// For this long at most, a socket that has just joined misses multicast from other hosts.
const REVIEW: Duration = Duration::from_millis(100);

pub(super) struct Groups {
    counts: ListenerCounts,
    port: u16,
    /// Each address joined, and whether it is being taken.
    joined: Vec<(IpAddr, bool)>,
    due: Duration,
}

impl Groups {
    pub(super) fn new(interface: &Interface, port: u16) -> io::Result<Self> {
        Ok(Self { counts: ListenerCounts::open(interface)?, port, joined: Vec::new(), due: Duration::ZERO })
    }

    /// Notes an address that the node's own socket has joined. Those that the program has no room for
    /// are left to the kernel.
    pub(super) fn add(&mut self, group: IpAddr, now: Duration, redirect: &Redirect) {
        if self.joined.len() + 1 == MAX_DESTINATIONS as usize {
            return;
        }
        if self.joined.iter().all(|&(joined, _)| joined != group) {
            self.joined.push((group, false));
        }
        self.due = now;
        self.tick(now, redirect);
    }

    pub(super) fn remove(&mut self, group: IpAddr, redirect: &Redirect) {
        if self.joined.contains(&(group, true))
            && let Err(error) = redirect.take((group, self.port).into(), false)
        {
            tracing::debug!(%error, %group, "cannot stop redirecting a multicast address");
        }
        self.joined.retain(|&(joined, _)| joined != group);
    }

    pub(super) fn tick(&mut self, now: Duration, redirect: &Redirect) {
        if now >= self.due && !self.joined.is_empty() {
            self.due = now + REVIEW;
            if let Err(error) = self.review(redirect) {
                tracing::debug!(%error, "cannot tell who shares the multicast addresses; trying again later");
            }
        }
    }

    fn review(&mut self, redirect: &Redirect) -> io::Result<()> {
        let counts: HashSet<_> = self.counts.read()?.collect();
        for (group, taken) in &mut self.joined {
            let alone = counts.contains(&(*group, 1));
            if alone != *taken {
                redirect.take((*group, self.port).into(), alone)?;
                *taken = alone;
                tracing::info!(%group, bypass = alone, "multicast bypasses the kernel unless this host shares it");
            }
        }
        Ok(())
    }
}
