//! Keeps datagrams that wait for ARP, or for IPv6 neighbour discovery, from filling the send buffer.
//!
//! The kernel holds such a datagram for three seconds, and charges it to its socket all that time.
//! A few hosts that are switched off would so leave no room for those that are on. Therefore
//! unresolved next hops may use only a share of the buffer. Beyond that share their datagrams are
//! dropped, as the kernel would drop them later, and a second socket has the address resolved.

use std::io;
use std::net::{IpAddr, SocketAddr};

use socket2::Socket;
use vcast_ringbuf::ParentOnly;

use super::lookups::{Answer, Lookups};
use super::netlink::Netlink;
use super::sys::{self, coarse_clock};
use super::{Interface, Options, message, setup};

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// A datagram leaves, or is refused, without waiting.
    Resolved,
    /// The same, but the neighbour may be given up at any moment.
    Probing,
    /// The kernel has asked, and awaits the answer.
    Resolving,
    /// The kernel will ask when it is given a datagram.
    Unresolved,
}

impl Answer for State {
    fn is_settled(&self) -> bool {
        *self == Self::Resolved
    }
}

pub(super) struct ArpGuard {
    states: Lookups<State>,
    interface: u32,
    /// Sends the empty datagrams that make the kernel resolve an address. Nodes ignore those.
    trigger: ParentOnly<Socket>,
    /// Datagrams for unresolved next hops may fill the send buffer up to here.
    share: usize,
}

impl ArpGuard {
    pub(super) fn new(options: &Options, send_buffer: usize) -> io::Result<Self> {
        let (netlink, interface) = (Netlink::open()?, options.interface.clone());
        Ok(Self {
            states: Lookups::start(move |peer| look_up(&netlink, &interface, peer))?,
            interface: options.interface.index,
            trigger: setup::arp_trigger(options)?,
            // Well under the half above which the kernel does not call a socket writable.
            share: send_buffer / 4,
        })
    }

    /// Whether a datagram for `to` would leave without waiting for an address.
    pub(super) fn is_resolved(&mut self, to: SocketAddr) -> bool {
        matches!(self.state(to.ip()), State::Resolved | State::Probing)
    }

    /// Whether `socket` may be given `len` bytes for `to`.
    pub(super) fn admit(&mut self, socket: &Socket, len: usize, to: SocketAddr) -> bool {
        let state = self.state(to.ip());
        if matches!(state, State::Resolved | State::Probing) || sys::unsent(socket) + len <= self.share {
            return true;
        }
        if state == State::Unresolved {
            // If this fails, the next datagram for `to` tries again.
            self.trigger.send_to(&[], &message::scoped(to, self.interface)).ok();
        }
        false
    }

    /// A new peer is held to the share until the first answer about it has come.
    fn state(&mut self, peer: IpAddr) -> State {
        if peer.is_multicast() {
            return State::Resolved;
        }
        self.states.get(peer, coarse_clock(), |_, _| {}).unwrap_or(State::Resolving)
    }
}

/// Where the kernel's tables do not show that a datagram would wait, the peer counts as resolved.
fn look_up(netlink: &Netlink, interface: &Interface, peer: IpAddr) -> State {
    let Some(hop) = netlink.next_hop(interface, peer) else {
        return State::Resolved;
    };
    match netlink.neighbour(hop).map(|neighbour| neighbour.state) {
        Ok(libc::NUD_PROBE) => State::Probing,
        Ok(libc::NUD_INCOMPLETE) => State::Resolving,
        Ok(libc::NUD_NONE | libc::NUD_FAILED) => State::Unresolved,
        // A gateway may lack an entry for good, if it is one of several and the datagrams take another.
        Err(error) if error.kind() == io::ErrorKind::NotFound && hop.address == peer => {
            let without_arp = libc::IFF_NOARP | libc::IFF_POINTOPOINT;
            match netlink.device(hop.interface) {
                Ok(device) if device.flags & without_arp == 0 => State::Unresolved,
                _ => State::Resolved,
            }
        }
        _ => State::Resolved,
    }
}
