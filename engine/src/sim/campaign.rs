//! Runs many seeds on all cores, and sums them up.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{panic, thread};

use vcast_check::Record;

use super::groups::chaos;
use super::groups::plan::Scope;
use super::journal::{self, Ledger};
use super::recorder::{Recorder, digest};
use super::{calls, replicas, variable};
use crate::protocol::audit::{BROKEN, Mark, REACHED, Rule};

const DEFAULT_SEEDS: Range<u64> = 0..1500;
const DEFAULT_JOURNAL_SEEDS: Range<u64> = 0..600;
const DEFAULT_REPLICA_SEEDS: Range<u64> = 0..200;
const DEFAULT_TOOLKIT_SEEDS: Range<u64> = 0..150;
/// A campaign stops after this many seeds have failed.
const MAX_FAILURES: usize = 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// What one seed that passed has done.
#[derive(Debug, Default, PartialEq, Eq)]
struct Totals {
    deliveries: u64,
    views: u64,
    exclusions: u64,
    /// A hash of its histories.
    digest: u64,
}

impl Totals {
    fn of_groups(seed: u64, recorder: Recorder) -> Self {
        let mut totals =
            Self { digest: digest(format!("{seed} {:?}", recorder.histories).as_bytes()), ..Self::default() };
        for record in recorder.histories.iter().flat_map(|history| &history.records) {
            match record {
                Record::Delivered { .. } => totals.deliveries += 1,
                Record::View(_) => totals.views += 1,
                Record::Excluded { .. } => totals.exclusions += 1,
                _ => {}
            }
        }
        totals
    }

    fn of_replicas(ledger: replicas::Ledger) -> Self {
        Self {
            deliveries: ledger.list.len() as u64,
            digest: digest(format!("{ledger:?}").as_bytes()),
            ..Self::default()
        }
    }

    fn of_journal(ledger: Ledger) -> Self {
        let (deliveries, views) = ledger.counts();
        Self { deliveries, views, exclusions: 0, digest: digest(format!("{ledger:?}").as_bytes()) }
    }
}

#[derive(Default)]
struct Summary {
    seeds: u64,
    deliveries: u64,
    views: u64,
    exclusions: u64,
    /// A hash of all histories. A change that keeps it has kept the behaviour of these seeds.
    digest: u64,
    /// How many seeds reached each mark.
    marks: BTreeMap<Mark, u64>,
    failures: Vec<u64>,
}

impl Summary {
    fn add(&mut self, seed: u64, scope: Scope, outcome: Result<Totals, String>, marks: impl Iterator<Item = Mark>) {
        self.seeds += 1;
        for mark in marks {
            *self.marks.entry(mark).or_default() += 1;
        }
        let totals = match outcome {
            Ok(totals) => totals,
            Err(failure) => {
                println!("seed {seed}: {failure}\n  replay: {}", replay_command(seed, scope));
                return self.failures.push(seed);
            }
        };
        self.digest ^= totals.digest;
        self.deliveries += totals.deliveries;
        self.views += totals.views;
        self.exclusions += totals.exclusions;
    }
}

/// Runs one seed. A panic is a failure like any other.
fn attempt(seed: u64, scope: Scope) -> Result<Totals, String> {
    let run = || match scope {
        Scope { journal: true, .. } => journal::chaos::run(seed).map(Totals::of_journal),
        Scope { replicas: true, .. } => replicas::chaos::run(seed).map(Totals::of_replicas),
        Scope { toolkit: true, .. } => calls::chaos::run(seed).map(|recorder| Totals::of_groups(seed, recorder)),
        _ => chaos::run(seed, scope).map(|recorder| Totals::of_groups(seed, recorder)),
    };
    panic::catch_unwind(run).unwrap_or_else(|_| Err("Panic: see above".into()))
}

fn run(seeds: Range<u64>, scope: Scope) -> Summary {
    // Each member maps every log twice, and a process may have only so many mappings.
    let large = scope.members.is_some_and(|members| members > 32);
    let workers = if large { 1 } else { thread::available_parallelism().unwrap().get() };
    let (next, (tell, told)) = (Arc::new(AtomicU64::new(seeds.start)), mpsc::sync_channel(256));
    for _ in 0..workers {
        let (next, tell) = (next.clone(), tell.clone());
        thread::spawn(move || {
            while let seed = next.fetch_add(1, Relaxed)
                && seed < seeds.end
                && tell.send((seed, attempt(seed, scope), REACHED.take())).is_ok()
            {}
        });
    }
    let (mut summary, mut pending) = (Summary::default(), seeds.collect::<BTreeSet<_>>());
    while let Some(&oldest) = pending.first().filter(|_| summary.failures.len() < MAX_FAILURES) {
        let silence = |_| (oldest, Err("Loop: a call into the protocol does not return".into()), BTreeMap::new());
        let (seed, outcome, marks) = told.recv_timeout(LONGEST_SILENCE).unwrap_or_else(silence);
        pending.remove(&seed);
        summary.add(seed, scope, outcome, marks.into_keys());
    }
    summary
}

