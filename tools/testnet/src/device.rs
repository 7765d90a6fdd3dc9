//! The kind of device that test hosts get as their interface, which `VCAST_TESTNET_DEVICE` names.

use std::os::fd::AsRawFd;
use std::{env, io, process};

use crate::namespace::Namespace;
use crate::{INTERFACE, Profile};

const VARIABLE: &str = "VCAST_TESTNET_DEVICE";
/// The host's veth, where its interface is a device above that.
const LOWER: &str = "lower0";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Device {
    Veth,
    /// An active-backup bond above a veth.
    Bond,
    /// A VLAN above a veth.
    Vlan,
    /// A virtio NIC of the guest that `.ci/kernel` boots. There, `cableN-host` is wired to `cableN-switch`.
    /// One network at a time can have those, and only as root.
    Virtio,
}

impl Device {
    pub(crate) fn chosen() -> io::Result<Self> {
        match env::var(VARIABLE).as_deref() {
            Err(env::VarError::NotPresent) | Ok("veth") => Ok(Self::Veth),
            Ok("bond") => Ok(Self::Bond),
            Ok("vlan") => Ok(Self::Vlan),
            Ok("virtio") => Ok(Self::Virtio),
            _ => Err(io::Error::other(format!("{VARIABLE} must be veth, bond, vlan or virtio"))),
        }
    }

    /// Gives a host its interface, still down, and wires that to a new port of the switch.
    pub(crate) fn connect(self, link: &Link<'_>, profile: Profile) -> io::Result<()> {
        let Link { switch, host, port, .. } = link;
        match self {
            Self::Veth => link.add_veth(port, INTERFACE, profile)?,
            Self::Bond => {
                link.add_veth(port, LOWER, profile)?;
                host.run(&format!(
                    "ip link add {INTERFACE} type bond mode active-backup miimon 10
                    ip link set {LOWER} master {INTERFACE}"
                ))?;
            }
            Self::Vlan => {
                let trunk = format!("trunk{}", link.index);
                link.add_veth(&trunk, LOWER, profile)?;
                // The trunk has room for any MTU that a test gives the VLAN.
                let add_vlan = |lower: &str, name: &str| {
                    format!("ip link set {lower} mtu 9000 up\nip link add {name} link {lower} mtu 1500 type vlan id 77")
                };
                switch.run(&add_vlan(&trunk, port))?;
                host.run(&add_vlan(LOWER, INTERFACE))?;
            }
            Self::Virtio => {
                take_nic(&format!("cable{}-switch", link.index), switch, port)?;
                take_nic(&format!("cable{}-host", link.index), host, INTERFACE)?;
            }
        }
        switch.run(&format!("ip link set {port} master switch up"))
    }

    /// Undoes [`connect`](Self::connect).
    pub(crate) fn disconnect(self, link: &Link<'_>) -> io::Result<()> {
        let Link { switch, host, port, index, .. } = link;
        match self {
            Self::Veth => host.run(&format!("ip link delete {INTERFACE}")),
            Self::Bond | Self::Vlan => host.run(&format!("ip link delete {INTERFACE}; ip link delete {LOWER}")),
            Self::Virtio => {
                let give_back =
                    |name, end| format!("ip link set {name} netns {} name cable{index}-{end}", process::id());
                switch.run(&give_back(port.as_str(), "switch"))?;
                host.run(&give_back(INTERFACE, "host"))
            }
        }
    }
}

/// The link between a host and the switch.
pub(crate) struct Link<'a> {
    pub(crate) switch: &'a Namespace,
    pub(crate) host: &'a Namespace,
    /// The host's number, and a process on it by whose id `ip` can name it.
    pub(crate) index: usize,
    pub(crate) pid: u32,
    /// The name of the switch's port.
    pub(crate) port: String,
}

impl Link<'_> {
    fn add_veth(&self, outside: &str, inside: &str, profile: Profile) -> io::Result<()> {
        self.switch.run(&format!("ip link add {outside} type veth peer name {inside} netns {}", self.pid))?;
        if profile == Profile::Wire {
            self.switch.run(&format!("ethtool -K {outside} tso off"))?;
            self.host.run(&format!("ethtool -K {inside} tx-udp-segmentation off tso off gro on"))?;
            if inside == LOWER {
                // XDP runs at the generic hook above a veth, and there takes only frames with a finished checksum.
                self.host.run(&format!("ethtool -K {LOWER} tx off"))?;
            }
        }
        Ok(())
    }
}

/// Moves a NIC to a namespace. It comes back by itself, a moment after that namespace has ended.
fn take_nic(nic: &str, to: &Namespace, name: &str) -> io::Result<()> {
    let namespace = format!("/proc/{}/fd/{}", process::id(), to.net.as_raw_fd());
    Namespace::current()?.run(&format!(
        "tries=0
        until ip link show {nic} >/dev/null 2>&1 || [ $((tries += 1)) -gt 100 ]; do sleep 0.1; done
        ethtool -K {nic} gro on
        ip link set {nic} netns {namespace} name {name} mtu 1500"
    ))
}
