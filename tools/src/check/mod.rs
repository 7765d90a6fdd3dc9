//! `vcast check`: judges the outputs of `cat --json`.

mod identity;
mod journal;
mod transcript;

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use vcast_check::{History, Record};

pub use self::transcript::Transcripts;
use crate::json::Order;
use crate::text::{count, note, say};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  vcast check a.json b.json c.json")]
pub struct Options {
    /// What `vcast cat --json` printed, one file a process
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The ordering of messages that do not name theirs
    #[arg(long, value_enum, default_value = "total")]
    order: Order,
    /// The outputs may all end in the middle of a view change, so do not compare the last view's order
    #[arg(long)]
    mid_change: bool,
}

pub struct Verdict {
    pub violations: Vec<String>,
    /// How much was checked.
    pub extent: String,
}

pub fn run(options: &Options) -> Result<()> {
    let mut transcripts = Transcripts::new(options.order);
    for path in &options.files {
        let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
        if !transcripts.read(path, BufReader::new(file))? {
            note(format_args!("{path:?} ends in the middle of a line, which is left out"));
        }
    }
    judge(transcripts, !options.mid_change)?.report()
}

pub fn judge(transcripts: Transcripts, quiet_end: bool) -> Result<Verdict> {
    if !transcripts.journal.is_empty() {
        ensure!(
            transcripts.lives.is_empty(),
            "only some of the outputs are of a journaled group; check each group alone"
        );
        return Ok(Verdict { extent: transcripts.journal.extent(), violations: transcripts.journal.violations });
    }
    let (mut histories, names) = identity::resolve(transcripts)?;
    ensure!(!histories.is_empty(), "there is no view to check; give the outputs of `vcast cat --json`");
    vcast_check::number_messages(&mut histories);
    let options = vcast_check::Options { quiet_end, names, ..Default::default() };
    let violations = vcast_check::check(&histories, &options).iter().map(ToString::to_string).collect();
    Ok(Verdict { violations, extent: extent(&histories) })
}

fn extent(histories: &[History]) -> String {
    let records = histories.iter().flat_map(|history| &history.records);
    let messages = records.filter(|record| matches!(record, Record::Delivered { .. })).count();
    format!("{} delivered at {}", count(messages, "message"), count(histories.len(), "member"))
}

impl Verdict {
    /// Prints the verdict, and fails if it is bad.
    pub fn report(&self) -> Result<()> {
        for violation in &self.violations {
            say(violation);
        }
        ensure!(self.violations.is_empty(), "{} in {}", count(self.violations.len(), "violation"), self.extent);
        say(format_args!("ok: no guarantee is broken in {}", self.extent));
        Ok(())
    }
}
