//! Finds the other processes of a journaled group, and judges whether this one can be among them.

use std::collections::VecDeque;
use std::net::SocketAddr;

use vcast_wire::control::Control;
use vcast_wire::ids::MAX_MEMBERS;
use vcast_wire::journal::{Greeting, JournalMessage, JournalParams};

use super::parts::Parts;
use super::peers::clash;
use super::timing::{BEATS_TO_FAIL, BEATS_TO_REPORT};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::link::{Route, Source};
use crate::protocol::membership::backoff::Backoff;
use crate::protocol::report::{Difference, Refusal, Warning};
use crate::protocol::seeds::SeedScan;

/// A process that has just lost or started to look for its leader greets the others once in this many beats.
const BEATS_TO_SEARCH: u32 = 2;

#[derive(Default)]
pub struct Discovery {
    pub seeds: SeedScan,
    backoff: Backoff,
    /// Where others have said that processes are, the latest first.
    learnt: VecDeque<SocketAddr>,
    /// The addresses that have sent something for this founding, though no peer of it is known there.
    unknown: Vec<SocketAddr>,
    /// Beats for which the seeds have been complete.
    pub listened: u32,
    /// For how many more beats it repeats that its address has changed.
    pub moving: u32,
    /// The latest warnings about other processes, which are not repeated.
    warned: VecDeque<Warning>,
}

impl Discovery {
    pub fn learn(&mut self, address: SocketAddr) {
        if !self.learnt.contains(&address) && !address.ip().is_multicast() {
            self.learnt.truncate(MAX_MEMBERS - 1);
            self.learnt.push_front(address);
        }
    }

    pub fn on_unknown(&mut self, address: SocketAddr) {
        if self.unknown.len() < MAX_MEMBERS && !self.unknown.contains(&address) {
            self.unknown.push(address);
        }
    }

    /// This process has had no leader for `leaderless` beats.
    pub fn beat(&mut self, parts: &mut Parts, leaderless: u32, leads: bool) {
        self.listened = self.listened.saturating_add(self.seeds.is_complete().into());
        self.moving = self.moving.saturating_sub(1);
        let mut to = std::mem::take(&mut self.unknown);
        let period = if leaderless < BEATS_TO_FAIL && !parts.is_led { BEATS_TO_SEARCH } else { BEATS_TO_REPORT };
        if parts.beats.is_multiple_of(period) {
            self.backoff.tick(parts.peers.all().filter(|peer| peer.quiet <= period).map(|peer| peer.address()));
            let roster = &parts.journal.summary.roster;
            let listed = roster.rank_of(parts.endpoint.id.0).map(|rank| roster.members[rank].address);
            let has_moved = self.moving > 0 || listed.is_some_and(|address| address != parts.endpoint.settings.address);
            let sought = if parts.is_led && !has_moved { self.missing(parts, leads) } else { self.everyone(parts) };
            to.extend(sought.into_iter().filter(|&address| self.backoff.admit(address)));
        }
        greet(parts, to);
    }

    /// Greets all that may be there now, because this process has news.
    pub fn announce(&mut self, parts: &mut Parts) {
        let to = self.everyone(parts);
        greet(parts, to);
    }

    fn everyone(&mut self, parts: &Parts) -> Vec<SocketAddr> {
        let known = parts.addresses().into_iter().chain(self.learnt.iter().copied());
        let mut all: Vec<_> = known.chain(self.seeds.search()).chain(parts.endpoint.settings.multicast).collect();
        all.sort();
        all.dedup();
        all
    }

    /// The members that this one would need to know after an election. A leader also looks for voters that are away.
    fn missing(&mut self, parts: &Parts, leads: bool) -> Vec<SocketAddr> {
        let (roster, me) = (&parts.journal.summary.roster, parts.journal.identity);
        let is_voter = |identity| roster.founding.has_voter(identity);
        let needed =
            roster.members.iter().filter(|member| member.identity != me && (is_voter(me) || is_voter(member.identity)));
        let unknown = needed.filter(|member| parts.peers.all().all(|peer| peer.id().0 != member.incarnation));
        let mut addresses: Vec<_> = unknown.map(|member| member.address).collect();
        if leads && parts.beats.is_multiple_of(BEATS_TO_FAIL) {
            let is_present = |identity| roster.members.iter().any(|member| member.identity == identity);
            let away = roster.founding.voters.iter().filter(|voter| !is_present(voter.identity));
            addresses.extend(away.map(|voter| voter.address));
        }
        addresses
    }

