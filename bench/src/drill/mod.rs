//! Measurements of a group whose members fail, pause, join and leave under load: `pause`, `bystander`, `transfer` and
//! `restart`.

pub mod bystander;
mod client;
mod cluster;
mod history;
pub mod member;
pub mod pause;
pub mod restart;
mod state;
pub mod transfer;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use serde::{Deserialize, Serialize};
use vcast_transport::TransportKind;

use crate::load;
use crate::options::{Mode, Topology, parse_size};

const GROUP: &str = "bench";
/// Members 0 to 2 found the group and send. Member 0 is the oldest, and so holds the token.
const FOUNDERS: usize = 3;
/// The member that joins later. It sends no load, so that the load stays the same.
const JOINER: usize = FOUNDERS;

/// The `Total` messages that keep the group busy.
#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct Workload {
    /// Messages a second from each sender [default: as many as it can]
    #[arg(long, value_name = "PER_SECOND", value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    rate: Option<u64>,
    /// Bytes in a message, at least 8
    #[arg(long, default_value = "64", value_parser = parse_message_size)]
    size: usize,
    /// Whether vcast's engine has a thread of its own
    #[arg(long, default_value = "thread")]
    mode: Mode,
    /// Whether bursts cross the switch whole (offload) or as single datagrams (wire), or all members share one host
    #[arg(long, default_value = "offload")]
    network: Topology,
    /// auto, uring, socket or xdp
    #[arg(long, default_value = "auto")]
    #[serde(with = "vcast_transport::kind_by_name")]
    transport: TransportKind,
    /// Use no multicast
    #[arg(long)]
    unicast: bool,
    /// Any other setting of vcast, such as failure_timeout=100ms
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Workload {
    /// The configuration of a member or client. Without multicast, it finds the group at `founders`.
    fn config(&self, index: usize, founders: &[Ipv4Addr]) -> Result<vcast::Config> {
        let mut config = load::config(index);
        if self.network == Topology::Host {
            (config.interface, config.insecure) = (None, false);
        }
        config.transport = self.transport;
        if self.unicast {
            config.multicast = false;
            config.peers = founders.iter().map(ToString::to_string).collect();
        }
        load::apply_settings(&mut config, &self.set)?;
        Ok(config)
    }
}

/// Who does what in a drill.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Lineup {
    /// How many of the founders send, from the first.
    senders: usize,
    /// How long the joiner takes to load its state.
    loading: Duration,
    /// How many clients call the group. They share the joiner's host, and their indices follow the joiner's.
    clients: usize,
}

impl Default for Lineup {
    fn default() -> Self {
        Self { senders: FOUNDERS, loading: Duration::ZERO, clients: 0 }
    }
}

fn parse_message_size(text: &str) -> Result<usize> {
    let size = parse_size(text)?;
    ensure!(size >= 8, "the least is 8, for the message's number");
    Ok(size)
}

#[derive(Clone, Serialize, Deserialize)]
enum Role {
    /// A member of a plain group, whose state has this size.
    Plain { state: Option<u64> },
    /// A member of a journaled group, which is in memory if it has no directory.
    Journaled { directory: Option<PathBuf> },
    /// Such a member, whose application has all entries before `from`.
    Resuming { directory: PathBuf, from: u64 },
    /// A listener to a journaled group, from its first entry.
    Listener,
}

/// What the benchmark tells a member, one JSON value a line.
#[derive(Serialize, Deserialize)]
enum Instruction {
    /// Answered with the start of the member's schedule, once it has its first view and has loaded its state. A member
    /// that resumes answers with `null` once it has a message, and a client once it has a reply. A listener answers only
    /// as if to `Finish`.
    Join { index: usize, load: Workload, role: Role, lineup: Lineup, founders: Vec<Ipv4Addr> },
    /// Not answered. From now on the member times the others' messages, whose schedules have these starts.
    Time(Vec<Duration>),
    /// Answered with an [`history::Interval`].
    EndInterval,
    /// Not answered. The member exits once it has left.
    Leave,
    /// Answered with an [`history::Outcome`], once every member's last message is delivered.
    Finish,
}
