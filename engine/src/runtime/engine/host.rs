//! What the engine does now and then about its host: it binds again when the interface has changed,
//! reports failed sends, and looks for members that have ended.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use super::Engine;
use crate::protocol::link::MIN_DATAGRAM;
use crate::protocol::time::Time;
use crate::runtime::network;
use crate::{Error, Warning};
use vcast_transport::{Interface, Transport, TransportKind, Unbound};

/// This work is done in cycles that run anyway, and at most this often.
const PERIOD: Duration = Duration::from_millis(100);
const REBIND_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Host {
    due: Time,
    /// When to try to open the transport again, while it does not match the interface.
    rebind_at: Option<Time>,
    /// Whether the transport has new descriptors, which the poller does not watch yet.
    pub has_new_fds: bool,
    /// The send errors of the transports that have been closed.
    pub earlier_send_errors: u64,
}

impl Engine {
    /// Takes note of the interface as it is now. `was_removed` says that it has been gone since the last call.
    pub fn follow_interface(&mut self, interface: Interface, was_removed: bool) {
        let before = &self.parts.interface;
        if was_removed || (interface.index, interface.address) != (before.index, before.address) {
            (self.host.rebind_at, self.host.due) = (Some(Time(0)), Time(0));
        }
        self.info.max_datagram = interface.max_datagram().max(MIN_DATAGRAM);
        for role in self.roster.roles() {
            let settings = &mut role.parts_mut().0.settings;
            settings.host_addresses = interface.host_addresses.clone();
            settings.max_datagram = self.info.max_datagram;
        }
        self.parts.interface = interface;
    }

    #[inline]
    pub(super) fn tend_host(&mut self) {
        if self.now >= self.host.due {
            self.host.due = self.now + PERIOD;
            self.check_host();
        }
    }

    #[cold]
    fn check_host(&mut self) {
        if self.host.rebind_at.take_if(|at| *at <= self.now).is_some()
            && let Err(error) = self.rebind()
        {
            self.host.rebind_at = Some(self.clock() + REBIND_RETRY);
            self.warn_of_network(Warning::CannotBind(error.to_string()));
        }
        if let Some((to, error)) = self.transport.take_send_failure() {
            self.warn_of_network(send_failed(to, &error));
        }
        self.roster.check_absent(&|name| self.parts.name.has_ended(name));
    }

    fn warn_of_network(&mut self, warning: Warning) {
        for role in self.roster.roles().filter(|role| !role.is_done()) {
            let (endpoint, app) = role.parts_mut();
            endpoint.warn_of_network(self.now, &warning, app);
        }
    }

    /// Opens the transport on the interface as it is now, and tells every group and topic.
    fn rebind(&mut self) -> Result<(), Error> {
        // The old transport may still work, so it goes first only if the new one needs its port or its XDP hook.
        if self.info.local_address.ip() == self.parts.interface.address || self.info.transport == TransportKind::Xdp {
            self.replace_transport(Box::new(Unbound::new(self.transport.info().clone())));
        }
        let parts = &self.parts;
        let (mut transport, info) = network::reopen(
            &parts.config,
            &self.info,
            &parts.interface,
            parts.keys.as_ref(),
            parts.hub.engine_bell.as_fd(),
        )?;
        for group in self.roster.roles().filter_map(|role| role.settings().multicast) {
            transport.join(group.ip())?;
        }
        tracing::info!(interface = info.interface, address = %info.local_address, "the interface has changed; bound again");
        let has_moved = info.local_address != self.info.local_address;
        for role in self.roster.roles().filter(|role| !role.is_done()) {
            let (endpoint, app) = role.parts_mut();
            endpoint.settings.address = info.address;
            if has_moved {
                app.notices.warn(Warning::AddressChanged(info.local_address));
                role.on_address_changed();
            }
        }
        self.replace_transport(transport);
        (self.info, self.host.has_new_fds) = (info, true);
        Ok(())
    }

    fn replace_transport(&mut self, transport: Box<dyn Transport>) {
        self.host.earlier_send_errors += self.transport.send_errors();
        self.transport.stop_sharing();
        self.transport = transport;
    }
}

fn send_failed(to: SocketAddr, error: &io::Error) -> Warning {
    let remedy = match error.raw_os_error() {
        Some(libc::EPERM) => "this host's firewall forbids it, so allow outgoing UDP to that address and port",
        Some(libc::ENOMEM) => "this host is short of memory",
        _ => "check that the interface is up and has its address, and this host's routes",
    };
    Warning::SendFailed { to, cause: format!("{error}; {remedy}") }
}
