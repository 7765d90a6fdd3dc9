//! The latest report, served to Prometheus.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tiny_http::{Header, Response, Server};
use vcast::inspect::{JournalStatus, State, Way};

use super::report::{Group, Node, Report};
use crate::finding::Finding;
use crate::text::{inert, note};

const CONTENT_TYPE: &str = "Content-Type: application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

/// The families of metrics, by name.
#[derive(Debug, Default)]
struct Families(BTreeMap<String, Family>);

#[derive(Debug)]
struct Family {
    counter: bool,
    help: &'static str,
    samples: BTreeMap<Labels, f64>,
}

pub struct Exporter(Arc<Mutex<String>>);

/// A port alone is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let local = text.parse::<u16>().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    local.or_else(|_| text.parse()).map_err(|_| "write a port, or an IP address and a port, such as 0.0.0.0:9427")
}

impl Exporter {
    pub fn start(address: SocketAddr) -> Result<Self> {
        let server =
            Server::http(address).map_err(|error| anyhow!("cannot listen on {address}: {error}; choose another"))?;
        note(format_args!("serving metrics at http://{}/metrics", server.server_addr()));
        let content_type: Header = CONTENT_TYPE.parse().map_err(|()| anyhow!("the content type is not a header"))?;
        let page = Arc::new(Mutex::new("# EOF\n".to_owned()));
        let exporter = Self(page.clone());
        crate::threads::spawn(move || {
            for request in server.incoming_requests() {
                let response = match request.url().split('?').next() {
                    Some("/metrics") => {
                        let page = page.lock().unwrap_or_else(PoisonError::into_inner).clone();
                        Response::from_string(page).with_header(content_type.clone())
                    }
                    _ => Response::from_string("The metrics are at /metrics.\n").with_status_code(404),
                };
                request.respond(response).ok();
            }
        })?;
        Ok(exporter)
    }

    pub fn update(&self, report: &Report) -> Result<()> {
        let (mut families, mut registry, mut page) = (Families::default(), Registry::default(), String::new());
        for node in &report.nodes {
            families.node(node);
        }
        registry.register_collector(Box::new(families));
        text::encode(&mut page, &registry)?;
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = page;
        Ok(())
    }
}

fn with(labels: &Labels, name: &'static str, value: &str) -> Labels {
    labels.iter().cloned().chain([(name, inert(value))]).collect()
}

