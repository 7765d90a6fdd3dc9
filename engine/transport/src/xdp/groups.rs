//! Which multicast addresses the node may take for itself.
//!
//! A redirected frame never reaches the kernel. So while another socket of this host has joined
//! the same address, that address is left to the kernel, which copies it to both.
#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use vcast_ringbuf::ParentOnly;

use super::program::{MAX_DESTINATIONS, Redirect};

/// For this long at most, a socket that has just joined misses multicast from other hosts.
const REVIEW: Duration = Duration::from_millis(100);

pub(super) struct Groups {
    /// The kernel's list of memberships, in the network namespace where it was opened.
    list: ParentOnly<File>,
    text: String,
    interface: u32,
    port: u16,
    /// Each address joined, and whether it is being taken.
    joined: Vec<(IpAddr, bool)>,
    due: Duration,
}

impl Groups {
    pub(super) fn new(interface: u32, own: IpAddr, port: u16) -> io::Result<Self> {
        let list = ParentOnly::descriptor(|| {
            File::open(if own.is_ipv4() { "/proc/thread-self/net/igmp" } else { "/proc/thread-self/net/igmp6" })
        })?;
        Ok(Self { list, text: String::new(), interface, port, joined: Vec::new(), due: Duration::ZERO })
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
        self.text.clear();
        self.list.rewind()?;
        self.list.read_to_string(&mut self.text)?;
        let memberships: HashSet<_> = memberships(&self.text).collect();
        for (group, taken) in &mut self.joined {
            let alone = memberships.contains(&(self.interface, *group, 1));
            if alone != *taken {
                redirect.take((*group, self.port).into(), alone)?;
                *taken = alone;
                tracing::info!(%group, bypass = alone, "multicast bypasses the kernel unless this host shares it");
            }
        }
        Ok(())
    }
}

/// The interface, address and number of users of each entry in `igmp` or `igmp6`.
fn memberships(text: &str) -> impl Iterator<Item = (u32, IpAddr, u32)> {
    let mut interface = 0;
    text.lines().filter_map(move |line| {
        let mut words = line.split_ascii_whitespace();
        // `igmp` indents addresses under their interface. `igmp6` has both on each line.
        let group = if line.starts_with('\t') {
            IpAddr::from(u32::from_str_radix(words.next()?, 16).ok()?.to_ne_bytes())
        } else {
            interface = words.next()?.parse().ok()?;
            Ipv6Addr::from_bits(u128::from_str_radix(words.nth(1).filter(|word| word.len() == 32)?, 16).ok()?).into()
        };
        Some((interface, group, words.next()?.parse().ok()?))
    })
}
