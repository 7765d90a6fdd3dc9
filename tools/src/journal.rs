//! `vcast journal`: reads, checks and copies a journal's files, with no network.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use vcast::{Batch, Event, JournalError, JournalReader, Listen};
use vcast_journal::disk::Files;
use vcast_journal::offline::{Archive, Purpose};
use vcast_journal::store;

use crate::cat::Output;
use crate::json::{self, Line};
use crate::options::NodeOptions;
use crate::text::{bytes, count, note, record_output, say};

/// A running member may delete its oldest entries just before they are copied.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vcast journal show /var/lib/orders --from 1000 --json
  vcast journal verify /var/lib/orders
  vcast journal backup /var/lib/orders /backup/monday
  vcast journal restore /backup/monday /var/lib/orders")]
pub struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the committed messages and views, as `cat` would
    #[command(mut_args = hide_node_option)]
    Show {
        /// A member's directory, or a backup
        dir: PathBuf,
        /// Start at this entry, and not at the oldest that is retained
        #[arg(long, value_name = "INDEX")]
        from: Option<u64>,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        node: NodeOptions,
    },
    /// Check all of the files, and name any damage
    #[command(mut_args = hide_node_option)]
    Verify {
        /// A member's directory, or a backup
        dir: PathBuf,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        node: NodeOptions,
    },
    /// Copy the committed entries and the snapshots; the member may be running
    Backup {
        /// A member's directory
        dir: PathBuf,
        /// A new or empty directory
        backup: PathBuf,
    },
    /// Make a member's directory from a backup; it has a new identity
    Restore {
        /// A backup, or any other copy of a member's directory
        backup: PathBuf,
        /// A new or empty directory
        dir: PathBuf,
    },
}

/// The node's options are taken and ignored, so that a script can give every command the same ones.
fn hide_node_option(option: clap::Arg) -> clap::Arg {
    if option.get_help_heading().is_some() { option.hide(true) } else { option }
}

pub fn run(options: &Options) -> Result<()> {
    match &options.action {
        Action::Show { dir, from, json, .. } => show(dir, from.map_or(Listen::Messages, Listen::From), *json),
        Action::Verify { dir, json, .. } => verify(dir, *json),
        Action::Backup { dir, backup } => copy(dir, backup, Purpose::Backup),
        Action::Restore { backup, dir } => copy(backup, dir, Purpose::Restore),
    }
}

fn show(directory: &Path, listen: Listen, json: bool) -> Result<()> {
    let (mut journal, mut output) = (JournalReader::open(directory, listen)?, Output::new(json, None)?);
    let flush = |output: &mut Output| output.flush().context("cannot write to standard output");
    loop {
        match journal.next_batch() {
            Ok(Some(Batch::Messages(run))) => output.messages(run)?,
            Ok(Some(Batch::Event(Event::View(view)))) if json => {
                output.event(&Line::View(json::View { me: None, ..(&view).into() }))?;
            }
            Ok(Some(Batch::Event(Event::View(view)))) => {
                flush(&mut output)?;
                note(view);
            }
            Ok(Some(Batch::Event(_))) => {}
            Ok(None) => return flush(&mut output),
            Err(error) => return flush(&mut output).and(Err(error.into())),
        }
        if output.is_full() {
            flush(&mut output)?;
        }
    }
}

#[derive(Serialize)]
struct Verdict<'a> {
    group: &'a str,
    identity: String,
    backup: bool,
    first_index: u64,
    committed_index: u64,
    last_index: u64,
    snapshots: &'a [u64],
    bytes: u64,
    damage: Vec<Damage<'a>>,
}

#[derive(Serialize)]
struct Damage<'a> {
    file: &'a str,
    text: &'a str,
    loses_entries: bool,
}

impl Verdict<'_> {
    fn say(&self) {
        let Self { group, identity, first_index, committed_index, last_index, .. } = self;
        let kind = if self.backup { "backup" } else { "journal" };
        say(format_args!("{kind} of {group}, with the identity {identity}, in {}", bytes(self.bytes as f64)));
        if last_index < first_index {
            say(format_args!("no entries; the next is {first_index}"));
        } else {
            say(format_args!("entries {first_index} to {last_index}, marked committed up to {committed_index}"));
        }
        for index in self.snapshots {
            say(format_args!("snapshot as of entry {index}"));
        }
        for Damage { file, text, .. } in &self.damage {
            say(format_args!("damage in {file}: {text}"));
        }
        if self.damage.is_empty() {
            say("ok");
        }
    }
}

fn verify(directory: &Path, json: bool) -> Result<()> {
    let archive = Archive::open(Files::new(directory))?;
    let report = archive.verify()?;
    let damage = report.damage.iter();
    let verdict = Verdict {
        group: archive.group(),
        identity: report.identity.to_string(),
        backup: report.is_backup,
        first_index: archive.first_index(),
        committed_index: report.committed_index,
        last_index: report.last_index,
        snapshots: &report.snapshots,
        bytes: report.bytes,
        damage: damage.map(|it| Damage { file: &it.file, text: &it.text, loses_entries: it.loses_entries }).collect(),
    };
    if json {
        record_output(json::print(&verdict));
    } else {
        verdict.say();
    }
    let damaged =
        format!("the journal in {} is damaged in {}", directory.display(), count(report.damage.len(), "place"));
    if report.damage.iter().any(|damage| damage.loses_entries) {
        let remedy = match report.is_backup {
            true => "make another backup",
            false => "check the disk, and have the member read those entries: it then repairs them from the others",
        };
        bail!("{damaged}; {remedy}");
    }
    ensure!(report.damage.is_empty(), "{damaged}, though no entry is lost; check the disk");
    Ok(())
}

fn copy(from: &Path, to: &Path, purpose: Purpose) -> Result<()> {
    let archive = Archive::open(Files::new(from))?;
    // The copy would be a file that is no part of the journal, and its member would refuse to start.
    let (source, target) = (from.canonicalize()?, std::path::absolute(to)?);
    let is_inside = target
        .ancestors()
        .skip(1)
        .find_map(|above| above.canonicalize().ok())
        .is_some_and(|above| above.starts_with(source));
    ensure!(!is_inside, "{} lies within the journal's own directory; name one outside it", to.display());
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
    let options = store::Options::new(archive.group(), random);
    let mut copied = archive.copy_to(Files::new(to), purpose, &options);
    for _ in 1..ATTEMPTS {
        if let Err(JournalError::Overtaken { .. }) = copied {
            copied = Archive::open(Files::new(from))?.copy_to(Files::new(to), purpose, &options);
        }
    }
    let last = copied?;
    let (group, to) = (archive.group(), to.display());
    match purpose {
        Purpose::Backup => note(format_args!("{to} is a backup of {group} up to entry {last}")),
        Purpose::Restore => note(format_args!(
            "{to} holds {group} up to entry {last}, with a new identity; a member that starts on it catches up and \
             gets its vote back, or, if a majority of the voters is lost, waits for `vcast force {group}`"
        )),
    }
    Ok(())
}
