//! `report`: measures everything in docs/performance.md, and writes the page's tables and plots.
//!
//! The page has marked regions, and `sections` has a function that writes each. Such a function asks its [`Sheet`] for
//! the runs that it needs, so writing every region once, before there are results, gives the list of runs.
//!
//! [`Sheet`]: sheet::Sheet

mod cells;
pub mod machine;
mod page;
mod runs;
mod sections;
mod sheet;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, value_parser};

use runs::{Log, Run};
use sections::{REGIONS, Section};
use sheet::Sheet;

/// A table from fewer rounds than this says so.
const ROUNDS: u16 = 5;

#[derive(Parser)]
#[command(after_help = "Examples:
  vcast-bench report
  vcast-bench report --resume --only services,journals
  vcast-bench report --render")]
pub struct Options {
    /// How often to make each run
    #[arg(long, default_value_t = ROUNDS, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// Make only the runs of these sections
    #[arg(long, value_name = "SECTION,...", value_delimiter = ',')]
    only: Vec<Section>,
    /// Keep every run's result in this directory
    #[arg(long, value_name = "DIRECTORY", default_value = "target/report")]
    out: PathBuf,
    /// Do not repeat the runs that --out has already
    #[arg(long)]
    resume: bool,
    /// Run nothing, and write the pages from the runs that --out has
    #[arg(long, conflicts_with_all = ["rounds", "only", "list"])]
    render: bool,
    /// Only print each run's command and expected time
    #[arg(long)]
    list: bool,
    /// The directory that has README.md and docs
    #[arg(long, value_name = "DIRECTORY", default_value = ".")]
    root: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    let runs = plan(&options.only);
    if options.list {
        for (section, run) in &runs {
            let once = if run.once { "once" } else { "" };
            println!("{section:<9} {:5.1} s {once:<4}  vcast-bench {}", run.seconds, run.line);
        }
        print_estimate(&schedule(&runs, options.rounds, &Log::open(None, false)?));
        return Ok(());
    }
    let pages = page::Pages::open(&options.root)?;
    let mut log = Log::open(Some(&options.out), options.resume || options.render)?;
    if !options.render {
        measure(&runs, options.rounds, &mut log)?;
    }
    pages.write(&log)
}

/// Each distinct run that these sections need, or that all need, under the first section that does.
fn plan(only: &[Section]) -> Vec<(Section, Run)> {
    let mut runs: Vec<(Section, Run)> = Vec::new();
    for region in REGIONS.iter().filter(|region| only.is_empty() || only.contains(&region.section)) {
        let mut sheet = Sheet::new(None);
        (region.write)(&mut sheet);
        for run in sheet.runs {
            if !runs.iter().any(|(_, planned)| planned.line == run.line) {
                runs.push((region.section, run));
            }
        }
    }
    runs
}

/// A run that has yet to be made.
struct Step<'a> {
    section: Section,
    run: &'a Run,
    round: u16,
    /// How long it took in the first round, or else is expected to take.
    seconds: f64,
}

fn schedule<'a>(runs: &'a [(Section, Run)], rounds: u16, log: &Log) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    for round in 0..rounds {
        for (section, run) in runs {
            if (round == 0 || !run.once) && log.get(&run.key(round)).is_none() {
                let seconds = log.get(&run.key(0)).map_or(run.seconds, |first| first.seconds);
                steps.push(Step { section: *section, run, round, seconds });
            }
        }
    }
    steps
}

fn measure(runs: &[(Section, Run)], rounds: u16, log: &mut Log) -> Result<()> {
    let steps = schedule(runs, rounds, log);
    for Step { run, .. } in &steps {
        run.check().with_context(|| format!("cannot `{}`", run.line))?;
    }
    print_estimate(&steps);
    for (done, Step { run, round, .. }) in steps.iter().enumerate() {
        let left = time_of(schedule(runs, rounds, log).iter());
        eprintln!("[{}/{}, round {}, {left} left] {}", done + 1, steps.len(), round + 1, run.line);
        let record = run.make();
        if let Err(error) = &record.outcome {
            eprintln!("    failed: {error}");
        }
        log.add(run.key(*round), record)?;
    }
    Ok(())
}

fn print_estimate(steps: &[Step<'_>]) {
    eprintln!("{} runs, which should take {}:", steps.len(), time_of(steps.iter()));
    for section in <Section as clap::ValueEnum>::value_variants() {
        let own = || steps.iter().filter(|step| step.section == *section);
        if own().next().is_some() {
            eprintln!("  {section:<9} {}", time_of(own()));
        }
    }
}

fn time_of<'a>(steps: impl Iterator<Item = &'a Step<'a>>) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(steps.map(|step| step.seconds).sum::<f64>().ceil() as u64))
}
