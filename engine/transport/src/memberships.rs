//! A node's multicast memberships, on as many sockets as they need.
//!
//! The kernel lets one socket join only so many addresses: `net.ipv4.igmp_max_memberships`, which
//! is 20 by default, and what fits in `net.core.optmem_max`. The node's multicast socket takes the
//! first of them. The rest go to extra sockets, which are read with plain system calls and are
//! watched through one `epoll` descriptor, so that a transport's descriptors never change.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags, EpollTimeout};
use socket2::{InterfaceIndexOrAddress, Socket};
use vcast_ringbuf::ParentOnly;

use super::error::failed_to;
use super::message::{self, PAYLOAD_BYTES};
use super::{Arrival, Options, TransportError, setup, sys};

/// One `receive` reads at most this many extra sockets, and each at most this often.
const SOCKETS_PER_RECEIVE: usize = 16;
const READS_PER_SOCKET: usize = 64;

pub(super) struct Memberships {
    /// What the extra sockets are opened with.
    options: Options,
    own: SocketAddr,
    /// Each joined address, with the index of the extra socket that holds it, if one does.
    joined: HashMap<IpAddr, Option<usize>>,
    extra: Vec<ParentOnly<Socket>>,
    epoll: ParentOnly<Epoll>,
    /// Empty until there is an extra socket.
    incoming: Vec<u8>,
}

impl Memberships {
    /// `own` is the node's unicast address, and `multicast_port` the port that its multicast socket got.
    pub(super) fn new(options: &Options, own: SocketAddr, multicast_port: u16) -> Result<Self, TransportError> {
        Ok(Self {
            options: Options { multicast_port, ..options.clone() },
            own,
            joined: HashMap::new(),
            extra: Vec::new(),
            epoll: sys::epoll().map_err(failed_to("create an epoll descriptor"))?,
            incoming: Vec::new(),
        })
    }

    /// Joins `group` on `first` if that has room, and otherwise on an extra socket.
    pub(super) fn join(&mut self, first: &Socket, group: IpAddr) -> Result<(), TransportError> {
        if self.joined.contains_key(&group) {
            return Ok(());
        }
        let mut holder = None;
        let mut outcome = self.join_on(first, group);
        for index in 0..=self.extra.len() {
            if !outcome.as_ref().is_err_and(is_full) {
                break;
            }
            if index < self.extra.len() {
                outcome = self.join_on(&self.extra[index], group);
            } else {
                let (socket, _) = setup::multicast(&self.options, self.own)?;
                outcome = require_same_namespace(first, &socket)
                    .and_then(|()| self.join_on(&socket, group))
                    .and_then(|()| self.adopt(socket));
            }
            holder = Some(index);
        }
        let interface = &self.options.interface.name;
        outcome.map_err(|error| TransportError::Join { group, interface: interface.clone(), error })?;
        self.joined.insert(group, holder);
        Ok(())
    }

    fn join_on(&self, socket: &Socket, group: IpAddr) -> io::Result<()> {
        let index = self.options.interface.index;
        match (group, self.own) {
            (IpAddr::V4(group), SocketAddr::V4(_)) => {
                socket.join_multicast_v4_n(&group, &InterfaceIndexOrAddress::Index(index))
            }
            (IpAddr::V6(group), SocketAddr::V6(_)) => socket.join_multicast_v6(&group, index),
            _ => Err(Errno::EAFNOSUPPORT.into()),
        }
    }

    fn adopt(&mut self, socket: ParentOnly<Socket>) -> io::Result<()> {
        // Where the kernel cannot merge datagrams, they arrive singly.
        sys::set_option(&socket, libc::SOL_UDP, libc::UDP_GRO, 1).ok();
        self.epoll.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, self.extra.len() as u64))?;
        self.extra.push(socket);
        self.incoming.resize(PAYLOAD_BYTES, 0);
        Ok(())
    }

    pub(super) fn leave(&mut self, first: &Socket, group: IpAddr) {
        let Some(holder) = self.joined.remove(&group) else { return };
        let socket = holder.map_or(first, |index| &self.extra[index]);
        let index = self.options.interface.index;
        let left = match group {
            IpAddr::V4(group) => socket.leave_multicast_v4_n(&group, &InterfaceIndexOrAddress::Index(index)),
            IpAddr::V6(group) => socket.leave_multicast_v6(&group, index),
        };
        if let Err(error) = left {
            tracing::debug!(%error, %group, "cannot leave a multicast address");
        }
    }

    /// Readable while an extra socket is.
    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    /// Hands over a bounded number of what arrived at the extra sockets, and returns how many.
    #[inline]
    pub(super) fn receive(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> usize {
        if self.extra.is_empty() {
            return 0;
        }
        let mut events = [EpollEvent::empty(); SOCKETS_PER_RECEIVE];
        let ready = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        let mut arrivals = 0;
        for event in &events[..ready] {
            let socket = &self.extra[event.data() as usize];
            for _ in 0..READS_PER_SOCKET {
                let Ok((len, meta)) = message::receive(socket, &mut self.incoming, 0) else { break };
                if let Some(arrival) = meta.arrival(&mut self.incoming[..len], true) {
                    sink(arrival);
                    arrivals += 1;
                }
            }
        }
        arrivals
    }

    /// The packets that the kernel dropped at the extra sockets. The count wraps.
    pub(super) fn dropped(&self) -> u32 {
        self.extra.iter().map(|socket| sys::dropped(socket)).fold(0, u32::wrapping_add)
    }
}

/// A new socket is in the network namespace of its thread, where the interface's index could name another interface.
/// Kernels before 5.14 cannot tell, and pass.
fn require_same_namespace(first: &Socket, extra: &Socket) -> io::Result<()> {
    if sys::namespace(first) != sys::namespace(extra) {
        return Err(io::Error::other("this thread has left the network namespace in which it opened the node"));
    }
    Ok(())
}

/// Whether a join failed for the socket's limits. IPv4 and IPv6 name that differently.
fn is_full(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOBUFS | libc::ENOMEM))
}
