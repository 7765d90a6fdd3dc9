//! The flags of `run`, and the values that other commands take too.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::{Args, Parser, ValueEnum, value_parser};
use serde::{Deserialize, Serialize};
use vcast::{Builder, Config, Events, Node};
use vcast_testnet::{Network, Profile};
use vcast_transport::TransportKind;

use crate::disk::DiskOptions;
use crate::load::payload::Sizes;

macro_rules! choices {
    ($($name:ident: $($value:ident)|+;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($value),+ }
    )*};
}

choices! {
    SystemName: Vcast | Raw | Aeron | AeronCluster | Jgroups | Corosync;
    NetworkName: Offload | Wire;
    Topology: Offload | Wire | Host;
    JournalKind: Memory | Disk;
    OrderName: Fifo | Causal | Total | Safe;
    Mode: Thread | Inline;
    Api: Rust | C;
    Sending: Batches | Claims | Copies;
    Receiving: Batches | Singly;
}

impl NetworkName {
    /// Hosts on which `transport` can run.
    pub fn build(self, hosts: usize, transport: TransportKind) -> std::io::Result<Network> {
        let profile = match self {
            Self::Offload => Profile::Offload,
            Self::Wire => Profile::Wire,
        };
        if transport == TransportKind::Xdp { Network::privileged(hosts, profile) } else { Network::new(hosts, profile) }
    }
}

impl Topology {
    /// The hosts for this many members.
    pub fn build(self, members: usize, transport: TransportKind) -> std::io::Result<Network> {
        match self {
            Self::Offload => NetworkName::Offload.build(members, transport),
            Self::Wire => NetworkName::Wire.build(members, transport),
            Self::Host => NetworkName::Offload.build(1, transport),
        }
    }

    pub fn host_of(self, member: usize) -> usize {
        if self == Self::Host { 0 } else { member }
    }
}

impl Mode {
    pub fn start_node(self, config: Config) -> Result<(Node, Events)> {
        Ok(match self {
            Self::Thread => Builder::from(config).spawn()?,
            Self::Inline => Builder::from(config).inline()?,
        })
    }
}

impl SystemName {
    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Vcast | Self::Raw)
    }

    pub fn is_java(self) -> bool {
        matches!(self, Self::AeronCluster | Self::Jgroups)
    }

    /// The default warm-up, in seconds.
    pub fn warm_up(self) -> f64 {
        if self.is_java() { 10.0 } else { 0.25 }
    }
}

impl std::fmt::Display for SystemName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

/// The flags that delay the packets of test hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Args)]
pub struct Latency {
    /// Hold back each packet this long, such as 1ms; a round trip takes twice that
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_delay)]
    pub delay: Duration,
    /// Hold back each packet by up to this much more, at random, such as 500us; it reorders them
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_delay)]
    pub jitter: Duration,
}

impl Latency {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    pub fn apply(self, network: &Network) -> std::io::Result<()> {
        if self.is_zero() { Ok(()) } else { network.delay(self.delay, self.jitter) }
    }
}

/// One of the user's own machines.
#[derive(Clone, Debug)]
pub struct Machine {
    pub address: Ipv4Addr,
    /// A shell command that starts `vcast-bench` there.
    pub command: String,
}

