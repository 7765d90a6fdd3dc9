//! The Ethernet address of the next hop to each peer, from the kernel's own tables.
//!
//! Nothing here speaks ARP or neighbour discovery. A datagram without a good entry goes through
//! the kernel, which makes the kernel resolve or confirm that entry.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io::{self, Read};
use std::net::IpAddr;
use std::time::Duration;

use socket2::{Socket, Type};

use super::frame::{self, Mac, octets};

const KEEP_FOUND: Duration = Duration::from_secs(1);
const KEEP_MISSING: Duration = Duration::from_millis(20);
const MOST_ENTRIES: usize = 1024;

/// A stale entry is left out, since the kernel checks one only when it is used.
const USABLE: u16 = libc::NUD_REACHABLE | libc::NUD_DELAY | libc::NUD_PROBE | libc::NUD_PERMANENT | libc::NUD_NOARP;
const NETLINK_HEADER: usize = size_of::<libc::nlmsghdr>();
/// `rtmsg` and `ndmsg` have the same size.
type Fixed = [u8; 12];
const RTA_VIA: u16 = 18;
const RTA_ENCAP: u16 = 22;

pub(super) struct Neighbours {
    netlink: Socket,
    interface: u32,
    own: IpAddr,
    /// Each answer, and until when it holds.
    known: HashMap<IpAddr, (Option<Mac>, Duration)>,
}

impl Neighbours {
    pub(super) fn new(interface: u32, own: IpAddr) -> io::Result<Self> {
        let netlink =
            Socket::new(libc::AF_NETLINK.into(), Type::DGRAM.nonblocking(), Some(libc::NETLINK_ROUTE.into()))?;
        Ok(Self { netlink, interface, own, known: HashMap::new() })
    }

    /// `None` if it is not known, or if the kernel would not send to `peer` on this interface.
    pub(super) fn next_hop(&mut self, peer: IpAddr, now: Duration) -> Option<Mac> {
        if let Some(&(mac, _)) = self.known.get(&peer).filter(|(_, until)| now < *until) {
            return mac;
        }
        if self.known.len() >= MOST_ENTRIES {
            self.known.clear();
        }
        let mac = self.route(peer).and_then(|hop| self.resolve(hop));
        self.known.insert(peer, (mac, now + if mac.is_some() { KEEP_FOUND } else { KEEP_MISSING }));
        mac
    }

    fn route(&self, peer: IpAddr) -> Option<IpAddr> {
        let (to, from, interface) = (&mut [0; 16], &mut [0; 16], self.interface.to_ne_bytes());
        let (to, from) = (octets(&peer, to), octets(&self.own, from));
        let mut rtmsg = Fixed::default();
        rtmsg[..3].copy_from_slice(&[family(peer), 8 * to.len() as u8, 8 * from.len() as u8]);
        let mut attributes = vec![(libc::RTA_DST, to), (libc::RTA_SRC, from)];
        if matches!(peer, IpAddr::V6(peer) if peer.is_unicast_link_local()) {
            attributes.push((libc::RTA_OIF, &interface));
        }
        let route = self.ask(libc::RTM_GETROUTE, rtmsg, &attributes)?;
        let plain = route.fixed[7] == libc::RTN_UNICAST && route.get(RTA_VIA).or(route.get(RTA_ENCAP)).is_none();
        if !plain || route.get(libc::RTA_OIF)? != interface {
            return None;
        }
        route.get(libc::RTA_GATEWAY).map_or(Some(peer), frame::address)
    }

    fn resolve(&self, hop: IpAddr) -> Option<Mac> {
        let mut ndmsg = Fixed::default();
        ndmsg[0] = family(hop);
        ndmsg[4..8].copy_from_slice(&self.interface.to_ne_bytes());
        let entry = self.ask(libc::RTM_GETNEIGH, ndmsg, &[(libc::NDA_DST, octets(&hop, &mut [0; 16]))])?;
        let usable = number(&entry.fixed, 8)? & USABLE != 0;
        entry.get(libc::NDA_LLADDR).filter(|_| usable)?.try_into().ok()
    }

    /// The kernel has answered, with one message, by the time that the request is sent.
    /// Attributes must be whole words.
    fn ask(&self, kind: u16, fixed: Fixed, attributes: &[(u16, &[u8])]) -> Option<Answer> {
        let mut request = vec![0; NETLINK_HEADER];
        request.extend(fixed);
        for &(name, value) in attributes {
            request.extend([4 + value.len() as u16, name].map(u16::to_ne_bytes).as_flattened());
            request.extend(value);
        }
        let len = request.len() as u32;
        request[..4].copy_from_slice(&len.to_ne_bytes());
        request[4..8].copy_from_slice([kind, libc::NLM_F_REQUEST as u16].map(u16::to_ne_bytes).as_flattened());
        self.netlink.send(&request).ok()?;

        let mut answer = [0; 1024];
        let len = (&self.netlink).read(&mut answer).ok()?;
        let (fixed, attributes) = answer.get(NETLINK_HEADER..len)?.split_first_chunk()?;
        let refused = number(&answer, 4)? == libc::NLMSG_ERROR as u16;
        (!refused).then(|| Answer { fixed: *fixed, attributes: attributes.to_vec() })
    }
}

struct Answer {
    fixed: Fixed,
    attributes: Vec<u8>,
}

impl Answer {
    fn get(&self, name: u16) -> Option<&[u8]> {
        let mut rest = &self.attributes[..];
        loop {
            let len = usize::from(number(rest, 0)?);
            let value = rest.get(4..len)?;
            if number(rest, 2)? & libc::NLA_TYPE_MASK as u16 == name {
                return Some(value);
            }
            rest = rest.get(len.next_multiple_of(4)..)?;
        }
    }
}

fn number(bytes: &[u8], offset: usize) -> Option<u16> {
    crate::transport::message::field(bytes, offset).map(u16::from_ne_bytes)
}

fn family(address: IpAddr) -> u8 {
    (if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }) as u8
}
