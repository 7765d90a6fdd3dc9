//! What the members of a group have lately told an inquirer, and which of them to believe.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use vcast_wire::ids::{Incarnation, MAX_MEMBERS, ViewId, ViewNumber};
use vcast_wire::inquiry::{Account, Listed, Listing, Obstacle};

use crate::protocol::link::Source;
use crate::protocol::report::{MemberInfo, Membership};
use crate::protocol::time::Time;

/// A member that has not answered for this long counts as silent.
const PATIENCE: Duration = Duration::from_millis(600);
/// Both sides of a split group may answer, each with a view of its own.
const MAX_RESPONDENTS: usize = 4 * MAX_MEMBERS;

/// How far an answer is to be believed. The greater wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Authority {
    has_quorum: bool,
    number: ViewNumber,
}

struct Respondent {
    address: SocketAddr,
    version: String,
    is_syncing: bool,
    authority: Authority,
    heard: Time,
}

/// The best listing so far.
pub struct Known {
    pub view: ViewId,
    pub listing: Listing,
    /// What its sender had against the eviction.
    pub obstacle: Option<Obstacle>,
    sender: Incarnation,
    authority: Authority,
    /// When this view was first listed, and when last.
    since: Time,
    heard: Time,
}

impl Known {
    pub fn has_quorum(&self) -> bool {
        self.authority.has_quorum
    }
}

#[derive(Default)]
pub struct Survey {
    respondents: BTreeMap<Incarnation, Respondent>,
    pub known: Option<Known>,
}

impl Survey {
    /// Takes in an answer. Returns whether it gives reason to ask again at once.
    pub fn record(&mut self, now: Time, source: &Source, account: Account) -> bool {
        let authority = Authority { has_quorum: account.has_quorum, number: account.view.number };
        let is_best_yet = Some(authority) > self.best_authority();
        if self.respondents.len() < MAX_RESPONDENTS || self.answers(source.sender) {
            let (version, is_syncing) = (account.version, account.is_syncing);
            let respondent = Respondent { address: source.address, version, is_syncing, authority, heard: now };
            self.respondents.insert(source.sender, respondent);
        }
        let is_outranked = |known: &Known| {
            let is_rival = authority == known.authority && account.view != known.view;
            (authority < known.authority || is_rival) && now - known.heard < PATIENCE
        };
        let Some(listing) = account.listing.filter(|_| !self.known.as_ref().is_some_and(is_outranked)) else {
            return is_best_yet;
        };
        let since = self.known.as_ref().filter(|known| known.view == account.view).map(|known| known.since);
        let (view, obstacle, sender) = (account.view, account.obstacle, source.sender);
        self.known =
            Some(Known { view, listing, obstacle, sender, authority, since: since.unwrap_or(now), heard: now });
        since.is_none()
    }

    /// Forgets the members that have stopped answering.
    pub fn expire(&mut self, now: Time) {
        self.respondents.retain(|_, respondent| now - respondent.heard < PATIENCE);
    }

    fn best_authority(&self) -> Option<Authority> {
        self.respondents.values().map(|respondent| respondent.authority).max()
    }

    pub fn answers(&self, member: Incarnation) -> bool {
        self.respondents.contains_key(&member)
    }

    /// The member to ask for the listing in `round`. Only a journal's leader knows how far the others lag, so it is
    /// asked if it answers. Otherwise those that know best take turns.
    pub fn guide(&self, round: u32) -> Option<SocketAddr> {
        let best = self.best_authority()?;
        let leader = self.known.as_ref().and_then(|known| self.respondents.get(&known.listing.leader?));
        if let Some(leader) = leader.filter(|leader| leader.authority == best) {
            return Some(leader.address);
        }
        let guides: Vec<_> = self.respondents.values().filter(|respondent| respondent.authority == best).collect();
        Some(guides[round as usize % guides.len()].address)
    }

    /// Where members are known to be.
    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        let listed = self.known.iter().flat_map(|known| &known.listing.members);
        listed.map(|listed| listed.address).chain(self.respondents.values().map(|respondent| respondent.address))
    }

    /// Whether no member knows better than the listing, and each listed one has answered or has had time to.
    pub fn is_complete(&self, now: Time) -> bool {
        self.known.as_ref().is_some_and(|known| {
            let all_answer = known.listing.members.iter().all(|listed| self.answers(listed.member.incarnation()));
            let is_from_leader = known.listing.leader.is_none_or(|leader| leader == known.sender);
            Some(known.authority) >= self.best_authority()
                && ((all_answer && is_from_leader) || now - known.since >= PATIENCE)
        })
    }

    pub fn membership(&self) -> Option<Membership> {
        let known = self.known.as_ref()?;
        let describe = |listed: &Listed| {
            let id = listed.member.incarnation();
            let is_syncing = self.respondents.get(&id).is_some_and(|respondent| respondent.is_syncing);
            MemberInfo {
                member: listed.member.clone(),
                address: listed.address,
                version: self.respondents.get(&id).map(|respondent| respondent.version.clone()),
                reachable: listed.reachable,
                has_state: listed.has_state && !is_syncing,
                syncing: listed.syncing || is_syncing,
                holds_token: known.listing.token_holder == Some(id),
                unread_bytes: listed.unread_bytes,
                stuck_for: Duration::from_millis(listed.stuck_ms.into()),
                holds_back: listed.holds_back,
                leader: known.listing.leader == Some(id),
                voter: listed.voter,
                lag: listed.lag,
            }
        };
        Some(Membership {
            absent_voters: known.listing.absent_voters.iter().map(ToString::to_string).collect(),
            lineage: known.view.lineage,
            number: known.view.number.0,
            has_quorum: known.has_quorum(),
            floor: known.listing.floor.into(),
            members: known.listing.members.iter().map(describe).collect(),
        })
    }
}
