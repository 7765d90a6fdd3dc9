//! Comparing systems and configurations. A machine's speed drifts, so they take turns, and each is compared with the
//! first of its group within a round.

mod plots;
mod subject;
pub mod sweep;
mod table;
mod trials;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::options::SystemName;
use crate::system::peer;
pub use table::{KEEPING_UP, Spread, median};
use trials::{Group, Plan};

#[derive(Parser)]
#[command(after_help = "Examples:
  vcast-bench compare --by size --by members --by rate --out results
  vcast-bench compare --common='--size 1KiB' -- '--system raw' 'inline: --mode inline'")]
pub struct Options {
    #[command(flatten)]
    plan: Plan,
    /// Compare configurations of `service`, and not of `run` [default sets: Aeron Cluster, and vcast]
    #[arg(long)]
    service: bool,
    /// Repeat over values of size, members, rate or any other flag of `run`, such as size=64,1KiB
    #[arg(long, value_name = "FLAG[=VALUES]", value_parser = Variable::parse)]
    by: Vec<Variable>,
    /// Quoted sets of `run` flags, each after an optional `NAME:`. The first is the baseline [default: vcast and
    /// every installed peer]
    #[arg(value_name = "FLAGS", allow_hyphen_values = true)]
    sets: Vec<String>,
}

/// A flag of `run`, and the values to give it.
#[derive(Clone)]
struct Variable {
    flag: String,
    values: Vec<String>,
}

impl Variable {
    fn parse(text: &str) -> Result<Self> {
        let (flag, values) = match text {
            "size" => (text, "64,1KiB,64KiB"),
            "members" => (text, "2,3,5,8"),
            "rate" => (text, "3333,33333,333333"),
            _ => text.split_once('=').context("give the values too, such as loss=0,1")?,
        };
        Ok(Self { flag: flag.into(), values: values.split(',').map(Into::into).collect() })
    }

    fn flags(&self) -> impl Iterator<Item = String> {
        self.values.iter().map(|value| format!("--{} {value}", self.flag))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut plan = options.plan.clone();
    plan.service = options.service;
    let sets = if !options.sets.is_empty() {
        options.sets.clone()
    } else if options.service {
        vec!["aeron-cluster: --system aeron-cluster".to_owned(), "vcast: --system vcast".to_owned()]
    } else {
        vcast_and_peers()
    };
    let mut shared: Vec<String> = options.by.iter().flat_map(Variable::flags).collect();
    if shared.is_empty() {
        shared.push(String::new());
    }
    let groups: Vec<Group> = shared.into_iter().map(|flags| Group { flags, sets: sets.clone() }).collect();
    let table = plan.run(&groups)?;
    let verdict = plan.publish(&table);
    if let Some(directory) = &plan.out {
        for variable in &options.by {
            plots::draw(&table, variable, directory)?;
        }
    }
    verdict
}

fn vcast_and_peers() -> Vec<String> {
    let mut sets = vec!["vcast: --order total".to_owned(), "vcast safe: --order safe".to_owned()];
    for &system in SystemName::value_variants().iter().filter(|system| system.is_peer()) {
        match peer::installed(system) {
            Ok(_) => sets.push(format!("{system}: --system {system}")),
            Err(error) => eprintln!("leaving out {system}: {error}"),
        }
    }
    sets.extend(peer::installed(SystemName::Jgroups).map(|_| "jgroups fifo: --system jgroups --order fifo".to_owned()));
    sets
}
