//! Finds the likely causes of what a report's figures show.

use vcast::inspect::{State, Way};

use super::journal::Journal;
use super::report::{Group, Member, Node};
use crate::finding::Finding;
use crate::finding::Level::{Fail, Note, Warn};
use crate::text::{amount, bytes, percent};

/// An engine writes at least every three seconds.
const HUNG_SECONDS: f64 = 4.0;
/// An application that has read none of its messages for this long is taken to be hung.
const STUCK_MS: u32 = 3000;
const LOSSY: f64 = 0.01;
const MOSTLY: f64 = 0.5;

pub fn of_node(node: &Node) -> Vec<Finding> {
    let state = &node.state;
    let granted = state.socket_buffer.min(state.send_buffer);
    let mut findings = Vec::from_iter(Finding::small_buffer(granted, state.socket_buffer_asked));
    findings.extend(Finding::small_mtu(&state.interface, state.max_datagram));
    if node.age_s > HUNG_SECONDS {
        let text = format!("its engine has not run for {:.0} s, so its figures are that old", node.age_s);
        let fix = format!("see whether process {} is stopped; an inline node must keep calling the library", state.pid);
        findings.push(Fail.of("hung", text).fix(fix));
    } else if node.stalled > 0.1 {
        let text = format!("its engine was kept from running for {} of the time", percent(node.stalled));
        findings.push(Warn.of("stall", text).fix("lower the host's load, or pin the engine to a core of its own"));
    }
    if node.socket_drops_per_s > 0.0 {
        let text = format!("its sockets overflow, and drop {} packets a second", amount(node.socket_drops_per_s));
        findings.push(Warn.of("socket-drops", text).fix("raise socket_buffer, or give the engine a core of its own"));
    }
    if node.shared_drops_per_s > 0.0 {
        let text = format!(
            "it drops {} bursts a second for nodes of this host that are too far behind",
            amount(node.shared_drops_per_s)
        );
        findings.push(Warn.of("shared-drops", text).fix("look for a node of this host that is stopped or stalls"));
    }
    findings
}

pub fn of_group(node: &Node, group: &mut Group) {
    let mut findings = Vec::new();
    let joining = group.state.state == State::Joining;
    if let Some(why) = &group.state.refusing {
        let topic = if why.contains("wire version") { "version" } else { "key" };
        let why = if topic == "key" { format!("wrong key: {why}") } else { why.clone() };
        findings.push(Finding::from_message(if joining { Fail } else { Warn }, topic, why));
    }
    let unreachable = names(group.members.iter().filter(|member| !member.state.reachable));
    group.waiting_for = match group.state.state {
        State::Joining => Some(joining_for(node, group, &mut findings)),
        State::Blocked if group.journal.is_some() => {
            findings.extend(group.journal.as_ref().map(Journal::no_leader));
            Some("a leader".to_owned())
        }
        State::Blocked => {
            let missing = unreachable.unwrap_or_default();
            let fix = "reconnect or restart them; if they are gone for good, run `vcast force` on this group";
            findings.push(Fail.of("quorum", format!("lost quorum: {missing} cannot be reached")).fix(fix));
            Some(format!("a quorum, without {missing}"))
        }
        State::Excluded => {
            let text = "it was excluded, and its application has not read that";
            findings.push(Fail.of("excluded", text).fix("have the application read its events; it then rejoins"));
            Some("its application to read".to_owned())
        }
        State::Flushing => Some(unreachable.map_or("the next view".into(), |gone| format!("a view without {gone}"))),
        State::Topic if group.state.contacts == 0 => Some("other nodes".to_owned()),
        State::Syncing if group.journal.is_some() => Some("the journal's history, or its vote".to_owned()),
        State::Syncing => Some("the group's state".to_owned()),
        _ => None,
    };
    if let Some((member, reads)) = laggard(group) {
        let name = member.state.name.clone();
        findings.extend(reads.then(|| slow_reader(member)));
        group.waiting_for.get_or_insert(format!("{name} to {}", if reads { "read" } else { "acknowledge" }));
        group.held_back_by = Some(name);
    }
    if group.messages_missed_per_s > 0.0 {
        let text = format!("it misses {} messages a second, in gaps", amount(group.messages_missed_per_s));
        findings
            .push(Warn.of("gaps", text).fix("make its application read faster, or keep more history; check for loss"));
    }
    findings.extend(group.journal.iter().flat_map(Journal::findings));
    findings.extend(stuck_readers(group));
    findings.extend(losses(group));
    findings.extend(paths(node, group));
    group.findings = findings;
}

