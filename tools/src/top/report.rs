//! Two readings of the nodes, as rates and findings. It is also what `--json` prints.

use std::path::PathBuf;

use serde::Serialize;
use vcast::inspect::{
    GroupStatus, GroupSummary, MemberStatus, NodeStatus, NodeSummary, Totals, ViewStatus, Way, clock,
};

use super::diagnosis;
use super::journal::Journal;
use crate::finding::{Finding, Level};
use crate::nodes::Nodes;

/// Less than this many bytes say nothing about loss.
const SAMPLE: f64 = 4096.0;

#[derive(Serialize)]
pub struct Report {
    pub nodes: Vec<Node>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Node {
    #[serde(skip)]
    pub file: PathBuf,
    #[serde(flatten)]
    pub state: NodeSummary,
    /// The time since the node's engine last wrote its status.
    pub age_s: f64,
    pub socket_drops_per_s: f64,
    pub shared_drops_per_s: f64,
    /// The share of time for which the engine should have run and did not.
    pub stalled: f64,
    pub findings: Vec<Finding>,
    pub groups: Vec<Group>,
}

#[derive(Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub state: GroupSummary,
    pub view: Option<ViewStatus>,
    pub messages_sent_per_s: f64,
    pub bytes_sent_per_s: f64,
    pub bytes_received_per_s: f64,
    /// Only a topic misses messages.
    pub messages_missed_per_s: f64,
    /// The commands and queries that a leader has served, or that a session has had answered.
    pub commands_per_s: f64,
    pub queries_per_s: f64,
    pub waiting_for: Option<String>,
    pub held_back_by: Option<String>,
    pub findings: Vec<Finding>,
    pub members: Vec<Member>,
    pub journal: Option<Journal>,
}

#[derive(Serialize)]
pub struct Member {
    #[serde(flatten)]
    pub state: MemberStatus,
    /// Whether this node shares memory with the member.
    pub shared_memory: bool,
    pub log_bytes_per_s: f64,
    pub repair_bytes_per_s: f64,
    /// The share of this node's bytes that the member asked for again, and the same the other way.
    pub loss_to: Option<f64>,
    pub loss_from: Option<f64>,
    /// The shares of time for which a sender waited for the member.
    pub reading: f64,
    pub acking: f64,
}

fn rise(before: u64, after: u64) -> f64 {
    after.saturating_sub(before) as f64
}

fn rise_of(name: &str, before: &Totals, after: &Totals) -> f64 {
    before.get(name).zip(after.get(name)).map_or(0.0, |(&before, &after)| rise(before, after))
}

impl Report {
    /// A node, group or member that is new since `before` is compared with itself, and so has no rates.
    pub fn new(before: &Nodes, after: &Nodes) -> Self {
        let nodes = after.all.iter().map(|node| {
            let earlier = before.all.iter().find(|other| other.file == node.file).unwrap_or(node);
            Node::new(node.file.clone(), &earlier.status, &node.status)
        });
        let findings = after.unreadable.iter().map(|why| Finding::from_message(Level::Warn, "version", why));
        Self { nodes: nodes.collect(), findings: findings.collect() }
    }

    pub fn groups(&self) -> impl Iterator<Item = (&Node, &Group)> {
        self.nodes.iter().flat_map(|node| node.groups.iter().map(move |group| (node, group)))
    }

    /// Every finding, the worst first, with where it was made.
    pub fn all_findings(&self) -> Vec<(String, &Finding)> {
        let mut all: Vec<_> = self.findings.iter().map(|finding| ("top".to_owned(), finding)).collect();
        for (node, group) in self.groups() {
            let place = format!("{} in {}", node.state.name, group.state.name);
            all.extend(group.findings.iter().map(|finding| (place.clone(), finding)));
        }
        for node in &self.nodes {
            all.extend(node.findings.iter().map(|finding| (node.state.name.clone(), finding)));
        }
        all.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.level));
        all
    }
}

impl Node {
    fn new(file: PathBuf, before: &NodeStatus, after: &NodeStatus) -> Self {
        let seconds = after.taken.saturating_sub(before.taken).as_secs_f64().max(1e-3);
        let rate = |name| rise_of(name, &before.node.counters, &after.node.counters) / seconds;
        let mut node = Self {
            file,
            state: after.node.clone(),
            age_s: clock().saturating_sub(after.taken).as_secs_f64(),
            socket_drops_per_s: rate("socket_drops"),
            shared_drops_per_s: rate("shared_drops"),
            stalled: (rate("stalled_microseconds") / 1e6).min(1.0),
            findings: Vec::new(),
            groups: Vec::new(),
        };
        node.findings = diagnosis::of_node(&node);
        for group_status in &after.groups {
            let earlier =
                before.groups.iter().find(|other| other.group.slot == group_status.group.slot).unwrap_or(group_status);
            let mut group = Group::new(&after.node, earlier, group_status, seconds);
            diagnosis::of_group(&node, &mut group);
            node.groups.push(group);
        }
        node
    }
}

impl Group {
    fn new(node: &NodeSummary, before: &GroupStatus, after: &GroupStatus, seconds: f64) -> Self {
        let rise = |name| rise_of(name, &before.group.counters, &after.group.counters);
        let members = after.members.iter().map(|member| {
            let earlier = before.members.iter().find(|other| other.name == member.name).unwrap_or(member);
            Member::new(node, earlier, member, rise("log_bytes") + rise("order_bytes"), seconds)
        });
        Self {
            state: after.group.clone(),
            view: after.views.last().cloned(),
            messages_sent_per_s: rise("messages_sent") / seconds,
            bytes_sent_per_s: rise("bytes_sent") / seconds,
            bytes_received_per_s: rise("bytes_received") / seconds,
            messages_missed_per_s: rise("messages_missed") / seconds,
            commands_per_s: rise("commands") / seconds,
            queries_per_s: rise("queries") / seconds,
            waiting_for: None,
            held_back_by: None,
            findings: Vec::new(),
            members: members.collect(),
            journal: after
                .journal
                .as_ref()
                .map(|now| Journal::new(before.journal.as_ref().unwrap_or(now), now, seconds)),
        }
    }

    pub fn peers(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| member.state.path != Way::Local)
    }
}

impl Member {
    /// `sent` is what this node sent to all in that time.
    fn new(node: &NodeSummary, before: &MemberStatus, after: &MemberStatus, sent: f64, seconds: f64) -> Self {
        let (then, now) = (before.tally, after.tally);
        let (repaired, received) = (rise(then.repair_bytes, now.repair_bytes), rise(before.log_bytes, after.log_bytes));
        // Repairs get lost too, so each is one more attempt.
        let loss = |again: f64, once: f64| (after.path != Way::Local && once >= SAMPLE).then(|| again / (once + again));
        let ticks = rise(then.ticks, now.ticks).max(1.0);
        Self {
            state: after.clone(),
            shared_memory: node.shared_with.as_ref().is_some_and(|peers| peers.contains(&after.address)),
            log_bytes_per_s: received / seconds,
            repair_bytes_per_s: repaired / seconds,
            loss_to: loss(repaired, sent),
            loss_from: loss(rise(then.missed_bytes, now.missed_bytes), received),
            reading: rise(then.ticks_reading, now.ticks_reading) / ticks,
            acking: rise(then.ticks_acking, now.ticks_acking) / ticks,
        }
    }
}
