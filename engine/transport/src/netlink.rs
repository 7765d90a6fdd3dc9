//! Questions to the kernel about its routes, neighbours and devices, after `linux/rtnetlink.h`.
#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::io::{self, Read};
use std::net::IpAddr;

use socket2::{Socket, Type};
use vcast_ringbuf::ParentOnly;

use super::Interface;
use super::message::field;

const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();
/// The sizes of `rtmsg`, `ndmsg` and `ifinfomsg`, which come before a message's attributes.
const ROUTE_BYTES: usize = 12;
const NEIGHBOUR_BYTES: usize = 12;
const DEVICE_BYTES: usize = 16;
/// The kernel puts no more than this into one part of a list, unless it has seen a larger buffer.
const ANSWER_BYTES: usize = 8192;
const RTA_VIA: u16 = 18;
const RTA_ENCAP: u16 = 22;

/// The first step on the way to a peer.
#[derive(Clone, Copy)]
pub(super) struct NextHop {
    pub(super) interface: u32,
    /// The gateway's address, or else the peer's own.
    pub(super) address: IpAddr,
}

/// An entry of the tables that ARP and IPv6 neighbour discovery fill.
pub(super) struct Neighbour {
    pub(super) interface: u32,
    pub(super) address: IpAddr,
    /// One of the `NUD_` constants.
    pub(super) state: u16,
    pub(super) mac: Option<[u8; 6]>,
}

pub(super) struct Device {
    pub(super) name: String,
    pub(super) is_bond: bool,
    /// The index of the bond or bridge that the device is a port of.
    pub(super) master: Option<u32>,
    /// How many receive queues the kernel has made room for. The driver may use fewer.
    pub(super) most_receive_queues: u32,
    /// The `IFF_` constants.
    pub(super) flags: libc::c_int,
}

pub(super) struct Netlink(ParentOnly<Socket>);

/// Opens a non-blocking rtnetlink socket.
pub(super) fn socket() -> io::Result<ParentOnly<Socket>> {
    let (domain, protocol) = (libc::AF_NETLINK.into(), libc::NETLINK_ROUTE.into());
    ParentOnly::descriptor(|| Socket::new(domain, Type::DGRAM.nonblocking(), Some(protocol)))
}

impl Netlink {
    /// The answers are about the network namespace that the calling thread is in now.
    pub(super) fn open() -> io::Result<Self> {
        socket().map(Self)
    }

    /// Returns `None` if `peer` is this host, has no route, or lies behind more than a plain gateway.
    pub(super) fn next_hop(&self, from: &Interface, peer: IpAddr) -> Option<NextHop> {
        let (destination, source, interface) = (octets(peer), octets(from.address), from.index.to_ne_bytes());
        let mut rtmsg = [0; ROUTE_BYTES];
        rtmsg[..3].copy_from_slice(&[family(peer), 8 * destination.len() as u8, 8 * source.len() as u8]);
        let mut attributes = vec![(libc::RTA_DST, &destination[..]), (libc::RTA_SRC, &source[..])];
        if matches!(peer, IpAddr::V6(peer) if peer.is_unicast_link_local()) {
            attributes.push((libc::RTA_OIF, &interface));
        }
        let route = self.ask(libc::RTM_GETROUTE, 0, &rtmsg, &attributes).ok()?.pop()?;
        let (rtmsg, attributes) = route.split_at_checked(ROUTE_BYTES)?;
        let get = |name| attribute(attributes, name);
        if rtmsg[7] != libc::RTN_UNICAST || get(RTA_VIA).is_some() || get(RTA_ENCAP).is_some() {
            return None;
        }
        let address = get(libc::RTA_GATEWAY).map_or(Some(peer), address)?;
        Some(NextHop { interface: word(get(libc::RTA_OIF)?, 0)?, address })
    }

