//! The socket options and `ioctl` that `socket2` does not offer.

use std::io;
use std::os::fd::AsRawFd;

use libc::c_int;
use nix::errno::Errno;
use socket2::{Domain, Socket, Type};

/// Sets an option whose value is an `int`.
pub(super) fn set_option(socket: &Socket, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let size = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: the kernel reads `size` bytes, which is all of `value`.
    let result = unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), size) };
    Errno::result(result)?;
    Ok(())
}

/// An interface's MTU. Unlike `/sys`, this answers for the calling thread's network namespace.
pub(super) fn mtu(interface: &str) -> io::Result<usize> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let mut request =
        libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_mtu: 0 } };
    let name = &mut request.ifr_name[..libc::IFNAMSIZ - 1];
    for (slot, byte) in name.iter_mut().zip(interface.bytes()) {
        *slot = byte as libc::c_char;
    }
    // SAFETY: `SIOCGIFMTU` reads and writes one `ifreq`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFMTU as _, &raw mut request) };
    Errno::result(result)?;
    // SAFETY: this is the field that was initialised above, and that the kernel filled.
    Ok(unsafe { request.ifr_ifru.ifru_mtu } as usize)
}
