//! `vcast-bench`: throughput and latency on test hosts, one process and host per member.

mod clock;
mod compare;
mod control;
mod disk;
mod drill;
mod load;
mod member;
mod members;
mod options;
mod plot;
mod probe;
mod report;
mod run;
mod run_log;
mod scenario;
mod scratch;
mod service;
mod summary;
mod system;
mod tcp;
mod toolkit;
mod topic;

use std::io::{self, Write};
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use clap::Parser;

use options::RunOptions;

/// Measures vcast against raw UDP and its peers, in network namespaces that it builds and removes.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Measure one configuration
    Run(RunOptions),
    /// Measure a replicated service, as its clients see it
    Service(service::Options),
    /// Alternate several systems or configurations, and compare each with the first
    Compare(compare::Options),
    /// Compare vcast with raw UDP over the whole range of workloads, and name the worst cells
    Sweep(compare::sweep::Options),
    /// Measure everything in docs/performance.md, and write its tables and plots
    Report(report::Options),
    /// Measure how long delivery stops when a member fails, joins or leaves
    Pause(drill::pause::Options),
    /// Measure the latency of two senders while a third member is paused again and again
    Bystander(drill::bystander::Options),
    /// Measure a state transfer under load
    Transfer(drill::transfer::Options),
    /// Measure the replay of a journal, and the restart of its group
    Restart(drill::restart::Options),
    /// Measure topics, and reproduce the results of the Bimodal Multicast paper
    Topic(topic::Options),
    /// Measure many groups, a gateway, calls or listeners, each beside a plain group
    Toolkit(toolkit::Options),
    /// Describes this machine for `report`
    #[command(hide = true)]
    Machine {
        #[arg(long)]
        json: bool,
    },
    /// One member of `toolkit` or `topic`
    #[command(hide = true)]
    ScenarioMember,
    /// A replica or a host of clients of `service`
    #[command(hide = true)]
    ServiceMember,
    /// One process of `topic idle`
    #[command(hide = true)]
    IdleTopicMember,
    /// One member or client of `pause`, `bystander`, `transfer` or `restart`
    #[command(hide = true)]
    DrillMember,
    /// One member of a run, driven over standard input and output
    #[command(hide = true)]
    Member,
    /// The sender of the flow of `run --tcp`
    #[command(hide = true)]
    TcpSource { to: SocketAddr, algorithm: String },
    /// The receiver of that flow
    #[command(hide = true)]
    TcpSink { address: SocketAddr },
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Run(options) => {
            let summary = run::measure(&options)?;
            print(&summary, options.json)?;
            verify(&summary.faults)
        }
        Command::Service(options) => {
            let summary = service::measure(&options)?;
            print(&summary, options.json).and(verify(&summary.faults))
        }
        Command::Pause(options) => {
            let summary = drill::pause::measure(&options)?;
            print(&summary, options.json).and(verify(&summary.faults))
        }
        Command::Bystander(options) => {
            let summary = drill::bystander::measure(&options)?;
            print(&summary, options.json).and(verify(&summary.faults))
        }
        Command::Transfer(options) => {
            let summary = drill::transfer::measure(&options)?;
            print(&summary, options.json).and(verify(&summary.faults))
        }
        Command::Restart(options) => {
            let summary = drill::restart::measure(&options)?;
            print(&summary, options.json).and(verify(&summary.faults))
        }
        Command::Topic(options) => print(&topic::measure(&options)?, options.json),
        Command::Toolkit(options) => print(&toolkit::measure(&options)?, options.json),
        Command::ScenarioMember => scenario::serve(),
        Command::ServiceMember => service::member::serve(),
        Command::IdleTopicMember => topic::idle::serve(),
        Command::DrillMember => drill::member::serve(),
        Command::Compare(options) => compare::run(&options),
        Command::Sweep(options) => compare::sweep::run(&options),
        Command::Report(options) => report::run(&options),
        Command::Machine { json } => print(&report::machine::describe()?, json),
        Command::Member => member::serve(),
        Command::TcpSource { to, algorithm } => tcp::source(to, &algorithm),
        Command::TcpSink { address } => tcp::sink(address),
    }
}

fn verify(faults: &[String]) -> Result<()> {
    ensure!(faults.is_empty(), "the run did not verify: {}", faults.join("; "));
    Ok(())
}

fn print(result: &(impl serde::Serialize + std::fmt::Display), json: bool) -> Result<()> {
    if json { control::write(io::stdout(), result) } else { Ok(write!(io::stdout(), "{result}")?) }
}
