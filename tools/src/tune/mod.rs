//! `vcast tune`: searches the settings for a workload.

mod control;
mod goal;
mod load;
mod plot;
mod search;
mod settings;

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, process};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use vcast::Config;

use self::control::ControlGroup;
use self::goal::Goal;
use self::load::{LONGEST_TRIAL, Workload};
use self::search::{Bench, PAIRS, Verdict, median};
use self::settings::Settings;
use crate::json::Order;
use crate::options::NodeOptions;
use crate::text::{bytes, count, note, say};

const LARGEST_MESSAGE: u64 = 8 << 20;
/// Every member holds a ring of every member, so on one machine they add up fast.
const MAX_RING_MEMORY: usize = 1 << 30;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  vcast tune --members 3 --size 1KiB
  vcast tune --members 2 --rate 20000 --goal p99=300us
  host1$ vcast tune --config vcast.toml --members 2 --lead
  host2$ vcast tune --config vcast.toml --worker")]
pub struct Options {
    /// How many members the group has
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(2..=128))]
    members: u8,
    /// How many of them send [default: all]
    #[arg(long, value_name = "N")]
    senders: Option<u8>,
    /// The size of a message
    #[arg(long, default_value = "64")]
    size: ByteSize,
    /// The ordering of the messages
    #[arg(long, value_enum, default_value = "total")]
    order: Order,
    /// Messages a second from each sender [default: as many as go]
    #[arg(long, value_name = "PER_SECOND", value_parser = value_parser!(u64).range(1..))]
    rate: Option<u64>,
    /// What to tune for; a p99 is of a round trip between two members, and needs --rate
    #[arg(long, value_name = "throughput|p99|p99=DURATION", default_value = "throughput")]
    goal: Goal,
    /// How long each trial is measured
    #[arg(long, value_name = "DURATION", default_value = "400ms", value_parser = humantime::parse_duration)]
    trial: Duration,
    /// The config file to write; the plot goes beside it, as .svg
    #[arg(long, value_name = "FILE", default_value = "vcast-tuned.toml")]
    out: PathBuf,
    /// Replace those two files if they exist
    #[arg(long)]
    overwrite: bool,
    /// Be one member, and wait for workers on other hosts to be the rest [default: all run here]
    #[arg(long, conflicts_with = "worker")]
    lead: bool,
    /// Run the trials that a leader calls, until it ends
    #[arg(long)]
    worker: bool,
    /// The name of the group in which leader and workers meet
    #[arg(long, value_name = "NAME", default_value = "vcast-tune")]
    session: String,
    #[command(flatten)]
    node: NodeOptions,
}

struct Run {
    settings: Settings,
    figure: f64,
}

struct Trials {
    control: ControlGroup,
    workload: Workload,
    goal: Goal,
    /// How many rings a trial has on this machine.
    rings: usize,
    runs: Vec<Run>,
    failed: Vec<Settings>,
    bar: ProgressBar,
}

impl Trials {
    fn figure(&self, of: Settings) -> Option<f64> {
        let mut figures = self.runs.iter().filter(|run| run.settings == of).map(|run| run.figure).peekable();
        figures.peek().is_some().then(|| median(figures))
    }
}

impl Bench for Trials {
    fn score(&mut self, settings: Settings) -> Result<f64> {
        self.bar.set_message(settings.to_string());
        match self.control.trial(settings, self.workload)? {
            Ok(figures) => {
                let figure = self.goal.figure(figures);
                self.runs.push(Run { settings, figure });
                Ok(self.goal.score(figure))
            }
            Err(error) if self.runs.is_empty() => Err(error.context("the first trial failed")),
            Err(error) => {
                self.bar.suspend(|| note(format_args!("a trial of {settings} failed: {error:#}")));
                self.failed.push(settings);
                Ok(0.0)
            }
        }
    }

    fn admits(&self, settings: Settings) -> bool {
        // Spinning costs a core, so it is tried only for a latency that nothing else has reached.
        let met = self.figure(Settings { busy_poll: false, ..settings }).and_then(|figure| self.goal.is_met(figure));
        let may_spin = matches!(self.goal, Goal::P99(_)) && met != Some(true);
        settings.fitting(self.workload.size) == settings
            && settings.ring_size * self.rings <= MAX_RING_MEMORY
            && (may_spin || !settings.busy_poll)
            && !self.failed.contains(&settings)
    }

    fn progress(&mut self, done: usize, steps: usize) {
        self.bar.set_length(steps as u64);
        self.bar.set_position(done as u64);
    }
}

