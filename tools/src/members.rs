//! `vcast members` and `vcast evict`: a group as it is seen from outside.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use vcast::{Builder, MemberInfo, Membership, Node, TransportKind};

use crate::json;
use crate::options::NodeOptions;
use crate::table;
use crate::text::{bytes, count, inert, say};

const TITLES: [&str; 7] = ["member", "state", "address", "version", "has state", "unread", "notes"];
/// An application that has read nothing for this long is remarked on.
const STUCK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vcast members orders
  vcast members orders --json --interface eth0 --key-file cluster.key | jq -r '.members[]'")]
pub struct ListOptions {
    /// The group's name
    group: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// How long to wait for a member to answer
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    node: NodeOptions,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  vcast evict orders pricer-1 --interface eth0 --key-file cluster.key")]
pub struct EvictOptions {
    /// The group's name
    group: String,
    /// The member's name, as `vcast members` lists it
    #[arg(value_name = "NAME")]
    member: String,
    /// How long to wait for the view without it
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    node: NodeOptions,
}

pub fn list(options: &ListOptions) -> Result<()> {
    let membership = start_node(&options.node)?.members(&options.group, options.timeout)?;
    if options.json {
        return Ok(json::print(&Report::new(&options.group, &membership))?);
    }
    let Membership { number, lineage, floor, has_quorum, members, .. } = &membership;
    say(format_args!(
        "view {number} of {}, lineage {lineage}: {}, floor {floor}{}",
        options.group,
        count(members.len(), "member"),
        if *has_quorum { "" } else { ", NO QUORUM" }
    ));
    let rows: Vec<_> = members.iter().map(|member| row(&membership, member)).collect();
    let mut text = String::new();
    table::write(&mut text, 0, &TITLES, &rows);
    for line in text.lines() {
        say(line);
    }
    if !membership.absent_voters.is_empty() {
        say(format_args!("absent voters: {}", inert(&membership.absent_voters.join(", "))));
    }
    Ok(())
}

pub fn evict(options: &EvictOptions) -> Result<()> {
    start_node(&options.node)?.evict(&options.group, &options.member, options.timeout)?;
    say(format_args!("{} was evicted from {}", options.member, options.group));
    Ok(())
}

/// The config file and the environment are often those of a member on this host, so the node does without what only
/// one process can have: a port, a core and the XDP hook. A flag of its own still counts.
fn start_node(options: &NodeOptions) -> Result<Node> {
    let mut config = options.inherited_config()?;
    config.port = config.port.map(|_| 0);
    (config.advertise, config.pin, config.busy_poll) = (None, None, false);
    config.transport = TransportKind::Socket;
    let (node, _events) = Builder::from(options.apply_flags(config)?).spawn()?;
    Ok(node)
}

fn state(membership: &Membership, member: &MemberInfo) -> &'static str {
    if !member.reachable {
        "unreachable"
    } else if member.version.is_none() {
        "silent"
    } else if !membership.has_quorum {
        "blocked"
    } else if member.syncing {
        "syncing"
    } else {
        "running"
    }
}

/// Only the members of a plain group report on their applications.
fn unless_journaled<T>(member: &MemberInfo, figure: T) -> Option<T> {
    member.voter.is_none().then_some(figure)
}

fn row(membership: &Membership, member: &MemberInfo) -> Vec<String> {
    let notes = [
        member.holds_token.then(|| "holds the token".to_owned()),
        member.leader.then(|| "leader".to_owned()),
        member.voter.map(|votes| if votes { "voter" } else { "no vote" }.to_owned()),
        member.lag.filter(|&lag| lag > 0).map(|lag| format!("behind by {lag}")),
        member.holds_back.then(|| "holds the group back".to_owned()),
        (member.stuck_for >= STUCK).then(|| format!("has read nothing for {} s", member.stuck_for.as_secs())),
    ];
    vec![
        inert(member.member.name()),
        state(membership, member).to_owned(),
        member.address.to_string(),
        inert(member.version.as_deref().unwrap_or("-")),
        if member.has_state { "yes" } else { "no" }.to_owned(),
        unless_journaled(member, bytes(member.unread_bytes as f64)).unwrap_or("-".to_owned()),
        notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}

/// What `--json` prints.
#[derive(Serialize)]
struct Report<'a> {
    group: &'a str,
    lineage: String,
    number: u32,
    quorum: bool,
    floor: usize,
    members: Vec<&'a str>,
    token_holder: Option<&'a str>,
    leader: Option<&'a str>,
    absent_voters: &'a [String],
    details: Vec<Details<'a>>,
}

#[derive(Serialize)]
struct Details<'a> {
    name: &'a str,
    incarnation: String,
    state: &'static str,
    address: SocketAddr,
    version: Option<&'a str>,
    has_state: bool,
    unread_bytes: Option<u64>,
    stuck_ms: Option<u128>,
    holds_back: bool,
    voter: Option<bool>,
    lag: Option<u64>,
}

impl<'a> Report<'a> {
    fn new(group: &'a str, membership: &'a Membership) -> Self {
        let name = |info: &'a MemberInfo| info.member.name();
        let details = |info: &'a MemberInfo| Details {
            name: name(info),
            incarnation: info.member.incarnation().to_string(),
            state: state(membership, info),
            address: info.address,
            version: info.version.as_deref(),
            has_state: info.has_state,
            unread_bytes: unless_journaled(info, info.unread_bytes),
            stuck_ms: unless_journaled(info, info.stuck_for.as_millis()),
            holds_back: info.holds_back,
            voter: info.voter,
            lag: info.lag,
        };
        let members = &membership.members;
        Self {
            group,
            lineage: membership.lineage.to_string(),
            number: membership.number,
            quorum: membership.has_quorum,
            floor: membership.floor,
            members: members.iter().map(name).collect(),
            token_holder: members.iter().find(|info| info.holds_token).map(name),
            leader: members.iter().find(|info| info.leader).map(name),
            absent_voters: &membership.absent_voters,
            details: members.iter().map(details).collect(),
        }
    }
}
