//! Nodes in several groups, with calls, clients and listeners: the shipping roster and event queue in virtual time.
//!
//! Each group is judged by `vcast-check` as in the single-group runs, and the rest by the [`ledger`].

pub mod chaos;
mod ledger;
mod node;
mod seat;
mod stories;

use std::time::Duration;

use fastrand::Rng;

use super::network::Network;
use super::process::Surroundings;
use super::recorder::Recorder;
use super::world::PATIENCE;
use super::{Host, Outcome, TICK};
use crate::protocol::time::Time;
use ledger::Ledger;
use node::{Node, Plan};
use seat::{Part, Seat, Wish};

const GROUPS: [&str; 3] = ["a", "b", "c"];

struct Town {
    around: Surroundings,
    ledger: Ledger,
    plans: Vec<Plan>,
    nodes: Vec<Option<Node>>,
    /// The hosts whose processes end once they have left all their groups.
    leavers: Vec<Host>,
    rng: Rng,
}

impl Town {
    fn new(plans: Vec<Plan>, mut rng: Rng) -> Self {
        let network = Network::new(plans.len(), rng.fork());
        let around = Surroundings { now: Time(0), network, recorder: Recorder::default(), buffer: vec![0; 65_000] };
        Self {
            around,
            ledger: Ledger::default(),
            nodes: plans.iter().map(|_| None).collect(),
            plans,
            leavers: Vec::new(),
            rng,
        }
    }

    fn has_left(&self, host: Host) -> bool {
        self.nodes[host].iter().flat_map(|node| &node.seats).all(|seat| seat.has_left)
    }

    fn start_all(&mut self) {
        for host in self.leavers.clone().into_iter().filter(|&host| self.has_left(host)).collect::<Vec<_>>() {
            self.crash(host, false);
        }
        self.leavers.retain(|&host| self.nodes[host].is_some());
        for host in (0..self.plans.len()).filter(|&host| self.nodes[host].is_none()).collect::<Vec<_>>() {
            trace!(1, self.around.now, "{host} starts");
            let plan = self.plans[host].clone();
            self.nodes[host] = Some(Node::start(host, plan, &mut self.around, &mut self.ledger, self.rng.fork()));
        }
    }

    fn crash(&mut self, host: Host, silent: bool) {
        if let Some(node) = self.nodes[host].take() {
            trace!(1, self.around.now, "{host} ends");
            node.seats.iter().for_each(|seat| seat.close(&mut self.ledger));
            let port = &mut self.around.network.ports[host];
            (port.listening, port.reports_closed) = (None, !silent);
        }
    }

    fn seats(&self) -> impl Iterator<Item = &Seat> + Clone {
        self.nodes.iter().flatten().flat_map(|node| &node.seats)
    }

    fn wish(&mut self, host: Host, group: usize, wish: Wish) {
        self.nodes[host].iter_mut().for_each(|node| node.wish(self.around.now, group, wish));
    }

    fn run(&mut self, span: Duration) -> Outcome {
        let limit = self.around.now + span;
        loop {
            self.around.network.woken.clear();
            let wakes = self.nodes.iter().flatten().map(|node| (node.deadline(&self.around.network), node.host));
            let next = wakes.min().filter(|&(at, _)| at <= limit);
            self.around.now = self.around.now.max(next.map_or(limit, |(at, _)| at));
            let Some(node) = next.and_then(|(_, host)| self.nodes[host].as_mut()) else { return Ok(()) };
            node.step(&mut self.around, &mut self.ledger)?;
        }
    }

    fn until(&mut self, what: &str, done: impl Fn(&Self) -> bool) -> Outcome {
        let limit = self.around.now + PATIENCE;
        while !done(self) {
            if self.around.now > limit {
                let seats: String = self.seats().map(|seat| format!("\n  {}", seat.describe())).collect();
                return Err(format!("Hang: waited in vain until {what}.{seats}"));
            }
            self.run(TICK)?;
        }
        Ok(())
    }

    /// Whether each group is in one view of all its members, and its members and listeners have one state.
    fn agrees(&self) -> bool {
        (0..GROUPS.len()).all(|group| {
            let seats = self.seats().filter(|seat| seat.group == group && !seat.has_left);
            let members = seats.clone().filter(|seat| seat.part == Part::Member);
            let Some(first) = members.clone().next() else { return true };
            seats.clone().all(|seat| seat.is_in(members.clone().count(), first))
        })
    }

    /// Heals the network, waits until everything that was sent has had its effect, and judges the run.
    fn conclude(mut self) -> Result<Recorder, String> {
        trace!(1, self.around.now, "all heals");
        self.around.network.heal();
        self.until("the leavers have left", |town| town.leavers.iter().all(|&host| town.has_left(host)))?;
        self.start_all();
        self.nodes.iter_mut().flatten().for_each(|node| (node.plan.chatter, node.plan.mute) = (0.0, 0.0));
        let is_calm = |town: &Self| town.agrees() && town.seats().all(|seat| seat.has_left || seat.is_drained());
        loop {
            self.until("the healed groups settle", is_calm)?;
            let views = self.ledger.views;
            self.ledger.healed = true;
            for node in self.nodes.iter_mut().flatten() {
                node.call_everyone(self.around.now);
            }
            self.until("the last calls end", is_calm)?;
            self.ledger.healed = false;
            if views == self.ledger.views {
                return self.ledger.judge();
            }
            self.ledger.unanswered = None;
        }
    }
}
