//! Attaching to an interface, and saying what is missing when that fails.

use std::io;

use nix::ifaddrs::getifaddrs;

use super::bpf::{Hook, Link};
use super::frame::{Family, Mac};
use super::program::Redirect;
use super::queue::{FRAME_BYTES, FRAME_ROOM, Frames, Queue};
use crate::transport::{Info, Interface, TransportError, sys};

const SEND_FRAMES: u32 = 512;
/// A zero-copy driver fills its whole receive ring from these, so fewer could starve it.
const LEAST_RECEIVE_FRAMES: u32 = 2048;

/// A node's hold on an interface.
pub(super) struct Attachment {
    /// First, so that the program is detached before its sockets close.
    _link: Link,
    pub(super) redirect: Redirect,
    /// One for each receive queue. The first also sends.
    pub(super) queues: Vec<Queue>,
    /// The largest datagram that bypasses the kernel.
    pub(super) largest: usize,
}

impl Attachment {
    pub(super) fn new(interface: &Interface, info: &Info) -> Result<Self, TransportError> {
        let cannot = |action| move |error| refusal(interface, action, error);
        let family = Family::of(interface.address);
        let largest = info.max_datagram.min(FRAME_ROOM - family.payload());
        let count = sys::receive_queues(&interface.name).map_err(cannot("count the queues"))?;
        let attach = |hook| {
            let redirect = Redirect::load(family, largest, count, hook).map_err(cannot("load the redirect program"))?;
            Ok((redirect.attach(interface.index).map_err(cannot("attach the redirect program"))?, redirect))
        };
        // Before any queue is touched, so that an interface that is taken is left undisturbed.
        let (link, redirect) = match attach(Hook::Driver) {
            Err(TransportError::Xdp { error, .. }) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                attach(Hook::Generic)
            }
            attached => attached,
        }?;
        // All traffic may come in on one queue, so each holds as much as a socket would.
        let receive = ((info.receive_buffer / FRAME_BYTES) as u32).next_power_of_two().max(LEAST_RECEIVE_FRAMES);
        let mut queues = Vec::new();
        for number in 0..count {
            let frames = Frames { receive, send: if number == 0 { SEND_FRAMES } else { 1 } };
            let socket = Queue::socket().map_err(cannot("open an AF_XDP socket"))?;
            let queue = Queue::new(socket, frames).map_err(cannot("lock memory for frames"))?;
            let zero_copy = queue.bind(interface.index, number).map_err(cannot("bind to a queue"))?;
            redirect.serve(number, queue.fd()).map_err(cannot("redirect a queue"))?;
            tracing::info!(interface = interface.name, queue = number, zero_copy, "AF_XDP socket bound");
            queues.push(queue);
        }
        redirect.take(info.local, true).map_err(cannot("redirect the node's port"))?;
        Ok(Self { _link: link, redirect, queues, largest })
    }
}

/// The interface's own Ethernet address.
pub(super) fn mac(interface: &Interface) -> Result<Mac, TransportError> {
    let links = getifaddrs().map_err(|error| refusal(interface, "list the interfaces", error.into()))?;
    links
        .filter_map(|entry| entry.address?.as_link_addr().copied())
        .find(|link| link.ifindex() == interface.index as usize && link.hatype() == libc::ARPHRD_ETHER)
        .and_then(|link| link.addr())
        .ok_or_else(|| TransportError::NotEthernet(interface.name.clone()))
}

fn refusal(interface: &Interface, action: &'static str, error: io::Error) -> TransportError {
    let remedy = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "run as root or with CAP_BPF, CAP_NET_ADMIN and CAP_NET_RAW, outside any user namespace"
        }
        Some(libc::EBUSY | libc::EEXIST) => {
            "another XDP program or xdp node holds the interface, and is never displaced: stop that"
        }
        Some(libc::ENOBUFS | libc::ENOMEM) => {
            "each queue locks twice socket_buffer and at least 4 MiB: raise `ulimit -l`, or grant CAP_IPC_LOCK"
        }
        _ => "it needs Linux 5.18 with CONFIG_XDP_SOCKETS, and a driver that allows XDP at this MTU: check those",
    };
    TransportError::Xdp { interface: interface.name.clone(), action, error, remedy }
}
