//! The system calls with which the nodes of a host meet.

use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::{fs, io};

use libc::{cmsghdr, iovec, msghdr};
use nix::errno::Errno;
use socket2::{Domain, SockAddr, Socket, Type};
use vcast_ringbuf::ParentOnly;

use crate::message::empty_header;
use crate::sys::get_option;

/// The process's soft limits.
pub(super) struct Limits {
    pub(super) descriptors: u64,
    pub(super) address_space: u64,
    pub(super) file_size: u64,
}

pub(super) fn limits() -> Limits {
    let soft = |resource| {
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the kernel writes one `rlimit64`. After a failure the limit stays 0.
        unsafe { libc::getrlimit64(resource, &raw mut limit) };
        limit.rlim_cur
    };
    Limits {
        descriptors: soft(libc::RLIMIT_NOFILE),
        address_space: soft(libc::RLIMIT_AS),
        file_size: soft(libc::RLIMIT_FSIZE),
    }
}

/// A Unix socket that keeps the bounds of messages, and never blocks.
pub(super) fn socket() -> io::Result<ParentOnly<Socket>> {
    ParentOnly::descriptor(|| Socket::new(Domain::UNIX, Type::from(libc::SOCK_SEQPACKET).nonblocking(), None))
}

pub(super) fn accept(listener: &Socket) -> io::Result<ParentOnly<Socket>> {
    ParentOnly::descriptor(|| Ok(listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?.0))
}

/// Where the node with this UDP address listens. An abstract name belongs to the network namespace, and ends with its socket.
pub(super) fn name(node: SocketAddr) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0vcast/shared/{node}"))
}

/// Whether the other end was made by a process of this user.
pub(super) fn is_of_this_user(socket: &Socket) -> io::Result<bool> {
    // SAFETY: a `ucred` is three integers.
    let peer = unsafe { get_option::<libc::ucred>(socket, libc::SOL_SOCKET, libc::SO_PEERCRED) }?;
    Ok(peer.uid == nix::unistd::geteuid().as_raw() && !stands_for_many(peer.uid))
}

/// A user namespace shows all the users that it does not map as one, usually `nobody`.
fn stands_for_many(uid: u32) -> bool {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let overflow = read("/proc/sys/kernel/overflowuid").trim().parse().unwrap_or(65_534);
    uid == overflow && !read("/proc/self/uid_map").split_whitespace().eq(["0", "0", "4294967295"])
}

/// The random name of this run of the kernel, in text, or zeros if that cannot be read.
pub(super) fn boot_id() -> [u8; 32] {
    let mut id = [0; 32];
    let text = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    for (slot, digit) in id.iter_mut().zip(text.into_iter().filter(u8::is_ascii_hexdigit)) {
        *slot = digit;
    }
    id
}

/// A control message with one descriptor.
#[repr(C)]
struct Rights {
    header: cmsghdr,
    fd: RawFd,
}

impl Rights {
    /// Without padding, so that the kernel has no room for a second descriptor.
    const LEN: usize = size_of::<cmsghdr>() + size_of::<RawFd>();

    fn empty() -> Self {
        // SAFETY: it is all integers, for which zero is valid.
        unsafe { std::mem::zeroed() }
    }

    fn message(&mut self, payload: &mut iovec) -> msghdr {
        let mut header = empty_header();
        header.msg_iov = payload;
        header.msg_iovlen = 1;
        header.msg_control = std::ptr::from_mut(self).cast();
        header.msg_controllen = Self::LEN as _;
        header
    }
}

pub(super) fn send(socket: &Socket, message: &[u8]) -> io::Result<()> {
    socket.send_with_flags(message, libc::MSG_NOSIGNAL).map(drop)
}

/// Sends `fd` with a message of one byte.
pub(super) fn send_descriptor(socket: &Socket, mut byte: u8, fd: BorrowedFd<'_>) -> io::Result<()> {
    let mut rights = Rights::empty();
    rights.header.cmsg_len = Rights::LEN as _;
    rights.header.cmsg_level = libc::SOL_SOCKET;
    rights.header.cmsg_type = libc::SCM_RIGHTS;
    rights.fd = fd.as_raw_fd();
    let mut payload = iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let header = rights.message(&mut payload);
    // SAFETY: the header points to `payload`, `byte` and `rights`, which outlive the call.
    Errno::result(unsafe { libc::sendmsg(socket.as_raw_fd(), &raw const header, libc::MSG_NOSIGNAL) })?;
    Ok(())
}

/// Receives such a message.
pub(super) fn receive_descriptor<T: AsFd + From<OwnedFd>>(socket: &Socket) -> io::Result<(u8, ParentOnly<T>)> {
    let mut byte = 0u8;
    let file = ParentOnly::descriptor(|| {
        let mut rights = Rights::empty();
        let mut payload = iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        let mut header = rights.message(&mut payload);
        // SAFETY: each pointer in the header is to a live buffer of the length beside it.
        Errno::result(unsafe { libc::recvmsg(socket.as_raw_fd(), &raw mut header, libc::MSG_CMSG_CLOEXEC) })?;
        if (rights.header.cmsg_level, rights.header.cmsg_type) != (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
            return Err(io::Error::other("it passed no descriptor"));
        }
        // SAFETY: the kernel writes this header only with a new descriptor, which nothing else owns.
        Ok(unsafe { OwnedFd::from_raw_fd(rights.fd) }.into())
    })?;
    Ok((byte, file))
}
