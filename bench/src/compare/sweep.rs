//! vcast against raw over the whole range of workloads. Each cell changes one or two things from the defaults.

use anyhow::{Result, ensure};
use clap::Parser;

use super::table::Table;
use super::trials::{Group, Plan};

const WORST: usize = 10;
/// Below this size a message's header outweighs it, and raw has none.
const MIN_RANKED_SIZE: usize = 64;

#[derive(Parser)]
#[command(after_help = "Example:\n  vcast-bench sweep --rounds 1 --common='--seconds 1' --only '--network wire'")]
pub struct Options {
    #[command(flatten)]
    plan: Plan,
    /// Only the cells whose flags contain this text
    #[arg(long, value_name = "TEXT", default_value = "", allow_hyphen_values = true)]
    only: String,
}

pub fn run(options: &Options) -> Result<()> {
    let machines = options.plan.parse("")?.as_run().map_or(0, |run| run.machines.len());
    let mut groups = groups();
    for Group { flags, sets } in &mut groups {
        sets.retain(|set| {
            let cell = format!("{flags} {set}");
            cell.contains(&options.only) && (machines == 0 || options.plan.parse(&cell).is_ok())
        });
        sets.insert(0, "--system raw".into());
    }
    groups.retain(|group| group.sets.len() > 1);
    ensure!(!groups.is_empty(), "no cell has {:?} in its flags", options.only);
    let table = options.plan.run(&groups)?;
    let verdict = options.plan.publish(&table);
    name_worst(&table);
    verdict
}

/// A group shares what raw's throughput depends on. That leaves out the message size, since raw fills its datagrams.
/// Groups are short, so that each cell runs soon after its baseline.
fn groups() -> Vec<Group> {
    let mut groups = Vec::new();
    for network in ["offload", "wire"] {
        let mut add = |flags: &str, sets: &[&str]| {
            let flags = format!("--network {network} {flags}").trim_end().to_owned();
            groups.push(Group { flags, sets: sets.iter().map(|&set| set.into()).collect() });
        };
        let sizes = ["--size 64", "--size 1KiB"];
        add("", &["--size 0", "--size 16", "--size 64", "--size 256", "--size 1KiB"]);
        add("", &["--size 8KiB", "--size 64KiB", "--size 1MiB", "--size 64KiB --mixed"]);
        add("", &["--order fifo", "--order causal", "--order safe", "--encrypt", "--encrypt --size 1KiB"]);
        add("", &["--mode inline", "--api c", "--api c --mode inline", "--api c --size 1KiB"]);
        add("--transport socket", &sizes);
        add("--unicast", &sizes);
        add("--senders 1", &sizes);
        add("--senders 1 --first-sender 1", &sizes);
        add("--rate 1000000 --burst 10000", &["--mode thread"]);
        for members in [2, 8, 16, 64] {
            add(&format!("--members {members} --senders 1"), &sizes[..1]);
            add(&format!("--members {members} --senders {members}"), &sizes[..1]);
        }
    }
    let losses = ["--loss 0.1", "--loss 1", "--loss 5", "--loss 10", "--loss 1 --size 64KiB"];
    groups.push(Group { flags: "--network wire".into(), sets: losses.map(Into::into).into() });
    groups
}

/// Ranks the cells in which vcast does the work that raw does: at full load, with no loss and no sealing.
fn name_worst(table: &Table) {
    let cells = table.groups.iter().flat_map(|group| group.sets[1..].iter().map(move |row| (group, row)));
    let ranked = cells.filter(|(_, row)| {
        row.options
            .as_run()
            .is_some_and(|run| run.loss == 0.0 && !run.encrypt && !run.timed() && run.size >= MIN_RANKED_SIZE)
    });
    let mut ranked: Vec<_> = ranked.filter_map(|(group, row)| Some((row.ratio?.median, group, row))).collect();
    ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
    eprintln!("The worst lossless, unsealed cells of {MIN_RANKED_SIZE} B and more, as a share of raw:");
    for (ratio, group, row) in ranked.iter().take(WORST) {
        eprintln!("{:>5.0}%  {} {}", 100.0 * ratio, group.flags, row.name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::RunOptions;

    #[test]
    fn every_cell_and_baseline_can_be_measured() {
        for Group { flags, sets } in groups() {
            for set in sets.iter().map(String::as_str).chain(["--system raw"]) {
                RunOptions::parse_from(format!("run {flags} {set}").split(' ')).check().unwrap();
            }
        }
    }
}
