//! A leader's slower work: heartbeats, views, and handing over to a successor.

use vcast_journal::record::{Kind, encode};
use vcast_journal::summary::Roster;
use vcast_wire::ids::{Incarnation, Position};
use vcast_wire::journal::{Follow, JournalMessage};

use super::Leader;
use super::quorum::Quorum;
use super::remote::Remote;
use super::views::{self, Change, Present};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::journal::local::NewRecord;
use crate::protocol::journal::parts::Parts;
use crate::protocol::journal::peers::{Peer, as_voter};
use crate::protocol::journal::timing::{BEATS_TO_FAIL, BEATS_TO_REPORT, BEATS_TO_SUSPECT};
use crate::protocol::report::Warning;
use crate::protocol::time::Time;

/// A leader goes on if no successor has taken over in this many beats.
const BEATS_TO_HAND_OVER: u32 = 2 * BEATS_TO_SUSPECT;

impl Leader {
    /// Returns false if it has not heard a majority for so long that it should step down.
    pub fn beat(&mut self, now: Time, parts: &mut Parts) -> bool {
        self.lead_due = now;
        self.handing_over = self.handing_over.saturating_sub(1);
        self.settling = self.settling.saturating_sub(1);
        self.review |= parts.beats.is_multiple_of(BEATS_TO_REPORT);
        let is_stuck = self.watchdog.is_desperate() && !self.flow.window.is_idle();
        for peer in parts.peers.all_mut().filter(|peer| !peer.is_gone()) {
            let Some(remote) = self.remotes.get_mut(&peer.id()) else { continue };
            remote.beat();
            // A follower that has fallen silent may have ended, which its host would say.
            peer.connection.ping |= peer.quiet > BEATS_TO_REPORT && peer.quiet.is_multiple_of(BEATS_TO_REPORT);
            peer.connection.plan_probes(is_stuck || remote.is_stuck(), true);
            let expects_multicast = peer.greeting.profile.multicast && parts.endpoint.settings.multicast.is_some();
            let is_unheard = expects_multicast && !remote.report.is(Follow::MULTICAST) && peer.quiet <= BEATS_TO_REPORT;
            remote.beats_unheard = if is_unheard { remote.beats_unheard.saturating_add(1) } else { 0 };
            if remote.beats_unheard == BEATS_TO_FAIL {
                parts.app.notices.warn(Warning::MulticastLost(peer.member().clone()));
            }
        }
        let (journal, voters) = (&parts.journal, parts.journal.voters());
        let is_voter = voters.has_voter(journal.identity);
        let is_dismissed = match self.asked.take_if(|_| !self.review) {
            Some(Change::Voter { name, add }) => !add && is_voter && name == parts.endpoint.settings.name,
            Some(Change::Evict(incarnation)) => incarnation == parts.endpoint.id.0,
            None => false,
        };
        let is_slow = journal.committed - journal.synced > journal.sizes.near && self.settling == 0;
        if is_slow || is_dismissed || (!is_voter && journal.committed >= journal.summary.roster_end) {
            self.settling = BEATS_TO_FAIL;
            self.hand_over();
        }
        let heard =
            parts.peers.of_voters(voters).filter(|peer| !peer.is_gone() && self.remotes.contains_key(&peer.id()));
        heard.count() + usize::from(is_voter) >= voters.majority()
    }

    pub fn ask(&mut self, change: Change) {
        (self.asked, self.review) = (Some(change), true);
    }

    /// Follows the peers that have come and gone, and appends the view that is due.
    pub(super) fn review(&mut self, now: Time, parts: &mut Parts) {
        (self.review, parts.peers.changed, self.audience.is_stale) = (false, false, true);
        let founding = parts.journal.founding();
        let follows = |peer: &Peer| peer.greeting.founding == founding && !peer.is_shadowed && !peer.is_gone();
        self.remotes.retain(|&id, _| parts.peers.get(id).is_some_and(follows));
        for peer in parts.peers.all().filter(|peer| follows(peer)) {
            self.remotes.entry(peer.id()).or_insert_with(Remote::new);
        }
        if let Some(next) = self.next_view(parts) {
            // If there is no room, the next review tries again.
            parts.journal.append(parts.endpoint.date(now), NewRecord::entry(Kind::View, &encode(&next)));
        }
        if !self.quorum.is_for(&parts.journal) {
            self.quorum = Quorum::new(&mut parts.journal, &mut self.flow, self.round);
            for peer in parts.peers.all() {
                if let Some((voter, remote)) =
                    self.quorum.rank_of_other(peer.greeting.identity).zip(self.remotes.get(&peer.id()))
                {
                    self.quorum.on_report(voter, remote, &mut parts.journal, &mut self.flow);
                }
            }
        }
    }

