//! Runs a command for each new view and each lost quorum. Names reach it only in variables, so they cannot become code.

use std::collections::{HashMap, HashSet};
use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};

use vcast::inspect::{GroupStatus, State, ViewStatus};

use crate::nodes::Nodes;
use crate::text::note;

const MAX_WAITING: usize = 1024;
const MAX_LINEAGES: usize = 1 << 16;

/// The numbers of the last view of a lineage that was seen, and of the last that was seen without a quorum.
#[derive(Default)]
struct Seen {
    view: u32,
    blocked: Option<u32>,
}

pub struct Trigger {
    script: String,
    /// By group and lineage.
    seen: HashMap<(String, String), Seen>,
    queue: SyncSender<Command>,
}

impl Trigger {
    /// The views in `present` are no change. A quorum that is lost already is reported all the same.
    pub fn start(script: &str, present: &Nodes) -> anyhow::Result<Self> {
        let (queue, commands) = sync_channel::<Command>(MAX_WAITING);
        crate::threads::spawn(move || {
            for mut command in commands {
                match command.status() {
                    Ok(status) if status.success() => {}
                    Ok(status) => note(format_args!("the --on-view command ended with {status}")),
                    Err(error) => note(format_args!("cannot run the --on-view command: {error}")),
                }
            }
        })?;
        let mut trigger = Self { script: script.to_owned(), seen: HashMap::new(), queue };
        trigger.new_views(present);
        note("watching for view changes");
        Ok(trigger)
    }

    pub fn update(&mut self, nodes: &Nodes) {
        for command in self.changes(nodes) {
            if self.queue.try_send(command).is_err() {
                note(format_args!("skipping a view: {MAX_WAITING} wait for the --on-view command to end"));
            }
        }
    }

    /// The commands for what is new in `nodes`: the views in their order, and then the quorums that are lost.
    fn changes(&mut self, nodes: &Nodes) -> Vec<Command> {
        let mut commands = self.new_views(nodes);
        for status in groups(nodes).filter(|status| status.group.state == State::Blocked) {
            // A member of a journaled group can be blocked before it is handed any view.
            let view = status.views.last().cloned().unwrap_or_default();
            let seen = self.seen.entry((status.group.name.clone(), view.lineage.clone())).or_default();
            if Some(view.number) > seen.blocked {
                seen.blocked = Some(view.number);
                let unreachable = status.members.iter().filter(|member| !member.reachable);
                let unreachable: Vec<_> = unreachable.map(|member| &*member.name).collect();
                let view = ViewStatus { joined: Vec::new(), left: Vec::new(), ..view };
                commands.push(self.command("blocked", &status.group.name, &view, &unreachable));
            }
        }
        commands
    }

    fn new_views(&mut self, nodes: &Nodes) -> Vec<Command> {
        let mut views: Vec<_> =
            groups(nodes).flat_map(|status| status.views.iter().map(|view| (&status.group.name, view))).collect();
        views.sort_by_key(|(_, view)| view.number);
        // A node that misses one reading must not have its views taken for new at the next.
        if self.seen.len() > MAX_LINEAGES {
            let present: HashSet<_> = views.iter().map(|(_, view)| &view.lineage).collect();
            self.seen.retain(|(_, lineage), _| present.contains(lineage));
        }
        let mut commands = Vec::new();
        for (group, view) in views {
            let seen = self.seen.entry((group.clone(), view.lineage.clone())).or_default();
            if view.number > seen.view {
                seen.view = view.number;
                commands.push(self.command("view", group, view, &[]));
            }
        }
        commands
    }

    fn command(&self, event: &str, group: &str, view: &ViewStatus, unreachable: &[&str]) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &self.script]).stdin(Stdio::null()).stdout(io::stderr()).envs([
            ("VCAST_EVENT", event.to_owned()),
            ("VCAST_GROUP", group.to_owned()),
            ("VCAST_LINEAGE", view.lineage.clone()),
            ("VCAST_VIEW", view.number.to_string()),
            ("VCAST_MEMBERS", view.members.join("\n")),
            ("VCAST_JOINED", view.joined.join("\n")),
            ("VCAST_LEFT", view.left.join("\n")),
            ("VCAST_UNREACHABLE", unreachable.join("\n")),
        ]);
        command
    }
}

fn groups(nodes: &Nodes) -> impl Iterator<Item = &GroupStatus> {
    nodes.all.iter().flat_map(|node| &node.status.groups)
}
