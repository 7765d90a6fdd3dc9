//! Why a transport could not be set up.

use std::io;
use std::net::{IpAddr, SocketAddr};

/// Why a transport could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransportError {
    /// No transport has this name.
    #[error("there is no transport {0:?}; choose auto, uring, socket or xdp")]
    UnknownKind(String),
    /// No interface that is up has this name or address, or lies in this subnet.
    #[error("no interface that is up matches {wanted:?}; choose one of: {present}")]
    UnknownInterface {
        /// What was asked for.
        wanted: String,
        /// The interfaces and addresses that exist.
        present: String,
    },
    /// The code point does not fit its six bits.
    #[error("DSCP {0} is out of range; choose 0 to 63")]
    Dscp(u8),
    /// io_uring was named outright and cannot be had.
    #[error(
        "io_uring is unavailable: {0}; it needs Linux 6.1, and neither seccomp nor \
         kernel.io_uring_disabled may forbid it; or choose the transport auto or socket"
    )]
    Uring(io::Error),
    /// AF_XDP was named for an interface that carries no Ethernet frames, such as loopback.
    #[error("the xdp transport needs an Ethernet interface, which {0} is not; name one, or choose the transport auto")]
    NotEthernet(String),
    /// AF_XDP was named and cannot be had.
    #[error("the xdp transport cannot {action} on {interface}: {error}; {remedy}, or choose the transport auto")]
    Xdp {
        /// The interface's name.
        interface: String,
        /// What was being done.
        action: &'static str,
        /// The kernel's answer.
        error: io::Error,
        /// What would help.
        remedy: &'static str,
    },
    /// A socket could not take its address.
    #[error("cannot listen on {address}: {error}; stop what holds the port, or choose another")]
    Bind {
        /// The address wanted.
        address: SocketAddr,
        /// The kernel's answer.
        error: io::Error,
    },
    /// A multicast address could not be joined.
    #[error(
        "cannot join {group} on {interface}: {error}; check that it is a multicast address of the \
         interface's family, or turn multicast off and name peers"
    )]
    Join {
        /// The multicast address.
        group: IpAddr,
        /// The interface's name.
        interface: String,
        /// The kernel's answer.
        error: io::Error,
    },
    /// Another system call failed.
    #[error("cannot {action}: {error}")]
    System {
        /// What was being done.
        action: &'static str,
        /// The kernel's answer.
        error: io::Error,
    },
}

/// For `map_err`: names what was being done when a system call failed.
pub(super) fn failed_to<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> TransportError {
    move |error| TransportError::System { action, error: error.into() }
}
