//! The checks of this host. They open what a node would, and close it again.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::{fs, io, thread};

use nix::libc;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use socket2::{Domain, Socket, Type};
use vcast::inspect;
use vcast::{Config, Error, Keyring, TransportError, TransportKind};
use vcast_transport::{Interface, Transport};

use super::Report;
use crate::finding::Finding;
use crate::finding::Level::{self, Fail, Note, Warn};
use crate::text::{bytes, count};

/// The limit that current distributions set.
const USUAL_MEMLOCK: u64 = 8 << 20;

/// What the checks of this host opened, for the check of a path to use.
pub struct Host {
    pub config: Config,
    pub interface: Interface,
    pub keys: Option<Keyring>,
    pub transport: Box<dyn Transport>,
    /// The multicast address that was joined.
    pub group: Option<SocketAddr>,
}

pub fn check(config: Config, report: &mut Report) -> Option<Host> {
    report.require("config", config.validate())?;
    let interface = report.require("interface", Interface::find(config.interface.as_deref(), config.ipv6))?;
    report.add(describe(&interface));
    let user_key = inspect::UserKey::for_node(&config, &interface);
    let keys = report.require("key", inspect::load_keys(&config, &interface))?;
    if report.require("key", inspect::choose_interface(&config)).is_some() {
        report.add(match (&keys, interface.loopback) {
            (Some(_), _) if user_key.is_some() => Level::Ok.of("key", "datagrams are sealed with this user's own key"),
            (Some(_), _) => Level::Ok.of("key", "datagrams are sealed"),
            (None, true) => Warn
                .of("key", "there is none, so every local user can read, forge and join")
                .fix("drop insecure, and share a key file with the users that are to join"),
            (None, false) => Warn
                .of("key", "there is none, so anyone on the network can read, forge and join")
                .fix("run `vcast keygen FILE`, and give every member --key-file FILE"),
        });
    }
    report.add(shared_memory(&config, &interface));
    let mut transport = open(&config, &interface, report)?;
    let group = join(&config, &interface, &mut *transport, report);
    let info = transport.info();
    for (topic, works, what) in [("gso", info.gso, "can send a burst"), ("gro", info.gro, "can hand over a burst")] {
        report.add(match works {
            true => Level::Ok.of(topic, format!("the kernel {what} of datagrams in one piece")),
            false => {
                Warn.of(topic, "the kernel lacks it, which costs most of the throughput").fix("use Linux 5.0 or later")
            }
        });
    }
    if let Some(finding) = Finding::small_mtu(&interface.name, info.max_datagram) {
        report.add(finding);
    }
    let granted = info.receive_buffer.min(info.send_buffer) / 2;
    let enough = || Level::Ok.of("socket-buffer", format!("{} granted", bytes(granted as f64)));
    report.add(Finding::small_buffer(granted, config.socket_buffer).unwrap_or_else(enough));
    for finding in [xdp(&config), memlock(), cores(&config)] {
        report.add(finding);
    }
    for peer in &config.peers {
        route(&interface, peer, Warn, report);
    }
    Some(Host { config, interface, keys, transport, group })
}

fn describe(interface: &Interface) -> Finding {
    let Interface { name, address, mtu, loopback, .. } = interface;
    match loopback {
        true => Note
            .of("interface", format!("{name} is loopback, so members on other hosts cannot be reached"))
            .fix("to reach them, name an interface with --interface"),
        false => Level::Ok.of("interface", format!("{name}, at {address}, with an MTU of {mtu}")),
    }
}

/// Tells how a node would reach the others of this host.
fn shared_memory(config: &Config, interface: &Interface) -> Finding {
    let by_udp =
        |level: Level, cause: &str| level.of("shared-memory", format!("{cause}, so nodes of this host use UDP"));
    if !config.shared_memory {
        return by_udp(Note, "it is turned off").fix("set shared_memory = true, unless you are capturing packets");
    }
    if config.transport != TransportKind::Auto {
        return by_udp(Note, &format!("the transport {} is named outright", config.transport))
            .fix("set transport = \"auto\"");
    }
    match vcast_transport::check_sharing(interface) {
        Ok(()) => Level::Ok.of("shared-memory", "carries the datagrams between this user's nodes on this host"),
        Err(error) => by_udp(Warn, &format!("it is unavailable ({error})")).fix(
            "allow memfd_create and Unix sockets, mount /proc, and raise `ulimit -n`, `ulimit -f` and `ulimit -v`",
        ),
    }
}

/// Opens io_uring if it can, and sockets if not. Never AF_XDP, which would attach a program.
fn open(config: &Config, interface: &Interface, report: &mut Report) -> Option<Box<dyn Transport>> {
    let wake = report.require("transport", UnixDatagram::unbound())?;
    let attempt = |transport, port| {
        let mut config = config.clone();
        (config.transport, config.port) = (transport, port);
        inspect::open(&config, "doctor", interface, None, wake.as_fd()).map(|(transport, _)| transport)
    };
    report.add(match attempt(TransportKind::Uring, Some(0)) {
        Err(Error::Transport(error @ TransportError::Uring(_))) => {
            Finding::from_message(if config.transport == TransportKind::Uring { Fail } else { Warn }, "io_uring", error)
        }
        _ => Level::Ok.of("io_uring", "available"),
    });
    let transport = report.require("port", attempt(TransportKind::Socket, config.port))?;
    let info = transport.info();
    report.add(
        Level::Ok.of("port", format!("UDP {} for unicast, {} for multicast", info.local.port(), info.multicast_port)),
    );
    Some(transport)
}

