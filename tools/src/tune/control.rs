//! The control group, in which the leader announces each trial to its workers. For a trial, each of them starts a
//! second node with the settings to be tried.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use vcast::{Builder, Config, Event, Events, Founders, Group, MAX_MEMBERS, Node, Order, View};

use super::load::{self, Figures, Workload};
use super::settings::Settings;
use crate::text::note;

/// Trials load the machine, and must not break up the control group.
const FAILURE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
enum ControlMessage {
    Trial { group: String, leader: SocketAddr, settings: Settings, workload: Workload },
    Outcome(Result<Figures, String>),
    End,
}

pub struct ControlGroup {
    config: Config,
    node: Node,
    events: Events,
    group: Group,
    trials: u32,
}

enum Received {
    Message { from: String, message: ControlMessage },
    View(View),
}

impl ControlGroup {
    /// Workers do not know the control group's size, so they never found it.
    fn join(config: Config, name: &str, founders: usize) -> Result<Self> {
        let mut own = config.clone();
        Settings { multicast: config.multicast, ..Settings::of(&Config::default()) }.apply(&mut own);
        (own.pin, own.failure_timeout) = (None, FAILURE_TIMEOUT);
        let (node, events) = Builder::from(own).spawn()?;
        let group = node.join(name, Founders(founders))?;
        Ok(Self { config, node, events, group, trials: 0 })
    }

    /// Founds the control group, and waits until it has `members`. `start_workers` is told where to send workers.
    pub fn lead(
        config: Config,
        name: &str,
        members: usize,
        start_workers: impl FnOnce(SocketAddr) -> Result<()>,
    ) -> Result<Self> {
        let mut control = Self::join(config, name, 1)?;
        start_workers(control.node.info().address)?;
        loop {
            if let Received::View(view) = control.receive()? {
                let present = view.members().len();
                ensure!(view.rank() == 0, "another `vcast tune` leads {name}; give these a --session of their own");
                ensure!(present <= members, "{present} members have met; give --members {present}, or stop a worker");
                if present == members {
                    return Ok(control);
                }
            }
        }
    }

    /// Runs the trials that the leader calls, until it ends.
    pub fn work(config: Config, name: &str) -> Result<()> {
        let mut control = Self::join(config, name, MAX_MEMBERS)?;
        let mut leader = None;
        loop {
            match control.receive()? {
                Received::Message { message: ControlMessage::Trial { group, leader, settings, workload }, .. } => {
                    let outcome = control.start(settings, Some(leader)).and_then(|(node, events)| {
                        ensure!(workload.is_sound(), "the leader's workload is out of range");
                        load::run(&node, events, &group, workload)
                    });
                    control.send(&ControlMessage::Outcome(outcome.map_err(|error| format!("{error:#}"))))?;
                }
                Received::Message { message: ControlMessage::End, .. } => return Ok(()),
                Received::Message { message: ControlMessage::Outcome(_), .. } => {}
                Received::View(view) => {
                    let oldest = view.members().next().cloned();
                    ensure!(*leader.get_or_insert(oldest.clone()) == oldest, "the leader has gone before the end");
                }
            }
        }
    }

    /// The figures of the worst member. The inner error is the trial's, and the control group can go on.
    pub fn trial(&mut self, settings: Settings, workload: Workload) -> Result<Result<Figures>> {
        let group = self.next_group();
        let (node, events) = match self.start(settings, None) {
            Ok(started) => started,
            Err(error) => return Ok(Err(error)),
        };
        self.send(&ControlMessage::Trial { group: group.clone(), leader: node.info().address, settings, workload })?;
        let mut worst = load::run(&node, events, &group, workload);
        drop(node);
        let mut awaited = workload.members - 1;
        while awaited > 0 {
            match self.receive()? {
                Received::Message { from, message: ControlMessage::Outcome(outcome) } => {
                    awaited -= 1;
                    worst = outcome.map_err(|error| anyhow!("at {from}: {error}")).and_then(|other| {
                        worst.map(|own| Figures {
                            throughput: own.throughput.min(other.throughput),
                            p99: own.p99.max(other.p99),
                        })
                    });
                }
                Received::Message { .. } => {}
                Received::View(view) => bail!("a worker came or went during the search ({view}); start again"),
            }
        }
        Ok(worst)
    }

    pub fn end(mut self) -> Result<()> {
        self.send(&ControlMessage::End)
    }

    /// A name whose multicast address is not the control group's, whose nodes would otherwise get the load too.
    fn next_group(&mut self) -> String {
        /// A range of one address has no other to find.
        const ATTEMPTS: usize = 64;
        let (own, local) = (self.group.name(), self.node.info().local_address.ip());
        let address = |name: &str| self.config.multicast_address(name, local).ok();
        let mut name = String::new();
        for _ in 0..ATTEMPTS {
            self.trials += 1;
            name = format!("{own}/{}", self.trials);
            if address(&name) != address(own) {
                break;
            }
        }
        name
    }

    /// Starts a trial's node. Where the control group's node has a fixed port, this one takes the next.
    fn start(&self, settings: Settings, leader: Option<SocketAddr>) -> Result<(Node, Events)> {
        let mut config = self.config.clone();
        settings.apply(&mut config);
        config.peers = leader.iter().map(ToString::to_string).collect();
        config.port = Some(config.port.filter(|&port| port != 0).map_or(0, |port| port.wrapping_add(1)));
        if let Some(address) = &mut config.advertise {
            address.set_port(address.port().wrapping_add(1));
        }
        Ok(Builder::from(config).spawn()?)
    }

    fn send(&mut self, message: &ControlMessage) -> Result<()> {
        self.group.send(Order::Total, &serde_json::to_vec(message)?)?;
        Ok(())
    }

    fn receive(&mut self) -> Result<Received> {
        loop {
            match self.events.recv()? {
                Event::Message(message) => {
                    let from = message.sender().to_string();
                    let message = serde_json::from_slice(message.bytes())
                        .with_context(|| format!("{from} runs another version of `vcast tune`; use the same"))?;
                    return Ok(Received::Message { from, message });
                }
                Event::View(view) => return Ok(Received::View(view)),
                Event::Blocked(_) | Event::Excluded(_) => bail!("lost touch with the other `vcast tune` processes"),
                Event::Warning { warning: vcast::Warning::TooFewFounders { .. }, .. } => {}
                Event::Warning { warning, .. } => note(warning),
                _ => {}
            }
        }
    }
}
