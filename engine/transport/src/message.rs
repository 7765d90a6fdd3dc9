//! The kernel's message headers: addresses, and the control messages of GSO, GRO and ICMP.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::{mem, ptr};

use libc::{c_int, cmsghdr, iovec, msghdr};
use nix::errno::Errno;
use socket2::{SockAddr, Socket};

use super::Arrival;

/// Room for the longest sender's address, a `sockaddr_in6`, keeping what follows aligned.
pub(super) const NAME_BYTES: usize = 32;
/// Room for the control messages that one receive can carry: GRO's, or an extended error.
pub(super) const CONTROL_BYTES: usize = 80;
/// Room for the longest UDP payload, merged or not.
pub(super) const PAYLOAD_BYTES: usize = 1 << 16;

/// The kernel uses the scope id only for addresses that need one.
pub(super) fn scoped(mut address: SocketAddr, interface: u32) -> SockAddr {
    if let SocketAddr::V6(address) = &mut address {
        address.set_scope_id(interface);
    }
    address.into()
}

pub(super) fn unscoped(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip(), address.port())
}

pub(super) fn empty_header() -> msghdr {
    // SAFETY: a `msghdr` is integers and raw pointers, for which zero is valid.
    unsafe { mem::zeroed() }
}

#[repr(C)]
struct SegmentControl {
    header: cmsghdr,
    size: u16,
}

/// All that `sendmsg` reads for one burst to one destination.
pub(super) struct Outgoing {
    header: msghdr,
    name: SockAddr,
    payload: iovec,
    control: SegmentControl,
}

impl Outgoing {
    pub(super) fn new(bytes: &[u8], segment: usize, to: SockAddr) -> Self {
        // SAFETY: a `cmsghdr` is integers, for which zero is valid.
        let mut header: cmsghdr = unsafe { mem::zeroed() };
        header.cmsg_len = (size_of::<cmsghdr>() + size_of::<u16>()) as _;
        header.cmsg_level = libc::SOL_UDP;
        header.cmsg_type = libc::UDP_SEGMENT;
        Self {
            header: empty_header(),
            name: to,
            payload: iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() },
            control: SegmentControl { header, size: segment.min(bytes.len()) as u16 },
        }
    }

    /// The header to give the kernel, valid while `self` stays put and the bytes live.
    pub(super) fn header(&mut self) -> *const msghdr {
        self.header.msg_name = self.name.as_ptr().cast_mut().cast();
        self.header.msg_namelen = self.name.len();
        self.header.msg_iov = &raw mut self.payload;
        self.header.msg_iovlen = 1;
        if usize::from(self.control.size) < self.payload.iov_len {
            self.header.msg_control = (&raw mut self.control).cast();
            self.header.msg_controllen = size_of::<SegmentControl>() as _;
        }
        &raw const self.header
    }
}

/// Sends one burst with a system call of its own.
pub(super) fn send(socket: &Socket, bytes: &[u8], segment: usize, to: SockAddr) -> nix::Result<()> {
    let mut outgoing = Outgoing::new(bytes, segment, to);
    // SAFETY: the header points into `outgoing` and `bytes`, which outlive the call.
    Errno::result(unsafe { libc::sendmsg(socket.as_raw_fd(), outgoing.header(), 0) }).map(drop)
}

/// What came with a received payload.
pub(super) struct RecvMeta {
    /// The sender or, for an error, where the datagram at fault was going.
    pub(super) peer: Option<SocketAddr>,
    pub(super) port_closed: bool,
    segment: Option<usize>,
}

impl RecvMeta {
    pub(super) fn parse(name: &[u8], mut control: &[u8]) -> Self {
        let mut meta = Self { peer: parse_address(name), port_closed: false, segment: None };
        while let Some((header, data)) = next_control(&mut control) {
            // Both kinds start with an `int`: the segment size, or the error number.
            let value = field(data, 0).map(c_int::from_ne_bytes);
            match (header.cmsg_level, header.cmsg_type) {
                (libc::SOL_UDP, libc::UDP_GRO) => meta.segment = value.map(|v| v as usize),
                (libc::SOL_IP, libc::IP_RECVERR) | (libc::SOL_IPV6, libc::IPV6_RECVERR) => {
                    meta.port_closed = value == Some(libc::ECONNREFUSED);
                }
                _ => {}
            }
        }
        meta
    }

    pub(super) fn arrival(self, bytes: &mut [u8], multicast: bool) -> Option<Arrival<'_>> {
        Some(Arrival::Datagrams {
            from: self.peer?,
            multicast,
            segment: self.segment.unwrap_or(bytes.len()).max(1),
            bytes,
        })
    }
}

/// Receives into `buffer` with a system call of its own, and returns how much of it was filled.
pub(super) fn receive(socket: &Socket, buffer: &mut [u8], flags: c_int) -> nix::Result<(usize, RecvMeta)> {
    let (mut name, mut control) = ([0u8; NAME_BYTES], [0u8; CONTROL_BYTES]);
    let mut payload = iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let mut header = empty_header();
    header.msg_name = name.as_mut_ptr().cast();
    header.msg_namelen = NAME_BYTES as _;
    header.msg_control = control.as_mut_ptr().cast();
    header.msg_controllen = CONTROL_BYTES as _;
    header.msg_iov = &raw mut payload;
    header.msg_iovlen = 1;
    // SAFETY: each pointer in the header is to a live buffer of the length beside it.
    let len = Errno::result(unsafe { libc::recvmsg(socket.as_raw_fd(), &raw mut header, flags) })?;
    let control = &control[..CONTROL_BYTES.min(header.msg_controllen as _)];
    Ok((len as usize, RecvMeta::parse(&name, control)))
}

pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn parse_address(name: &[u8]) -> Option<SocketAddr> {
    let ip = match c_int::from(u16::from_ne_bytes(field(name, 0)?)) {
        libc::AF_INET => IpAddr::from(field::<4>(name, mem::offset_of!(libc::sockaddr_in, sin_addr))?),
        libc::AF_INET6 => IpAddr::from(field::<16>(name, mem::offset_of!(libc::sockaddr_in6, sin6_addr))?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(field(name, 2)?)))
}

fn next_control<'a>(control: &mut &'a [u8]) -> Option<(cmsghdr, &'a [u8])> {
    let bytes: [u8; size_of::<cmsghdr>()] = field(control, 0)?;
    // SAFETY: `bytes` is as long as a `cmsghdr`, for which any bits are valid.
    let header: cmsghdr = unsafe { ptr::read_unaligned(bytes.as_ptr().cast()) };
    let end: usize = header.cmsg_len as _;
    let data = control.get(bytes.len()..end)?;
    *control = control.get(end.next_multiple_of(size_of::<usize>())..).unwrap_or_default();
    Some((header, data))
}