pub fn run(options: &Options) -> Result<()> {
    let config = options.node.config()?;
    if options.worker {
        note("waiting for `vcast tune --lead`");
        return ControlGroup::work(config, &options.session);
    }
    let workload = options.workload()?;
    let picture = options.out.with_extension("svg");
    ensure!(picture != options.out, "the plot would replace the config file; give --out a name that ends in .toml");
    for file in [&options.out, &picture] {
        ensure!(options.overwrite || !file.exists(), "{file:?} exists; give another --out, or --overwrite");
        ensure!(file.with_file_name(".").is_dir(), "the directory of {file:?} does not exist; create it");
    }
    // Multicast that is off may be off because the network has none.
    let defaults = Settings { multicast: config.multicast || !options.lead, ..Settings::of(&Config::default()) };
    let [start, defaults] = [Settings::of(&config), defaults].map(|settings| settings.fitting(workload.size));

    let control = gather(options, config)?;
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:30} {wide_msg}")?;
    let rings = workload.members * if options.lead { 1 } else { workload.members };
    let (goal, bar) = (options.goal, ProgressBar::new(1).with_style(style));
    let mut trials = Trials { control, workload, goal, rings, runs: Vec::new(), failed: Vec::new(), bar };
    trials.score(start)?;
    let verdict = search::run(&mut trials, start, defaults)?;
    trials.bar.finish_and_clear();

    let chosen = if verdict.is_real() { verdict.winner } else { defaults };
    let mut lines = vec![describe(&workload)];
    for (role, settings) in [("start", start), ("defaults", defaults), ("best", verdict.winner)] {
        lines.extend(trials.figure(settings).map(|figure| format!("{role:9}{:>14}  {settings}", goal.show(figure))));
    }
    lines.push(conclude(&verdict));
    let met = trials.figure(chosen).and_then(|figure| goal.is_met(figure));
    lines.extend(met.map(|met| format!("The target is {}.", if met { "met" } else { "missed" })));
    for line in &lines {
        say(line);
    }

    let comments = lines.iter().map(|line| format!("# {line}\n"));
    let entries = chosen.entries().map(|(name, value)| format!("{name} = {value}\n"));
    let svg = plot::draw(&lines[0], goal, &trials.runs, [start, defaults, chosen])?;
    for (file, text) in [(&options.out, comments.chain(entries).collect()), (&picture, svg)] {
        fs::write(file, text).with_context(|| format!("cannot write {file:?}"))?;
    }
    say(format_args!("Wrote {:?} and {picture:?}.", options.out));
    trials.control.end()
}

impl Options {
    fn workload(&self) -> Result<Workload> {
        let (members, senders) = (self.members.into(), self.senders.unwrap_or(self.members).into());
        ensure!((1..=members).contains(&senders), "--senders is {senders}; use 1 to {members}, the number of members");
        ensure!((1..=LARGEST_MESSAGE).contains(&self.size.0), "--size is out of range; use 1 to 8MiB");
        ensure!(!self.trial.is_zero() && self.trial <= LONGEST_TRIAL, "--trial is out of range; use 1ms to 60s");
        match (self.goal, self.rate) {
            (Goal::P99(_), rate) => ensure!(rate.is_some(), "a p99 depends on the load; give --rate"),
            (Goal::Throughput, rate) => ensure!(rate.is_none(), "--rate fixes the throughput; give --goal p99"),
        }
        Ok(Workload {
            members,
            senders,
            size: self.size.0 as usize,
            order: self.order,
            rate: self.rate,
            time: self.trial,
        })
    }
}

/// Founds the control group as its leader, and returns once all members have met.
fn gather(options: &Options, mut config: Config) -> Result<ControlGroup> {
    let members = usize::from(options.members);
    if options.lead {
        let workers = count(members - 1, "worker");
        return ControlGroup::lead(config, &options.session, members, |address| {
            note(format_args!("waiting for {workers}; on each other host run: vcast tune --worker --peers {address}"));
            Ok(())
        });
    }
    // Loopback, whatever the settings name: members that share a host tell nothing about its network.
    (config.interface, config.name, config.pin, config.advertise) = (None, None, None, None);
    (config.port, config.peers) = (Some(0), Vec::new());
    let session = format!("{}-{}", options.session, process::id());
    ControlGroup::lead(config.clone(), &session, members, |leader| {
        config.peers = vec![leader.to_string()];
        for _ in 1..members {
            let (config, session) = (config.clone(), session.clone());
            crate::threads::spawn(move || {
                ControlGroup::work(config, &session).map_err(|error| process::exit(crate::status(Err(error)).into()))
            })?;
        }
        Ok(())
    })
}

fn describe(workload: &Workload) -> String {
    let Workload { members, senders, size, order, rate, .. } = *workload;
    let pace = rate.map_or("as fast as they go".to_owned(), |rate| format!("at {rate}/s each"));
    let order = format!("{:?}", vcast::Order::from(order)).to_lowercase();
    format!("{members} members, {senders} sending {order} messages of {} {pace}", bytes(size as f64))
}

fn conclude(verdict: &Verdict) -> String {
    let (wins, ratio) = (verdict.wins(), median(verdict.ratios.iter().copied()));
    let result =
        format!("The best won {wins} of {PAIRS} alternating runs against the defaults, at a median {ratio:.2}x");
    match verdict.is_real() {
        true => format!("{result}: use it."),
        false if verdict.ratios.is_empty() => "Nothing beat the defaults: keep them.".to_owned(),
        false if wins <= 1 => format!("{result}: the defaults are better."),
        false => format!("{result}: the difference is noise, so keep the defaults."),
    }
}
