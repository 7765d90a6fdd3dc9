//! One run: builds the hosts, starts a member on each, and leads them through the phases.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use vcast_transport::TransportKind;

use crate::clock;
use crate::control::Assignment;
use crate::disk::Disk;
use crate::members::{Members, PATIENCE};
use crate::options::{JournalKind, RunOptions, SystemName, Topology};
use crate::scratch::Scratch;
use crate::summary::Summary;
use crate::system::peer;
use crate::tcp;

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
    let count = options.members();
    if !options.machines.is_empty() {
        let machines = &options.machines[..count];
        let commands = machines.iter().map(|machine| {
            let mut command = Command::new("sh");
            command.args(["-c", &format!("exec {} \"$@\"", machine.command), "sh"]);
            command
        });
        let mut members = Members::spawn("member", commands)?;
        assign(&mut members, options, machines.iter().map(|machine| machine.address.into()).collect(), |_| None)?;
        return lead(members, options, REMOTE_NOTICE, None);
    }
    let network = options.network.build(count, options.transport)?;
    options.latency.apply(&network)?;
    let on_disk = options.journal == Some(JournalKind::Disk);
    let disk = on_disk.then(|| Disk::create(&options.disk, false)).transpose()?;
    let probe = disk.as_ref().map(|disk| disk.probe(count)).transpose()?.flatten();
    let shares_driver = options.network == Topology::Host && options.system == SystemName::Aeron;
    let shared = shares_driver.then(|| Scratch::create(Path::new("/dev/shm"))).transpose()?;
    let directory = |member| match &disk {
        Some(disk) => Some(disk.directory(member)),
        None => shared.as_ref().map(|shared| shared.path().to_owned()),
    };
    let hosts = (0..count).map(|member| options.network.host_of(member));
    let mut members = Members::with_disk("member", &network, hosts.clone(), disk.as_ref())?;
    assign(&mut members, options, hosts.map(|host| network.ipv4(host).into()).collect(), directory)?;
    if options.loss > 0.0 {
        network.lose(options.loss)?;
    }
    if let Some(rate) = options.slow_link {
        network.slow_link(count - 1, rate)?;
    }
    let flow = match &options.tcp {
        Some(algorithm) => Some(tcp::Flow::start(&network, options.sending().start, count - 1, algorithm)?),
        None => None,
    };
    let mut summary = lead(members, options, NOTICE, flow)?;
    if let Some(disk) = &disk {
        summary.add_disk(disk.most_used(count)?, probe);
    }
    Ok(summary)
}

fn fresh_key() -> Result<String> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("key");
    vcast::Keyring::create(&path)?;
    Ok(fs::read_to_string(path)?)
}

/// Returns once the members have found each other.
fn assign(
    members: &mut Members,
    options: &RunOptions,
    addresses: Vec<IpAddr>,
    directory: impl Fn(usize) -> Option<PathBuf>,
) -> Result<()> {
    let first = Assignment {
        options: options.resolved(),
        index: 0,
        addresses,
        own_machines: !options.machines.is_empty(),
        directory: None,
        key: options.encrypt.then(fresh_key).transpose()?,
        key_file: None,
        cores: Vec::new(),
    };
    members.assign(|index| Assignment { index, directory: directory(index), ..first.clone() })
}

fn lead(mut members: Members, options: &RunOptions, notice: Duration, mut flow: Option<tcp::Flow>) -> Result<Summary> {
    let start = clock::wall() + notice;
    members.tell(&start)?;
    if let Some(flow) = &mut flow {
        let warm = start + options.warm_up();
        flow.measure(warm..warm + options.duration())?;
    }
    let sent: Vec<u64> = members.hear("sending", options.warm_up() + options.duration() + PATIENCE)?;
    members.tell(&sent)?;
    let mut summary = Summary::new(options, &sent, &members.hear("delivering", PATIENCE)?)?;
    if let Some(flow) = flow {
        summary.add_tcp(flow.rate()?);
    }
    Ok(summary)
}
