//! Choosing a network interface by name, address or subnet.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::{InterfaceFlags, if_nametoindex};

use super::error::failed_to;
use super::{TransportError, sys};

/// The UDP payload of a 9000-byte jumbo frame under IPv6.
const LARGEST_DATAGRAM: usize = 8952;

/// One address of a network interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The kernel's name for it.
    pub name: String,
    /// The kernel's number for it.
    pub index: u32,
    /// The address to send from.
    pub address: IpAddr,
    /// The largest IP packet that it carries.
    pub mtu: usize,
    /// Whether it reaches only this host.
    pub loopback: bool,
    /// Whether multicast can work on it, in the family of `address`.
    pub multicast: bool,
}

impl Interface {
    /// Finds the interface with this name or address, or in this subnet; loopback for `None`.
    ///
    /// Of several matching addresses it takes the preferred family, and a link-local one last.
    pub fn find(spec: Option<&str>, prefer_ipv6: bool) -> Result<Interface, TransportError> {
        let present: Vec<Candidate> =
            getifaddrs().map_err(failed_to("list the network interfaces"))?.filter_map(Candidate::usable).collect();
        present
            .iter()
            .filter(|candidate| candidate.matches(spec))
            .min_by_key(|c| (c.address.is_ipv6() != prefer_ipv6, c.is_link_local()))
            .ok_or_else(|| TransportError::UnknownInterface {
                wanted: spec.unwrap_or("loopback").to_owned(),
                present: list(&present),
            })?
            .describe()
    }

    /// The largest UDP payload that leaves unfragmented.
    pub(super) fn max_datagram(&self) -> usize {
        let headers = if self.address.is_ipv4() { 28 } else { 48 };
        self.mtu.saturating_sub(headers).min(LARGEST_DATAGRAM)
    }
}

struct Candidate {
    name: String,
    address: IpAddr,
    flags: InterfaceFlags,
}

impl Candidate {
    fn usable(entry: InterfaceAddress) -> Option<Self> {
        let storage = entry.address?;
        let v4 = storage.as_sockaddr_in().map(|a| IpAddr::V4(a.ip()));
        let v6 = storage.as_sockaddr_in6().map(|a| IpAddr::V6(a.ip()));
        entry.flags.contains(InterfaceFlags::IFF_UP).then_some(Self {
            name: entry.interface_name,
            address: v4.or(v6)?,
            flags: entry.flags,
        })
    }

    fn matches(&self, spec: Option<&str>) -> bool {
        let Some(spec) = spec else {
            return self.address.is_loopback();
        };
        self.name == spec
            || spec.parse() == Ok(self.address)
            || spec.parse().is_ok_and(|net: IpNet| net.contains(&self.address))
    }

    fn is_link_local(&self) -> bool {
        match self.address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        }
    }

    fn describe(&self) -> Result<Interface, TransportError> {
        let loopback = self.flags.contains(InterfaceFlags::IFF_LOOPBACK);
        Ok(Interface {
            name: self.name.clone(),
            index: if_nametoindex(self.name.as_str()).map_err(failed_to("number the interface"))?,
            address: self.address,
            mtu: sys::mtu(&self.name).map_err(failed_to("read the interface's MTU"))?,
            loopback,
            // Loopback carries IPv4 multicast without the flag, and has no IPv6 multicast route.
            multicast: if loopback {
                self.address.is_ipv4()
            } else {
                self.flags.contains(InterfaceFlags::IFF_MULTICAST)
            },
        })
    }
}

fn list(present: &[Candidate]) -> String {
    if present.is_empty() {
        return "(none; try `ip link set lo up`)".to_owned();
    }
    let entries: Vec<String> =
        present.iter().map(|candidate| format!("{} ({})", candidate.name, candidate.address)).collect();
    entries.join(", ")
}
