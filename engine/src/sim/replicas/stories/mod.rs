//! Scripted faults for replicas and their clients.

mod clients;
mod kit;
mod rules;
mod service;

use std::time::Duration;

use fastrand::Rng;
use vcast_journal::record::encode;

use super::ledger::{Append, Ledger, append};
use super::plan::Plan;
use super::{Client, Cluster, Failure};
use crate::protocol::app::RequestKind;
use crate::protocol::replica::{Context, Halt, Input, Machine};
use crate::protocol::report::{Fate, NoReply};
use crate::sim::{Host, Outcome, TICK};

const SESSION_TIMEOUT: Duration = Duration::from_secs(1);

/// Three replicas that save only when they are told to.
fn plan() -> Plan {
    Plan { ring_size: 4096, session_timeout: SESSION_TIMEOUT, snapshot_every: u64::MAX, ..Plan::new(3) }
}

/// A cluster with a client whose first command is done, and its leader.
fn ledger(plan: Plan) -> Result<(Cluster<Ledger>, Client, Host), Failure> {
    let mut cluster = Cluster::with_plan(plan, Rng::with_seed(1), Ledger::default);
    let client = cluster.client();
    cluster.call(client, &append(1))?;
    cluster.settle()?;
    let leader = cluster.leader()?;
    Ok((cluster, client, leader))
}

impl<M: Machine> Cluster<M> {
    /// Has every replica save, and then start again from that snapshot.
    fn restart_from_snapshots(&mut self) -> Result<(), Failure> {
        for replica in self.replicas() {
            self.snapshot(replica)?;
        }
        for replica in self.replicas() {
            self.kill(replica);
        }
        self.start_all();
        self.settle()
    }

    /// Lets nothing reach `client`, which is still heard.
    fn deafen(&mut self, client: Client) {
        let replicas = self.replicas();
        self.world.network().cuts.extend(replicas.map(|replica| (replica, client.0)));
    }
}
