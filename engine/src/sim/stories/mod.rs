//! Scripted scenarios. Each ends as a seed does: healed, settled and judged by the checker.

mod broken_peers;
mod donors;
mod failover;
mod floor;
mod gathering;
mod inquiries;
mod latency;
mod lineages;
mod membership;
mod memory;
mod network;
mod pace;
mod paths;
mod rules;
mod scale;
mod sends;
mod token;
mod upkeep;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use super::groups::{Setup, World};
use super::network::{Bottleneck, Datagram};
use super::{Host, Outcome, TICK};
use crate::protocol::audit::{BROKEN, Rule};
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::{Order, Reason, View};
use vcast_wire::chunk::Chunk;

const TIMEOUT: Duration = TICK.saturating_mul(TICKS_TO_SUSPECT);

/// A datagram on its way from one host to another.
type Captured = (Host, Host, Datagram);
type Tape = Rc<RefCell<Vec<Captured>>>;

/// `story` must pass, and without `rule` fail with an error of the kind `symptom`.
pub fn needs(rule: Rule, symptom: &str, story: impl Fn() -> Outcome) {
    story().unwrap_or_else(|error| panic!("with the rule: {error}"));
    BROKEN.set(Some(rule));
    let outcome = story();
    BROKEN.set(None);
    let error = outcome.expect_err("the story ends well without the rule");
    assert!(error.contains(&format!("{symptom}:")), "without the rule: {error}");
}

pub fn has_data(datagram: &Datagram) -> bool {
    datagram.has(|chunk| matches!(chunk, Chunk::Data { .. }))
}

impl World {
    /// A quiet network of `hosts`, with no process started yet.
    fn of(hosts: usize, founders: usize, adjust: impl Fn(&mut Setup)) -> Self {
        let mut setups: Vec<_> = (0..hosts).map(|host| Setup::new(host, founders)).collect();
        setups.iter_mut().for_each(adjust);
        Self::with_setups(setups, Rng::with_seed(1))
    }

    /// Starts `hosts`, and waits until all running processes are in one view.
    fn admit(&mut self, hosts: impl IntoIterator<Item = Host>) -> Outcome {
        for host in hosts {
            self.start(host);
        }
        self.await_view(&self.running().map(|(host, _)| host).collect::<Vec<_>>())
    }

    /// A running group, in which each member's rank is its host.
    fn group(members: usize) -> Result<Self, String> {
        Self::group_with(members, members, |_| {})
    }

    /// The same, on more hosts or with other settings.
    fn group_with(members: usize, hosts: usize, adjust: impl Fn(&mut Setup)) -> Result<Self, String> {
        let mut world = Self::of(hosts, members, adjust);
        world.admit(0..members)?;
        world.run(TIMEOUT + TICK * 2)?;
        Ok(world)
    }

    fn await_view(&mut self, hosts: &[Host]) -> Outcome {
        self.until(&format!("{hosts:?} are in one view"), |world| world.agree(hosts))
    }

    fn await_blocked(&mut self, host: Host) -> Outcome {
        self.until(&format!("{host} is blocked"), |world| world.seen(host).blocked)
    }

    fn restart(&mut self, host: Host) {
        self.crash(host, false);
        self.start(host);
    }

    /// Sends a short message, and lets it spread as far as it can.
    fn say(&mut self, host: Host, order: Order) -> Outcome {
        self.send(host, order, 8);
        self.run(TICK)
    }

    /// Has `host` send `count` messages of `len` bytes.
    fn send_many(&mut self, host: Host, order: Order, count: usize, len: usize) {
        for _ in 0..count {
            self.send(host, order, len);
        }
    }

    fn view(&self, host: Host) -> &View {
        self.seen(host).view.as_ref().expect("the member is in a view")
    }

    fn cut(&mut self, from: Host, to: Host) {
        self.network().cuts.insert((from, to));
    }

    fn mute(&mut self, host: Host) {
        for to in 0..self.setups.len() {
            self.cut(host, to);
        }
    }

    fn tap(&mut self, drops: bool, mut test: impl FnMut(Host, Host, &Datagram) -> bool + 'static) -> Tape {
        let tape = Tape::default();
        let writer = tape.clone();
        self.network().filter = Some(Box::new(move |from, to, datagram| {
            let matches = test(from, to, datagram);
            writer.borrow_mut().extend(matches.then(|| (from, to, datagram.clone())));
            matches && drops
        }));
        tape
    }

    /// Takes the datagrams that pass `test` off the network, until it heals.
    fn intercept(&mut self, test: impl FnMut(Host, Host, &Datagram) -> bool + 'static) -> Tape {
        self.tap(true, test)
    }

    /// Copies every datagram, until the network heals.
    fn record(&mut self) -> Tape {
        self.tap(false, |_, _, _| true)
    }

    fn replay(&mut self, captured: &[Captured]) {
        let now = self.now();
        for (_, to, datagram) in captured {
            self.network().inject(now, *to, datagram);
        }
    }

    /// Ends the current view with the leave of `host`.
    fn force_a_flush(&mut self, host: Host) -> Outcome {
        self.leave(host);
        self.until("the leaver is gone", |world| world.processes[host].is_none())?;
        self.admit([])
    }

    /// Fails if any of `hosts` has been excluded.
    fn spared(&self, hosts: &[Host]) -> Outcome {
        let victim = hosts.iter().find(|&&host| !self.seen(host).exclusions.is_empty());
        victim.map_or(Ok(()), |&host| Err(format!("Excluded: {host}, for {:?}", self.seen(host).exclusions)))
    }

    /// Runs for `span`, and fails if anyone is handed a view.
    fn keeps_its_views(&mut self, span: Duration) -> Outcome {
        let before = self.views();
        self.run(span)?;
        (self.views() == before).then_some(()).ok_or("Churn: a view changed".into())
    }

    /// Heals the network, and waits for the group to settle.
    fn settle(&mut self) -> Outcome {
        self.network().heal();
        self.wind_down();
        self.until("the healed group settles", |world| world.is_settled())
    }

    fn conclude(mut self) -> Outcome {
        self.settle()?;
        self.workload.recorder.judge(true)
    }
}
