//! What a test can do to the members of a group, and ask about them.

use std::time::Duration;

use fastrand::Rng;

use super::application::{Application, Seen};
use super::{Groups, Setup, World};
use crate::Order;
use crate::protocol::{Errand, Inquirer, Outcome, Role};
use crate::sim::Host;

impl World {
    /// A world with a host for each of `setups`, and no process started yet.
    pub fn with_setups(setups: Vec<Setup>, rng: Rng) -> Self {
        let (mut groups, options) = (Groups::default(), setups[0].options);
        groups.recorder.custody.least_floor =
            if options.available { 1 } else { options.min_members.unwrap_or(2).into() };
        groups.ended = (0..setups.len()).map(|host| (host, Seen::default())).collect();
        Self::new(groups, setups, rng)
    }

    /// What the latest process on `host` has seen.
    pub fn seen(&self, host: Host) -> &Seen {
        match &self.processes[host] {
            Some(process) => &process.application.seen,
            None => &self.workload.ended[&host],
        }
    }

    /// How many views the running processes have been handed.
    pub fn views(&self) -> usize {
        self.running().map(|(_, application)| application.seen.views).sum()
    }

    /// How many messages of the process on `sender` the one on `host` has been handed.
    pub fn handed(&self, host: Host, sender: Host) -> u64 {
        let sender = self.application(sender).me;
        self.seen(host).latest.get(&sender).copied().unwrap_or(0)
    }

    pub fn leave(&mut self, host: Host) {
        self.with(host, |process| {
            process.engine.roster.domain.losses.begin_close();
            process.engine.leave(process.application.shared());
            process.application.is_leaving = true;
        });
    }

    pub fn force(&mut self, host: Host) {
        self.with(host, |process| process.engine.force(process.application.shared()));
    }

    /// Has the node on `host`, if it runs, list the group or evict the member on another host.
    pub fn start_inquiry(&mut self, host: Host, evict: Option<Host>, timeout: Duration) -> Option<Outcome> {
        let errand = Errand { evict: evict.map(|target| self.setups[target].settings.name.clone()), timeout };
        let (setup, mut seed, mut outcome) = (self.setups[host].clone(), [0; 32], None);
        self.rng.fill(&mut seed);
        self.with(host, |process| {
            let (engine, keys, settings) = (&mut process.engine, setup.keys(), setup.settings);
            let (group, domain) = (settings.group.clone(), &engine.roster.domain);
            let mut inquirer = Inquirer::new(engine.clock(), settings, engine.address, errand, domain, keys, seed);
            inquirer.set_seeds(setup.seeds.into());
            outcome = Some(inquirer.outcome());
            engine.roster.add(inquirer.hash(), group, Box::new(inquirer), None);
            engine.ring();
        });
        outcome
    }

    /// Keeps the application on `host` from reading.
    pub fn stall(&mut self, host: Host, span: Duration) {
        let until = self.now() + span;
        self.with(host, |process| (process.application.busy_until, process.application.was_stalled) = (until, true));
    }

    /// Makes the receiving thread on `host` panic, unless that member is send-only and so has no use for one.
    pub fn drop_events(&mut self, host: Host) {
        if !self.setups[host].options.send_only {
            self.with(host, |process| process.application.drop_events(&mut process.engine));
        }
    }

    pub fn send(&mut self, host: Host, order: Order, len: usize) {
        self.with(host, |process| process.application.unsent.push_back((order, len)));
    }

    /// Whether `hosts` are in one view of exactly themselves, and have their state.
    pub fn agree(&self, hosts: &[Host]) -> bool {
        let view_of = |host: Host| {
            let process = self.processes[host].as_ref().filter(|process| !process.application.is_leaving)?;
            let Seen { view, blocked, .. } = &process.application.seen;
            let view = view.as_ref().filter(|view| view.members().len() == hosts.len())?;
            (process.application.has_state() && !blocked).then(|| view.id())
        };
        hosts.iter().all(|&host| view_of(host).is_some() && view_of(host) == view_of(hosts[0]))
    }

    /// Whether each process has sent all that it wanted to, or has been told what it waits for.
    pub fn none_hangs(&self) -> bool {
        self.running().all(|(_, application)| match &application.seen {
            Seen { view: None, waiting, .. } => *waiting,
            Seen { blocked, .. } => *blocked || (application.has_state() && application.is_drained()),
        })
    }

    /// From now on each application sends one message now and one after each view, and no others.
    pub fn wind_down(&mut self) {
        self.workload.winding_down = true;
        for host in self.hosts() {
            self.with(host, |process| {
                process.application.winding_down = true;
                process.application.plan_messages(1);
            });
        }
    }

    /// Whether the running processes are in one view, and have been handed each other's last messages.
    pub fn is_settled(&self) -> bool {
        let has_all = |reader: &Application| {
            self.running()
                .all(|(_, sender)| reader.seen.latest.get(&sender.me) == Some(&self.workload.recorder.count(sender.me)))
        };
        self.agree(&self.running().map(|(host, _)| host).collect::<Vec<_>>())
            && self
                .running()
                .all(|(host, reader)| reader.is_drained() && (self.setups[host].options.send_only || has_all(reader)))
    }
}
