mod bursts;
mod faults;
mod idle;
mod optimisations;
mod paths;
mod proofs;
mod recordings;
mod stories;

use std::time::Duration;

use super::judge::Account;
use super::world::World;
use crate::protocol::counters::Tally;
use crate::protocol::topic::Gossiper;
use crate::sim::engine::Engine;
use crate::sim::network::Datagram;
use crate::sim::{Host, Outcome};

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

impl World {
    /// A world in which a publisher, which is the last node, and some subscribers have met.
    fn gathered(seed: u64, loss: f64, subscribers: usize) -> Result<(Self, Vec<usize>, usize), String> {
        Self::with_loss(seed, loss).gather(subscribers)
    }

    fn gather(mut self, subscribers: usize) -> Result<(Self, Vec<usize>, usize), String> {
        let (audience, publisher) = (self.add_subscribers(subscribers)?, self.add(None)?);
        self.run(ms(1500))?;
        Ok((self, audience, publisher))
    }

    fn engine(&mut self, node: Host) -> &mut Engine {
        &mut self.processes[node].as_mut().expect("the node is running").engine
    }

    fn gossiper(&self, node: Host) -> &Gossiper {
        let process = self.processes[node].as_ref().expect("the node is running");
        process.engine.roster.peek_as(process.application.outbox.shared()).expect("the node has not left")
    }

    fn tally(&self, node: Host) -> &Tally {
        &self.application(node).outbox.shared().tally
    }

    fn warnings(&self, node: Host) -> &[crate::Warning] {
        &self.workload.judges[node].warnings
    }

    /// Tells the nodes that are added from now on whether they share a host's clock.
    fn share_clock(&mut self, shared: bool) {
        self.template().topic.host_clock = shared.then_some(Duration::from_secs(1000));
    }

    fn set_reading(&mut self, node: Host, reads: bool) {
        self.with(node, |process| process.application.reads = reads);
    }

    fn leave(&mut self, node: Host) {
        self.with(node, |process| process.engine.leave(process.application.outbox.shared()));
    }

    fn has_left(&mut self, node: Host) -> bool {
        self.engine(node).roster.is_done()
    }

    /// Sends a datagram that no node's engine made.
    fn forge(&mut self, datagram: Datagram) {
        let now = self.now();
        self.network().send(now, [datagram], false);
    }

    /// Publishes a message each millisecond.
    fn stream(&mut self, publisher: usize, count: u64, len: usize) -> Outcome {
        (0..count).try_for_each(|_| {
            assert!(self.publish(publisher, len)?);
            self.run(ms(1))
        })
    }

    #[track_caller]
    fn assert_all_delivered(&self, audience: &[usize], publisher: usize) {
        let sent = self.sent(publisher);
        for &node in audience {
            let all = Account { first: 1, last: sent, delivered: sent, missed: 0 };
            assert_eq!(self.account(node, publisher), all, "at node {node}");
        }
    }
}
