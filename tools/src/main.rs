//! The `vcast` command.
#![forbid(unsafe_code)]

mod call;
mod cat;
mod check;
mod demo;
mod doctor;
mod dump;
mod finding;
mod force;
mod journal;
mod json;
mod members;
mod nodes;
mod options;
mod signals;
mod table;
mod text;
mod threads;
mod top;
mod tune;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::LevelFilter;

/// Virtually synchronous group multicast, from the shell.
#[derive(Parser)]
#[command(name = "vcast", version)]
#[command(after_help = "Examples:
  vcast demo
  vcast cat chat --founders 2 --name ada
  vcast top

`vcast COMMAND --help` has examples of each.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// How much of the library's log to print on standard error [default: $VCAST_LOG, or warn]
    #[arg(long, global = true, value_name = "off|error|warn|info|debug", help_heading = "Log")]
    log: Option<LevelFilter>,
}

#[derive(Subcommand)]
enum Command {
    /// Show three processes on loopback agreeing under load, and recovering from a kill
    #[command(after_help = "Example:\n  vcast demo")]
    Demo,
    /// Join a group, multicast each line of standard input, and print what is delivered
    Cat(Box<cat::Options>),
    /// Send each line of standard input to a service or to replicas, and print the replies
    Call(Box<call::Options>),
    /// Publish each line of standard input to a topic
    #[command(after_help = "Example:\n  tail -f prices.log | vcast pub prices")]
    Pub(Box<cat::topic::PubOptions>),
    /// Print what is published to a topic, until interrupted
    #[command(after_help = "Example:\n  vcast sub prices --history")]
    Sub(Box<cat::topic::SubOptions>),
    /// Check the --json outputs of a group's members against the guarantees
    Check(check::Options),
    /// Read, check, back up and restore a journal's files
    Journal(journal::Options),
    /// Write a new cluster key that only you can read; never overwrites
    #[command(after_help = "Example:\n  vcast keygen cluster.key")]
    Keygen {
        /// The file to create
        file: PathBuf,
    },
    /// Watch the nodes on this host, and name what holds a group back
    Top(top::Options),
    /// Check this host, and the path to another; changes nothing
    Doctor(Box<doctor::Options>),
    /// Search the settings for a workload, and write a config file and a plot
    Tune(Box<tune::Options>),
    /// Decode a pcap or pcapng capture into protocol events
    Dump(dump::Options),
    /// List a group's members and their condition, without joining it
    Members(Box<members::ListOptions>),
    /// Have a group go on without one of its members, which is told and stays out
    Evict(Box<members::EvictOptions>),
    /// Have a group that lost its quorum go on without the missing members
    Force(force::Options),
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(vcast completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let Arguments { command, log } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(usage) if usage.use_stderr() => usage.exit(),
        Err(help) => return status(unless_unread(help.print().map_err(Into::into))).into(),
    };
    // These two start nodes or their sockets many times, and report on them in their own way.
    let level =
        if matches!(command, Command::Doctor(_) | Command::Tune(_)) { LevelFilter::ERROR } else { LevelFilter::WARN };
    match log.map_or_else(|| level_from_environment(level), Ok) {
        Ok(level) => start_log(level),
        Err(error) => return status(Err(error)).into(),
    }
    let outcome = match command {
        Command::Demo => demo::run(),
        Command::Cat(options) => cat::run(&options),
        Command::Call(options) => call::run(&options),
        Command::Pub(options) => cat::topic::publish(&options),
        Command::Sub(options) => cat::topic::subscribe(&options),
        Command::Check(options) => check::run(&options),
        Command::Journal(options) => unless_unread(journal::run(&options)),
        Command::Keygen { file } => keygen(file),
        Command::Top(options) => unless_unread(top::run(&options)),
        Command::Doctor(options) => doctor::run(&options),
        Command::Tune(options) => tune::run(&options),
        Command::Dump(options) => unless_unread(dump::run(&options)),
        Command::Members(options) => unless_unread(members::list(&options)),
        Command::Evict(options) => members::evict(&options),
        Command::Force(options) => force::run(&options),
        Command::Completions { shell } => unless_unread(completions(shell)),
    };
    ExitCode::from(status(outcome.and_then(|()| text::check_output())))
}

fn level_from_environment(default: LevelFilter) -> anyhow::Result<LevelFilter> {
    let Some(text) = std::env::var_os("VCAST_LOG").filter(|text| !text.is_empty()) else { return Ok(default) };
    let level = text.to_str().and_then(|text| text.parse().ok());
    level.with_context(|| format!("VCAST_LOG is {text:?}; use off, error, warn, info or debug"))
}

/// Warnings read like the command's own diagnostics. A fuller log is for tracing a fault, and so has times.
fn start_log(level: LevelFilter) {
    let log = tracing_subscriber::fmt().with_max_level(level).with_writer(io::stderr);
    let log = log.with_target(false).log_internal_errors(false);
    if level > LevelFilter::WARN { log.init() } else { log.without_time().init() }
}

/// A reader that has had enough is no failure.
fn unless_unread(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    match outcome {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => Ok(()),
        outcome => outcome,
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "vcast", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Reports a failure, and returns the exit status.
fn status(outcome: anyhow::Result<()>) -> u8 {
    outcome.inspect_err(|error| text::note(format_args!("error: {error:#}"))).is_err().into()
}

fn keygen(file: PathBuf) -> anyhow::Result<()> {
    vcast::Keyring::create(&file)?;
    text::note(format_args!("wrote {file:?}; copy it to every member, and name it with --key-file"));
    Ok(())
}