    /// Takes in and answers a greeting. This process has had no leader for `leaderless` beats.
    pub fn on_greeting(
        &mut self,
        parts: &mut Parts,
        source: &Source,
        theirs: &Greeting,
        leaderless: u32,
    ) -> Result<(), Refusal> {
        if theirs.group != parts.endpoint.settings.group || theirs.profile.member.incarnation() != source.sender {
            return Ok(());
        }
        let (ours, is_proved) = (parts.greeting(), theirs.echo == Some(parts.endpoint.id.0));
        let is_known = parts.peers.get(source.sender).is_some();
        if theirs.asks || (!is_known && !is_proved) {
            let addresses = if theirs.is_led { Vec::new() } else { parts.addresses() };
            let answer =
                Greeting { echo: Some(source.sender.0), asks: !is_known && !is_proved, addresses, ..ours.clone() };
            post(parts, &[theirs.profile.address], answer);
        }
        if (is_known || is_proved) && self.admits(parts, &ours, theirs, leaderless)? {
            parts.peers.record(theirs, source.counter, is_proved, &parts.endpoint.settings);
            for &address in &theirs.addresses {
                self.learn(address);
            }
        }
        Ok(())
    }

    /// Whether the sender of `theirs` can be a peer. Where only one of the two can stay, the other is refused.
    fn admits(
        &mut self,
        parts: &mut Parts,
        ours: &Greeting,
        theirs: &Greeting,
        leaderless: u32,
    ) -> Result<bool, Refusal> {
        let (member, by) = (&theirs.profile.member, theirs.profile.address);
        if clash(ours, theirs) && obey(Rule::OneProcessPerIdentity) {
            let is_later = (ours.started, parts.endpoint.id) > (theirs.started, member.incarnation());
            return match (is_later, ours.identity == theirs.identity) {
                (false, _) => Ok(false),
                (true, true) => Err(Refusal::SameJournal { by }),
                (true, false) => Err(Refusal::NameTaken { name: member.name().into(), by }),
            };
        }
        let gives_way = theirs.is_led && theirs.identity.is_some() && !ours.is_led;
        let is_stranger = ours.established
            && theirs.established
            && ours.founding != theirs.founding
            && obey(Rule::FoundingsNeverMerge);
        let warning = match difference(ours, theirs) {
            Some(difference) if gives_way => return Err(Refusal::Differs(difference)),
            Some(difference) => Warning::Differs(member.clone(), difference),
            None if is_stranger && gives_way && leaderless >= BEATS_TO_FAIL => {
                return Err(Refusal::OtherJournal { at: by });
            }
            None if is_stranger => Warning::OtherJournal(member.clone()),
            None => return Ok(true),
        };
        if !self.warned.contains(&warning) {
            self.warned.truncate(MAX_MEMBERS);
            self.warned.push_front(warning.clone());
            parts.app.notices.warn(warning);
        }
        Ok(false)
    }
}

fn greet(parts: &mut Parts, mut to: Vec<SocketAddr>) {
    to.retain(|&address| address != parts.endpoint.settings.address);
    for to in to.chunks(MAX_MEMBERS) {
        post(parts, to, Greeting { asks: true, ..parts.greeting() });
    }
}

fn post(parts: &mut Parts, to: &[SocketAddr], greeting: Greeting) {
    let message = Control::Journal(JournalMessage::Greeting(Box::new(greeting)));
    parts.endpoint.link.post_in(parts.label(), Route { to, local: true }, &message);
}

/// The first setting on which two processes differ. A listener need only have the same `ring_size`.
fn difference(ours: &Greeting, theirs: &Greeting) -> Option<Difference> {
    let list = |params: JournalParams| {
        [
            ("ring_size", params.ring_size.to_string()),
            ("the journal", if params.durable { "on disk" } else { "in memory" }.into()),
            ("the kind of member", if params.replicas { "a replica of a machine" } else { "a plain member" }.into()),
        ]
    };
    let are_members = ours.identity.is_some() && theirs.identity.is_some();
    Difference::first(list(ours.params), list(theirs.params))
        .filter(|found| are_members || found.setting == "ring_size")
}
