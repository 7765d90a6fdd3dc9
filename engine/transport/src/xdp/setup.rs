//! Attaching to an interface, and saying what is missing when that fails.

use std::io;

use nix::ifaddrs::getifaddrs;

use super::bpf::{Hook, Link};
use super::frame::{Family, Mac};
use super::program::Redirect;
use super::queue::{FRAME_BYTES, FRAME_ROOM, Frames, Queue};
use crate::netlink::Netlink;
use crate::{Info, Interface, TransportError, sys};

const SEND_FRAMES: u32 = 512;
const MIN_RECEIVE_FRAMES: u32 = 2048;
const MIN_RESERVE: u32 = 512;

/// How a device receives.
struct Layout {
    /// The hook to try first.
    hook: Hook,
    queues: u32,
    /// How many buffers the driver keeps posted on each queue.
    descriptors: u32,
}

impl Layout {
    fn of(interface: &Interface) -> io::Result<Self> {
        let netlink = Netlink::open()?;
        let device = netlink.device(interface.index)?;
        if !device.is_bond {
            let (queues, descriptors) = (sys::receive_queues(&device.name)?, sys::receive_descriptors(&device.name)?);
            return Ok(Self { hook: Hook::Driver, queues, descriptors });
        }
        // A bond accepts a program for the driver's hook, but runs it on its ports, and the kernel drops what
        // that redirects to a socket of the bond. At the generic hook a frame keeps its port's queue number.
        let mut queues = 1;
        for port in netlink.ports(interface.index)? {
            queues = queues.max(sys::receive_queues(&port.name)?);
        }
        Ok(Self { hook: Hook::Generic, queues: queues.min(device.most_receive_queues), descriptors: 0 })
    }
}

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
        let layout = Layout::of(interface).map_err(cannot("inspect the device"))?;
        let attach = |hook| {
            let redirect =
                Redirect::load(family, largest, layout.queues, hook).map_err(cannot("load the redirect program"))?;
            Ok((redirect.attach(interface.index).map_err(cannot("attach the redirect program"))?, redirect))
        };
        // Before any queue is touched, so that an interface that is taken is left undisturbed.
        let mut hook = layout.hook;
        let (link, redirect) = match attach(hook) {
            // Drivers refuse with many errors: for the MTU, for want of queues, or for an offload that is on.
            Err(TransportError::Xdp { error, .. }) if hook == Hook::Driver && !is_final(&error) => {
                tracing::info!(interface = interface.name, %error, "the driver refuses XDP; using the generic hook");
                hook = Hook::Generic;
                attach(hook)
            }
            attached => attached,
        }?;
        // Twice the driver's ring, since some drivers hold more buffers than they have descriptors.
        let reserve = if hook == Hook::Driver { (2 * layout.descriptors).max(MIN_RESERVE) } else { 0 };
        // All traffic may come in on one queue, so each holds as much as a socket would.
        let receive = ((info.receive_buffer / FRAME_BYTES) as u32).next_power_of_two().max(MIN_RECEIVE_FRAMES);
        let mut queues = Vec::new();
        for number in 0..layout.queues {
            let frames = Frames { receive, reserve, send: if number == 0 { SEND_FRAMES } else { 1 } };
            let socket = Queue::socket().map_err(cannot("open an AF_XDP socket"))?;
            let queue = Queue::new(socket, frames).map_err(cannot("lock memory for frames"))?;
            let zero_copy = queue.bind(interface.index, number, hook).map_err(cannot("bind to a queue"))?;
            redirect.serve(number, queue.fd()).map_err(cannot("redirect a queue"))?;
            tracing::info!(interface = interface.name, queue = number, zero_copy, "AF_XDP socket bound");
            queues.push(queue);
        }
        redirect.take(info.local, true).map_err(cannot("redirect the node's port"))?;
        Ok(Self { _link: link, redirect, queues, largest })
    }
}

/// Whether an error says that the interface is taken or that privileges are missing, whichever hook is tried.
fn is_final(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EBUSY | libc::EEXIST | libc::EPERM | libc::EACCES))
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
            "each queue locks twice socket_buffer and more, at least 5 MiB: raise `ulimit -l`, or grant CAP_IPC_LOCK"
        }
        _ => "it needs Linux 5.18 with CONFIG_XDP_SOCKETS: check that",
    };
    TransportError::Xdp { interface: interface.name.clone(), action, error, remedy }
}
