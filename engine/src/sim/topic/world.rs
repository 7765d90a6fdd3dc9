//! What an experiment can do to the nodes of a topic, and ask about them.

use std::net::SocketAddr;
use std::time::Duration;

use zerocopy::FromBytes;

use super::judge::{self, Account, Judge};
use super::workload::{Setup, Topics};
use crate::sim::network::{self, Datagram, GROUP};
use crate::sim::{Host, rng_for};
use crate::{Keyring, Order, Start};
use vcast_wire::gossip::FRESH;
use vcast_wire::header::Header;

pub type World = crate::sim::world::World<Topics>;

pub fn address(node: Host) -> SocketAddr {
    network::address(node, 1)
}

fn name(node: Host) -> String {
    format!("n{node}")
}

/// Whether it is part of a first dissemination.
pub fn is_fresh(datagram: &Datagram) -> bool {
    Header::ref_from_prefix(&datagram.bytes).is_ok_and(|(header, _)| header.view.get() & FRESH != 0)
}

impl World {
    /// A local network with no node yet, which loses each datagram to each receiver with chance `loss`.
    /// Its ports meter the overhead, which is all but first disseminations.
    pub fn with_loss(seed: u64, loss: f64) -> Self {
        let mut world = Self::new(Topics::default(), Vec::new(), rng_for(seed));
        world.set_latency(Duration::from_micros(100), 0.5);
        world.network().noise.loss = loss;
        world.network().meter = |datagram| !is_fresh(datagram);
        world
    }

    /// A burst takes longer by up to the share `jitter` of the latency.
    pub fn set_latency(&mut self, latency: Duration, jitter: f64) {
        let noise = &mut self.network().noise;
        (noise.latency, noise.burst_jitter) = (latency, latency.mul_f64(jitter));
    }

    /// The setup of the nodes that are added from now on.
    pub fn template(&mut self) -> &mut Setup {
        &mut self.workload.template
    }

    /// Gives a key to the nodes that are added from now on.
    pub fn sealed(mut self) -> Self {
        self.template().keys = Keyring::from_bytes(&[[7; 32]]).ok();
        self
    }

    /// Says whether the nodes that are added from now on use multicast. Without it, their seeds are the first two.
    pub fn use_multicast(&mut self, multicast: bool) {
        let template = self.template();
        template.settings.multicast = multicast.then_some(GROUP);
        template.seeds = if multicast { Vec::new() } else { vec![address(0), address(1)] };
    }

    /// Adds a node, which only publishes if it has no `start`.
    pub fn add(&mut self, start: Option<Start>) -> Result<Host, String> {
        let (node, mut setup) = (self.setups.len(), self.template().clone());
        (setup.settings.name, setup.settings.address, setup.topic.start) = (name(node), address(node), start);
        self.add_host(setup);
        self.workload.judges.push(Judge::default());
        self.workload.sent.push(0);
        self.try_start(node)?;
        self.run(Duration::ZERO)?;
        Ok(node)
    }

    pub fn add_subscribers(&mut self, count: usize) -> Result<Vec<Host>, String> {
        (0..count).map(|_| self.add(Some(Start::Live))).collect()
    }

    pub fn account(&self, subscriber: Host, publisher: Host) -> Account {
        self.workload.judges[subscriber].account(&name(publisher))
    }

    /// How many messages `node` has published.
    pub fn sent(&self, node: Host) -> u64 {
        self.workload.sent[node]
    }

    /// Sends a message of `len` bytes, at least 8. Returns false if the node has no room.
    pub fn publish(&mut self, node: Host, len: usize) -> Result<bool, String> {
        let (number, mut sequence) = (self.sent(node) + 1, None);
        self.with(node, |process| {
            let outbox = &mut process.application.outbox;
            if let Ok(mut draft) = outbox.claim(Order::Fifo, len).and_then(|slot| outbox.draft(slot)) {
                judge::write(&name(node), number, &mut draft.body);
                sequence = Some(draft.commit().sequence);
            }
            process.engine.ring();
        });
        if let Some(sequence) = sequence {
            self.workload.sent[node] = sequence;
        }
        self.run(Duration::ZERO)?;
        Ok(sequence.is_some())
    }

    /// Puts `nodes` on a `side` of the network. Only nodes on the same side reach each other.
    pub fn move_to_side(&mut self, nodes: &[Host], side: u8) {
        for &node in nodes {
            self.network().ports[node].side = side;
        }
    }
}
