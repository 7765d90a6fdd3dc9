//! Creating, configuring and binding a node's sockets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use libc::{IPPROTO_IP, IPPROTO_IPV6, SOL_SOCKET};
use socket2::{Domain, Socket, Type};
use vcast_ringbuf::ParentOnly;

use super::error::failed_to;
use super::message::{scoped, unscoped};
use super::port::{self, Port};
use super::sys::{self, set_option};
use super::{Interface, Options, TransportError, filter};

/// The node's own socket, and the address that it got.
pub(super) fn unicast(options: &Options) -> Result<(ParentOnly<Socket>, Port), TransportError> {
    if options.dscp >= 64 {
        return Err(TransportError::Dscp(options.dscp));
    }
    let socket = outgoing(options).map_err(failed_to("set up the unicast socket"))?;
    let port = port::take(options, |address| bind(&socket, address, &options.interface))?;
    Ok((socket, port))
}

/// A socket that sends from the address of `unicast`, which is `own`, and hears nothing.
///
/// Whenever the kernel frees a datagram that a socket has sent, it calls everyone who watches that socket, even those who
/// only wait to read. Nobody watches this one while it has room, which spares a twentieth of a busy host's time.
pub(super) fn sender(options: &Options, unicast: &Socket, own: SocketAddr) -> io::Result<ParentOnly<Socket>> {
    /// A connected socket hears only its peer, ICMP errors included, and nothing is ever sent from this port.
    const DISCARD_PORT: u16 = 9;
    let socket = outgoing(options)?;
    let share_port = |shares| unicast.set_reuse_address(shares).and_then(|()| socket.set_reuse_address(shares));
    share_port(true)?;
    socket.bind(&scoped(own, options.interface.index))?;
    share_port(false)?;
    socket.connect(&scoped((own.ip(), DISCARD_PORT).into(), options.interface.index))?;
    Ok(socket)
}

/// The shared socket, deaf to `own`, and the port that it got.
pub(super) fn multicast(options: &Options, own: SocketAddr) -> Result<(ParentOnly<Socket>, u16), TransportError> {
    let socket = listener(options, own).map_err(failed_to("set up the multicast socket"))?;
    let local = bind(&socket, wildcard(options, options.multicast_port), &options.interface)?;
    Ok((socket, local.port()))
}

/// A socket that hears nothing, and makes the kernel merge what arrives at the multicast `port`.
///
/// GRO merges datagrams only if it finds a socket that asked for that, and it looks by the device that
/// received the frame. So it misses the multicast socket where that is confined to a bridge, a bond or
/// a VLAN. It finds this one, which is tied to no device. Delivery is decided later, and as before.
pub(super) fn gro_trigger(options: &Options, port: u16) -> io::Result<ParentOnly<Socket>> {
    let socket = shared(options)?;
    socket.attach_filter(&filter::nothing())?;
    set_option(&socket, libc::SOL_UDP, libc::UDP_GRO, 1)?;
    socket.bind(&wildcard(options, port).into())?;
    Ok(socket)
}

/// A socket that hears nothing, and sends from the node's address with a send buffer of its own.
pub(super) fn arp_trigger(options: &Options) -> io::Result<ParentOnly<Socket>> {
    /// Room for an empty datagram to every neighbour that the kernel's table holds by default.
    const BUFFER: usize = 1 << 20;
    let socket = udp(&Options { socket_buffer: BUFFER, ..options.clone() })?;
    socket.attach_filter(&filter::nothing())?;
    socket.bind(&scoped((options.interface.address, 0).into(), options.interface.index))?;
    Ok(socket)
}

fn wildcard(options: &Options, port: u16) -> SocketAddr {
    match options.interface.address {
        IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
        IpAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, port).into(),
    }
}

fn udp(options: &Options) -> io::Result<ParentOnly<Socket>> {
    let ipv6 = options.interface.address.is_ipv6();
    let domain = if ipv6 { Domain::IPV6 } else { Domain::IPV4 };
    let socket = ParentOnly::descriptor(|| Socket::new(domain, Type::DGRAM.nonblocking(), None))?;
    if ipv6 {
        socket.set_only_v6(true)?;
    }
    let size = options.socket_buffer.min(i32::MAX as usize);
    socket.set_recv_buffer_size(size)?;
    socket.set_send_buffer_size(size)?;
    Ok(socket)
}

fn outgoing(options: &Options) -> io::Result<ParentOnly<Socket>> {
    let socket = udp(options)?;
    let interface = &options.interface;
    let traffic_class = u32::from(options.dscp) << 2;
    // `PROBE` never fragments and ignores the cached path MTU: the protocol finds its own.
    match interface.address {
        IpAddr::V4(address) => {
            sys::set_multicast_interface(&socket, interface.index, address)?;
            socket.set_multicast_ttl_v4(options.ttl.into())?;
            socket.set_tos_v4(traffic_class)?;
            set_option(&socket, IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_PROBE)?;
            set_option(&socket, IPPROTO_IP, libc::IP_RECVERR, 1)?;
        }
        IpAddr::V6(_) => {
            socket.set_multicast_if_v6(interface.index)?;
            socket.set_multicast_hops_v6(options.ttl.into())?;
            socket.set_tclass_v6(traffic_class)?;
            set_option(&socket, IPPROTO_IPV6, libc::IPV6_MTU_DISCOVER, libc::IPV6_PMTUDISC_PROBE)?;
            set_option(&socket, IPPROTO_IPV6, libc::IPV6_RECVERR, 1)?;
        }
    }
    if interface.loopback {
        // A source address of ::1 does not by itself keep a packet off the other interfaces.
        confine(&socket, interface)?;
    }
    Ok(socket)
}

/// A socket that shares its port, and hears only the multicast addresses that it joins itself.
fn shared(options: &Options) -> io::Result<ParentOnly<Socket>> {
    let socket = udp(options)?;
    socket.set_reuse_address(true)?;
    match options.interface.address {
        IpAddr::V4(_) => socket.set_multicast_all_v4(false)?,
        IpAddr::V6(_) => socket.set_multicast_all_v6(false)?,
    }
    Ok(socket)
}

fn listener(options: &Options, own: SocketAddr) -> io::Result<ParentOnly<Socket>> {
    let socket = shared(options)?;
    confine(&socket, &options.interface)?;
    socket.attach_filter(&filter::multicast_from_others(own))?;
    Ok(socket)
}

/// Ties a socket to one interface, in both directions. Unprivileged since Linux 5.7.
fn confine(socket: &Socket, interface: &Interface) -> io::Result<()> {
    set_option(socket, SOL_SOCKET, libc::SO_BINDTOIFINDEX, interface.index as i32)
}

fn bind(socket: &Socket, address: SocketAddr, interface: &Interface) -> Result<SocketAddr, TransportError> {
    socket
        .bind(&scoped(address, interface.index))
        .and_then(|()| socket.local_addr())
        .and_then(|local| local.as_socket().ok_or(io::ErrorKind::InvalidData.into()))
        .map(unscoped)
        .map_err(|error| TransportError::Bind { address, error })
}
