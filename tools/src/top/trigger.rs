//! Runs a command for each new view. Names reach it only in variables, so they cannot become code.

use std::collections::{HashMap, HashSet};
use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};

use crate::nodes::Nodes;
use crate::text::note;

const MAX_WAITING: usize = 1024;
const MAX_LINEAGES: usize = 1 << 16;

pub struct Trigger {
    script: String,
    /// By group and lineage, the last view that was seen.
    seen: HashMap<(String, String), u32>,
    queue: SyncSender<Command>,
}

impl Trigger {
    /// The views in `present` are no change.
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
        trigger.changes(present);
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

    fn changes(&mut self, nodes: &Nodes) -> Vec<Command> {
        let groups = nodes.all.iter().flat_map(|node| &node.status.groups);
        let mut views: Vec<_> = groups
            .flat_map(|group_status| group_status.views.iter().map(|view| (&group_status.group.name, view)))
            .collect();
        views.sort_by_key(|(_, view)| view.number);
        // A node that misses one reading must not have its views taken for new at the next.
        if self.seen.len() > MAX_LINEAGES {
            let present: HashSet<_> = views.iter().map(|(_, view)| &view.lineage).collect();
            self.seen.retain(|(_, lineage), _| present.contains(lineage));
        }
        let mut commands = Vec::new();
        for (group, view) in views {
            let last = self.seen.entry((group.clone(), view.lineage.clone())).or_default();
            if view.number > *last {
                *last = view.number;
                let mut command = Command::new("sh");
                command.args(["-c", &self.script]).stdin(Stdio::null()).stdout(io::stderr()).envs([
                    ("VCAST_GROUP", group.clone()),
                    ("VCAST_LINEAGE", view.lineage.clone()),
                    ("VCAST_VIEW", view.number.to_string()),
                    ("VCAST_MEMBERS", view.members.join("\n")),
                    ("VCAST_JOINED", view.joined.join("\n")),
                    ("VCAST_LEFT", view.left.join("\n")),
                ]);
                commands.push(command);
            }
        }
        commands
    }
}