    fn next_view(&self, parts: &Parts) -> Option<Roster> {
        let (journal, last) = (&parts.journal, &parts.journal.summary.roster);
        let is_first = journal.summary.position == self.start;
        let may_change = journal.committed >= journal.summary.roster_end && self.handing_over == 0;
        if !is_first && !may_change && obey(Rule::OneChangeAtATime) {
            return None;
        }
        let size = if last.size == 0 { journal.voters().voters.len() as u8 } else { last.size };
        let base = Roster {
            founding: journal.voters().clone(),
            size,
            ring_size: parts.params.ring_size,
            ..Roster::clone(last)
        };
        let present = self.present(parts);
        let mut next = views::with_members(&base, &present);
        if !is_first {
            views::change(&mut next, &base, &present, self.asked.as_ref(), parts.params.durable);
        }
        (is_first || views::differs(last, &next)).then_some(next)
    }

    /// The leader, and then the members that can be in its view.
    fn present(&self, parts: &Parts) -> Vec<Present> {
        let journal = &parts.journal;
        let me = as_voter(&parts.greeting()).map(|voter| Present {
            incarnation: parts.endpoint.id.0,
            voter,
            standby: parts.options.standby,
            leaving: false,
            caught_up: true,
        });
        let others = parts.peers.all().filter_map(|peer| {
            let (remote, incarnation) = (self.remotes.get(&peer.id())?, peer.id().0);
            let is_known = journal.summary.progress_of(incarnation).is_some();
            let has_left = is_known && journal.summary.roster.rank_of(incarnation).is_none();
            // Of a member that departed long ago, nobody knows any more which messages are in the journal.
            // One that departed lately may have left on purpose, so it must speak first.
            if (!is_known && remote.report.is(Follow::ADMITTED)) || (has_left && remote.report.flags == 0) {
                return None;
            }
            let caught_up = remote.synced() > self.start && remote.synced() + journal.sizes.near >= journal.committed;
            let (standby, leaving) = (peer.greeting.standby, remote.report.is(Follow::LEAVING));
            Some(Present { incarnation, voter: peer.as_voter()?, standby, leaving, caught_up })
        });
        me.into_iter().chain(others.filter(|one| !journal.summary.roster.evicted.contains(&one.incarnation))).collect()
    }

    /// Stops appending, until a voter that holds the whole journal has taken over or none seems to.
    pub fn hand_over(&mut self) {
        if self.handing_over == 0 {
            (self.handing_over, self.take_over_due) = (BEATS_TO_HAND_OVER, Time(0));
        }
    }

    /// The voter that could take over soonest.
    fn successor<'a>(&'a self, parts: &'a Parts) -> Option<(&'a Peer, &'a Remote)> {
        let voters = parts.peers.of_voters(parts.journal.voters()).filter(|peer| peer.quiet <= BEATS_TO_REPORT + 1);
        let able = voters.filter_map(|peer| Some((peer, self.remotes.get(&peer.id())?)));
        let near = parts.journal.summary.position.back(parts.journal.sizes.kept);
        let able =
            able.filter(|(_, remote)| !remote.report.is(Follow::LEAVING) && remote.synced() > self.start.max(near));
        able.max_by_key(|(_, remote)| remote.synced())
    }

    pub fn has_successor(&self, parts: &Parts) -> bool {
        self.successor(parts).is_some()
    }

    pub(super) fn name_successor(&mut self, now: Time, parts: &mut Parts) {
        let end = parts.journal.summary.position;
        self.take_over_due = now + self.beat / 16;
        match self.successor(parts).map(|(peer, remote)| (peer.id(), remote.synced())) {
            None => self.handing_over = 0,
            Some((_, synced)) if synced < end => {}
            Some((id, _)) => {
                reach(Mark::HandedOver);
                parts.tell(id, JournalMessage::TakeOver);
                self.take_over_due = now + self.beat;
            }
        }
    }

    /// Whether every follower has learnt that the journal is committed up to `position`. If not, they are asked again.
    pub fn has_told_all(&mut self, position: Position) -> bool {
        let is_known = self.remotes.values().all(|remote| remote.report.committed.get() >= position.0);
        self.asks |= !is_known;
        is_known
    }

    /// From where on the followers that are making progress need the journal.
    pub fn needed_from(&self) -> Position {
        self.remotes.values().filter_map(Remote::needed_from).min().unwrap_or(Position(u64::MAX))
    }

    /// Whether the journal of a follower ends before `position`.
    pub fn has_follower_before(&self, position: Position) -> bool {
        self.remotes.values().any(|remote| remote.report.tip().position < position)
    }

    /// The index of the last entry of the follower with `id`, if it is one.
    pub fn last_index_at(&self, id: Incarnation) -> Option<u64> {
        self.remotes.get(&id).map(|remote| remote.report.last_index.get())
    }
}
