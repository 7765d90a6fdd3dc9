//! One process of `service`: a replica, or the clients of a host.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use vcast::Config;

use super::lines::{Assignment, Instruction, Status};
use super::options::Requests;
use super::{REPLICAS, caller, calls, clients, replicas};
use crate::control::{self, Input, Parent};
use crate::load;
use crate::options::Api;
use crate::system::peer;

/// The longest that a replica sleeps between looks for an instruction.
const TICK: Duration = Duration::from_millis(50);

/// A replica, whatever the API that it serves through.
pub trait Replica {
    /// Applies a bounded number of requests. If there is none, waits up to `timeout`.
    fn step(&mut self, timeout: Duration) -> Result<()>;

    fn status(&self) -> Result<Status>;

    fn request_snapshot(&mut self) -> Result<()> {
        bail!("this replica has no snapshots")
    }

    /// Stops gracefully.
    fn stop(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn serve() -> Result<()> {
    // No thread reads yet: a peer needs a process without threads to make its namespaces in.
    let line = control::first_line()?;
    let assignment: Assignment = serde_json::from_str(&line)?;
    if assignment.options.system.is_peer() {
        match peer::become_java(assignment.options.system, "Service", &line)? {}
    }
    if assignment.options.python && assignment.index >= REPLICAS {
        let error = Command::new("python3").args(["-c", include_str!("client.py"), &line]).exec();
        return Err(error).context("cannot start python3");
    }
    serve_as(&assignment, &Parent::connect()).with_context(|| format!("member {}", assignment.index))
}

fn serve_as(assignment: &Assignment, parent: &Parent) -> Result<()> {
    let options = &assignment.options;
    let is_replica = assignment.index < REPLICAS;
    match (options.requests, options.api) {
        (Requests::Calls, Api::Rust) if is_replica => serve_replica(calls::Server::open(assignment)?, parent),
        (Requests::Calls, Api::Rust) => clients::serve(calls::Caller::open(assignment)?, assignment, parent),
        (Requests::Calls, Api::C) if is_replica => serve_replica(caller::Server::open(assignment)?, parent),
        (Requests::Calls, Api::C) => clients::serve(caller::Caller::open(assignment)?, assignment, parent),
        (_, Api::Rust) if is_replica => serve_replica(replicas::Replica::open(assignment)?, parent),
        (_, Api::Rust) => clients::serve(replicas::Sessions::open(assignment)?, assignment, parent),
        (_, Api::C) if is_replica => serve_replica(caller::Replica::open(assignment)?, parent),
        (_, Api::C) => clients::serve(caller::Sessions::open(assignment)?, assignment, parent),
    }
}

fn serve_replica(mut replica: impl Replica, parent: &Parent) -> Result<()> {
    control::write(io::stdout(), &())?;
    loop {
        match parent.poll()? {
            Input::Empty => replica.step(TICK)?,
            Input::Line(Instruction::Report) => control::write(io::stdout(), &replica.status()?)?,
            Input::Line(Instruction::Snapshot) => {
                control::write(io::stdout(), &replica.status()?)?;
                replica.request_snapshot()?;
            }
            Input::Closed => return replica.stop(),
        }
    }
}

pub fn config(assignment: &Assignment) -> Result<Config> {
    let mut config = load::config(assignment.index);
    load::apply_settings(&mut config, &assignment.options.set)?;
    Ok(config)
}
