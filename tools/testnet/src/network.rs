//! The switch and its hosts.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use nix::sched::{CloneFlags, setns};

use crate::Process;
use crate::device::{Device, Link};
use crate::namespace::Namespace;
use crate::relay::Relay;

/// The name of every host's network interface.
pub const INTERFACE: &str = "eth0";

const MAX_HOSTS: usize = 254;

const SWITCH: &str = "
    for knob in /proc/sys/net/bridge/bridge-nf-call-*; do [ ! -e $knob ] || echo 0 > $knob; done
    ip link add switch type bridge mcast_snooping 0
    ip link set switch up";

/// The kernel reports a carrier some time after the link is set up, and drops frames until then. The
/// link-local address that follows is tentative for a moment more.
const AWAIT_LINKS: &str = "
    tries=0
    while ip -d -o link | grep -Eq '^[0-9]+: (eth0|port).*state (DOWN|LOWERLAYERDOWN|disabled)' ||
        ip -o address show | grep -q 'eth0.*tentative'; do
        [ $((tries += 1)) -lt 1000 ] || { echo 'a link stays down' >&2; exit 1; }
        sleep 0.01
    done";

/// How bursts cross the switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// A GSO burst crosses as one packet, so one drop takes all of it.
    Offload,
    /// Each datagram crosses alone, and the receiver's GRO merges them again.
    Wire,
}

/// Hosts, numbered from 0, on one switch. Methods panic on a host that does not exist.
#[derive(Debug)]
pub struct Network {
    pub(crate) switch: Namespace,
    pub(crate) hosts: Vec<Namespace>,
    pub(crate) relay: Mutex<Option<Relay>>,
    /// The hosts whose links have been slowed since the last healing.
    pub(crate) slowed: Mutex<BTreeSet<usize>>,
}

impl Network {
    /// Builds up to 254 hosts with an MTU of 1500, ready to carry traffic.
    pub fn new(hosts: usize, profile: Profile) -> io::Result<Self> {
        if Device::chosen()? == Device::Virtio {
            return Self::privileged(hosts, profile);
        }
        Self::around(Namespace::root()?, hosts, profile)
    }

    /// The same without a user namespace, in which the kernel would load no XDP program. Needs root.
    pub fn privileged(hosts: usize, profile: Profile) -> io::Result<Self> {
        Self::around(Namespace::privileged()?, hosts, profile)
    }

    fn around(switch: Namespace, hosts: usize, profile: Profile) -> io::Result<Self> {
        if hosts > MAX_HOSTS {
            return Err(io::Error::other(format!("a test network has at most {MAX_HOSTS} hosts")));
        }
        let mut network = Self { switch, hosts: Vec::new(), relay: Mutex::new(None), slowed: Mutex::default() };
        network.switch.run(SWITCH)?;
        for _ in 0..hosts {
            network.add_host(profile)?;
        }
        network.switch.run(AWAIT_LINKS)?;
        Ok(network)
    }

    fn add_host(&mut self, profile: Profile) -> io::Result<()> {
        let (host, holder) = self.switch.sibling()?;
        self.hosts.push(host);
        self.add_link(self.hosts.len() - 1, holder.id(), profile)
    }

    /// Deletes a host's interface, and makes a new one with the same name and addresses.
    pub fn recreate_link(&self, host: usize, profile: Profile) -> io::Result<()> {
        let holder = Process::spawn(self.command(host, "cat").stdin(Stdio::piped()))?;
        Device::chosen()?.disconnect(&self.link(host, holder.id()))?;
        self.add_link(host, holder.id(), profile)
    }

    fn link(&self, index: usize, pid: u32) -> Link<'_> {
        Link { switch: &self.switch, host: &self.hosts[index], index, pid, port: self.port(index) }
    }

    /// `pid` is that of a process on the host.
    fn add_link(&self, index: usize, pid: u32, profile: Profile) -> io::Result<()> {
        let (ipv4, ipv6) = (self.ipv4(index), self.ipv6(index));
        Device::chosen()?.connect(&self.link(index, pid), profile)?;
        let inside = format!(
            "if [ -d /proc/sys/net/ipv6 ]; then
                echo 0 > /proc/sys/net/ipv6/conf/{INTERFACE}/accept_dad
                ip address add {ipv6}/64 dev {INTERFACE} nodad
            fi
            ip address add {ipv4}/24 dev {INTERFACE}
            ip link set lo up
            ip link set {INTERFACE} up"
        );
        self.hosts[index].run(&(inside + AWAIT_LINKS))
    }

    /// A host's IPv4 address, in 10.77.0.0/24.
    pub fn ipv4(&self, host: usize) -> Ipv4Addr {
        Ipv4Addr::new(10, 77, 0, self.number(host))
    }

    /// A host's IPv6 address, in fd77::/64. It has a link-local one too.
    pub fn ipv6(&self, host: usize) -> Ipv6Addr {
        Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, self.number(host).into())
    }

    /// A command that runs on a host. The process is killed when the *thread* that spawned it ends.
    pub fn command(&self, host: usize, program: impl AsRef<OsStr>) -> Command {
        self.hosts[host].command(program)
    }

    /// Runs a shell script on a host, and fails if any of its commands does.
    pub fn shell(&self, host: usize, script: &str) -> io::Result<()> {
        self.hosts[host].run(script)
    }

    /// Runs `work` with this thread on a host. Sockets and threads that it makes stay there.
    ///
    /// # Panics
    /// Outside [`sandboxed`](crate::sandboxed), unless the process is root.
    pub fn on<T>(&self, host: usize, work: impl FnOnce() -> T) -> T {
        let enter = |net: &File| setns(net, CloneFlags::CLONE_NEWNET).expect("`on` needs `sandboxed`");
        let home = File::open("/proc/thread-self/ns/net").expect("/proc is mounted");
        enter(&self.hosts[host].net);
        let result = work();
        enter(&home);
        result
    }

    /// The switch's end of a host's link.
    pub(crate) fn port(&self, host: usize) -> String {
        format!("port{}", self.number(host))
    }

    fn number(&self, host: usize) -> u8 {
        assert!(host < self.hosts.len(), "there is no host {host}");
        host as u8 + 1
    }
}
