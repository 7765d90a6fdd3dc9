//! What a member of a journaled group shows to an operator, and answers to an inquirer.

use std::net::SocketAddr;

use vcast_journal::summary::{Identity, RosterMember, Voter};
use vcast_wire::control::{Control, new_member};
use vcast_wire::ids::{Incarnation, LineageId, Position, ViewId, ViewNumber};
use vcast_wire::inquiry::{Account, Eviction, Inquiry, Listed, Listing, Obstacle};

use super::leader::Change;
use super::timing::BEATS_TO_REPORT;
use super::{Duty, JournalMember};
use crate::protocol::link::{Route, Source};
use crate::protocol::status::{CopyStatus, GroupStatus, JournalStatus, State, ViewStatus};
use crate::protocol::time::Time;

impl JournalMember {
    pub(super) fn describe(&self, now: Time, status: &mut GroupStatus) {
        let (parts, group) = (&self.parts, &mut status.group);
        group.state = if self.leave.is_some() {
            State::Leaving
        } else if self.is_blocked() {
            State::Blocked
        } else if parts.options.is_listener() {
            State::Listener
        } else if !parts.own.is_admitted {
            State::Joining
        } else if self.is_syncing() {
            State::Syncing
        } else {
            State::Running
        };
        group.obstacle = self.obstacle().map(|warning| ("founders".into(), warning.to_string()));
        (group.refusing, group.contacts) = (parts.endpoint.link.refusing(now), parts.peers.all().count());
        let roster = &self.delivery.summary().roster;
        let names = |joined_only: bool| {
            let members = roster.members.iter().filter(|member| member.joined || !joined_only);
            members.map(|member| member.name.to_string()).collect()
        };
        status.views.extend((roster.number > 0).then(|| ViewStatus {
            lineage: LineageId(roster.founding.id).to_string(),
            number: roster.number,
            members: names(false),
            joined: names(true),
            left: roster.left.iter().map(|(_, name)| name.to_string()).collect(),
        }));
        status.journal = Some(self.journal_status());
        if let Some(extension) = &self.extension {
            extension.show(now, status);
        }
    }

    /// Whether this member cannot yet stand in for another, since it has never caught up or still waits for its vote.
    pub(super) fn is_syncing(&self) -> bool {
        if self.has_caught_up {
            return false;
        }
        let (journal, roster) = (&self.parts.journal, &self.delivery.summary().roster);
        let committed = match &self.duty {
            Duty::Following(follower) if follower.is_matched() => follower.leader_committed(),
            Duty::Leading(_) => journal.committed,
            _ => return true,
        };
        let near = committed.back(journal.sizes.near).max(Position(1));
        let Some(rank) = roster.rank_of(self.parts.endpoint.id.0) else { return true };
        let (voters, name) = (&roster.founding.voters, &roster.members[rank].name);
        let has_place = voters.len() < roster.size.into() || voters.iter().any(|voter| voter.name == *name);
        let is_willing = !self.parts.options.standby && !roster.removed.contains(&journal.identity);
        let awaits_vote = has_place && is_willing && !roster.founding.has_voter(journal.identity);
        journal.synced < near || !self.delivery.has_reached(near) || awaits_vote
    }

    fn journal_status(&self) -> JournalStatus {
        let (journal, store) = (&self.parts.journal, self.store.status());
        let (members, voters) = (&journal.summary.roster.members, journal.voters());
        let copy = |identity: Identity, name: &str| {
            let member = members.iter().find(|member| member.identity == identity);
            let (voter, lag) = (voters.has_voter(identity), member.and_then(|member| self.lag_of(member)));
            CopyStatus { name: name.into(), voter, present: member.is_some(), lag }
        };
        let others = members.iter().filter(|member| !voters.has_voter(member.identity));
        let copies = voters.voters.iter().map(|voter| copy(voter.identity, &voter.name));
        JournalStatus {
            durable: self.parts.params.durable,
            epoch: journal.epoch(),
            leader: self.leader().map(|leader| leader.name.to_string()),
            copies: copies.chain(others.map(|member| copy(member.identity, &member.name))).collect(),
            first_index: store.first_index,
            last_index: journal.summary.last_index,
            handed_index: self.delivery.summary().last_index,
            snapshot_index: store.snapshot_index,
            stored_bytes: store.bytes,
            unsynced_bytes: journal.summary.position - journal.synced,
            damaged_bytes: journal.damage.as_ref().map_or(0, |damage| damage.end - damage.start),
            syncs: store.syncs.count,
            sync_total_us: store.syncs.total.as_micros() as u64,
            sync_latest_us: store.syncs.latest.as_micros() as u64,
            sync_longest_us: store.syncs.longest.as_micros() as u64,
        }
    }

    fn leader(&self) -> Option<&RosterMember> {
        let roster = &self.parts.journal.summary.roster;
        roster.members.get(usize::from(roster.leader)).filter(|_| self.parts.is_led)
    }

