//! The Ethernet address of the next hop to each peer, from the kernel's own tables.
//!
//! Nothing here speaks ARP or neighbour discovery. A datagram without a good entry goes through
//! the kernel, which makes the kernel resolve or confirm that entry. Each entry that is found also
//! tells the redirect program of a sender on this interface's own network.
#![forbid(unsafe_code)]

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use super::frame::Mac;
use super::program::Redirect;
use crate::Interface;
use crate::lookups::{Answer, Lookups};
use crate::netlink::Netlink;
use crate::sys::coarse_clock;

/// A stale entry is left out, since the kernel checks one only when it is used.
const USABLE: u16 = libc::NUD_REACHABLE | libc::NUD_DELAY | libc::NUD_PROBE | libc::NUD_PERMANENT | libc::NUD_NOARP;

/// The kernel's entry for the next hop to a peer.
#[derive(Clone, Copy)]
struct Hop {
    address: IpAddr,
    mac: Mac,
    is_usable: bool,
}

impl Answer for Option<Hop> {
    fn is_settled(&self) -> bool {
        self.is_some_and(|hop| hop.is_usable)
    }
}

pub(super) struct Neighbours(Lookups<Option<Hop>>);

impl Neighbours {
    /// Starts with the neighbours that the kernel knows already, and lists them as senders.
    pub(super) fn new(interface: &Interface, redirect: &Redirect) -> io::Result<Self> {
        let (netlink, interface) = (Netlink::open()?, interface.clone());
        let mut known = Vec::new();
        for neighbour in netlink.neighbours(&interface)? {
            if let Some(mac) = neighbour.mac {
                redirect.list_sender(neighbour.address, neighbour.address, mac)?;
                known.push((neighbour.address, look_up(&netlink, &interface, neighbour.address)));
            }
        }
        let mut hops = Lookups::start(move |peer| look_up(&netlink, &interface, peer))?;
        for (peer, hop) in known {
            hops.insert(peer, coarse_clock(), hop);
        }
        Ok(Self(hops))
    }

    /// `None` if it is not known, or if the kernel would not send to `peer` on this interface.
    pub(super) fn next_hop(&mut self, peer: IpAddr, now: Duration, redirect: &Redirect) -> Option<Mac> {
        let list_sender = |peer, hop: Option<Hop>| {
            if let Some(hop) = hop
                && let Err(error) = redirect.list_sender(peer, hop.address, hop.mac)
            {
                tracing::debug!(%error, %peer, "cannot redirect a sender's frames; they go through the kernel");
            }
        };
        let hop = self.0.get(peer, now, list_sender).flatten()?;
        hop.is_usable.then_some(hop.mac)
    }
}

fn look_up(netlink: &Netlink, interface: &Interface, peer: IpAddr) -> Option<Hop> {
    let hop = netlink.next_hop(interface, peer).filter(|hop| hop.interface == interface.index)?;
    let neighbour = netlink.neighbour(hop).ok()?;
    Some(Hop { address: hop.address, mac: neighbour.mac?, is_usable: neighbour.state & USABLE != 0 })
}