#[derive(Clone, Debug, Parser, Serialize, Deserialize)]
#[command(args_override_self = true)]
pub struct RunOptions {
    /// What to measure; raw is plain UDP multicast with no reliability or ordering
    #[arg(long, default_value = "vcast")]
    pub system: SystemName,
    /// Whether bursts cross the switch whole (offload) or as single datagrams (wire), or all members share one host
    #[arg(long, default_value = "offload")]
    pub network: Topology,
    /// Make it a journaled group, in memory or synced to disk; Aeron Cluster's default is memory
    #[arg(long)]
    pub journal: Option<JournalKind>,
    #[command(flatten)]
    #[serde(skip)]
    pub disk: DiskOptions,
    /// Use your own machines: give this once for each, such as '10.0.0.1=ssh alpha ./vcast-bench'
    #[arg(long = "machine", value_name = "ADDRESS=COMMAND", value_parser = parse_machine)]
    #[serde(skip)]
    pub machines: Vec<Machine>,
    /// How many members, each on its own host [default: 3, 2 with --ping, or one on each --machine]
    #[arg(long, value_parser = value_parser!(u8).range(1..=128))]
    members: Option<u8>,
    /// How many of them send [default: 3, or all if there are fewer]
    #[arg(long, value_parser = value_parser!(u8).range(1..))]
    senders: Option<u8>,
    /// The first member that sends, counting from 0, which holds vcast's token
    #[arg(long, value_name = "INDEX", default_value_t = 0)]
    first_sender: u8,
    /// Bytes in a message, such as 64 or 1KiB
    #[arg(long, default_value = "64", value_parser = parse_size)]
    pub size: usize,
    /// Halve each message's size from 0 to 15 times, evenly
    #[arg(long)]
    mixed: bool,
    /// The order that vcast and JGroups deliver in; the other systems have only one
    #[arg(long, default_value = "total")]
    pub order: OrderName,
    /// Whether vcast's engine has a thread of its own
    #[arg(long, default_value = "thread")]
    pub mode: Mode,
    /// The language that calls vcast
    #[arg(long, default_value = "rust")]
    pub api: Api,
    /// How vcast is given messages: many in each claim, a claim for each, or with a plain send that copies each
    #[arg(long, default_value = "batches")]
    pub send: Sending,
    /// How Rust takes messages from vcast: with recv_batch, or with a plain recv for each
    #[arg(long, default_value = "batches")]
    pub receive: Receiving,
    /// auto, uring, socket or xdp (as root); for raw, auto reports the faster of uring and socket
    #[arg(long, default_value = "auto")]
    #[serde(with = "vcast_transport::kind_by_name")]
    pub transport: TransportKind,
    /// Seal every datagram with a fresh cluster key
    #[arg(long)]
    pub encrypt: bool,
    /// Send to each member in turn, without multicast
    #[arg(long)]
    pub unicast: bool,
    /// Drop this share of packets in the switch; meant for --network wire
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0)]
    pub loss: f64,
    /// Put the last member behind a link of this speed, such as 100mbit
    #[arg(long, value_name = "RATE", value_parser = parse_bit_rate)]
    pub slow_link: Option<u64>,
    #[command(flatten)]
    #[serde(skip)]
    pub latency: Latency,
    /// Run one TCP flow over the slow link too, with this congestion control, such as cubic or bbr
    #[arg(long, value_name = "ALGORITHM", requires = "slow_link")]
    #[serde(skip)]
    pub tcp: Option<String>,
    /// The socket buffer to ask for, such as 208KiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub socket_buffer: Option<usize>,
    /// Any other setting of vcast, such as ring_size=4MiB, or of a peer
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Messages a second from each sender; times each from when it was due to its delivery
    #[arg(long, value_name = "PER_SECOND", value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    pub rate: Option<u64>,
    /// Under --rate, how many messages fall due at once
    #[arg(long, value_name = "MESSAGES", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub burst: u32,
    /// Time the round trip of a message and its answer between two members: --first-sender and the next
    #[arg(long, conflicts_with = "rate")]
    pub ping: bool,
    /// How long to measure, after the warm-up
    #[arg(long, default_value_t = 3.0)]
    seconds: f64,
    /// How long to run before measuring [default: 0.25, or 10 on a JVM]
    #[arg(long, value_name = "SECONDS")]
    warm_up: Option<f64>,
    /// After the load, rest this long, and then measure idleness for as long [default: 0.05, and then 0.3]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub idle: Option<Duration>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

impl RunOptions {
    pub fn members(&self) -> usize {
        let default = if self.ping {
            usize::from(self.first_sender) + 2
        } else if self.machines.is_empty() {
            3
        } else {
            self.machines.len()
        };
        self.members.map_or(default, usize::from)
    }

    pub fn senders(&self) -> usize {
        let rest = self.members().saturating_sub(self.first_sender.into());
        if self.ping { 2 } else { self.senders.map_or(rest.clamp(1, 3), usize::from) }
    }

    /// The indices of the members that send.
    pub fn sending(&self) -> Range<usize> {
        self.first_sender.into()..usize::from(self.first_sender) + self.senders()
    }

    pub fn sizes(&self) -> Sizes {
        Sizes::new(self.size, self.mixed)
    }

    /// Whether all members must deliver in one order.
    pub fn ordered(&self) -> bool {
        match self.system {
            SystemName::Raw | SystemName::Aeron => false,
            SystemName::AeronCluster | SystemName::Corosync => true,
            SystemName::Vcast | SystemName::Jgroups => matches!(self.order, OrderName::Total | OrderName::Safe),
        }
    }

    /// Messages a second from all senders, under `--rate`.
    pub fn offered(&self) -> Option<f64> {
        self.rate.map(|rate| rate as f64 * self.senders() as f64)
    }

    pub fn timed(&self) -> bool {
        self.ping || self.rate.is_some()
    }

    pub fn warm_up(&self) -> Duration {
        Duration::from_secs_f64(self.warm_up.unwrap_or(self.system.warm_up()))
    }

    /// With the defaults written out, so that a member in another language need not know them.
    pub fn resolved(&self) -> Self {
        Self {
            members: Some(self.members() as u8),
            senders: Some(self.senders() as u8),
            warm_up: Some(self.warm_up().as_secs_f64()),
            ..self.clone()
        }
    }