    /// Fails with `NotFound` if the kernel has no entry.
    pub(super) fn neighbour(&self, hop: NextHop) -> io::Result<Neighbour> {
        let mut ndmsg = [0; NEIGHBOUR_BYTES];
        ndmsg[0] = family(hop.address);
        ndmsg[4..8].copy_from_slice(&hop.interface.to_ne_bytes());
        let answers = self.ask(libc::RTM_GETNEIGH, 0, &ndmsg, &[(libc::NDA_DST, &octets(hop.address))])?;
        answers.first().and_then(|answer| Neighbour::parse(answer)).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// The neighbours on an interface, in the family of its address.
    pub(super) fn neighbours(&self, interface: &Interface) -> io::Result<Vec<Neighbour>> {
        let mut ndmsg = [0; NEIGHBOUR_BYTES];
        ndmsg[0] = family(interface.address);
        let answers = self.ask(libc::RTM_GETNEIGH, libc::NLM_F_DUMP, &ndmsg, &[])?;
        let neighbours = answers.iter().filter_map(|answer| Neighbour::parse(answer));
        Ok(neighbours.filter(|neighbour| neighbour.interface == interface.index).collect())
    }

    pub(super) fn device(&self, index: u32) -> io::Result<Device> {
        let mut ifinfomsg = [0; DEVICE_BYTES];
        ifinfomsg[4..8].copy_from_slice(&index.to_ne_bytes());
        let answers = self.ask(libc::RTM_GETLINK, 0, &ifinfomsg, &[])?;
        answers.first().and_then(|answer| Device::parse(answer)).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// The ports of a bond or a bridge.
    pub(super) fn ports(&self, master: u32) -> io::Result<Vec<Device>> {
        let answers = self.ask(libc::RTM_GETLINK, libc::NLM_F_DUMP, &[0; DEVICE_BYTES], &[])?;
        let devices = answers.iter().filter_map(|answer| Device::parse(answer));
        Ok(devices.filter(|device| device.master == Some(master)).collect())
    }

    /// Returns the bodies of the messages that answer a request, whose attributes must be whole words.
    /// The kernel answers within the call that asks, and makes each part of a list as the last is read.
    fn ask(
        &self,
        kind: u16,
        flags: libc::c_int,
        fixed: &[u8],
        attributes: &[(u16, &[u8])],
    ) -> io::Result<Vec<Vec<u8>>> {
        let mut request = vec![0; HEADER_BYTES];
        request.extend(fixed);
        for &(name, value) in attributes {
            request.extend([4 + value.len() as u16, name].map(u16::to_ne_bytes).as_flattened());
            request.extend(value);
        }
        let len = request.len() as u32;
        request[..4].copy_from_slice(&len.to_ne_bytes());
        request[4..8]
            .copy_from_slice([kind, (libc::NLM_F_REQUEST | flags) as u16].map(u16::to_ne_bytes).as_flattened());
        self.0.send(&request)?;

        let (mut bodies, mut buffer) = (Vec::new(), [0; ANSWER_BYTES]);
        loop {
            let received = (&*self.0).read(&mut buffer)?;
            let mut rest = &buffer[..received];
            while let Some(len) = word(rest, 0) {
                let body = rest.get(HEADER_BYTES..len as usize).ok_or(io::ErrorKind::InvalidData)?;
                match half_word(rest, 4).map(libc::c_int::from) {
                    Some(libc::NLMSG_DONE) => return Ok(bodies),
                    Some(libc::NLMSG_ERROR) => {
                        let negated = word(body, 0).ok_or(io::ErrorKind::InvalidData)?;
                        return Err(io::Error::from_raw_os_error(negated.wrapping_neg() as i32));
                    }
                    _ => bodies.push(body.to_vec()),
                }
                rest = rest.get((len as usize).next_multiple_of(4)..).unwrap_or_default();
            }
            if flags & libc::NLM_F_DUMP == 0 {
                return Ok(bodies);
            }
        }
    }
}

impl Neighbour {
    fn parse(body: &[u8]) -> Option<Self> {
        let (ndmsg, attributes) = body.split_at_checked(NEIGHBOUR_BYTES)?;
        Some(Self {
            interface: word(ndmsg, 4)?,
            address: address(attribute(attributes, libc::NDA_DST)?)?,
            state: half_word(ndmsg, 8)?,
            mac: attribute(attributes, libc::NDA_LLADDR).and_then(|mac| mac.try_into().ok()),
        })
    }
}

impl Device {
    fn parse(body: &[u8]) -> Option<Self> {
        let (ifinfomsg, attributes) = body.split_at_checked(DEVICE_BYTES)?;
        let get = |name| attribute(attributes, name);
        let kind = get(libc::IFLA_LINKINFO).and_then(|info| attribute(info, libc::IFLA_INFO_KIND));
        Some(Self {
            name: CStr::from_bytes_until_nul(get(libc::IFLA_IFNAME)?).ok()?.to_string_lossy().into_owned(),
            is_bond: kind == Some(b"bond\0"),
            master: get(libc::IFLA_MASTER).and_then(|master| word(master, 0)),
            most_receive_queues: get(libc::IFLA_NUM_RX_QUEUES).and_then(|count| word(count, 0)).unwrap_or(1),
            flags: word(ifinfomsg, 8)? as libc::c_int,
        })
    }
}

fn attribute(mut attributes: &[u8], name: u16) -> Option<&[u8]> {
    loop {
        let len = usize::from(half_word(attributes, 0)?);
        let value = attributes.get(4..len)?;
        if half_word(attributes, 2)? & libc::NLA_TYPE_MASK as u16 == name {
            return Some(value);
        }
        attributes = attributes.get(len.next_multiple_of(4)..)?;
    }
}

fn half_word(bytes: &[u8], offset: usize) -> Option<u16> {
    field(bytes, offset).map(u16::from_ne_bytes)
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    field(bytes, offset).map(u32::from_ne_bytes)
}

fn family(address: IpAddr) -> u8 {
    (if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }) as u8
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

pub(super) fn address(octets: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(octets).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}
