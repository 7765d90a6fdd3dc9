//! A lock that one process of a network namespace can hold, and that the kernel frees when it ends.
//!
//! It is an abstract Unix socket, so it needs no file and leaves nothing behind.

use std::io;
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use vcast_ringbuf::ParentOnly;

/// The lock, which is held until this is dropped.
pub struct HostLock(ParentOnly<UnixDatagram>);

impl HostLock {
    /// Fails with `AddrInUse` while another holds `name`.
    pub fn take(name: &str) -> io::Result<Self> {
        let socket = ParentOnly::descriptor(|| UnixDatagram::bind_addr(&address(name)?))?;
        socket.set_nonblocking(true)?;
        // Nothing is ever read, so nothing may queue here.
        socket.shutdown(Shutdown::Read)?;
        Ok(Self(socket))
    }

    /// Whether it is certain that nobody holds `name` in the namespace of this lock.
    pub fn finds_free(&self, name: &str) -> bool {
        let sent = address(name).and_then(|address| self.0.send_to_addr(&[], &address));
        sent.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    }
}

fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("vcast/{name}"))
}
