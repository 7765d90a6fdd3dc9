//! Running groups of configurations in rounds, with a log of runs from which an interrupted comparison goes on.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, value_parser};
use serde::{Deserialize, Serialize};

use super::subject::{Measured, Subject};
use super::table::{Row, Section, Table};
use crate::options::RunOptions;
use crate::run_log::RunLog;
use crate::{control, service};

#[derive(Args, Clone)]
pub struct Plan {
    /// How often to run each
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// Flags of `run` for all of them, quoted as in a shell
    #[arg(long, value_name = "FLAGS", default_value = "", allow_hyphen_values = true)]
    common: String,
    /// Keep every run, the results as JSON, and any plots in this directory
    #[arg(long, value_name = "DIRECTORY")]
    pub out: Option<PathBuf>,
    /// Do not repeat the runs that --out has already
    #[arg(long, requires = "out")]
    resume: bool,
    /// Whether the flags are those of `service`
    #[arg(skip)]
    pub service: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Sets of flags that are compared with the first of them.
pub struct Group {
    /// The flags that the sets share.
    pub flags: String,
    pub sets: Vec<String>,
}

/// A run that verified, or what went wrong.
pub type Outcome = Result<Measured, String>;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Key {
    round: u16,
    common: String,
    /// The group's place and flags: groups may have the same flags, and then each has its own run of the baseline.
    group: (usize, String),
    set: String,
}

struct Trial<'a> {
    name: &'a str,
    flags: &'a str,
    options: Subject,
    outcomes: Vec<Outcome>,
}

impl Plan {
    pub fn run(&self, groups: &[Group]) -> Result<Table> {
        let mut trials = groups.iter().map(|group| self.trials(group)).collect::<Result<Vec<_>>>()?;
        let mut log = RunLog::open(self.out.as_deref(), self.resume)?;
        let (mut done, all) = (0, usize::from(self.rounds) * trials.iter().map(Vec::len).sum::<usize>());
        for round in 0..self.rounds {
            for (place, (group, trials)) in groups.iter().zip(&mut trials).enumerate() {
                for trial in trials {
                    done += 1;
                    let (common, group, set) = (self.common.clone(), group.flags.clone(), trial.flags.to_owned());
                    let title = format!("[{done}/{all}] {}", format!("{group} {}", trial.name).trim());
                    let key = Key { round, common, group: (place, group), set };
                    if log.get(&key).is_none() {
                        log.add(key.clone(), attempt(&trial.options, &title))?;
                    }
                    trial.outcomes.extend(log.take(&key));
                }
            }
        }
        let sections = groups.iter().zip(&trials).map(|(group, trials)| {
            let row = |t: &Trial| Row::new(t.name, t.flags, &t.options, &t.outcomes, &trials[0].outcomes);
            Section { flags: group.flags.clone(), sets: trials.iter().map(row).collect() }
        });
        Ok(Table { common: self.common.clone(), rounds: self.rounds, groups: sections.collect() })
    }

    fn trials<'a>(&self, group: &'a Group) -> Result<Vec<Trial<'a>>> {
        let trial = |set: &'a String| {
            let named = set.split_once(':').filter(|_| !set.trim_start().starts_with('-'));
            let (name, flags) = named.map_or((set.as_str(), set.as_str()), |(name, flags)| (name, flags.trim()));
            let options = self.parse(&format!("{} {flags}", group.flags))?;
            Ok(Trial { name, flags, options, outcomes: Vec::new() })
        };
        group.sets.iter().map(trial).collect()
    }

    /// A run with these flags after the common ones, if it can be measured.
    pub fn parse(&self, flags: &str) -> Result<Subject> {
        let line = format!("{} {} {flags}", if self.service { "service" } else { "run" }, self.common);
        let words = shlex::split(&line).with_context(|| format!("a quote is left open in `{line}`"))?;
        let subject = if self.service {
            Subject::Service(service::Options::try_parse_from(words)?)
        } else {
            Subject::Run(RunOptions::try_parse_from(words)?)
        };
        subject.check().with_context(|| format!("cannot `{line}`"))?;
        Ok(subject)
    }

    /// Prints and keeps the results. Fails if any run did.
    pub fn publish(&self, table: &Table) -> Result<()> {
        crate::print(table, self.json)?;
        if let Some(directory) = &self.out {
            control::write(File::create(directory.join("results.json"))?, table)?;
        }
        let failed: usize = table.rows().map(|(_, row)| row.failures.len()).sum();
        ensure!(failed == 0, "{failed} of the runs failed; the results name them");
        Ok(())
    }
}

fn attempt(subject: &Subject, title: &str) -> Outcome {
    let outcome = subject.measure().map_err(|error| format!("{error:#}"));
    match &outcome {
        Ok(summary) => eprintln!("{title}: {} messages/s", summary.per_s()),
        Err(error) => eprintln!("{title}: {error}"),
    }
    outcome
}
