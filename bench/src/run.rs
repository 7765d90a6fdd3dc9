//! One run: builds the hosts, starts a member on each, and leads them through the phases.

use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::sync::mpsc::Receiver;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use vcast_testnet::Process;
use vcast_transport::TransportKind;

use crate::clock;
use crate::control::{self, Assignment};
use crate::options::{RunOptions, SystemName};
use crate::summary::Summary;
use crate::system::peer;
use crate::tcp;

/// How long a member may overrun a phase. Its own time-outs are shorter.
const PATIENCE: Duration = Duration::from_secs(30);
/// Time for every member to hear when to start.
const NOTICE: Duration = Duration::from_millis(30);
const REMOTE_NOTICE: Duration = Duration::from_millis(300);

/// Refuses what cannot be measured, or not here.
pub fn check(options: &RunOptions) -> Result<()> {
    options.check()?;
    if options.system.is_peer() && options.machines.is_empty() {
        peer::installed(options.system)?;
    }
    Ok(())
}

pub fn measure(options: &RunOptions) -> Result<Summary> {
    check(options)?;
    if options.system != SystemName::Raw || options.transport != TransportKind::Auto {
        return run(options);
    }
    let on = |transport| {
        let mut options = options.clone();
        options.transport = transport;
        run(&options)
    };
    let socket = on(TransportKind::Socket)?;
    Ok(match on(TransportKind::Uring) {
        Ok(uring) if socket.verified && (!uring.verified || uring.beats(&socket)) => uring,
        Ok(_) => socket,
        Err(error) => {
            eprintln!("measured on plain sockets only: {error:#}");
            socket
        }
    })
}

fn run(options: &RunOptions) -> Result<Summary> {
    let hosts = 0..options.members();
    if !options.machines.is_empty() {
        let machines = options.machines[hosts].iter().map(|machine| {
            let mut command = Command::new("sh");
            command.args(["-c", &format!("exec {} \"$@\"", machine.command), "sh"]);
            (machine.address, command)
        });
        return Members::start(machines.collect(), options)?.lead(options, REMOTE_NOTICE, None);
    }
    let (network, program) = (options.network.build(hosts.len(), options.transport)?, env::current_exe()?);
    let hosts = hosts.map(|host| (network.ipv4(host), network.command(host, &program)));
    options.latency.apply(&network)?;
    let members = Members::start(hosts.collect(), options)?;
    if options.loss > 0.0 {
        network.lose(options.loss)?;
    }
    if let Some(rate) = options.slow_link {
        network.slow_link(options.members() - 1, rate)?;
    }
    let start_flow = |algorithm| tcp::Flow::start(&network, options.sending().start, options.members() - 1, algorithm);
    let flow = options.tcp.as_deref().map(start_flow).transpose()?;
    members.lead(options, NOTICE, flow)
}

fn fresh_key() -> Result<String> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("key");
    vcast::Keyring::create(&path)?;
    Ok(fs::read_to_string(path)?)
}

struct Members(Vec<(Process, Receiver<String>)>);

impl Members {
    /// Takes each host's address, and the command for `vcast-bench` there. Returns once all have found each other.
    fn start(hosts: Vec<(Ipv4Addr, Command)>, options: &RunOptions) -> Result<Self> {
        let mut assignment = Assignment {
            options: options.resolved(),
            index: 0,
            addresses: hosts.iter().map(|&(address, _)| address.into()).collect(),
            own_machines: !options.machines.is_empty(),
            key: options.encrypt.then(fresh_key).transpose()?,
            key_file: None,
            cores: Vec::new(),
        };
        let mut members = Self(Vec::new());
        for (_, mut command) in hosts {
            command.arg("member").stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut process = Process::spawn(&mut command).context("cannot start a member")?;
            tell(&mut process, &assignment)?;
            let lines = control::lines(process.stdout.take().expect("it is piped"));
            members.0.push((process, lines));
            assignment.index += 1;
        }
        members.hear::<()>("starting", PATIENCE)?;
        Ok(members)
    }

    fn lead(mut self, options: &RunOptions, notice: Duration, mut flow: Option<tcp::Flow>) -> Result<Summary> {
        let start = clock::wall() + notice;
        self.tell(&start)?;
        if let Some(flow) = &mut flow {
            let warm = start + options.warm_up();
            flow.measure(warm..warm + options.duration())?;
        }
        let sent: Vec<u64> = self.hear("sending", options.warm_up() + options.duration() + PATIENCE)?;
        self.tell(&sent)?;
        let reports = self.hear("delivering", PATIENCE)?;
        let mut summary = Summary::new(options, &sent, &reports)?;
        if let Some(flow) = flow {
            summary.add_tcp(flow.rate()?);
        }
        Ok(summary)
    }

    fn tell(&mut self, value: &impl Serialize) -> Result<()> {
        self.0.iter_mut().try_for_each(|(process, _)| tell(process, value))
    }

    fn hear<T: DeserializeOwned>(&self, phase: &str, timeout: Duration) -> Result<Vec<T>> {
        self.0.iter().enumerate().map(|(index, (_, lines))| control::answer(lines, index, phase, timeout)).collect()
    }
}

fn tell(process: &mut Process, value: &impl Serialize) -> Result<()> {
    control::write(process.stdin.as_mut().expect("it is piped"), value).context("a member has failed")
}
