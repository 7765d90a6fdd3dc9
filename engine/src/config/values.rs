//! Parsers and checks for the kinds of value that settings have.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use humantime::format_duration;

use vcast_wire::control::MAX_NAME_LEN;

use super::ConfigError;
use vcast_transport::TransportKind;

type Result<T = ()> = std::result::Result<T, ConfigError>;

const MAX_PEERS: usize = 64;
const MIN_TIMEOUT: Duration = Duration::from_millis(50);

pub fn require(holds: bool, otherwise: impl Into<String>) -> Result {
    if holds { Ok(()) } else { Err(ConfigError::new(otherwise)) }
}

fn invalid(text: &str, expected: &str) -> ConfigError {
    ConfigError::new(format!("{text:?} is not valid; write {expected}"))
}

pub fn parse<T: FromStr>(text: &str, expected: &str) -> Result<T> {
    text.trim().parse().map_err(|_| invalid(text, expected))
}

pub fn text(text: &str) -> Result<String> {
    Ok(text.to_owned())
}

pub fn path(text: &str) -> Result<PathBuf> {
    Ok(text.into())
}

pub fn list(text: &str) -> Result<Vec<String>> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    Ok(items.map(str::to_owned).collect())
}

pub fn flag(text: &str) -> Result<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(invalid(text, "true or false")),
    }
}

pub fn port(text: &str) -> Result<u16> {
    parse(text, "a port number, at most 65535")
}

pub fn address(text: &str) -> Result<SocketAddr> {
    parse(text, "an IP address and port, such as \"192.0.2.7:27401\" or \"[2001:db8::7]:27401\"")
}

pub fn transport(text: &str) -> Result<TransportKind> {
    TransportKind::from_str(text.trim()).map_err(|error| ConfigError::new(error.to_string()))
}

pub fn size(text: &str) -> Result<usize> {
    let ByteSize(bytes) = parse(text, "a size such as \"512 KiB\" or \"4 MiB\"")?;
    usize::try_from(bytes).map_err(|_| invalid(text, "a size that fits in this machine's memory"))
}

/// Bytes a second. A unit that ends in `B` counts bytes, and one that ends in `b` or `bit` counts bits.
pub fn rate(text: &str) -> Result<usize> {
    let amount = text.trim();
    let amount = amount.strip_suffix("/s").or_else(|| amount.strip_suffix("ps")).unwrap_or(amount).trim_end();
    let bits = ["b", "bit", "bits"].iter().find_map(|unit| amount.strip_suffix(unit));
    let rate = match bits {
        Some(bits) => size(bits.trim_end()).map(|bits| bits / 8),
        None => size(amount),
    };
    rate.map_err(|_| invalid(text, "a rate such as \"100 MB/s\" or \"800 Mbit/s\""))
}

pub fn duration(text: &str) -> Result<Duration> {
    parse::<humantime::Duration>(text, "a duration with its unit, such as \"700ms\" or \"10s\"").map(Into::into)
}

pub fn check_size(size: usize, min: usize, max: Option<usize>) -> Result {
    let (how, bound) = match max {
        _ if size < min => ("small; use at least", min),
        Some(max) if size > max => ("large; use at most", max),
        _ => return Ok(()),
    };
    Err(ConfigError::new(format!("{size} bytes is too {how} \"{:.0}\"", ByteSize(bound as u64))))
}

pub fn check_ring_size(&size: &usize) -> Result {
    check_size(size, 64 << 10, Some(256 << 20))?;
    let next = ByteSize(size.next_power_of_two() as u64);
    require(size.is_power_of_two(), format!("{size} bytes is not a power of two; try \"{next:.0}\""))
}

pub fn check_timeout(time: Duration, max_seconds: u64) -> Result {
    let max = Duration::from_secs(max_seconds);
    let [shown, from, to] = [time, MIN_TIMEOUT, max].map(format_duration);
    require((MIN_TIMEOUT..=max).contains(&time), format!("{shown} is out of range; use {from} to {to}"))
}

pub fn check_advertised(address: &SocketAddr) -> Result {
    let ip = address.ip().to_canonical();
    require(
        !ip.is_unspecified() && !ip.is_multicast() && address.port() != 0,
        format!("nobody can send to {address}; give the address and port at which others reach this node"),
    )
}

pub fn check_peers(peers: &[String]) -> Result {
    let count = peers.len();
    require(count <= MAX_PEERS, format!("{count} are too many; list at most {MAX_PEERS}, as any few members will do"))?;
    peers.iter().try_for_each(|peer| split_peer(peer).map(drop))
}

/// Checks the name of a `what`, such as `"member"` or `"group"`.
pub fn check_name(what: &str, name: &str) -> Result {
    let len = name.len();
    require((1..=MAX_NAME_LEN).contains(&len), format!("the {what} name has {len} bytes; use 1 to {MAX_NAME_LEN}"))?;
    require(!name.contains(char::is_control), format!("the {what} name {name:?} has control characters; remove them"))
}

/// Splits `HOST[:PORT]` into a host without brackets and its port, if it has one.
///
/// An IPv6 address needs brackets only when a port follows it.
pub fn split_peer(peer: &str) -> Result<(&str, Option<u16>)> {
    let (host, port) = match peer.rsplit_once(':') {
        Some((host, port)) if !is_ipv6(peer) && !peer.ends_with(']') => (host, port.parse().ok().map(Some)),
        _ => (peer, Some(None)),
    };
    let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(inner) => is_ipv6(inner).then_some(inner),
        None => (is_ipv6(peer) || is_host_name(host)).then_some(host),
    };
    host.zip(port.filter(|&port| port != Some(0))).ok_or_else(|| {
        invalid(peer, "HOST or HOST:PORT, such as \"node1\", \"192.0.2.7:27401\" or \"[2001:db8::7]:27401\"")
    })
}

fn is_ipv6(host: &str) -> bool {
    let (address, zone) = host.split_once('%').map_or((host, None), |(a, zone)| (a, Some(zone)));
    address.parse::<Ipv6Addr>().is_ok() && zone.is_none_or(is_label)
}

/// All digits and dots must be a whole IPv4 address: resolvers read "10.1" or "27401" as one too.
fn is_host_name(host: &str) -> bool {
    let numeric = host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    if numeric { host.parse::<Ipv4Addr>().is_ok() } else { is_label(host) }
}

fn is_label(text: &str) -> bool {
    (1..=254).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::split_peer;

    #[test]
    fn peers_split_into_host_and_port() {
        for (peer, host, port) in [
            ("node-1.example.", "node-1.example.", None),
            ("192.0.2.7:9", "192.0.2.7", Some(9)),
            ("::1", "::1", None),
            ("2001:db8::7:9", "2001:db8::7:9", None),
            ("[::1]", "::1", None),
            ("[fe80::1%eth0]:9", "fe80::1%eth0", Some(9)),
        ] {
            assert_eq!(split_peer(peer), Ok((host, port)));
        }
        for bad in ["", ":9", "a:", "a:0", "a:65536", "a b", "[a]", "[::1", "::1:27401", "10.1", "9"] {
            assert!(split_peer(bad).is_err(), "{bad}");
        }
    }
}
