//! The flags of `run`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::{Parser, ValueEnum, value_parser};
use serde::{Deserialize, Serialize};
use vcast::transport::TransportKind;
use vcast_testnet::{Network, Profile};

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
    OrderName: Fifo | Causal | Total | Safe;
    Mode: Thread | Inline;
    Api: Rust | C;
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

#[derive(Clone, Debug, Parser, Serialize, Deserialize)]
#[command(args_override_self = true)]
pub struct RunOptions {
    /// What to measure; raw is plain UDP multicast with no reliability or ordering
    #[arg(long, default_value = "vcast")]
    pub system: SystemName,
    /// Whether bursts cross the switch whole (offload) or as single datagrams (wire)
    #[arg(long, default_value = "offload")]
    pub network: NetworkName,
    /// How many members, each on its own host [default: 3, or 2 with --ping]
    #[arg(long, value_parser = value_parser!(u8).range(1..=128))]
    members: Option<u8>,
    /// How many of them send [default: 3, or all if there are fewer]
    #[arg(long, value_parser = value_parser!(u8).range(1..))]
    senders: Option<u8>,
    /// Bytes in a message, such as 64 or 1KiB
    #[arg(long, default_value = "64", value_parser = parse_size)]
    pub size: usize,
    /// The order that vcast delivers in
    #[arg(long, default_value = "total")]
    pub order: OrderName,
    /// Whether vcast's engine has a thread of its own
    #[arg(long, default_value = "thread")]
    pub mode: Mode,
    /// The language that calls vcast
    #[arg(long, default_value = "rust")]
    pub api: Api,
    /// auto, uring, socket or xdp (as root); for raw, auto reports the faster of uring and socket
    #[arg(long, default_value = "auto")]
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
    /// The socket buffer to ask for, such as 208KiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub socket_buffer: Option<usize>,
    /// Any other setting of vcast, such as ring_size=4MiB
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Messages a second from each sender; times each from when it was due to its delivery
    #[arg(long, value_name = "PER_SECOND", value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    pub rate: Option<u64>,
    /// Time the round trip of a message and its answer between the first two members
    #[arg(long, conflicts_with = "rate")]
    pub ping: bool,
    /// How long to measure, after a short warm-up
    #[arg(long, default_value_t = 3.0)]
    seconds: f64,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

impl RunOptions {
    pub fn members(&self) -> usize {
        self.members.unwrap_or(if self.ping { 2 } else { 3 }).into()
    }

    pub fn senders(&self) -> usize {
        if self.ping { 2 } else { self.senders.map_or(self.members().min(3), usize::from) }
    }

    pub fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }

    /// Refuses what cannot be measured.
    pub fn check(&self) -> Result<()> {
        let raw = self.system == SystemName::Raw;
        let timed = self.ping || self.rate.is_some();
        ensure!(
            raw || self.system == SystemName::Vcast,
            "this build has no driver for that system; choose --system vcast or raw"
        );
        ensure!(self.api == Api::Rust || self.system == SystemName::Vcast, "--api c needs --system vcast");
        ensure!(!timed || self.members() > 1, "--ping and --rate need --members 2 or more");
        ensure!(self.senders() <= self.members(), "--senders cannot exceed --members");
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