impl Families {
    fn add(&mut self, counter: bool, name: &str, help: &'static str, labels: &Labels, value: f64) {
        let name = format!("vcast_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        self.0
            .entry(name)
            .or_insert(Family { counter, help, samples: BTreeMap::new() })
            .samples
            .insert(labels.clone(), value);
    }

    fn findings(&mut self, labels: &Labels, findings: &[Finding]) {
        for topic in findings.iter().map(|finding| finding.topic).collect::<BTreeSet<_>>() {
            self.add(false, "finding", "A problem that vcast top explains", &with(labels, "topic", topic), 1.0);
        }
    }

    fn node(&mut self, node: &Node) {
        let labels = vec![("node", inert(&node.state.name)), ("address", node.state.address.to_string())];
        for (name, &value) in &node.state.counters {
            self.add(true, &format!("node_{name}"), "A counter of the engine", &labels, value as f64);
        }
        self.add(false, "node_age_seconds", "Since the engine last wrote its counters", &labels, node.age_s);
        self.findings(&labels, &node.findings);
        for group in &node.groups {
            self.group(&with(&labels, "group", &group.state.name), group);
        }
    }

    fn journal(&mut self, labels: &Labels, journal: &JournalStatus) {
        let longest_sync = journal.sync_longest_us as f64 / 1e6;
        for (counter, name, help, value) in [
            (false, "journal_has_leader", "1 if this node knows a leader", journal.leader.is_some().into()),
            (false, "journal_epoch", "Rises with each election", journal.epoch.into()),
            (false, "journal_first_index", "The oldest entry that is retained", journal.first_index as f64),
            (false, "journal_last_index", "The newest entry", journal.last_index as f64),
            (false, "journal_handed_index", "The last entry handed to the application", journal.handed_index as f64),
            (false, "journal_stored_bytes", "What the journal takes up", journal.stored_bytes as f64),
            (false, "journal_unsynced_bytes", "What waits for a sync", journal.unsynced_bytes as f64),
            (false, "journal_damaged_bytes", "What waits to be mended", journal.damaged_bytes as f64),
            (false, "journal_longest_sync_seconds", "The longest sync so far", longest_sync),
            (true, "journal_syncs", "Syncs", journal.syncs as f64),
            (true, "journal_sync_seconds", "The time that they took", journal.sync_total_us as f64 / 1e6),
        ] {
            self.add(counter, name, help, labels, value);
        }
        for copy in &journal.copies {
            let labels = &with(labels, "member", &copy.name);
            for (name, help, is_so) in [
                ("journal_member_leader", "1 if it leads", journal.leader.as_ref() == Some(&copy.name)),
                ("journal_member_voter", "1 if it votes", copy.voter),
                ("journal_member_present", "1 if its process is in the view", copy.present),
            ] {
                self.add(false, name, help, labels, is_so.into());
            }
            if let Some(lag) = copy.lag {
                self.add(false, "journal_member_lag_entries", "How far it is behind the leader", labels, lag as f64);
            }
        }
    }

    fn group(&mut self, labels: &Labels, group: &Group) {
        let state = &group.state;
        for (name, &value) in &state.counters {
            self.add(true, &format!("group_{name}"), "A counter of the group at this node", labels, value as f64);
        }
        let view = group.view.as_ref().map_or(0, |view| view.number);
        for (name, help, value) in [
            ("group_view", "The number of the view, or 0", view.into()),
            (
                "group_members",
                "The members of the view",
                group.view.as_ref().map_or(0, |view| view.members.len()) as f64,
            ),
            ("group_joining", "1 while it looks for its group", (state.state == State::Joining).into()),
            ("group_syncing", "1 while it receives the state or catches up", (state.state == State::Syncing).into()),
            ("group_blocked", "1 without a quorum", (state.state == State::Blocked).into()),
            ("group_window_bytes", "What may be in flight", state.window_bytes as f64),
            ("group_in_flight_bytes", "What is in flight", state.in_flight_bytes as f64),
        ] {
            self.add(false, name, help, labels, value);
        }
        if let Some(sessions) = state.sessions {
            self.add(false, "group_sessions", "The sessions that are open", labels, sessions as f64);
        }
        self.findings(labels, &group.findings);
        if let Some(journal) = &group.journal {
            self.journal(labels, &journal.state);
        }
        for member in &group.members {
            let (state, labels) = (&member.state, &with(labels, "member", &member.state.name));
            let holds_back = group.held_back_by.as_ref() == Some(&state.name);
            for (counter, name, help, value) in [
                (true, "member_log_bytes", "Bytes of its log", state.log_bytes as f64),
                (true, "member_repair_bytes", "Bytes sent to it again", state.tally.repair_bytes as f64),
                (true, "member_missed_bytes", "Bytes asked of it again", state.tally.missed_bytes as f64),
                (false, "member_lag_bytes", "What it has yet to acknowledge", state.lag_bytes as f64),
                (false, "member_unread_bytes", "What it has yet to read", state.unread_bytes as f64),
                (
                    false,
                    "member_stuck_seconds",
                    "Since it last read, while messages wait",
                    f64::from(state.stuck_ms) / 1e3,
                ),
                (false, "member_syncing", "1 while it receives the state", state.syncing.into()),
                (false, "member_reachable", "1 if it and this node hear each other", state.reachable.into()),
                (false, "member_multicast", "1 if multicast reaches it", (state.path == Way::Multicast).into()),
                (false, "member_holds_back", "1 if senders mostly wait for it", holds_back.into()),
            ] {
                self.add(counter, name, help, labels, value);
            }
            if let Some(time) = state.round_trip_us {
                self.add(false, "member_round_trip_seconds", "The smoothed round trip", labels, time as f64 / 1e6);
            }
        }
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, Family { counter, help, samples }) in &self.0 {
            let kind = if *counter { MetricType::Counter } else { MetricType::Gauge };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in samples {
                let mut sample = family.encode_family(labels)?;
                if *counter {
                    sample.encode_counter::<NoLabelSet, _, f64>(value, None)
                } else {
                    sample.encode_gauge(value)
                }?;
            }
        }
        Ok(())
    }
}