fn parse_seeds(text: &str) -> Option<Range<u64>> {
    match text.split_once("..") {
        Some((start, end)) => Some(start.parse().ok()?..end.parse().ok()?),
        None => text.parse().ok().map(|seed| seed..seed + 1),
    }
}

fn replay_command(seed: u64, scope: Scope) -> String {
    let kept =
        ["VCAST_MEMBERS", "VCAST_LOSS"].map(|name| variable(name).map(|value: String| format!("{name}={value} ")));
    let kept: String = kept.into_iter().flatten().collect();
    let kept = kept + if scope.toolkit { "VCAST_TOOLKIT=true " } else { "" };
    let kept = kept + if scope.journal { "VCAST_JOURNAL=true " } else { "" };
    let kept = kept + if scope.replicas { "VCAST_REPLICAS=true " } else { "" };
    format!("{kept}VCAST_SEEDS={seed} VCAST_TRACE=1 cargo test -p vcast --lib sim::campaign -- --nocapture")
}

#[test]
fn every_seed_keeps_the_guarantees_and_converges() {
    let chosen = variable("VCAST_SEEDS").map(|text: String| parse_seeds(&text).expect("VCAST_SEEDS is N or N..M"));
    let loss = variable("VCAST_LOSS").map(|percent: f64| percent / 100.0);
    let [toolkit, journal, replicas] =
        ["VCAST_TOOLKIT", "VCAST_JOURNAL", "VCAST_REPLICAS"].map(|name| variable(name).unwrap_or(false));
    let scope = Scope { members: variable("VCAST_MEMBERS"), loss, toolkit, journal, replicas };
    if chosen.is_some() || scope.members.is_some() || loss.is_some() || toolkit || journal || replicas {
        return drop(report(chosen.unwrap_or(DEFAULT_SEEDS), scope));
    }
    let reached = [
        report(DEFAULT_SEEDS, scope),
        report(DEFAULT_TOOLKIT_SEEDS, Scope { toolkit: true, ..scope }),
        report(DEFAULT_JOURNAL_SEEDS, Scope { journal: true, ..scope }),
        report(DEFAULT_REPLICA_SEEDS, Scope { replicas: true, ..scope }),
    ];
    let missed: Vec<_> =
        Mark::ALL.iter().filter(|mark| !reached.iter().any(|marks| marks.contains_key(mark))).collect();
    // This one takes three coincidences, and has a story.
    assert!(missed.iter().all(|&&mark| mark == Mark::RetryInDoubt), "no seed reached {missed:?}");
}

/// Fails if any seed does. Returns how many reached each mark.
fn report(seeds: Range<u64>, scope: Scope) -> BTreeMap<Mark, u64> {
    let start = Instant::now();
    let Summary { seeds, deliveries, views, exclusions, digest, marks, failures } = run(seeds, scope);
    println!("{seeds} seeds in {:.1?}, of which {} failed", start.elapsed(), failures.len());
    println!("{deliveries} deliveries, {views} views installed, {exclusions} exclusions, digest {digest:016x}");
    for (mark, seeds) in &marks {
        println!("{seeds:8} seeds reached {mark:?}");
    }
    assert!(failures.is_empty(), "seeds {failures:?} failed");
    marks
}

#[test]
fn random_faults_find_failed_mappings_without_the_rules_against_them() {
    let rules = [(Rule::ReuseOrderLog, "Exit:"), (Rule::ReserveBeforeConsent, "Exit:")];
    for (rule, symptom) in rules {
        BROKEN.set(Some(rule));
        let shows = |seed: &u64| attempt(*seed, Scope::default()).is_err_and(|error| error.starts_with(symptom));
        let first = DEFAULT_SEEDS.into_iter().find(shows);
        BROKEN.set(None);
        println!("without {rule:?}, seed {} fails", first.unwrap_or_else(|| panic!("no seed needs {rule:?}")));
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        for scope in [
            Scope::default(),
            Scope { journal: true, ..Scope::default() },
            Scope { replicas: true, ..Scope::default() },
        ] {
            assert_eq!(attempt(seed, scope), attempt(seed, scope));
        }
    }
}
