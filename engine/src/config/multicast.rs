//! The range of multicast addresses, and which of them a group or topic has.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::values::{parse, require};
use super::{Config, ConfigError};
use crate::protocol::settings::group_hash;

/// A part of the local scope that stays clear of the addresses of SSDP and DDS, at its two ends.
const DEFAULT_IPV4: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(239, 255, 64, 0), 18);
const DEFAULT_IPV6: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xff15, 0, 0, 0, 0, 0, 0x7663, 0), 112);
/// Routing protocols use these, and switches send them to every port.
const LINK_CONTROL: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 0);

pub fn parse_range(text: &str) -> Result<IpNet, ConfigError> {
    let range: IpNet = parse(text, "a subnet, such as \"239.192.0.0/16\" or \"ff15::1:0/112\"")?;
    require(
        range.network().is_multicast() && range.broadcast().is_multicast(),
        format!("{range} is not all multicast; use a part of 239.0.0.0/8 or ff15::/16"),
    )?;
    require(range == range.trunc(), format!("{range} does not start its subnet; try \"{}\"", range.trunc()))?;
    let is_reserved = match range.network() {
        IpAddr::V4(first) => first.to_bits() >> 8 == LINK_CONTROL.to_bits() >> 8,
        // The low four bits of the first group are the scope, and 0 is none.
        IpAddr::V6(first) => first.segments()[0] & 0xf == 0,
    };
    require(!is_reserved, format!("{range} has reserved addresses; use a part of 239.0.0.0/8 or ff15::/16"))?;
    Ok(range)
}

impl Config {
    /// The `multicast_range` of a node whose address is `local`.
    pub(crate) fn multicast_subnet(&self, local: IpAddr) -> Result<IpNet, ConfigError> {
        let Some(text) = &self.multicast_range else {
            return Ok(if local.is_ipv4() { DEFAULT_IPV4.into() } else { DEFAULT_IPV6.into() });
        };
        let range = parse_range(text)?;
        require(
            range.addr().is_ipv4() == local.is_ipv4(),
            format!("multicast_range {range} and the address {local} are of different families; change one of them"),
        )?;
        Ok(range)
    }

    /// The multicast address of the group or topic `name`, for a node whose address is `local`.
    ///
    /// It fails if `multicast_range` is not valid, or not in the family of `local`.
    pub fn multicast_address(&self, name: &str, local: IpAddr) -> Result<IpAddr, ConfigError> {
        let hash = group_hash(name);
        Ok(match self.multicast_subnet(local)? {
            IpNet::V4(range) => (range.network() | (range.hostmask() & Ipv4Addr::from_bits(hash))).into(),
            IpNet::V6(range) => (range.network() | (range.hostmask() & Ipv6Addr::from_bits(hash.into()))).into(),
        })
    }
}
