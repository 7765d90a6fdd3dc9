//! The Ethernet, IP and UDP headers around a datagram.
#![forbid(unsafe_code)]

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use crate::netlink::address;

pub(super) type Mac = [u8; 6];

// Offsets count from the start of the frame.
pub(super) const SOURCE_MAC: Range<usize> = 6..12;
pub(super) const ETHER_TYPE: usize = 12;
pub(super) const IP: usize = 14;
pub(super) const UDP_HEADER: usize = 8;

const UNICAST_HOPS: u8 = 64;
const UDP: u8 = libc::IPPROTO_UDP as u8;

/// Where one version of IP keeps its fields. Both end with the source and destination addresses.
pub(super) struct Family {
    pub(super) ether_type: u16,
    pub(super) protocol: usize,
    pub(super) fragment: Option<usize>,
    pub(super) address_bytes: usize,
    udp: usize,
}

impl Family {
    pub(super) fn of(address: IpAddr) -> &'static Self {
        const V4: Family =
            Family { ether_type: 0x0800, protocol: IP + 9, fragment: Some(IP + 6), address_bytes: 4, udp: IP + 20 };
        const V6: Family =
            Family { ether_type: 0x86dd, protocol: IP + 6, fragment: None, address_bytes: 16, udp: IP + 40 };
        if address.is_ipv4() { &V4 } else { &V6 }
    }

    pub(super) fn source(&self) -> Range<usize> {
        self.udp - 2 * self.address_bytes..self.udp - self.address_bytes
    }

    pub(super) fn destination(&self) -> Range<usize> {
        self.udp - self.address_bytes..self.udp
    }

    pub(super) fn destination_port(&self) -> usize {
        self.udp + 2
    }

    pub(super) fn udp_length(&self) -> usize {
        self.udp + 4
    }

    pub(super) fn udp_checksum(&self) -> usize {
        self.udp + 6
    }

    pub(super) fn payload(&self) -> usize {
        self.udp + UDP_HEADER
    }

    /// Reads a frame that the redirect program took.
    ///
    /// The UDP checksum is not checked: one that the sender left to its device arrives unfinished
    /// over a virtual link. The protocol has a checksum or tag of its own.
    pub(super) fn parse(&self, frame: &[u8]) -> Option<Received> {
        let headers = frame.get(..self.payload())?;
        let number = |at: usize| u16::from_be_bytes([headers[at], headers[at + 1]]);
        let payload = self.payload()..self.udp + usize::from(number(self.udp_length()));
        frame.get(payload.clone())?;
        Some(Received {
            from: SocketAddr::new(address(&headers[self.source()])?, number(self.udp)),
            multicast: address(&headers[self.destination()])?.is_multicast(),
            payload,
        })
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Received {
    pub(super) from: SocketAddr,
    pub(super) multicast: bool,
    pub(super) payload: Range<usize>,
}

/// What all frames from one node have in common.
pub(super) struct Sender {
    pub(super) mac: Mac,
    pub(super) address: SocketAddr,
    pub(super) multicast_hops: u8,
    pub(super) traffic_class: u8,
}

impl Sender {
    /// Fills the start of `frame`, and returns how much of it. `to` is of the sender's family.
    pub(super) fn write(&self, frame: &mut [u8], next_hop: Mac, to: SocketAddr, payload: &[u8]) -> usize {
        let family = Family::of(to.ip());
        let (len, udp_length) = (family.payload() + payload.len(), (UDP_HEADER + payload.len()) as u16);
        let hops = if to.ip().is_multicast() { self.multicast_hops } else { UNICAST_HOPS };
        let mut put = |at: usize, bytes: &[u8]| frame[at..at + bytes.len()].copy_from_slice(bytes);
        put(0, [next_hop, self.mac].as_flattened());
        put(ETHER_TYPE, &family.ether_type.to_be_bytes());
        put(family.source().start, octets(&self.address.ip(), &mut [0; 16]));
        put(family.destination().start, octets(&to.ip(), &mut [0; 16]));
        put(family.udp, [self.address.port(), to.port(), udp_length, 0].map(u16::to_be_bytes).as_flattened());
        put(family.payload(), payload);
        if to.is_ipv4() {
            let [high, low] = ((len - IP) as u16).to_be_bytes();
            // "Don't fragment" is set, so the identification may stay zero (RFC 6864).
            put(IP, &[0x45, self.traffic_class, high, low, 0, 0, 0x40, 0, hops, UDP, 0, 0]);
            let check = checksum(sum(&frame[IP..family.udp]));
            frame[IP + 10..IP + 12].copy_from_slice(&check);
        } else {
            let [high, low] = udp_length.to_be_bytes();
            put(IP, &[0x60 | self.traffic_class >> 4, self.traffic_class << 4, 0, 0, high, low, UDP, hops]);
        }
        // IPv4 would do without, but a receiving kernel merges only datagrams that have one.
        let pseudo_header = u64::from(udp_length.to_be()) + u64::from(u16::from(UDP).to_be());
        let check = checksum(pseudo_header + sum(&frame[family.source().start..family.payload()]) + sum(payload));
        // Zero would say that there is none.
        frame[family.udp_checksum()..family.payload()].copy_from_slice(&if check == [0; 2] {
            [0xff; 2]
        } else {
            check
        });
        len
    }
}

/// The Ethernet address of a multicast group (RFC 1112 and RFC 2464).
pub(super) fn multicast_mac(group: IpAddr) -> Mac {
    match group {
        IpAddr::V4(group) => {
            let [_, a, b, c] = group.octets();
            [0x01, 0x00, 0x5e, a & 0x7f, b, c]
        }
        IpAddr::V6(group) => {
            let [.., a, b, c, d] = group.octets();
            [0x33, 0x33, a, b, c, d]
        }
    }
}

pub(super) fn octets<'a>(address: &IpAddr, room: &'a mut [u8; 16]) -> &'a [u8] {
    let (mapped, skip) = match address {
        IpAddr::V4(address) => (address.to_ipv6_mapped(), 12),
        IpAddr::V6(address) => (*address, 0),
    };
    *room = mapped.octets();
    &room[skip..]
}

/// A one's complement sum, not yet folded. It works in either byte order (RFC 1071).
fn sum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let last = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
    let value = |word: &[u8; 4]| u64::from(u32::from_ne_bytes(*word));
    words.iter().map(value).sum::<u64>() + value(&last)
}

fn checksum(mut sum: u64) -> [u8; 2] {
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    (!(sum as u16)).to_ne_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_parses_only_while_it_holds_its_whole_datagram() {
        for (from, to) in [("10.0.0.1:5", "239.255.0.1:6"), ("[fd00::1]:5", "[fd00::2]:6")] {
            let (from, to): (SocketAddr, SocketAddr) = (from.parse().unwrap(), to.parse().unwrap());
            let (family, mut frame) = (Family::of(from.ip()), [0; 100]);
            let sender = Sender { mac: [2; 6], address: from, multicast_hops: 1, traffic_class: 0 };
            let len = sender.write(&mut frame, [4; 6], to, b"odd");
            let expected = Received { from, multicast: to.ip().is_multicast(), payload: len - 3..len };
            assert_eq!(family.parse(&frame), Some(expected), "Ethernet's padding is no payload");
            assert!((0..len).all(|cut| family.parse(&frame[..cut]).is_none()));
            frame[family.udp_length() + 1] = UDP_HEADER as u8 - 1;
            assert_eq!(family.parse(&frame), None);
        }
    }
}