    /// By how many entries `member` is behind. Only the leader knows.
    fn lag_of(&self, member: &RosterMember) -> Option<u64> {
        let Duty::Leading(leader) = &self.duty else { return None };
        let (last, id) = (self.parts.journal.summary.last_index, Incarnation(member.incarnation));
        Some(if id == self.parts.endpoint.id { 0 } else { last.saturating_sub(leader.last_index_at(id)?) })
    }

    pub(super) fn on_inquiry(&mut self, inquiry: &Inquiry, source: &Source) {
        let summary = &self.parts.journal.summary;
        if self.parts.options.is_listener()
            || summary.roster.number == 0
            || inquiry.group != self.parts.endpoint.settings.group
        {
            return;
        }
        // An eviction is not reported before it is certain, so the inquirer must ask again.
        if summary.roster_end > self.parts.journal.committed && self.parts.is_led {
            return;
        }
        let mut account = Account::new(inquiry, self.view_id(), self.parts.is_led);
        account.is_syncing = self.is_syncing();
        account.listing = inquiry.wants_listing.then(|| self.listing());
        if let Some(eviction) = inquiry.eviction.filter(|eviction| eviction.view == account.view) {
            account.obstacle = self.obstacle_to(eviction);
            if account.obstacle.is_none() {
                self.on_evict(eviction);
            }
        }
        self.parts.endpoint.link.answer(inquiry, source, account);
    }

    fn view_id(&self) -> ViewId {
        let roster = &self.parts.journal.summary.roster;
        ViewId { lineage: LineageId(roster.founding.id), number: ViewNumber(roster.number) }
    }

    /// Passes `eviction` to the leader. The member loses its vote too.
    pub(super) fn on_evict(&mut self, eviction: Eviction) {
        let (is_current, label) = (eviction.view == self.view_id(), self.parts.label());
        match &mut self.duty {
            Duty::Leading(leader) if is_current => leader.ask(Change::Evict(eviction.member.0)),
            Duty::Following(follower) => {
                if let Some(address) = self.parts.peers.get(follower.leader).map(|leader| leader.address()) {
                    self.parts.endpoint.link.post_in(label, Route::one(&address), &Control::Evict(eviction));
                }
            }
            _ => {}
        }
    }

    fn obstacle_to(&self, eviction: Eviction) -> Option<Obstacle> {
        let roster = &self.parts.journal.summary.roster;
        let others = roster.voting_members().filter(|member| member.incarnation != eviction.member.0).count();
        let is_needed = others < roster.voting_members().count() && others < roster.founding.majority_without_one();
        if self.parts.is_led { is_needed.then_some(Obstacle::NeededForQuorum) } else { Some(Obstacle::NoQuorum) }
    }

    /// The process to list for `member`. Without a leader no view changes, so one that has restarted is in none yet.
    fn process_of(&self, member: &RosterMember) -> (Incarnation, SocketAddr) {
        let (parts, in_view) = (&self.parts, (Incarnation(member.incarnation), member.address));
        if parts.is_led {
            in_view
        } else if member.identity == parts.journal.identity {
            (parts.endpoint.id, parts.endpoint.settings.address)
        } else {
            parts.peers.holder(member.identity).map_or(in_view, |peer| (peer.id(), peer.address()))
        }
    }

    fn listing(&self) -> Listing {
        let (parts, roster) = (&self.parts, &self.parts.journal.summary.roster);
        let listed = |member: &RosterMember| {
            let ((id, address), lag) = (self.process_of(member), self.lag_of(member));
            // Only the leader hears every member all the time.
            let is_silent = lag.is_some() && parts.peers.get(id).is_some_and(|peer| peer.quiet > 2 * BEATS_TO_REPORT);
            Listed {
                member: new_member(id, &member.name),
                address,
                reachable: !is_silent,
                // Each member says in its own account whether it has caught up.
                has_state: true,
                syncing: false,
                unread_bytes: 0,
                stuck_ms: 0,
                holds_back: false,
                voter: Some(roster.founding.has_voter(member.identity)),
                lag,
            }
        };
        let is_absent = |voter: &&Voter| roster.members.iter().all(|member| member.identity != voter.identity);
        let absent = roster.founding.voters.iter().filter(is_absent);
        Listing {
            absent_voters: absent.map(|voter| new_member(Incarnation(voter.identity.0), &voter.name)).collect(),
            members: roster.members.iter().map(listed).collect(),
            token_holder: None,
            leader: self.leader().map(|leader| Incarnation(leader.incarnation)),
            floor: roster.founding.majority() as u8,
            evicted: roster
                .evicted
                .iter()
                .map(|&incarnation| Incarnation(incarnation))
                .filter(|_| parts.is_led)
                .collect(),
        }
    }
}
