//! The `vcast` command.
#![forbid(unsafe_code)]

mod cat;
mod check;
mod demo;
mod json;
mod options;
mod signals;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::filter::LevelFilter;

/// Virtually synchronous group multicast, from the shell.
#[derive(Parser)]
#[command(name = "vcast", version)]
enum Command {
    /// Show three processes on loopback agreeing under load, and recovering from a kill
    Demo,
    /// Join a group, multicast each line of standard input, and print what is delivered
    Cat(Box<cat::Options>),
    /// Publish each line of standard input to a topic
    Pub(Box<cat::topic::PubOptions>),
    /// Print what is published to a topic, until interrupted
    Sub(Box<cat::topic::SubOptions>),
    /// Check the --json outputs of a group's members against the guarantees
    Check(check::Options),
    /// Write a new cluster key that only you can read; never overwrites
    Keygen {
        /// The file to create
        file: PathBuf,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    let log = tracing_subscriber::fmt().with_max_level(LevelFilter::WARN).with_writer(std::io::stderr);
    log.without_time().with_target(false).log_internal_errors(false).init();
    ExitCode::from(status(match command {
        Command::Demo => demo::run(),
        Command::Cat(options) => cat::run(&options),
        Command::Pub(options) => cat::topic::publish(&options),
        Command::Sub(options) => cat::topic::subscribe(&options),
        Command::Check(options) => check::run(&options),
        Command::Keygen { file } => keygen(file),
    }))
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
