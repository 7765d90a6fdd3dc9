//! One set of settings for Rust, C and the command line.

mod environment;
mod error;
mod file;
mod multicast;
mod settings;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

#[cfg(feature = "internals")]
pub use environment::setting_variables;
pub use error::ConfigError;
pub use values::{check_name, split_peer};

use vcast_transport::TransportKind;

pub use crate::protocol::seeds::{DEFAULT_PORT, PEER_PORTS};

/// A node's settings. `docs/configuration.md` describes each at more length.
///
/// [`default`](Self::default) ignores the environment. Every other way to make one applies its `VCAST_*` variables.
///
/// ```
/// let mut config = vcast::Config::from_toml(r#"ring_size = "8 MiB""#)?;
/// config.set("failure_timeout", "2s")?;
/// config.busy_poll = true;
/// config.validate()?;
/// assert_eq!(config.ring_size, 8 << 20);
/// # Ok::<(), vcast::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// This process's name in views: 1 to 64 bytes. Default: the host name, the pid and a random part.
    pub name: Option<String>,
    /// The network interface, by name, address or subnet. Default: loopback.
    pub interface: Option<String>,
    /// Prefer the interface's IPv6 address.
    pub ipv6: bool,
    /// Use IP multicast. Default: true.
    pub multicast: bool,
    /// The UDP port for multicast. Default: 27400.
    pub multicast_port: u16,
    /// The subnet over which groups and topics are spread by their names, the same at all members.
    /// Default: `239.255.64.0/18`, or `ff15::7663:0/112`.
    pub multicast_range: Option<String>,
    /// The UDP port for unicast; 0 takes any. Default: the lowest that is free from [`DEFAULT_PORT`] on.
    pub port: Option<u16>,
    /// Up to 64 addresses to reach by unicast, each `HOST[:PORT]`.
    pub peers: Vec<String>,
    /// The address at which others reach this node, if it is not the one that it binds.
    pub advertise: Option<SocketAddr>,
    /// The hop limit of multicast datagrams. 0 keeps them on this host. Default: 1.
    pub ttl: u8,
    /// The DSCP mark of datagrams, 0 to 63.
    pub dscp: u8,
    /// The file of cluster keys. Off loopback, this or `insecure` is required.
    /// On loopback the default is a key that only this user has.
    pub key_file: Option<PathBuf>,
    /// Run with no key: anyone on the network, and every local user, can read, forge and join.
    pub insecure: bool,
    /// How datagrams reach the kernel.
    pub transport: TransportKind,
    /// Reach this user's nodes on this host through shared memory, unless `transport` names one outright.
    /// Turn it off to see their datagrams in a packet capture. Default: true.
    pub shared_memory: bool,
    /// The core to pin the engine to.
    pub pin: Option<usize>,
    /// Spin when idle, rather than sleep.
    pub busy_poll: bool,
    /// Of a group's members, the one with the highest priority holds the token, which saves its `Total` messages and
    /// those to it a hop. Among equals it is the oldest. Default: 0.
    pub token_priority: u8,
    /// The size of each log: a power of two from 64 KiB to 256 MiB, the same at all members.
    /// The largest message is half of it. Default: 2 MiB.
    pub ring_size: usize,
    /// The socket buffer to ask of the kernel, 32 KiB to 1 GiB. Default: 4 MiB.
    pub socket_buffer: usize,
    /// How long a member may be silent before it is suspected, 50 ms to 10 min. Default: 700 ms.
    pub failure_timeout: Duration,
    /// A member whose application reads nothing while it holds up a sender is named after a fifth
    /// of this, and excluded after it. 50 ms to 24 h. Default: 10 s.
    pub slow_timeout: Duration,
    /// The fewest members with a group's state that failures may leave, 1 to 128, the same at all members.
    /// Default: half the group's size, rounded up, and at least 2 once it has had three members.
    pub min_members: Option<usize>,
    /// The most that a joiner buffers of messages while its state arrives, at least 64 KiB.
    /// Allocated as needed. Default: 1 GiB.
    pub backlog: usize,
    /// How much of each publisher's log a node of a topic offers for repair and as history,
    /// 48 KiB to 768 MiB. Default: 12 MiB.
    pub retention: usize,
    /// For how long after its publication, 50 ms to 30 days. Default: 1 min.
    pub retention_time: Duration,
    /// The bytes a second that a node publishes to each topic at most, at least 1 KiB. Default: 100 MB.
    pub topic_rate: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
            interface: None,
            ipv6: false,
            multicast: true,
            multicast_port: 27400,
            multicast_range: None,
            port: None,
            peers: Vec::new(),
            advertise: None,
            ttl: 1,
            dscp: 0,
            key_file: None,
            insecure: false,
            transport: TransportKind::Auto,
            shared_memory: true,
            pin: None,
            busy_poll: false,
            token_priority: 0,
            ring_size: 2 << 20,
            socket_buffer: 4 << 20,
            failure_timeout: Duration::from_millis(700),
            slow_timeout: Duration::from_secs(10),
            min_members: None,
            backlog: 1 << 30,
            retention: 12 << 20,
            retention_time: Duration::from_secs(60),
            topic_rate: 100_000_000,
        }
    }
}

impl Config {
    /// Changes one setting, given as plain text: `"4 MiB"`, `"700ms"`, `"true"`, `"a,b:27500"`.
    ///
    /// `key` may have dashes for underscores. After an error nothing has changed. Rules that span
    /// settings are left to [`validate`](Self::validate), so the order of calls does not matter.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), ConfigError> {
        settings::find(&key.replace('-', "_"))?.apply(self, value)
    }

    /// Checks every setting, and that they go together. Touches neither files nor the network.
    pub fn validate(&self) -> Result<(), ConfigError> {
        settings::ALL.iter().try_for_each(|setting| setting.verify(self))?;
        if self.insecure && self.key_file.is_some() {
            return Err(ConfigError::new(
                "key_file and insecure are both set; remove insecure to seal with the key, \
                 or key_file to run without one",
            ));
        }
        Ok(())
    }
}
