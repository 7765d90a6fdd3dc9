//! The processes of the group that are outside this one's view, each proved alive by a challenge.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;

use super::backoff::Backoff;
use super::identity::Identity;
use super::restarts::Restarts;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::endpoint::Endpoint;
use crate::protocol::link::{Route, Source};
use crate::protocol::seeds::SeedScan;
use crate::protocol::settings::TICKS_TO_SUSPECT;
use vcast_wire::control::{
    Addressee, Attachment, Control, GroupParams, Health, Hello, Joining, NameHash, Profile, Running, Standing,
    ViewMember, Whereabouts,
};
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, Ranks};

const MAX_CONTACTS: usize = 4 * MAX_MEMBERS;
/// A contact that has answered within this many ticks is known to be reachable both ways.
pub const RECENT: u32 = TICKS_TO_SUSPECT / 2;
/// One search greets at most this many of the contacts that have fallen quiet, besides those that it greets anyway.
const MAX_GUIDES: usize = 16;
/// One beacon in this many also goes to a further port of each seed host.
const BEACONS_PER_FURTHER_PORT: u32 = 8;

pub struct Contact {
    pub profile: Profile,
    pub standing: Standing,
    pub params: GroupParams,
    /// The members that it knows to have ended on its host.
    pub ended: Vec<Incarnation>,
    counter: u64,
    /// Whether its multicast has arrived.
    multicasts: bool,
    /// Ticks since it was heard, and since it answered.
    pub quiet: u32,
    pub unanswered: u32,
}

/// What a greeting proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// Nothing: it may be a replay.
    None,
    /// It is newer than one that answered a challenge.
    Newer,
    /// It answers the current challenge.
    Answer,
}

#[derive(Default)]
pub struct Contacts {
    table: BTreeMap<Incarnation, Contact>,
    /// The current challenge and the one before.
    challenges: [u64; 2],
    ticks: u32,
    beacons: u32,
    /// The addresses that the user gave.
    pub seeds: SeedScan,
    pub restarts: Restarts,
    greetings: Backoff,
    /// Where processes of the group have been.
    remembered: VecDeque<Whereabouts>,
}

impl Contacts {
    /// Forgets what the life before has learnt, except where to look and which lineages run:
    /// a member that lost to one must not rejoin its own.
    pub fn restart(&mut self, endpoint: &mut Endpoint) {
        self.table.retain(|_, contact| {
            contact.unanswered = u32::MAX;
            matches!(contact.standing, Standing::Running(_))
        });
        self.challenges = [endpoint.random(), endpoint.random()];
        self.seeds.restart();
        self.restarts.absent.clear();
        self.greetings = Backoff::default();
    }

