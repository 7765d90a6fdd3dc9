//! One run: builds the hosts, starts a member on each, and leads them through the phases.

use std::env;
use std::process::Stdio;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use vcast::transport::TransportKind;
use vcast_testnet::{Network, Process};

use crate::clock;
use crate::control::{self, Assignment};
use crate::options::{Mode, RunOptions, SystemName};
use crate::summary::Summary;

/// How long a member may overrun a phase. Its own time-outs are shorter.
const PATIENCE: Duration = Duration::from_secs(30);
/// Time for every member to hear when to start.
const NOTICE: Duration = Duration::from_millis(30);

pub fn measure(options: &RunOptions) -> Result<Summary> {
    options.check()?;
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
    let network = options.network.build(options.members(), options.transport)?;
    let mut members = Members::start(&network, options)?;
    if options.loss > 0.0 {
        network.lose(options.loss)?;
    }
    if let Some(rate) = options.slow_link {
        network.slow_link(options.members() - 1, rate)?;
    }

    members.tell(&(clock::now() + NOTICE))?;
    let sent: Vec<u64> = members.hear("sending", options.duration() + PATIENCE)?;
    members.tell(&sent)?;
    let reports = members.hear("delivering", PATIENCE)?;
    Summary::new(options, &sent, &reports)
}

struct Members(Vec<(Process, Receiver<String>)>);

impl Members {
    /// Returns once all have found each other.
    fn start(network: &Network, options: &RunOptions) -> Result<Self> {
        let key_directory = options.encrypt.then(tempfile::tempdir).transpose()?;
        let key_file = key_directory.as_ref().map(|directory| directory.path().join("key"));
        if let Some(path) = &key_file {
            vcast::Keyring::create(path)?;
        }
        let hosts = 0..options.members();
        let mut members = Self(Vec::new());
        for index in hosts.clone() {
            let mut command = network.command(index, env::current_exe()?);
            command.arg("member").stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut process = Process::spawn(&mut command).context("cannot start a member")?;
            let assignment = Assignment {
                options: options.clone(),
                index,
                addresses: hosts.clone().map(|host| network.ipv4(host).into()).collect(),
                key_file: key_file.clone(),
                cores: cores(options, index),
            };
            tell(&mut process, &assignment)?;
            let lines = control::lines(process.stdout.take().expect("it is piped"));
            members.0.push((process, lines));
        }
        members.hear::<()>("starting", PATIENCE)?;
        Ok(members)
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

/// Under `--ping`, a core for each busy thread, if there are enough for all members. Spinners
/// that share a core take turns of milliseconds.
fn cores(options: &RunOptions, index: usize) -> Vec<usize> {
    let threaded = options.system == SystemName::Vcast && options.mode == Mode::Thread;
    let each = 1 + usize::from(threaded);
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    if !options.ping || cores.len() < each * options.members() {
        return Vec::new();
    }
    cores[index * each..][..each].iter().map(|core| core.id).collect()
}
