//! The Ethernet address of the next hop to each peer, from the kernel's own tables.
//!
//! Nothing here speaks ARP or neighbour discovery. A datagram without a good entry goes through
//! the kernel, which makes the kernel resolve or confirm that entry.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use super::frame::Mac;
use crate::transport::Interface;
use crate::transport::netlink::Netlink;

const KEEP_FOUND: Duration = Duration::from_secs(1);
const KEEP_MISSING: Duration = Duration::from_millis(20);
const MOST_ENTRIES: usize = 1024;

/// A stale entry is left out, since the kernel checks one only when it is used.
const USABLE: u16 = libc::NUD_REACHABLE | libc::NUD_DELAY | libc::NUD_PROBE | libc::NUD_PERMANENT | libc::NUD_NOARP;

pub(super) struct Neighbours {
    netlink: Netlink,
    interface: Interface,
    /// Each answer, and until when it holds.
    known: HashMap<IpAddr, (Option<Mac>, Duration)>,
}

impl Neighbours {
    pub(super) fn new(interface: &Interface) -> io::Result<Self> {
        Ok(Self { netlink: Netlink::open()?, interface: interface.clone(), known: HashMap::new() })
    }

    /// `None` if it is not known, or if the kernel would not send to `peer` on this interface.
    pub(super) fn next_hop(&mut self, peer: IpAddr, now: Duration) -> Option<Mac> {
        if let Some(&(mac, _)) = self.known.get(&peer).filter(|(_, until)| now < *until) {
            return mac;
        }
        if self.known.len() >= MOST_ENTRIES {
            self.known.clear();
        }
        let mac = self.look_up(peer);
        self.known.insert(peer, (mac, now + if mac.is_some() { KEEP_FOUND } else { KEEP_MISSING }));
        mac
    }

    fn look_up(&self, peer: IpAddr) -> Option<Mac> {
        let hop = self.netlink.next_hop(&self.interface, peer).filter(|hop| hop.interface == self.interface.index)?;
        let neighbour = self.netlink.neighbour(hop).ok()?;
        neighbour.mac.filter(|_| neighbour.state & USABLE != 0)
    }
}
