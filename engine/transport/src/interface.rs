//! Choosing a network interface by name, address or subnet.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::{InterfaceFlags, if_nametoindex};

use super::error::failed_to;
use super::{TransportError, sys};

/// The UDP payload of a 9000-byte jumbo frame under IPv6.
const LARGEST_DATAGRAM: usize = 8952;
/// How long a start waits for the kernel to find an IPv6 address unique, which usually takes up to 2 s.
const TENTATIVE_PATIENCE: Duration = Duration::from_secs(3);
const TENTATIVE_RETRY: Duration = Duration::from_millis(50);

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
    /// All addresses of this host, on any interface.
    pub host_addresses: Arc<BTreeSet<IpAddr>>,
}

impl Interface {
    /// Finds the interface with this name or address, or in this subnet; loopback for `None`.
    ///
    /// Of several matching addresses it takes the preferred family, and then the one that is likeliest
    /// to last and to be reached. It waits briefly if that one is still tentative.
    pub fn find(spec: Option<&str>, prefer_ipv6: bool) -> Result<Interface, TransportError> {
        let deadline = Instant::now() + TENTATIVE_PATIENCE;
        loop {
            let (present, waits) = (Candidate::all()?, Instant::now() < deadline);
            let best = present
                .iter()
                .filter(|candidate| candidate.matches(spec) && (waits || !candidate.is_tentative()))
                .min_by_key(|candidate| (candidate.address.is_ipv6() != prefer_ipv6, candidate.drawbacks()));
            match best {
                Some(best) if best.is_tentative() => std::thread::sleep(TENTATIVE_RETRY),
                Some(best) => return best.describe(&present),
                None => return Err(unknown(spec, &present)),
            }
        }
    }

    /// What a node that chose this interface by `spec` should use now. That is the same address,
    /// unless it is gone or a better one has come. Its peers must still be able to reach it, so it keeps
    /// the interface's name or the address, never changes family, and never becomes loopback or link-local.
    pub fn successor(&self, spec: Option<&str>) -> Result<Interface, TransportError> {
        let present = Candidate::all()?;
        let is_alike = |candidate: &Candidate| {
            (candidate.name == self.name || candidate.address == self.address)
                && candidate.address.is_ipv4() == self.address.is_ipv4()
                && candidate.is_on_loopback() == self.loopback
                && (is_link_local(self.address) || !is_link_local(candidate.address))
        };
        present
            .iter()
            .filter(|candidate| candidate.matches(spec) && !candidate.is_tentative() && is_alike(candidate))
            .min_by_key(|candidate| {
                (candidate.drawbacks(), candidate.address != self.address, candidate.name != self.name)
            })
            .ok_or_else(|| unknown(spec, &present))?
            .describe(&present)
    }

    /// The largest UDP payload that leaves unfragmented.
    pub fn max_datagram(&self) -> usize {
        let headers = if self.address.is_ipv4() { 28 } else { 48 };
        self.mtu.saturating_sub(headers).min(LARGEST_DATAGRAM)
    }
}

struct Candidate {
    name: String,
    address: IpAddr,
    flags: InterfaceFlags,
    /// The `IFA_F_` flags of an IPv6 address.
    address_flags: u32,
}

impl Candidate {
    /// The addresses of the interfaces that are up, less those that another host turned out to have.
    fn all() -> Result<Vec<Self>, TransportError> {
        let entries = getifaddrs().map_err(failed_to("list the network interfaces"))?;
        let ipv6_flags = ipv6_flags();
        Ok(entries.filter_map(|entry| Self::usable(entry, &ipv6_flags)).collect())
    }

    fn usable(entry: InterfaceAddress, ipv6_flags: &Ipv6Flags) -> Option<Self> {
        let (storage, name) = (entry.address?, entry.interface_name);
        let v4 = storage.as_sockaddr_in().map(|a| IpAddr::V4(a.ip()));
        let v6 = storage.as_sockaddr_in6().map(|a| IpAddr::V6(a.ip()));
        let address = v4.or(v6)?;
        let address_flags = ipv6_flags.get(&(name.clone(), address)).copied().unwrap_or(0);
        let usable = entry.flags.contains(InterfaceFlags::IFF_UP) && address_flags & libc::IFA_F_DADFAILED == 0;
        usable.then_some(Self { name, address, flags: entry.flags, address_flags })
    }

    /// What speaks against this address, the gravest first.
    fn drawbacks(&self) -> [bool; 5] {
        [
            // A load balancer's or a router's address often lies on loopback, inside the subnet of a real interface.
            self.is_on_loopback() && !self.address.is_loopback(),
            is_link_local(self.address),
            self.address_flags & libc::IFA_F_DEPRECATED != 0,
            self.address_flags & libc::IFA_F_TEMPORARY != 0,
            self.is_tentative(),
        ]
    }

    /// Whether the kernel is still making sure that no other host has this address. It cannot be bound until then.
    fn is_tentative(&self) -> bool {
        self.address_flags & libc::IFA_F_TENTATIVE != 0
    }

    fn is_on_loopback(&self) -> bool {
        self.flags.contains(InterfaceFlags::IFF_LOOPBACK)
    }

    fn matches(&self, spec: Option<&str>) -> bool {
        let Some(spec) = spec else {
            return self.address.is_loopback();
        };
        self.name == spec
            || spec.parse() == Ok(self.address)
            || spec.parse().is_ok_and(|net: IpNet| net.contains(&self.address))
    }

    fn describe(&self, present: &[Candidate]) -> Result<Interface, TransportError> {
        let loopback = self.is_on_loopback();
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
            host_addresses: Arc::new(present.iter().map(|candidate| candidate.address).collect()),
        })
    }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// The `IFA_F_` flags of each IPv6 address, by the name of its interface and the address.
type Ipv6Flags = HashMap<(String, IpAddr), u32>;

/// `getifaddrs` leaves these flags out. A host without IPv6 has no such file.
fn ipv6_flags() -> Ipv6Flags {
    let parse = |line: &str| {
        let [address, _index, _prefix, _scope, flags, name] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let address = Ipv6Addr::from(u128::from_str_radix(address, 16).ok()?);
        Some(((name.to_owned(), address.into()), u32::from_str_radix(flags, 16).ok()?))
    };
    let listing = std::fs::read("/proc/thread-self/net/if_inet6").unwrap_or_default();
    String::from_utf8_lossy(&listing).lines().filter_map(parse).collect()
}

fn unknown(spec: Option<&str>, present: &[Candidate]) -> TransportError {
    let entry = |candidate: &Candidate| {
        let state = if candidate.is_tentative() { ", still tentative" } else { "" };
        format!("{} ({}{state})", candidate.name, candidate.address)
    };
    let present = match present {
        [] => "(none; try `ip link set lo up`)".to_owned(),
        _ => present.iter().map(entry).collect::<Vec<_>>().join(", "),
    };
    TransportError::UnknownInterface { wanted: spec.unwrap_or("loopback").to_owned(), present }
}
