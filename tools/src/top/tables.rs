//! The rows that the screen and `--once` both show. Every cell is inert.

use std::fmt::Write;

use vcast::inspect::Way;

use super::journal::COPY_TITLES;
use super::report::{Group, Member, Node, Report};
use crate::table;
use crate::text::{amount, bytes, count, inert, micros, percent};

pub const GROUP_TITLES: [&str; 9] =
    ["node", "group", "state", "view", "sent/s", "out/s", "in/s", "window", "waiting for"];
pub const MEMBER_TITLES: [&str; 11] =
    ["member", "address", "path", "round trip", "sends/s", "lag", "unread", "loss to", "loss from", "repairs/s", ""];

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}

pub fn node_line(node: &Node) -> String {
    let (state, total) = (&node.state, |name| node.state.counters.get(name).copied().unwrap_or(0));
    let peers = state.shared_with.as_ref().map_or(0, Vec::len);
    let sharing =
        if peers > 0 { format!(", memory shared with {}", count(peers as u64, "node")) } else { String::new() };
    inert(&format!(
        "{}: pid {}, {} on {}, {}{sharing}, {} buffer, {}, {}",
        state.name,
        state.pid,
        state.address,
        state.interface,
        state.transport,
        bytes(state.socket_buffer as f64),
        count(total("stalls"), "stall"),
        count(total("socket_drops"), "socket drop"),
    ))
}

/// What a replica or a session's client has to say of sessions.
pub fn sessions_line(group: &Group) -> Option<String> {
    group.state.counters.get("commands")?;
    let rates = format!("{} commands/s, {} queries/s", amount(group.commands_per_s), amount(group.queries_per_s));
    Some(match group.state.sessions {
        Some(sessions) => format!("{}, {rates}", count(sessions, "session")),
        None => rates,
    })
}

pub fn group_row(node: &Node, group: &Group) -> Vec<String> {
    let state = &group.state;
    let window = format!("{} of {}", bytes(state.in_flight_bytes as f64), bytes(state.window_bytes as f64));
    let cells = [
        node.state.name.clone(),
        state.name.clone(),
        format!("{:?}", state.state).to_lowercase(),
        or_dash(group.view.as_ref().map(|view| format!("{} ({})", view.number, view.members.len()))),
        amount(group.messages_sent_per_s),
        bytes(group.bytes_sent_per_s),
        bytes(group.bytes_received_per_s),
        or_dash((state.window_bytes > 0).then_some(window)),
        or_dash(group.waiting_for.clone()),
    ];
    cells.iter().map(|cell| inert(cell)).collect()
}

pub fn member_row(group: &Group, member: &Member) -> Vec<String> {
    let state = &member.state;
    let remark = match () {
        () if !state.reachable => "unreachable",
        () if group.held_back_by.as_ref() == Some(&state.name) => "holds the group back",
        () if state.syncing => "receives the state",
        () => "",
    };
    let path = match state.path {
        Way::Local => "this node",
        _ if member.shared_memory => "memory",
        Way::Multicast => "multicast",
        Way::Unicast => "unicast",
        Way::Fallback => "fallback",
    };
    vec![
        inert(&state.name),
        state.address.to_string(),
        path.to_owned(),
        or_dash(state.round_trip_us.map(|time| micros(time as f64))),
        bytes(member.log_bytes_per_s),
        bytes(state.lag_bytes as f64),
        bytes(state.unread_bytes as f64),
        or_dash(member.loss_to.map(percent)),
        or_dash(member.loss_from.map(percent)),
        bytes(member.repair_bytes_per_s),
        remark.to_owned(),
    ]
}

/// All of a report, as plain text.
pub fn plain(report: &Report) -> String {
    let mut out = String::new();
    for node in &report.nodes {
        writeln!(out, "{}", node_line(node)).ok();
        for group in &node.groups {
            table::write(&mut out, 2, &GROUP_TITLES[1..], &[group_row(node, group).split_off(1)]);
            if let Some(line) = sessions_line(group) {
                writeln!(out, "    {line}").ok();
            }
            let members: Vec<_> = group.members.iter().map(|member| member_row(group, member)).collect();
            table::write(&mut out, 4, &MEMBER_TITLES, &members);
            if let Some(journal) = &group.journal {
                writeln!(out, "    {}", journal.line()).ok();
                let copies: Vec<_> = journal.state.copies.iter().map(|copy| journal.row(copy)).collect();
                table::write(&mut out, 4, &COPY_TITLES, &copies);
            }
        }
        out.push('\n');
    }
    for (place, finding) in report.all_findings() {
        writeln!(out, "{} {}: {}", finding.level, inert(&place), inert(&finding.text)).ok();
        if let Some(fix) = &finding.fix {
            _ = writeln!(out, "     fix: {}", inert(fix));
        }
    }
    out
}