    pub fn tick(&mut self, endpoint: &mut Endpoint, paused: bool) {
        self.ticks = self.ticks.wrapping_add(1);
        if paused {
            self.table.clear();
            self.restart(endpoint);
        } else if self.ticks.is_multiple_of(RECENT) {
            self.challenges = [endpoint.random(), self.challenges[0]];
        }
        let patience = TICKS_TO_SUSPECT + 3 * self.crowding();
        self.table.retain(|_, contact| {
            contact.quiet += 1;
            contact.unanswered = contact.unanswered.saturating_add(1);
            contact.quiet < patience
        });
        self.greetings.tick(self.table.values().map(|contact| contact.profile.address));
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn forget(&mut self, id: Incarnation) {
        self.table.remove(&id);
    }

    pub fn remember(&mut self, whereabouts: Whereabouts) {
        if let Some(known) = self.remembered.iter_mut().find(|known| known.address == whereabouts.address) {
            *known = whereabouts;
        } else if !whereabouts.address.ip().is_multicast() {
            self.remembered.truncate(2 * MAX_MEMBERS - 1);
            self.remembered.push_front(whereabouts);
        }
    }

    pub fn joiners(&self) -> impl Iterator<Item = (&Contact, Joining)> {
        self.table.values().filter_map(|contact| match contact.standing {
            Standing::Joining(joining) => Some((contact, joining)),
            _ => None,
        })
    }

    pub fn running(&self) -> impl Iterator<Item = (&Contact, Running)> + Clone {
        self.table.values().filter_map(|contact| match contact.standing {
            Standing::Running(running) => Some((contact, running)),
            _ => None,
        })
    }

    /// The members of other lineages that have no quorum.
    pub fn stranded(&self) -> impl Iterator<Item = &Contact> {
        self.running().filter(|(_, running)| running.health == Health::Blocked).map(|(contact, _)| contact)
    }

    pub fn is_answer(&self, hello: &Hello) -> bool {
        hello.echo.is_some_and(|echo| self.is_challenge(echo))
    }

    /// Whether this process has lately made the challenge `echo`.
    pub fn is_challenge(&self, echo: u64) -> bool {
        self.challenges.contains(&echo)
    }

    /// Records a greeting.
    pub fn record(&mut self, hello: &Hello, source: &Source) -> Proof {
        let (id, counter) = (hello.profile.member.incarnation(), source.counter);
        let answers = self.is_answer(hello);
        if answers && self.table.len() < MAX_CONTACTS {
            let (profile, standing, params) = (hello.profile.clone(), hello.standing, hello.params);
            let contact = Contact {
                profile,
                standing,
                params,
                ended: Vec::new(),
                counter: 0,
                multicasts: false,
                quiet: 0,
                unanswered: 0,
            };
            self.table.entry(id).or_insert(contact);
        }
        let Some(contact) = self.table.get_mut(&id).filter(|contact| counter > contact.counter) else {
            return Proof::None;
        };
        (contact.standing, contact.counter, contact.quiet) = (hello.standing, counter, 0);
        contact.profile.address = hello.profile.address;
        contact.multicasts |= source.multicast;
        contact.ended.clone_from(&hello.ended);
        if !answers {
            return Proof::Newer;
        }
        contact.unanswered = 0;
        self.restarts.on_answer(hello);
        for &whereabouts in &hello.addresses {
            self.remember(whereabouts);
        }
        Proof::Answer
    }

    fn hello(&self, endpoint: &Endpoint, identity: &Identity, standing: Standing) -> Hello {
        Hello {
            group: endpoint.settings.group.clone(),
            profile: identity.profile(endpoint),
            addressee: None,
            previous: identity.previous,
            params: identity.params,
            standing,
            challenge: self.challenges[0],
            echo: None,
            asks: false,
            asks_addresses: false,
            addresses: Vec::new(),
            absent: Vec::new(),
            ended: if matches!(standing, Standing::Joining(_)) { self.restarts.ended.clone() } else { Vec::new() },
        }
    }

    /// Answers `theirs` if it is `obliged` to, or challenges its sender if that is still unproved.
    pub fn answer(
        &self,
        theirs: &Hello,
        standing: Standing,
        obliged: bool,
        members: &[ViewMember],
        endpoint: &mut Endpoint,
        identity: &Identity,
    ) {
        let unproved = !self.table.contains_key(&theirs.profile.member.incarnation());
        if !((theirs.asks && obliged) || (unproved && theirs.echo.is_none())) {
            return;
        }
        let mut hello =
            Hello { echo: Some(theirs.challenge), asks: unproved, ..self.hello(endpoint, identity, standing) };
        hello.absent = self.restarts.absent_beside(&theirs.profile);
        if let Standing::Outsider(Attachment { host: Some(host), .. }) = theirs.standing
            && members.iter().all(|member| member.profile.member.incarnation() != host)
        {
            hello.ended = vec![host];
        }
        if theirs.asks_addresses {
            let (members, contacts) = (members.iter().map(|member| &member.profile), self.table.values());
            let known = members.chain(contacts.map(|contact| &contact.profile));
            hello.addresses = known.map(Profile::whereabouts).take(MAX_MEMBERS).collect();
        }
        endpoint.link.post(Route::one(&theirs.profile.address), &Control::Hello(Box::new(hello)));
    }

    /// The ticks between two searches of a joiner, which are more in a crowd.
    pub fn search_period(&self) -> u32 {
        1 + (self.table.len() as u32 / 16).min(5) + self.crowding()
    }

    /// The ticks that a founding of more than 32 adds to the search period, so that each founder hears few greetings.
    /// The others search as seldom, so a quiet contact is kept longer too.
    fn crowding(&self) -> u32 {
        let founders = self.table.len().min(MAX_MEMBERS) as u32;
        if self.running().next().is_some() { 0 } else { founders.saturating_sub(32) / 4 }
    }

    /// Greets everyone that may be listening: by multicast, at the seeds, where they have been,
    /// and at the contacts that none of these seems to reach.
    ///
    /// Each greeting by unicast is answered. If a crowd that is late with its greetings sent those from all to all, the
    /// load would keep it late. So few contacts are singled out at once, and none for longer than it stays quiet.
    pub fn search(&mut self, standing: Standing, endpoint: &mut Endpoint, identity: &Identity) {
        let found = self.running().any(|(_, running)| running.health == Health::Quorate);
        let seeds = if found { self.seeds.usual() } else { self.seeds.search() };
        let hello = Hello { asks: true, ..self.hello(endpoint, identity, standing) };
        let overdue = RECENT / 2 + self.search_period();
        let unreached = self.table.values().filter(|contact| match contact.standing {
            Standing::Running(_) => contact.unanswered > RECENT / 2,
            _ => contact.quiet >= overdue,
        });
        let mut unreached: Vec<_> = unreached.collect();
        let turn = (self.ticks as usize).wrapping_mul(MAX_GUIDES) % unreached.len().max(1);
        unreached.rotate_left(turn);
        unreached.truncate(MAX_GUIDES);
        // Any member can tell where the others are.
        let ready = matches!(standing, Standing::Joining(Joining { ready: Some(_), .. }));
        let members = self.running().filter(|_| !ready).map(|(contact, _)| contact);
        let member = members.clone().nth(self.ticks as usize % members.count().max(1));
        let guides: BTreeMap<_, _> = (unreached.into_iter().chain(member).map(|contact| contact.profile.whereabouts()))
            .filter(|guide| !seeds.contains(&guide.address))
            .map(|guide| (guide.address, guide))
            .collect();
        let in_touch = self.table.values().filter(|contact| contact.multicasts && obey(Rule::CrowdsGreetByMulticast));
        let in_touch: BTreeSet<_> = in_touch.map(|contact| contact.profile.address).collect();
        let is_new = |address: &SocketAddr| {
            !guides.contains_key(address) && !seeds.contains(address) && !in_touch.contains(address)
        };
        self.greet(endpoint, hello.clone(), endpoint.settings.multicast.into_iter());
        let others: Vec<_> = self.remembered.iter().copied().filter(|known| is_new(&known.address)).collect();
        self.greet_by_name(endpoint, &hello, others.into_iter());
        let hello = Hello { asks_addresses: true, ..hello };
        self.greet_by_name(endpoint, &hello, guides.values().copied());
        self.greet(endpoint, hello, seeds.into_iter());
    }

    /// Announces a running lineage, so that another one finds it, and so do its `absent` members once they
    /// have restarted. Of the addresses that former members had, one is tried each time.
    pub fn beacon(
        &mut self,
        running: Running,
        members: &[ViewMember],
        absent: Ranks,
        endpoint: &mut Endpoint,
        identity: &Identity,
    ) {
        let is_in_view = |address: SocketAddr| members.iter().any(|member| member.profile.address == address);
        self.remembered.retain(|known| !is_in_view(known.address));
        self.remembered.rotate_left(self.remembered.len().min(1));
        let mut seeds = self.seeds.usual();
        self.beacons = self.beacons.wrapping_add(1);
        if self.beacons.is_multiple_of(BEACONS_PER_FURTHER_PORT) {
            seeds.extend(self.seeds.next_further());
        }
        // The other lineage may not know where to find this one, so it must answer each time.
        let hello = Hello { asks: true, ..self.hello(endpoint, identity, Standing::Running(running)) };
        let absent = absent.iter().map(|rank| &members[rank.index()].profile);
        for profile in absent.clone() {
            let name = profile.member.name();
            let host = NameHash::of_host_in(name).filter(|_| running.health == Health::Blocked);
            let addressee = Some(Addressee { name: NameHash::of(name), host });
            self.greet(endpoint, Hello { addressee, ..hello.clone() }, [profile.address].into_iter());
        }
        self.greet_by_name(endpoint, &hello, self.remembered.back().copied().into_iter());
        if running.health == Health::Blocked && obey(Rule::StrandedAreGreeted) {
            // A refounding may need to count them all, and only one of them sends beacons.
            let stranded: Vec<_> = self.stranded().map(|contact| contact.profile.whereabouts()).collect();
            self.greet_by_name(endpoint, &Hello { asks_addresses: true, ..hello.clone() }, stranded.into_iter());
        }
        let is_present =
            |address: SocketAddr| is_in_view(address) && absent.clone().all(|gone| gone.address != address);
        let seeds = seeds.into_iter().filter(|&address| !is_present(address));
        self.greet(endpoint, hello, endpoint.settings.multicast.into_iter().chain(seeds));
    }

    /// Greets addresses that the user did not give. Each counts only for the process that had it.
    fn greet_by_name(&mut self, endpoint: &mut Endpoint, hello: &Hello, to: impl Iterator<Item = Whereabouts>) {
        for Whereabouts { address, name } in to {
            let addressee = Some(Addressee { name, host: None });
            self.greet(endpoint, Hello { addressee, ..hello.clone() }, [address].into_iter());
        }
    }

    /// Greets members of this one's view, by name and by multicast, and asks for an answer.
    pub fn greet_members(
        &mut self,
        running: Running,
        members: Vec<Whereabouts>,
        endpoint: &mut Endpoint,
        identity: &Identity,
    ) {
        let hello = Hello { asks: true, ..self.hello(endpoint, identity, Standing::Running(running)) };
        self.greet_by_name(endpoint, &hello, members.into_iter());
        self.greet(endpoint, hello, endpoint.settings.multicast.into_iter());
    }

    pub fn greet_one(&mut self, standing: Standing, to: SocketAddr, endpoint: &mut Endpoint, identity: &Identity) {
        self.greet(endpoint, Hello { asks: true, ..self.hello(endpoint, identity, standing) }, [to].into_iter());
    }

    fn greet(&mut self, endpoint: &mut Endpoint, hello: Hello, to: impl Iterator<Item = SocketAddr>) {
        let to: Vec<_> =
            to.filter(|&address| address != endpoint.settings.address && self.greetings.admit(address)).collect();
        let hello = Control::Hello(Box::new(hello));
        for to in to.chunks(MAX_MEMBERS) {
            endpoint.link.post(Route { to, local: true }, &hello);
        }
    }
}
