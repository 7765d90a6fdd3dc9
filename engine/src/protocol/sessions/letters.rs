//! The control messages that a replica has yet to send to clients, and where it has lately heard clients.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use vcast_wire::ids::Incarnation;
use vcast_wire::session::SessionMessage;

use super::connection::send_message;
use crate::protocol::link::{Link, Outlet};
use crate::protocol::time::Time;

/// The most messages that wait, and the most clients whose addresses are kept. Clients repeat their greetings.
const LIMIT: usize = 1 << 15;
/// The most messages that leave in one cycle, so that a new leader's invitations do not hold up its journal.
const PER_CYCLE: usize = 64;

/// How a datagram reaches a client.
#[derive(Clone, Copy)]
pub struct Whereabouts {
    pub address: SocketAddr,
    /// What the datagram names in place of the group's hash.
    pub hash: u32,
}

#[derive(Default)]
pub struct Letters {
    queue: VecDeque<(Whereabouts, SessionMessage)>,
}

impl Letters {
    /// A full queue drops the message, as the network might.
    pub fn post(&mut self, to: Whereabouts, message: SessionMessage) {
        if self.queue.len() < LIMIT {
            self.queue.push_back((to, message));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// It leaves the link with a client's hash.
    pub fn transmit(&mut self, link: &mut Link, out: &mut dyn Outlet) {
        for _ in 0..PER_CYCLE {
            let Some((to, message)) = self.queue.front() else { return };
            link.set_hash(to.hash);
            if !send_message(link, out, &[to.address], message) {
                return;
            }
            self.queue.pop_front();
        }
    }
}

/// What a client's latest greeting said.
#[derive(Clone, Copy)]
pub struct Sighting {
    /// The counter of the greeting's datagram.
    pub counter: u64,
    /// Absent if the client is closing its session.
    pub whereabouts: Option<Whereabouts>,
    pub expiry: Time,
}

/// The clients that have lately greeted this replica. If it comes to lead, it invites them at once.
#[derive(Default)]
pub struct Directory {
    clients: BTreeMap<Incarnation, Sighting>,
}

impl Directory {
    /// Keeps `sighting` until its expiry, unless it is no later than the last, as a replayed one is.
    pub fn note(&mut self, client: Incarnation, sighting: Sighting) {
        let is_wanted = match self.clients.get(&client) {
            Some(last) => sighting.counter > last.counter,
            None => self.clients.len() < LIMIT,
        };
        if is_wanted {
            self.clients.insert(client, sighting);
        }
    }

    pub fn expire(&mut self, now: Time) {
        self.clients.retain(|_, sighting| sighting.expiry > now);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Incarnation, Whereabouts)> {
        self.clients.iter().filter_map(|(&client, sighting)| Some((client, sighting.whereabouts?)))
    }
}
