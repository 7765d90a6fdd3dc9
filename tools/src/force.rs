//! `vcast force`: has a group that lost its quorum go on without it.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use vcast::inspect::{GroupStatus, State};

use crate::nodes::{self, Node, Place};
use crate::text::{note, say};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(after_help = "Run it on one host of the side that is to go on, as the user of a member there.

Examples:
  vcast force orders
  vcast force orders --name pricer-1 --yes")]
pub struct Options {
    /// The group that has no quorum
    group: String,
    /// The member on this host whose side goes on, if they are on different sides
    #[arg(long)]
    name: Option<String>,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    place: Place,
}

pub fn run(options: &Options) -> Result<()> {
    let (group, directory) = (&options.group, options.place.directory()?);
    let nodes = nodes::read(&directory)?.all;
    let named = nodes.iter().filter(|node| options.name.as_ref().is_none_or(|name| *name == node.status.node.name));
    let members: Vec<_> = named.filter_map(|node| Some((node, member_status(node, group)?))).collect();
    ensure!(!members.is_empty(), "no such member of {group} runs here as this user; `vcast top` lists those that do");
    let blocked: Vec<_> = members.iter().filter(|(_, status)| status.group.state == State::Blocked).collect();
    let &&(node, before) =
        blocked.first().with_context(|| format!("{group} is not blocked here, so there is nothing to force"))?;
    ensure!(
        members.iter().all(|(_, other)| other.members.is_empty() || side(other, true) == side(before, true)),
        "the members of {group} on this host are on different sides; choose one with --name"
    );
    let view = before.views.last().context("the member has no view")?;

    note(format_args!("{} will go on as {group}, without {}", side(before, true), side(before, false)));
    note("if those still run, the group splits, and all that this side does from now on may be discarded");
    if !options.yes {
        ensure!(io::stdin().is_terminal(), "there is no terminal to confirm on; give --yes");
        note("to confirm that they are gone for good, type the group's name:");
        let answer = io::stdin().lines().next().transpose()?;
        ensure!(answer.is_some_and(|answer| answer.trim() == group.trim()), "not confirmed, so nothing was done");
    }

    node.stats_file.force(before.group.slot, view.number).context("cannot write to the member's counters file")?;
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        let nodes = nodes::read(&directory)?.all;
        let now = nodes.iter().find(|other| other.file == node.file).and_then(|node| member_status(node, group));
        let now = now.context("the member has ended")?;
        match now.views.last() {
            Some(next) if next.lineage != view.lineage => {
                say(format_args!("{group} goes on in lineage {} with {}", next.lineage, next.members.join(", ")));
                return Ok(());
            }
            _ if matches!(now.group.state, State::Blocked | State::Flushing) => {}
            _ => bail!("{group} is no longer blocked, so it was not forced; see `vcast top`"),
        }
    }
    ensure!(
        node.stats_file.take_force().is_none(),
        "the member's engine does not run, so nothing was done; see `vcast top`"
    );
    bail!("the member was told, but has no new view yet; see `vcast top`")
}

fn member_status<'a>(node: &'a Node, group: &str) -> Option<&'a GroupStatus> {
    node.status.groups.iter().find(|status| status.group.name == group && status.group.state != State::Leaving)
}

/// The members that are reachable, or those that are not.
fn side(status: &GroupStatus, reachable: bool) -> String {
    let members = status.members.iter().filter(|member| member.reachable == reachable);
    members.map(|member| &*member.name).collect::<Vec<_>>().join(", ")
}
