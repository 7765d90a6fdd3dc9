//! The other members and listeners that this process knows to be alive.

use std::net::SocketAddr;

use vcast_journal::summary::{Founding, Identity, Voter};
use vcast_wire::control::{Control, Member};
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, ViewId};
use vcast_wire::journal::{Greeting, JournalMessage};

use super::timing::BEATS_TO_FAIL;
use crate::protocol::channel::Unicast;
use crate::protocol::link::{Link, Route};
use crate::protocol::path::Path;
use crate::protocol::settings::Settings;

/// The most members, and the most listeners beside them.
const MAX_OF_A_KIND: usize = MAX_MEMBERS;

pub struct Peer {
    /// Its latest greeting.
    pub greeting: Greeting,
    /// The counter of that greeting's datagram.
    counter: u64,
    pub connection: Unicast,
    /// Beats since it was heard.
    pub quiet: u32,
    /// Whether its port has been reported closed since then.
    pub closed: bool,
    /// Whether another peer had its name or identity first. It then counts for nothing, until that one is gone.
    pub is_shadowed: bool,
}

impl Peer {
    pub fn member(&self) -> &Member {
        &self.greeting.profile.member
    }

    #[inline]
    pub fn id(&self) -> Incarnation {
        self.member().incarnation()
    }

    pub fn address(&self) -> SocketAddr {
        self.connection.path.address
    }

    pub fn is_gone(&self) -> bool {
        self.closed || self.quiet >= BEATS_TO_FAIL
    }

    /// The peer as a voter, unless it is a listener.
    pub fn as_voter(&self) -> Option<Voter> {
        as_voter(&self.greeting)
    }

    /// Sends `message` in a datagram with `label`.
    pub fn tell(&self, link: &mut Link, label: ViewId, message: JournalMessage) {
        link.post_in(label, Route::one(&self.connection.path.address), &Control::Journal(message));
    }
}

/// The sender of `greeting` as a voter, unless it is a listener.
pub fn as_voter(greeting: &Greeting) -> Option<Voter> {
    let (name, address) = (greeting.profile.member.name().into(), greeting.profile.address);
    Some(Voter { identity: greeting.identity?, name, address, version: greeting.version })
}

/// Whether two members cannot both be in the group.
pub fn clash(one: &Greeting, other: &Greeting) -> bool {
    one.identity
        .zip(other.identity)
        .is_some_and(|(first, second)| first == second || one.profile.member.name() == other.profile.member.name())
}

#[derive(Default)]
pub struct Peers {
    /// In the order in which they were met.
    list: Vec<Peer>,
    /// Whether a peer has come, gone or changed since this was last cleared.
    pub changed: bool,
}

impl Peers {
    #[inline]
    pub fn get(&self, id: Incarnation) -> Option<&Peer> {
        self.list.iter().find(|peer| peer.id() == id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: Incarnation) -> Option<&mut Peer> {
        self.list.iter_mut().find(|peer| peer.id() == id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Peer> + Clone {
        self.list.iter()
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.list.iter_mut()
    }

    /// The members that are not gone, of any founding.
    pub fn members(&self) -> impl Iterator<Item = &Peer> + Clone {
        self.list.iter().filter(|peer| peer.greeting.identity.is_some() && !peer.is_shadowed && !peer.is_gone())
    }

    /// The process that holds the journal with `identity`, or last held it.
    pub fn holder(&self, identity: Identity) -> Option<&Peer> {
        self.list.iter().find(|peer| peer.greeting.identity == Some(identity) && !peer.is_shadowed)
    }

    /// The processes of those `voters` that are known.
    pub fn of_voters<'a>(&'a self, voters: &'a Founding) -> impl Iterator<Item = &'a Peer> + Clone {
        voters.voters.iter().filter_map(|voter| self.holder(voter.identity))
    }

    /// Records a greeting from a datagram with `counter`. Only one that `is_proved` to be no recording makes a peer.
    pub fn record(&mut self, greeting: &Greeting, counter: u64, is_proved: bool, settings: &Settings) {
        let profile = &greeting.profile;
        if let Some(peer) = self.get_mut(profile.member.incarnation()) {
            if counter > peer.counter {
                (peer.greeting, peer.counter) = (greeting.clone(), counter);
                peer.connection.path.address = profile.address;
                self.changed = true;
            }
            return;
        }
        let alike = self.list.iter().filter(|peer| peer.greeting.identity.is_some() == greeting.identity.is_some());
        if !is_proved || alike.count() >= MAX_OF_A_KIND {
            return;
        }
        for earlier in &mut self.list {
            earlier.closed |= earlier.address() == profile.address;
            // If the earlier process has ended, its host will say so.
            earlier.connection.ping |= clash(&earlier.greeting, greeting);
        }
        let (greeting, connection) =
            (greeting.clone(), Unicast::new(Path::new(profile, settings), profile.buffer, settings));
        self.list.push(Peer { greeting, counter, connection, quiet: 0, closed: false, is_shadowed: false });
        self.settle();
    }

    pub fn on_port_closed(&mut self, address: SocketAddr) {
        for peer in self.list.iter_mut().filter(|peer| peer.address() == address) {
            peer.closed = true;
        }
        self.settle();
    }

    /// Forgets the peers that are gone, unless they are `needed`.
    pub fn beat(&mut self, needed: impl Fn(&Peer) -> bool) {
        let mut any_gone = false;
        self.list.retain_mut(|peer| {
            peer.quiet = peer.quiet.saturating_add(1);
            any_gone |= peer.quiet == BEATS_TO_FAIL;
            peer.quiet < BEATS_TO_FAIL || needed(peer)
        });
        if any_gone || self.list.iter().any(|peer| peer.is_shadowed) {
            self.settle();
        }
    }

    /// Forgets each peer that is gone and has a successor, and finds those that are shadowed.
    fn settle(&mut self) {
        let mut at = 0;
        while let Some(peer) = self.list.get(at) {
            let is_rival = |other: &Peer| clash(&peer.greeting, &other.greeting);
            if peer.is_gone() && self.list[at + 1..].iter().any(is_rival) {
                self.list.remove(at);
            } else {
                self.list[at].is_shadowed = self.list[..at].iter().any(is_rival);
                at += 1;
            }
        }
        self.changed = true;
    }
}
