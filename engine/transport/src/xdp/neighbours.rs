//! The Ethernet address of the next hop to each peer, from the kernel's own tables.
//!
//! Nothing here speaks ARP or neighbour discovery. A datagram without a good entry goes through
//! the kernel, which makes the kernel resolve or confirm that entry. Each entry that is found also
//! tells the redirect program of a sender on this interface's own network.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use super::frame::Mac;
use super::program::Redirect;
use crate::Interface;
use crate::netlink::Netlink;

const KEEP_FOUND: Duration = Duration::from_secs(1);
const KEEP_MISSING: Duration = Duration::from_millis(20);
const MAX_ENTRIES: usize = 1024;

/// A stale entry is left out, since the kernel checks one only when it is used.
const USABLE: u16 = libc::NUD_REACHABLE | libc::NUD_DELAY | libc::NUD_PROBE | libc::NUD_PERMANENT | libc::NUD_NOARP;

pub(super) struct Neighbours {
    netlink: Netlink,
    interface: Interface,
    /// Each answer, and until when it holds.
    known: HashMap<IpAddr, (Option<Mac>, Duration)>,
}

impl Neighbours {
    /// Lists the neighbours that the kernel knows already as senders.
    pub(super) fn new(interface: &Interface, redirect: &Redirect) -> io::Result<Self> {
        let netlink = Netlink::open()?;
        for neighbour in netlink.neighbours(interface)? {
            if let Some(mac) = neighbour.mac {
                redirect.list_sender(neighbour.address, neighbour.address, mac)?;
            }
        }
        Ok(Self { netlink, interface: interface.clone(), known: HashMap::new() })
    }

    /// `None` if it is not known, or if the kernel would not send to `peer` on this interface.
    pub(super) fn next_hop(&mut self, peer: IpAddr, now: Duration, redirect: &Redirect) -> Option<Mac> {
        if let Some(&(mac, _)) = self.known.get(&peer).filter(|(_, until)| now < *until) {
            return mac;
        }
        if self.known.len() >= MAX_ENTRIES {
            self.known.clear();
        }
        let mac = self.look_up(peer, redirect);
        self.known.insert(peer, (mac, now + if mac.is_some() { KEEP_FOUND } else { KEEP_MISSING }));
        mac
    }

    fn look_up(&self, peer: IpAddr, redirect: &Redirect) -> Option<Mac> {
        let hop = self.netlink.next_hop(&self.interface, peer).filter(|hop| hop.interface == self.interface.index)?;
        let neighbour = self.netlink.neighbour(hop).ok()?;
        let mac = neighbour.mac?;
        if let Err(error) = redirect.list_sender(peer, hop.address, mac) {
            tracing::debug!(%error, %peer, "cannot redirect a sender's frames; they go through the kernel");
        }
        (neighbour.state & USABLE != 0).then_some(mac)
    }
}
