//! From a configuration to an open transport, and from there to a member's settings.

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::credentials::NodeKeys;
use crate::protocol::link::MIN_DATAGRAM;
use crate::protocol::settings::{MemberOptions, Settings};
use crate::protocol::topic::{Start, TopicConfig};
use crate::user_key::UserKey;
use crate::{Config, DEFAULT_PORT, Error, Join, KeyError, Keyring, PEER_PORTS};
use vcast_transport::{Interface, Options, Transport, TransportKind};

/// How long a start waits for ports that a process which has just ended may still hold.
const PORT_PATIENCE: Duration = Duration::from_secs(1);

/// What a node chose and was granted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeInfo {
    /// Its name in views.
    pub name: String,
    /// The name of its network interface.
    pub interface: String,
    /// Where other nodes reach it by unicast.
    pub address: SocketAddr,
    /// The address of its socket, which differs only if it advertises another.
    pub local_address: SocketAddr,
    /// The transport in use; never `Auto`.
    pub transport: TransportKind,
    /// Whether it reaches the nodes of its user on this host through shared memory.
    pub shared_memory: bool,
    /// Whether it uses multicast.
    pub multicast: bool,
    /// The receive buffer that the kernel granted, in the units of the `socket_buffer` setting.
    pub socket_buffer: usize,
    /// The largest datagram that its interface takes.
    pub max_datagram: usize,
}

/// Finds the interface, and refuses to use one that others can reach without a decision on keys.
pub fn choose_interface(config: &Config) -> Result<Interface, Error> {
    let interface = Interface::find(config.interface.as_deref(), config.ipv6)?;
    if !interface.loopback && config.key_file.is_none() && !config.insecure {
        return Err(Error::KeyRequired(interface.name));
    }
    if config.multicast {
        config.multicast_subnet(interface.address)?;
    }
    Ok(interface)
}

/// The keys that a node starts with: those of its key file, or its user's on loopback, or none.
pub fn load_keys(config: &Config, interface: &Interface) -> Result<Option<Keyring>, KeyError> {
    match UserKey::for_node(config, interface) {
        Some(user_key) => user_key.find_or_create().map(Some),
        None => config.key_file.as_ref().map(Keyring::load).transpose(),
    }
}

/// Opens the transport, and says what it was granted.
pub fn open(
    config: &Config,
    name: &str,
    interface: &Interface,
    keys: Option<&Keyring>,
    wake: BorrowedFd<'_>,
) -> Result<(Box<dyn Transport>, NodeInfo), Error> {
    let (transport, info) =
        open_from(config, name, interface, keys, config.port.unwrap_or(DEFAULT_PORT), PORT_PATIENCE, wake)?;
    tracing::debug!(?config, "settings");
    tracing::info!(name = info.name, interface = info.interface, address = %info.address, transport = %info.transport, "node started");
    let (granted, asked) = (info.socket_buffer.min(transport.info().send_buffer / 2), config.socket_buffer);
    if granted < asked && !interface.loopback {
        tracing::warn!(
            "the kernel granted a socket buffer of {granted} bytes; for full speed, run: sysctl -w net.core.rmem_max={asked} net.core.wmem_max={asked}"
        );
    }
    let is_covered = (DEFAULT_PORT..DEFAULT_PORT + PEER_PORTS).contains(&info.local_address.port());
    if config.port.is_none() && !info.multicast && !is_covered {
        tracing::warn!(
            "the {PEER_PORTS} ports that a peer without a port stands for are all taken, so this node is at {}; \
             set port, and give it in the others' peers",
            info.local_address
        );
    }
    Ok((transport, info))
}

/// Opens the transport of a node that had `before`, with the same port if that is free.
/// It waits for no port, since the node's groups would hear nothing from it meanwhile.
pub fn reopen(
    config: &Config,
    before: &NodeInfo,
    interface: &Interface,
    keys: Option<&Keyring>,
    wake: BorrowedFd<'_>,
) -> Result<(Box<dyn Transport>, NodeInfo), Error> {
    open_from(config, &before.name, interface, keys, before.local_address.port(), Duration::ZERO, wake)
}

/// Takes `port`. Unless the settings name that port, the next that is free will do.
fn open_from(
    config: &Config,
    name: &str,
    interface: &Interface,
    keys: Option<&Keyring>,
    port: u16,
    port_patience: Duration,
    wake: BorrowedFd<'_>,
) -> Result<(Box<dyn Transport>, NodeInfo), Error> {
    let options = Options {
        kind: config.transport,
        interface: interface.clone(),
        multicast_port: config.multicast_port,
        port,
        port_required: config.port == Some(port),
        port_patience,
        ttl: config.ttl,
        dscp: config.dscp,
        socket_buffer: config.socket_buffer,
    };
    let transport = if config.shared_memory && config.transport == TransportKind::Auto {
        vcast_transport::open_shared(&options, wake, Box::new(NodeKeys(keys.cloned())))?
    } else {
        vcast_transport::open(&options, wake)?
    };
    let granted = transport.info();
    let info = NodeInfo {
        name: name.to_owned(),
        interface: interface.name.clone(),
        address: config.advertise.unwrap_or(granted.local),
        local_address: granted.local,
        transport: granted.kind,
        shared_memory: transport.sharing().is_some(),
        multicast: config.multicast && interface.multicast,
        // The kernel doubles what it is asked for, to cover its overhead.
        socket_buffer: granted.receive_buffer / 2,
        max_datagram: granted.max_datagram.max(MIN_DATAGRAM),
    };
    Ok((transport, info))
}

pub fn member_options(config: &Config, join: Join) -> MemberOptions {
    let Join { founders, min_members, stateful, send_only, available, independent, service } = join;
    let min_members = min_members.or(config.min_members).map(|floor| floor as u8);
    MemberOptions { founders: founders as u8, min_members, stateful, send_only, available, service, independent }
}

pub fn topic_config(config: &Config, start: Option<Start>) -> TopicConfig {
    TopicConfig {
        start,
        retention: config.retention,
        retention_time: config.retention_time,
        rate: config.topic_rate,
        host_clock: None,
    }
}

pub fn settings(config: &Config, info: &NodeInfo, group: &str, epoch: Duration) -> Settings {
    // A node whose range does not suit its interface has been refused at its start.
    let multicast = config.multicast_address(group, info.local_address.ip()).ok();
    let multicast = multicast.map(|address| SocketAddr::new(address, config.multicast_port));
    Settings {
        group: group.to_owned(),
        name: info.name.clone(),
        address: info.address,
        user_key: config.key_file.is_none() && !config.insecure,
        host_addresses: Default::default(),
        advertised: config.advertise.is_some(),
        multicast: multicast.filter(|_| info.multicast),
        buffer: 2 * info.socket_buffer,
        max_datagram: info.max_datagram,
        ring_size: config.ring_size,
        order_log_size: config.ring_size.min(256 << 10).max(config.ring_size / 8),
        backlog: config.backlog,
        failure_timeout: config.failure_timeout,
        slow_timeout: config.slow_timeout,
        token_priority: config.token_priority,
        epoch,
    }
}
