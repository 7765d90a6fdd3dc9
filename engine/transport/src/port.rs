//! Takes a node's unicast port.
//!
//! The kernel tears down an io_uring only after its process has ended, and the ring keeps the port
//! until then. A node therefore also holds a lock on its address, which ends with the process: a port
//! that is in use without that lock is about to be free, or belongs to another kind of program.

use std::io::ErrorKind::AddrInUse;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::{Options, TransportError};
use crate::host_lock::HostLock;

/// How many consecutive ports are tried before any will do.
const PORTS_TRIED: usize = 256;
const RETRY: Duration = Duration::from_millis(2);

/// The address of a bound socket.
pub(super) struct Port {
    pub(super) address: SocketAddr,
    _lock: Option<HostLock>,
}

/// Calls `bind` until it has the port that `options` require, or else the lowest that is free from theirs on.
pub(super) fn take(
    options: &Options,
    bind: impl Fn(SocketAddr) -> Result<SocketAddr, TransportError>,
) -> Result<Port, TransportError> {
    let at = |port| SocketAddr::new(options.interface.address, port);
    let lock = |port| HostLock::take(&format!("port/{}", at(port)));
    let deadline = Instant::now() + options.port_patience;
    let bind_patiently = |port| loop {
        match bind(at(port)) {
            Err(error) if is_in_use(&error) && Instant::now() < deadline => std::thread::sleep(RETRY),
            outcome => return outcome,
        }
    };
    if options.port != 0 && !options.port_required {
        for port in (options.port..=u16::MAX).take(PORTS_TRIED) {
            let held = match lock(port) {
                Err(error) if error.kind() == AddrInUse => continue,
                held => held.ok(),
            };
            match bind_patiently(port) {
                Err(error) if is_in_use(&error) => {}
                outcome => return outcome.map(|address| Port { address, _lock: held }),
            }
        }
    }
    let address = bind_patiently(if options.port_required { options.port } else { 0 })?;
    Ok(Port { address, _lock: lock(address.port()).ok() })
}

fn is_in_use(error: &TransportError) -> bool {
    matches!(error, TransportError::Bind { error, .. } if error.kind() == AddrInUse)
}