fn join(
    config: &Config,
    interface: &Interface,
    transport: &mut dyn Transport,
    report: &mut Report,
) -> Option<SocketAddr> {
    if config.multicast && interface.multicast {
        let group = report.require("multicast", config.multicast_address("doctor", interface.address))?;
        report.require("multicast", transport.join(group))?;
        report.add(Level::Ok.of("multicast", format!("{} can join {group}", interface.name)));
        return Some((group, config.multicast_port).into());
    }
    let text = if config.multicast { format!("{} cannot do it", interface.name) } else { "turned off".to_owned() };
    report.add(match config.peers.is_empty() {
        true => Warn.of("multicast", text + ", and there are no peers to ask").fix("name a few members with --peers"),
        false => Level::Ok.of("multicast", text + "; peers are reached by unicast"),
    });
    None
}

fn xdp(config: &Config) -> Finding {
    let level = if config.transport == TransportKind::Xdp { Fail } else { Note };
    match Socket::new(Domain::from(libc::AF_XDP), Type::from(libc::SOCK_RAW), None) {
        Ok(_) => Level::Ok.of("af_xdp", "a socket can be opened"),
        Err(error) => level.of("af_xdp", format!("unavailable ({error}); only the xdp transport needs it")).fix(
            match error.kind() {
                io::ErrorKind::PermissionDenied => "run as root, or with CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF",
                _ => "use a kernel with CONFIG_XDP_SOCKETS, and a seccomp profile that allows AF_XDP",
            },
        ),
    }
}

fn memlock() -> Finding {
    match getrlimit(Resource::RLIMIT_MEMLOCK).map_or(RLIM_INFINITY, |(soft, _)| soft) {
        RLIM_INFINITY => Level::Ok.of("memlock", "unlimited"),
        limit @ USUAL_MEMLOCK.. => Level::Ok.of("memlock", bytes(limit as f64)),
        limit => Warn
            .of("memlock", format!("{}, which the rings of io_uring and AF_XDP can exceed", bytes(limit as f64)))
            .fix("ulimit -l 8192, or LimitMEMLOCK=8M in a systemd unit"),
    }
}

fn cores(config: &Config) -> Finding {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let listed = |list: &str, core| {
        fs::read_to_string(format!("/sys/devices/system/cpu/{list}")).ok().map(|list| has_core(&list, core))
    };
    match config.pin {
        None if config.busy_poll => Warn
            .of("cpu", "busy_poll is set without pin, so the engine may keep another thread from running")
            .fix("set pin to a core that nothing else uses"),
        None => Level::Ok.of("cpu", format!("{}; the engine is not pinned", count(cores, "core"))),
        Some(core) if listed("isolated", core) == Some(true) => {
            Level::Ok.of("cpu", format!("the engine's core, {core}, is isolated"))
        }
        Some(core) if listed("online", core) == Some(false) => {
            Fail.of("cpu", format!("there is no core {core}")).fix("set pin to a core that `lscpu` lists as on-line")
        }
        Some(core) => Note
            .of("cpu", format!("the engine's core, {core}, is not isolated, so other work can delay it"))
            .fix(format!("for the steadiest latency, boot with isolcpus={core} nohz_full={core}")),
    }
}

/// Whether a list such as `0-3,8` has `core`.
fn has_core(list: &str, core: usize) -> bool {
    list.trim().split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().is_ok_and(|first: usize| first <= core) && last.parse().is_ok_and(|last: usize| core <= last)
    })
}

/// Finds a peer's address, and asks the kernel which way leads there. That sends nothing.
/// A peer that cannot be reached is reported at `level`.
pub fn route(interface: &Interface, peer: &str, level: Level, report: &mut Report) -> Option<SocketAddr> {
    let (name, ipv4) = (&interface.name, interface.address.is_ipv4());
    let (host, port) = report.require("route", inspect::split_peer(peer))?;
    let found = (host, port.unwrap_or(vcast::DEFAULT_PORT)).to_socket_addrs();
    let Some(address) = found.into_iter().flatten().find(|address| address.is_ipv4() == ipv4) else {
        let text = format!("{peer} has no IPv{} address", if ipv4 { 4 } else { 6 });
        report.add(level.of("route", text).fix("check the name, and the ipv6 setting"));
        return None;
    };
    let source = UdpSocket::bind((if ipv4 { "0.0.0.0" } else { "::" }, 0))
        .and_then(|socket| socket.connect(address).and_then(|()| socket.local_addr()));
    let way = source.ok().and_then(|source| Interface::find(Some(&source.ip().to_string()), !ipv4).ok());
    let confined = interface.loopback && !address.ip().is_loopback();
    report.add(match way {
        Some(way) if way.name == *name || (way.address == address.ip() && !confined) => {
            Level::Ok.of("route", format!("{peer} is reached by {name}"))
        }
        Some(way) => (if confined { Fail } else { Warn })
            .of("interface", format!("wrong interface: the way to {peer} is by {}, not {name}", way.name))
            .fix(format!("use --interface {}", way.name)),
        // A link-local address has no route until an interface is named.
        None if matches!(address, SocketAddr::V6(v6) if v6.ip().is_unicast_link_local()) && !confined => {
            return Some(address);
        }
        None => {
            report.add(level.of("route", format!("no route leads to {peer}")).fix("check the address, and `ip route`"));
            return None;
        }
    });
    (!confined).then_some(address)
}

#[cfg(test)]
mod tests {
    #[test]
    fn core_lists_have_ranges_and_may_be_empty() {
        let found: Vec<_> = (0..10).filter(|&core| super::has_core("1-3,8\n", core)).collect();
        assert_eq!(found, [1, 2, 3, 8]);
        assert!(!super::has_core("\n", 0));
    }
}
