//! Hears from the kernel when interfaces or their addresses change.

use std::io::{self, Read};
use std::os::fd::AsRawFd;

use nix::sys::socket::{NetlinkAddr, bind};
use socket2::Socket;
use vcast_ringbuf::ParentOnly;

use super::message::field;
use super::netlink;

const GROUPS: libc::c_int = libc::RTMGRP_LINK | libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR;
/// A notification is a datagram of its own. This much of it holds its `nlmsghdr` and an `ifinfomsg`.
const START_BYTES: usize = 32;
const READS_PER_LOOK: usize = 4096;

/// What has happened since the last look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// Nothing that concerns the node.
    None,
    /// Some interface or address has changed.
    Other,
    /// The interface in use was removed. Its multicast memberships went with it, even if its index is back.
    Removed,
}

/// Hears the kernel's news of links and addresses.
pub struct InterfaceWatch(ParentOnly<Socket>);

impl InterfaceWatch {
    /// Watches the network namespace of the calling thread.
    pub fn open() -> io::Result<Self> {
        let socket = netlink::socket()?;
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, GROUPS as u32))?;
        Ok(Self(socket))
    }

    /// `index` is that of the interface in use.
    pub fn look(&mut self, index: u32) -> Change {
        let mut change = Change::None;
        for _ in 0..READS_PER_LOOK {
            let mut start = [0; START_BYTES];
            match self.0.read(&mut start) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Ok(_) if removes(&start, index) => change = Change::Removed,
                // An error means that notifications were lost.
                _ => change = change.max(Change::Other),
            }
        }
        change
    }
}

/// A bridge sends the same kind of message, in its own family, when it loses a port.
fn removes(message: &[u8], index: u32) -> bool {
    let (kind, family, about) = (field(message, 4), field(message, 16), field(message, 20));
    kind == Some(libc::RTM_DELLINK.to_ne_bytes())
        && family == Some([libc::AF_UNSPEC as u8])
        && about == Some(index.to_ne_bytes())
}
