//! `vcast force`: has a group that lost its quorum go on without it.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use vcast::inspect::{GroupStatus, JournalStatus, State};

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
    if let Some(journal) = &before.journal {
        ensure!(members.len() == 1, "{group} has several members on this host; choose the one to go on with --name");
        warn_of_journal(&node.status.node.name, group, journal);
    } else {
        ensure!(
            members.iter().all(|(_, other)| other.members.is_empty() || side(other, true) == side(before, true)),
            "the members of {group} on this host are on different sides; choose one with --name"
        );
        note(format_args!("{} will go on as {group}, without {}", side(before, true), side(before, false)));
        note("if those still run, the group splits, and all that this side does from now on may be discarded");
    }
    if !options.yes {
        ensure!(io::stdin().is_terminal(), "there is no terminal to confirm on; give --yes");
        note("to confirm that they are gone for good, type the group's name:");
        let answer = io::stdin().lines().next().transpose()?;
        ensure!(answer.is_some_and(|answer| answer.trim() == group.trim()), "not confirmed, so nothing was done");
    }

    let view = before.views.last().map_or(0, |view| view.number);
    node.stats_file.force(before.group.slot, view).context("cannot write to the member's counters file")?;
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        let nodes = nodes::read(&directory)?.all;
        let now = nodes.iter().find(|other| other.file == node.file).and_then(|node| member_status(node, group));
        let now = now.context("the member has ended")?;
        if let Some(outcome) = outcome(&node.status.node.name, before, now) {
            say(format_args!("{group} goes on {outcome}"));
            return Ok(());
        }
        let still_waits = match &now.journal {
            Some(journal) => journal.leader.as_ref().is_none_or(|leader| *leader == node.status.node.name),
            None => matches!(now.group.state, State::Blocked | State::Flushing),
        };
        ensure!(still_waits, "{group} is no longer blocked, so it was not forced; see `vcast top`");
    }
    ensure!(
        node.stats_file.take_force().is_none(),
        "the member's engine does not run, so nothing was done; see `vcast top`"
    );
    bail!("the member was told, but has no new view yet; see `vcast top`")
}

/// Says what forcing the journal of the member `name` may cost.
fn warn_of_journal(name: &str, group: &str, journal: &JournalStatus) {
    let others = journal.voters().filter(|&voter| voter != name).collect::<Vec<_>>().join(", ");
    note(format_args!("{name} will go on as the only voter of {group}, from its entry {}", journal.last_index));
    note(format_args!("later entries that {others} hold are lost, even if they were committed, and all sessions end"));
    note("they can join again only with empty directories; if several are left, force the one with the latest entry");
}

/// How the member `name` goes on, if it has been forced between the two readings.
fn outcome(name: &str, before: &GroupStatus, now: &GroupStatus) -> Option<String> {
    let is_refounded = before.views.last().map(|view| &view.lineage) != now.views.last().map(|view| &view.lineage);
    if let (Some(before), Some(now)) = (&before.journal, &now.journal) {
        // A lone voter that was restored from a backup has the name of the one that it replaces.
        let is_forced = now.leader.as_deref() == Some(name) && (is_refounded || !now.voters().eq(before.voters()));
        return is_forced.then(|| format!("from entry {}, with {name} as its leader", before.last_index));
    }
    let (view, next) = (before.views.last()?, now.views.last()?);
    (next.lineage != view.lineage).then(|| format!("in lineage {} with {}", next.lineage, next.members.join(", ")))
}

fn member_status<'a>(node: &'a Node, group: &str) -> Option<&'a GroupStatus> {
    node.status.groups.iter().find(|status| status.group.name == group && status.group.state != State::Leaving)
}

/// The members that are reachable, or those that are not.
fn side(status: &GroupStatus, reachable: bool) -> String {
    let members = status.members.iter().filter(|member| member.reachable == reachable);
    members.map(|member| &*member.name).collect::<Vec<_>>().join(", ")
}
