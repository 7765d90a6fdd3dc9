//! Comparing configurations. A machine's speed drifts, so they take turns, and each is compared
//! with the first within a round.

use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use serde::Serialize;

use crate::options::RunOptions;
use crate::run;
use crate::summary::Summary;

#[derive(Parser)]
#[command(after_help = "Example:\n  vcast-bench ratio --common='--size 1KiB' -- '--system raw' '--mode inline'")]
pub struct RatioOptions {
    /// How often to run each
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// Flags of `run` for all of them
    #[arg(long, value_name = "FLAGS", default_value = "", allow_hyphen_values = true)]
    common: String,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Two or more quoted sets of `run` flags; the first is the baseline
    #[arg(value_name = "FLAGS", num_args = 2.., required = true, allow_hyphen_values = true)]
    sets: Vec<String>,
}

#[derive(Serialize)]
pub struct Comparison {
    sets: Vec<Medians>,
}

#[derive(Serialize)]
struct Medians {
    flags: String,
    msgs_per_s: Option<f64>,
    msgs_per_s_ratio: Option<f64>,
    p50_us: Option<f64>,
    p50_ratio: Option<f64>,
    p99_us: Option<f64>,
    p99_ratio: Option<f64>,
}

pub fn compare(options: &RatioOptions) -> Result<Comparison> {
    let parse = |flags: &String| {
        let words = options.common.split_whitespace().chain(flags.split_whitespace());
        let set = RunOptions::try_parse_from(["run"].into_iter().chain(words))?;
        set.check().map(|()| set)
    };
    let sets = options.sets.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let mut results: Vec<Vec<Summary>> = sets.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.rounds {
        for ((set, flags), runs) in sets.iter().zip(&options.sets).zip(&mut results) {
            let summary = run::measure(set).with_context(|| format!("with {flags:?}"))?;
            ensure!(summary.verified, "{flags:?} did not verify: {}", summary.faults.join("; "));
            runs.push(summary);
        }
    }
    let medians = |(flags, runs): (&String, &Vec<_>)| Medians::new(flags, runs, &results[0]);
    Ok(Comparison { sets: options.sets.iter().zip(&results).map(medians).collect() })
}

impl Medians {
    fn new(flags: &str, runs: &[Summary], baseline: &[Summary]) -> Self {
        let figure = |of: fn(&Summary) -> Option<f64>| {
            let ratios = runs.iter().zip(baseline).filter_map(|(run, base)| Some(of(run)? / of(base)?));
            (median(runs.iter().filter_map(of)), median(ratios))
        };
        let (msgs_per_s, msgs_per_s_ratio) = figure(|run| Some(run.msgs_per_s));
        let (p50_us, p50_ratio) = figure(|run| run.p50_us);
        let (p99_us, p99_ratio) = figure(|run| run.p99_us);
        Self { flags: flags.to_owned(), msgs_per_s, msgs_per_s_ratio, p50_us, p50_ratio, p99_us, p99_ratio }
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[values.len() / 2]))
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = ["messages/s", "ratio", "p50 µs", "ratio", "p99 µs", "ratio"];
        titles.iter().try_for_each(|title| write!(f, "{title:>11}"))?;
        writeln!(f, "  flags")?;
        for set in &self.sets {
            let cells = [set.msgs_per_s, set.msgs_per_s_ratio, set.p50_us, set.p50_ratio, set.p99_us, set.p99_ratio];
            for (cell, digits) in cells.into_iter().zip([0, 2, 1, 2, 1, 2]) {
                match cell {
                    Some(value) => write!(f, "{value:>11.digits$}")?,
                    None => write!(f, "{:>11}", "-")?,
                }
            }
            writeln!(f, "  {}", set.flags)?;
        }
        Ok(())
    }
}
