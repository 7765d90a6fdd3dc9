//! What the function that writes a region reads its results from, and what it leaves besides its text.

use serde_json::Value;

use super::ROUNDS;
use super::cells::Figure;
use super::runs::{Log, Record, Run};
use crate::compare::{KEEPING_UP, Spread};
use crate::plot::{Plot, Series};

pub struct Sheet<'a> {
    log: Option<&'a Log>,
    /// The distinct runs that were asked for, in that order.
    pub runs: Vec<Run>,
    pub drawings: Vec<Drawing>,
    /// A sentence for each comparison that a peer has won.
    pub wins: Vec<String>,
}

pub struct Drawing {
    /// Its name in docs/plots, without `.svg`.
    pub name: &'static str,
    pub plot: Plot<'static>,
    pub series: Vec<Series>,
    pub bars: bool,
}

/// The results of a run, from each round in which it verified. A field's name may be a path, such as `paused/p99_us`.
pub struct Rounds(Vec<Value>);

impl<'a> Sheet<'a> {
    /// Without a log, no run has results.
    pub fn new(log: Option<&'a Log>) -> Self {
        Self { log, runs: Vec::new(), drawings: Vec::new(), wins: Vec::new() }
    }

    pub fn rounds(&mut self, run: Run) -> Rounds {
        let results = self.records(&run).into_iter().filter_map(|record| record.outcome.clone().ok()).collect();
        if !self.runs.iter().any(|known| known.line == run.line) {
            self.runs.push(run);
        }
        Rounds(results)
    }

    pub fn members(&mut self, flags: &str) -> Rounds {
        self.rounds(Run::members(flags))
    }

    pub fn service(&mut self, flags: &str) -> Rounds {
        self.rounds(Run::service(flags))
    }

    fn records(&self, run: &Run) -> Vec<&'a Record> {
        (0..).map_while(|round| self.log?.get(&run.key(round))).collect()
    }

    /// Has a plot drawn, and returns the Markdown that shows it.
    pub fn draw(&mut self, drawing: Drawing) -> String {
        let image = format!("\n![{}](plots/{}.svg)\n", drawing.plot.title, drawing.name);
        self.drawings.push(drawing);
        image
    }

    /// Notes that a peer wins, if vcast's rate is the lower. `claim` says who is then faster at what.
    pub fn compare_rates(&mut self, vcast: Figure, peer: Figure, claim: String) {
        if vcast.zip(peer).is_some_and(|(vcast, peer)| vcast < peer) {
            self.wins.push(claim);
        }
    }

    /// Notes that a peer wins, if one of its percentiles is the lower. `job` says at what.
    pub fn compare_latencies(&mut self, vcast: &Rounds, peer: &Rounds, name: &str, job: &str) {
        let mut lower = Vec::new();
        for percentile in ["p50", "p99"] {
            let field = format!("{percentile}_us");
            if vcast.median(&field).zip(peer.median(&field)).is_some_and(|(vcast, peer)| peer < vcast) {
                lower.push(percentile);
            }
        }
        if !lower.is_empty() {
            self.wins.push(format!("{name} has the lower {} for {job}.", lower.join(" and ")));
        }
    }

    /// Whether every run that was asked for has been made at least once.
    pub fn is_measured(&self) -> bool {
        self.runs.iter().all(|run| !self.records(run).is_empty())
    }

    /// A sentence for each time that a run failed.
    pub fn failures(&self) -> Vec<String> {
        let mut failures = Vec::new();
        for run in &self.runs {
            for (round, record) in self.records(run).into_iter().enumerate() {
                if let Err(error) = &record.outcome {
                    failures.push(format!("`vcast-bench {}` failed in round {}: {error}", run.line, round + 1));
                }
            }
        }
        failures
    }

    /// The number of rounds that every repeated run has had, if that is too few.
    pub fn too_few_rounds(&self) -> Option<usize> {
        let rounds = self.runs.iter().filter(|run| !run.once).map(|run| self.records(run).len()).min();
        rounds.filter(|&rounds| rounds < ROUNDS.into())
    }
}

impl Rounds {
    fn values(&self, field: &str) -> impl Iterator<Item = &Value> {
        let pointer = format!("/{field}");
        self.0.iter().filter_map(move |result| result.pointer(&pointer))
    }

    pub fn spread(&self, field: &str) -> Option<Spread> {
        Spread::of(self.values(field).filter_map(Value::as_f64))
    }

    pub fn median(&self, field: &str) -> Figure {
        self.spread(field).map(|spread| spread.median)
    }

    pub fn worst(&self, field: &str) -> Figure {
        self.spread(field).map(|spread| spread.max)
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.values(field).find_map(Value::as_str)
    }

    /// Whether the rate in `field` is well below the one that was offered, so that latency only measures a queue.
    pub fn falls_behind(&self, field: &str, offered: f64) -> bool {
        self.median(field).is_some_and(|rate| rate < KEEPING_UP * offered)
    }

    /// The medians of a column of `topic`.
    pub fn column(&self, name: &str) -> Vec<f64> {
        (0..).map_while(|row| self.median(&format!("{name}/{row}"))).collect()
    }

    /// One column of `topic` against another.
    pub fn series(&self, name: &str, x: &str, y: &str) -> Series {
        Series { name: name.to_owned(), points: self.column(x).into_iter().zip(self.column(y)).collect() }
    }
}