fn names<'a>(members: impl Iterator<Item = &'a Member>) -> Option<String> {
    Some(members.map(|member| &*member.state.name).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
}

fn joining_for(node: &Node, group: &Group, findings: &mut Vec<Finding>) -> String {
    let Some((cause, why)) = &group.state.obstacle else {
        return "its first view".to_owned();
    };
    let (topic, awaited) = match &**cause {
        "founders" => ("founders", "more founders"),
        "quorum" => ("quorum", "the group to regain its quorum"),
        "config" => ("config", "founders with the same settings"),
        "memory" => ("memory", "a member to get memory"),
        "flapping" => ("flapping", "its link to stay up"),
        _ => ("contact", "all members to answer"),
    };
    // A node that refuses the datagrams of others, as for a wrong key, is not alone.
    if group.state.refusing.is_none() || group.state.contacts > 0 {
        findings.push(Finding::from_message(Fail, topic, why));
    }
    if group.state.refusing.is_none() && group.state.contacts == 0 {
        let (state, interface) = (&node.state, &node.state.interface);
        findings.push(if state.address.ip().is_loopback() {
            Warn.of("interface", format!("it hears nobody on {interface}, which reaches no other host"))
                .fix("if the others are on other hosts, that is the wrong interface: name the right one")
        } else if !state.multicast && state.peers == 0 {
            Warn.of("multicast", "it has neither multicast nor peers, so it can only wait to be found")
                .fix("name a few members in peers")
        } else {
            Warn.of("contact", format!("it hears nobody on {interface} ({})", state.address.ip())).fix(
                "if the others run, `vcast doctor --with HOST` at both ends tells a wrong interface from blocked multicast",
            )
        });
    }
    awaited.to_owned()
}

/// The member that senders mostly wait for, and whether it is for its application.
fn laggard(group: &Group) -> Option<(&Member, bool)> {
    let most = |share: fn(&Member) -> f64| {
        let worst = group.members.iter().max_by(|a, b| share(a).total_cmp(&share(b)));
        worst.filter(|member| share(member) >= MOSTLY)
    };
    let reader = group.members.iter().find(|member| member.state.stalling).or_else(|| most(|member| member.reading));
    // A member that is waiting for repairs cannot read either.
    let reader = reader.map(|member| (member, member.state.stalling || member.loss_to.unwrap_or(0.0) < LOSSY));
    reader.or_else(|| Some((most(|member| member.acking)?, false)))
}

fn slow_reader(member: &Member) -> Finding {
    let name = &member.state.name;
    if member.state.stalling {
        return Fail
            .of("slow-reader", format!("slow reader: {name} holds the group back, as its application reads nothing"))
            .fix("find what it is stuck on; it will be excluded after slow_timeout");
    }
    Warn.of("slow-reader", format!("slow reader: {name} holds the group back {} of the time", percent(member.reading)))
        .fix("make its application read faster; a larger ring_size helps only with bursts")
}

/// Under light traffic a hung application holds nobody back, and so is never excluded.
fn stuck_readers(group: &Group) -> impl Iterator<Item = Finding> {
    let members = group.members.iter().map(|member| &member.state);
    let stuck = members.filter(|member| {
        member.reachable && member.stuck_ms >= STUCK_MS && group.held_back_by.as_ref() != Some(&member.name)
    });
    stuck.map(|member| {
        let (name, seconds, unread) = (&member.name, member.stuck_ms / 1000, bytes(member.unread_bytes as f64));
        Warn.of("stuck-reader", format!("stuck reader: {name} has read nothing for {seconds} s, and {unread} wait"))
            .fix("find what its application is stuck on; `vcast evict` has the group go on without it")
    })
}

/// Loss on all paths of one direction is at this node's end, or everywhere.
fn losses(group: &Group) -> Vec<Finding> {
    let direction = |loss: fn(&Member) -> Option<f64>, of_one: fn(&str, String) -> String, of_all: &str| {
        let known: Vec<_> = group.peers().filter_map(|member| Some((member, loss(member)?))).collect();
        let least = known.iter().map(|&(_, loss)| loss).fold(1.0, f64::min);
        let stands_out = |&&(_, loss): &&(_, f64)| loss >= LOSSY && (known.len() == 1 || loss > 3.0 * least);
        let mut texts: Vec<_> =
            known.iter().filter(stands_out).map(|(member, loss)| of_one(&member.state.name, percent(*loss))).collect();
        texts.extend((known.len() > 1 && least >= LOSSY).then(|| format!("{} {of_all}", percent(least))));
        texts
    };
    let outward = direction(
        |member| member.loss_to,
        |name, loss| format!("lossy member: {name} loses {loss} of what this node sends"),
        "of what this node sends is lost on the way to every member",
    );
    let inward = direction(
        |member| member.loss_from,
        |name, loss| format!("this node loses {loss} of what {name} sends"),
        "of what every member sends is lost on the way to this node",
    );
    let fix = "look for socket drops in `vcast top` at the receiver, and test the path with `vcast doctor --with HOST`";
    outward.into_iter().chain(inward).map(|text| Warn.of("loss", text).fix(fix)).collect()
}

fn paths(node: &Node, group: &Group) -> Vec<Finding> {
    let peers = group.peers().filter(|member| member.state.reachable);
    let unicast = "unicast takes its place, at a cost; check IGMP snooping, its querier, and firewalls";
    let deaf = names(peers.clone().filter(|member| member.state.path == Way::Fallback));
    let unheard = names(peers.clone().filter(|member| member.state.unheard));
    let narrow =
        peers.clone().filter(|member| member.state.max_datagram.is_some_and(|size| size < node.state.max_datagram));
    let least = narrow.clone().filter_map(|member| member.state.max_datagram).min();
    let cramped = peers.filter(|member| Finding::is_small_buffer(member.state.socket_buffer));
    let smallest =
        cramped.clone().map(|member| member.state.socket_buffer).min().filter(|&size| size < node.state.socket_buffer);
    [
        deaf.map(|names| Warn.of("multicast", format!("multicast to {names} is blocked")).fix(unicast)),
        unheard.map(|names| Warn.of("multicast", format!("multicast from {names} is blocked")).fix(unicast)),
        names(narrow).zip(least).map(|(names, size)| {
            let level = if size < node.state.max_datagram / 10 * 9 { Warn } else { Note };
            let text = format!("small MTU: the path to {names} takes datagrams of only {size} bytes, so all get those");
            level.of("mtu", text).fix("give the path the interface's MTU; `vcast doctor --with HOST` measures it")
        }),
        names(cramped).zip(smallest).map(|(names, size)| {
            let text = format!("small socket buffer: {} at {names} limits what all may send", bytes(size as f64));
            Warn.of("socket-buffer", text).fix("run `vcast doctor` there")
        }),
    ]
    .into_iter()
    .flatten()
    .collect()
}
