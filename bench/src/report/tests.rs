use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::cells::Unit;
use super::page::Pages;
use super::runs::Record;
use super::*;
use crate::Command;

const PAGE: &str = "docs/performance.md";

/// Pages with every region, each of which has old text, and prose after it.
fn pages() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("docs")).unwrap();
    for page in [PAGE, "README.md"] {
        let region = |name| format!("<!-- report: {name} -->\nOld {name}.\n<!-- end of report -->\nAfter {name}.\n");
        let regions = REGIONS.iter().filter(|region| region.page() == page);
        fs::write(root.path().join(page), regions.map(|each| region(each.name)).collect::<String>()).unwrap();
    }
    root
}

/// A log of the runs of these sections, in which `outcome` gives the result for a command line and a round.
fn log(only: &[Section], rounds: u16, outcome: impl Fn(&str, u16) -> Result<Value, String>) -> Log {
    let (runs, mut log) = (plan(only), Log::open(None, false).unwrap());
    for Step { run, round, .. } in schedule(&runs, rounds, &log) {
        log.add(run.key(round), Record { seconds: 1.0, outcome: outcome(&run.line, round) }).unwrap();
    }
    log
}

/// vcast does 4 M a second in the median round and every other system 1 M, but vcast takes twice as long.
fn result(line: &str, round: u16) -> Result<Value, String> {
    let (rate, p50) = if line.contains("--system") { (1e6, 50) } else { (3.6e6 + 2e5 * f64::from(round), 100) };
    Ok(json!({ "per_s": rate, "msgs_per_s": rate, "bytes_per_s": 64.0 * rate, "p50_us": p50, "p99_us": 1500 }))
}

fn render(root: &Path, log: &Log) -> (Result<()>, String) {
    (Pages::open(root).unwrap().write(log), fs::read_to_string(root.join(PAGE)).unwrap())
}

#[test]
fn the_regions_get_medians_ratios_and_verdicts_and_the_prose_stays() {
    let (root, log) = (pages(), log(&[], ROUNDS, result));
    let (verdict, page) = render(root.path(), &log);
    verdict.unwrap();
    for expected in [
        "| In memory | 4 M ±10% | 1 M ±0% | 4× | ≥ 5×: **missed** |",
        "| Synced, 1 KiB | 4 M ±10% | 1 M ±0% | 4× | ≥ 3×: met |",
        "| 100 µs / 1.5 ms | 50 µs / 1.5 ms | 2× / 1× |",
        "- Aeron Cluster has the lower p50 for one command at a time, synced.\n",
        "<!-- end of report -->\nAfter service throughput.\n",
    ] {
        assert!(page.contains(expected), "{expected}\n{page}");
    }
    assert!(["Old ", "Provisional", "more replies"].iter().all(|text| !page.contains(text)), "{page}");
    let read = |path: &str| fs::read_to_string(root.path().join(path)).unwrap();
    assert!(read("README.md").contains("| Replies a second, in memory | 4 M | 1 M |"));
    assert!(read("docs/plots/throughput-by-size.svg").contains("Aeron"));
    assert_eq!(render(root.path(), &log).1, page);
}

#[test]
fn failures_and_missing_rounds_show_and_other_sections_stay() {
    let fails = |line: &str, round| line.contains("1KiB") || line.contains("--clients 100 ") && round == 1;
    let log = log(&[Section::Services], 2, |line, round| {
        if fails(line, round) { Err("member 0 is stuck".into()) } else { result(line, round) }
    });
    let (verdict, page) = render(pages().path(), &log);
    assert!(verdict.unwrap_err().to_string().starts_with("5 of the runs failed"));
    for expected in [
        "| Synced, 1 KiB | failed | failed | failed | ≥ 3×: **missed** |",
        "--clients 100 --system aeron-cluster` failed in round 2: member 0 is stuck",
        "only 2 of 5 rounds",
        "Old journal costs.",
        "Old wins.",
    ] {
        assert!(page.contains(expected), "{expected}\n{page}");
    }
}

#[test]
fn a_region_without_its_end_is_refused() {
    let root = pages();
    let page = fs::read_to_string(root.path().join(PAGE)).unwrap();
    fs::write(root.path().join(PAGE), page.replacen("<!-- end of report -->", "", 1)).unwrap();
    assert!(Pages::open(root.path()).is_err_and(|error| error.to_string().contains("after `<!-- report: machine")));
}

#[test]
fn a_resumed_report_makes_only_the_missing_runs() {
    let runs = plan(&[]);
    let steps = schedule(&runs, 3, &log(&[], 2, result));
    assert_eq!(steps.len(), runs.iter().filter(|(_, run)| !run.once).count());
    assert!(steps.iter().all(|step| step.round == 2 && step.seconds == 1.0));
}

#[test]
fn every_run_has_valid_flags_and_no_two_are_the_same() {
    let mut seen = HashSet::new();
    for (_, run) in plan(&[]) {
        let options = match run.parse().unwrap() {
            Command::Run(options) => options.check().map(|()| format!("{:?}", options.resolved())).unwrap(),
            Command::Service(options) => format!("{:?}", options.resolved()),
            _ => run.line.clone(),
        };
        assert!(seen.insert(options), "{}", run.line);
    }
}

#[test]
fn figures_have_three_digits_and_the_unit_that_suits_them() {
    let shown = [0.0, 12.34, 999.4, 999.6, 1_494_999.0].map(|value| Unit::Count.show(Some(value)));
    assert_eq!(shown, ["0", "12.3", "999", "1 k", "1.49 M"]);
    assert_eq!([0.25, 1200.0].map(|value| Unit::Millis.show(Some(value))), ["250 µs", "1.2 s"]);
}

#[test]
fn the_repository_has_every_region() {
    Pages::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap();
}