    pub fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }

    /// Refuses what cannot be measured.
    pub fn check(&self) -> Result<()> {
        let raw = self.system == SystemName::Raw;
        let timed = self.timed();
        if self.system.is_peer() {
            ensure!(
                !self.encrypt && !self.unicast && self.socket_buffer.is_none(),
                "--encrypt, --unicast and --socket-buffer are not for peers; tune those with --set"
            );
            ensure!(self.size <= 1 << 20, "peers are set up for a --size of at most 1MiB");
        }
        ensure!(
            self.system != SystemName::Jgroups || matches!(self.order, OrderName::Fifo | OrderName::Total),
            "JGroups has --order fifo and total"
        );
        if !self.machines.is_empty() {
            ensure!(self.members() <= self.machines.len().min(128), "give a --machine for each of up to 128 members");
            ensure!(
                self.loss == 0.0 && self.slow_link.is_none() && self.network == Topology::Offload,
                "--loss, --slow-link and --network shape test hosts; leave them out with --machine"
            );
            ensure!(self.latency.is_zero(), "--delay and --jitter shape test hosts; leave them out with --machine");
        }
        if self.network == Topology::Host {
            ensure!(matches!(self.system, SystemName::Vcast | SystemName::Aeron), "--network host has vcast and aeron");
            ensure!(
                self.loss == 0.0 && self.slow_link.is_none() && self.latency.is_zero(),
                "--loss, --slow-link, --delay and --jitter shape the switch; leave them out with --network host"
            );
            ensure!(!self.unicast, "--network host has default settings; leave out --unicast");
        }
        let on_disk = self.journal == Some(JournalKind::Disk);
        ensure!(
            self.journal.is_none() || matches!(self.system, SystemName::Vcast | SystemName::AeronCluster),
            "--journal needs --system vcast or aeron-cluster"
        );
        ensure!(!on_disk || self.machines.is_empty(), "--journal disk needs test hosts; leave out --machine");
        ensure!(on_disk || self.disk.sync_time.is_none(), "--sync-time needs --journal disk");
        ensure!(
            self.tcp.is_none() || self.sending().end < self.members(),
            "--tcp shares the link to the last member, which must not send; lower --senders"
        );
        ensure!(self.burst == 1 || self.rate.is_some(), "--burst needs --rate");
        ensure!(!(raw && timed && self.mixed), "raw times messages of one size; leave out --mixed");
        ensure!(self.warm_up.is_none_or(|time| (0.0..=3600.0).contains(&time)), "--warm-up must be from 0 to 3600");
        ensure!(self.set.iter().all(|setting| setting.contains('=')), "--set takes KEY=VALUE");
        ensure!(self.api == Api::Rust || self.receive == Receiving::Batches, "C receives only batches");
        ensure!(self.api == Api::Rust || self.system == SystemName::Vcast, "--api c needs --system vcast");
        ensure!(!timed || self.members() > 1, "--ping and --rate need --members 2 or more");
        ensure!(self.sending().end <= self.members(), "--first-sender plus --senders cannot exceed --members");
        ensure!((0.01..=86_400.0).contains(&self.seconds), "--seconds must be from 0.01 to 86400");
        ensure!((0.0..100.0).contains(&self.loss), "--loss must be at least 0 and below 100");
        ensure!(!(raw && self.encrypt), "raw does not encrypt; leave out --encrypt");
        ensure!(
            !(raw && self.ping && self.loss > 0.0),
            "raw repairs nothing, so a lost ping would end the run; leave out --loss"
        );
        Ok(())
    }
}

pub fn parse_size(text: &str) -> Result<usize> {
    let size = text.parse::<ByteSize>().map_err(anyhow::Error::msg)?;
    ensure!(size <= ByteSize::gib(1), "the most is 1GiB");
    Ok(size.as_u64() as usize)
}

pub fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse()?;
    ensure!((0.01..=3600.0).contains(&seconds), "it must be from 0.01 to 3600");
    Ok(Duration::from_secs_f64(seconds))
}

pub fn parse_delay(text: &str) -> Result<Duration> {
    let delay = humantime::parse_duration(text).context("expected a time with its unit, such as 1ms or 500us")?;
    ensure!(delay <= Duration::from_secs(1), "the most is 1s");
    Ok(delay)
}

fn parse_machine(text: &str) -> Result<Machine> {
    let (address, command) = text.split_once('=').context("expected ADDRESS=COMMAND")?;
    Ok(Machine { address: address.parse().context("expected an IPv4 address before the =")?, command: command.into() })
}

fn parse_bit_rate(text: &str) -> Result<u64> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit.trim_end_matches("/s").trim_end_matches("bit") {
        "" => 1.0,
        "k" => 1e3,
        "m" => 1e6,
        "g" => 1e9,
        _ => bail!("the units are bit, kbit, mbit and gbit"),
    };
    let rate = scale * number.trim().parse::<f64>().context("expected a rate such as 100mbit")?;
    ensure!((1e4..=1e11).contains(&rate), "the rate must be from 10kbit to 100gbit");
    Ok(rate as u64)
}
