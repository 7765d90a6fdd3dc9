//! What a member does at each beat, and as its standing changes: founding, elections, and telling why it waits.

use vcast_journal::job::Start;
use vcast_journal::summary::{Founding, Tip};
use vcast_wire::control::new_member;
use vcast_wire::ids::Incarnation;
use vcast_wire::journal::{Greeting, JournalMessage};

use super::election::electorate;
use super::leader::{Change, Leader};
use super::leave::Stage;
use super::peers::as_voter;
use super::timing::{BEATS_TO_FAIL, BEATS_TO_LEAVE, BEATS_TO_REPORT};
use super::{Duty, JournalMember, VoterChange, founding};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::notice::Notice;
use crate::protocol::report::{Blocked, Reason, Refusal, Warning};
use crate::protocol::time::Time;

/// The application is told what an unfounded group waits for after this many beats.
const BEATS_TO_EXPLAIN: u32 = 3 * BEATS_TO_FAIL;
/// A leader keeps at most this many times `ring_size` for the followers that are catching up.
const RINGS_FOR_LAGGARDS: usize = 128;
/// A member without a vote stands for election only after this many time-outs.
const TIMEOUTS_WITHOUT_VOTE: u32 = 4;

impl JournalMember {
    pub(super) fn beat(&mut self, now: Time) {
        // A late beat is not made up for, so that peers have real time in which to be heard.
        self.next_beat = (self.next_beat + self.parts.beat).max(now + self.parts.beat / 4 * 3);
        let parts = &mut self.parts;
        let (roster, voters) = (&parts.journal.summary.roster, parts.journal.voters());
        parts.peers.beat(|peer| {
            let is_voter = peer.greeting.identity.is_some_and(|identity| voters.has_voter(identity));
            is_voter || roster.rank_of(peer.id().0).is_some()
        });
        let others = roster.members.iter().zip(&parts.journal.summary.senders);
        self.traffic.tick(
            others.filter(|(member, _)| member.incarnation != parts.endpoint.id.0).map(|(_, sent)| sent.count).sum(),
        );
        match &mut self.duty {
            Duty::Leading(leader) => {
                self.election.on_leader();
                if !leader.beat(now, parts) {
                    // The majority has been silent for a whole time-out already.
                    (self.duty, self.leaderless) = (Duty::None, BEATS_TO_FAIL - 1);
                    self.election.on_leader_lost();
                }
            }
            Duty::Following(follower) => follower.beat(now, parts),
            Duty::None => {}
        }
        self.election.beat(parts.endpoint.random());
        parts.is_led = !matches!(self.duty, Duty::None) && self.election.timeouts() == 0;
        self.leaderless = if parts.is_led { 0 } else { self.leaderless.saturating_add(1) };
        self.led = if parts.is_led { self.led.saturating_add(1) } else { 0 };
        self.discovery.beat(parts, self.leaderless, matches!(self.duty, Duty::Leading(_)));
        self.mender.beat(parts);
        parts.beats = parts.beats.wrapping_add(1);
        self.has_caught_up = !self.is_syncing();
        self.explain();
        if self.is_current() && self.is_leader_proved() && !self.parts.app.notices.is_overflowing() {
            self.delivery.tell_if_ahead(self.parts.journal.committed, &mut self.parts.app);
        }
        self.seek_snapshot();
        self.press_voter_change();
        self.beat_leave();
        self.check_for_dead_ends();
        if self.parts.beats.is_multiple_of(BEATS_TO_FAIL) {
            self.prune(now);
            if self.parts.params.durable {
                self.scrubber.step(now, &mut self.parts.journal);
            }
        }
    }

    /// Lets the store delete what is released. Only a journal on disk waits for its application.
    pub(super) fn prune(&mut self, now: Time) {
        let parts = &mut self.parts;
        let waits = parts.params.durable || parts.options.is_listener();
        let mut keep_from = if waits { self.delivery.summary().position } else { parts.journal.committed };
        if let Duty::Leading(leader) = &self.duty {
            let longest = parts.journal.committed.back(RINGS_FOR_LAGGARDS * parts.journal.sizes.near);
            keep_from = keep_from.min(leader.needed_from().max(longest));
        }
        parts.journal.prune(now, keep_from, parts.endpoint.date(now));
        self.pruned_at = parts.journal.committed;
    }

    fn present(&self) -> Vec<&Greeting> {
        self.parts.peers.members().map(|peer| &peer.greeting).collect()
    }

    /// Pledges an empty journal to the founding that it should belong to, and tells the others once that is synced.
    pub(super) fn choose_founding(&mut self) {
        let me = self.parts.greeting();
        if std::mem::replace(&mut self.announced, me.founding) != me.founding {
            self.discovery.announce(&mut self.parts);
        }
        // Silence proves little, so a process that may found alone listens longer.
        let listening = if self.parts.options.founders == 1 { BEATS_TO_FAIL / 2 } else { 0 };
        let pledged = self.parts.journal.vote().founding.as_ref();
        if let Some(founding) = founding::choose(&me, pledged, &self.present(), self.discovery.listened >= listening) {
            self.election.pledge(&mut self.parts.journal, founding);
            self.duty = Duty::None;
        }
    }

    pub(super) fn can_stand(&self) -> bool {
        let (journal, voters) = (&self.parts.journal, self.parts.journal.voters());
        let is_voter = voters.has_voter(journal.identity);
        // A voter that an uncommitted view removes can have the only journal that the others would accept.
        let may_be_needed =
            journal.summary.roster_end > journal.committed && self.election.timeouts() >= TIMEOUTS_WITHOUT_VOTE;
        let reachable = self.parts.peers.of_voters(voters).filter(|peer| !peer.closed).count() + usize::from(is_voter);
        // A vote shows that some candidate has seen all founders pledge.
        let is_founded = || {
            journal.is_established()
                || journal.vote().voted_for.is_some()
                || founding::is_unanimous(voters, &self.parts.greeting(), &self.present())
        };
        (is_voter || (may_be_needed && !self.parts.options.is_listener()))
            && reachable >= voters.majority()
            && journal.is_settled()
            && journal.has_all_it_claims()
            && self.leave.as_ref().is_none_or(|leave| leave.stage == Stage::Sending)
            && is_founded()
    }

    pub(super) fn advance_election(&mut self, now: Time) {
        if self.election.timeouts() > 0 && self.election.is_free() && self.can_stand() {
            self.election.stand(now, &self.parts.journal);
        }
        let (epoch, committed) = (self.parts.journal.epoch(), &self.delivery.summary().roster.founding);
        if self.election.advance(now, &mut self.parts.journal, committed) {
            self.parts.own.restart();
            self.parts.is_led = true;
            self.duty = Duty::Leading(Box::new(Leader::new(now, &mut self.parts)));
        } else if self.parts.journal.epoch() != epoch {
            self.duty = Duty::None;
        }
        let (label, parts) = (self.parts.label(), &mut self.parts);
        if let Some(canvass) = self.election.take_canvass(now, &parts.journal) {
            for voter in parts.peers.of_voters(electorate(&parts.journal, committed)) {
                voter.tell(&mut parts.endpoint.link, label, canvass.clone());
            }
        }
        if let Some(candidate) =
            self.election.take_owed(&parts.journal).and_then(|identity| parts.peers.holder(identity))
        {
            candidate.tell(&mut parts.endpoint.link, label, JournalMessage::Ballot { binding: true, granted: true });
        }
    }

    /// What keeps a process that has no journal yet from its group.
    pub(super) fn obstacle(&self) -> Option<Warning> {
        let present = self.present();
        if self.parts.journal.is_established() || self.parts.is_led {
            None
        } else if self.parts.options.is_listener() {
            Some(Warning::NoHost)
        } else if present.iter().any(|other| other.established) {
            Some(Warning::GroupBlocked)
        } else {
            Some(Warning::TooFewFounders { present: present.len() + 1, needed: self.parts.options.founders.into() })
        }
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.leaderless >= BEATS_TO_FAIL && self.parts.journal.is_established()
    }

    fn explain(&mut self) {
        if self.leaderless == BEATS_TO_EXPLAIN
            && let Some(obstacle) = self.obstacle()
        {
            self.parts.app.notices.warn(obstacle);
        }
        let parts = &mut self.parts;
        if self.leaderless == BEATS_TO_FAIL && parts.journal.is_established() && !parts.app.notices.is_overflowing() {
            let (members, me) = (&parts.journal.summary.roster.members, parts.journal.identity);
            let is_heard = |identity| {
                parts.peers.holder(identity).is_some_and(|peer| peer.quiet < BEATS_TO_FAIL / 2 && !peer.closed)
            };
            let away =
                parts.journal.voters().voters.iter().filter(|voter| voter.identity != me && !is_heard(voter.identity));
            let unreachable = away.map(|voter| {
                let member = members.iter().find(|member| member.identity == voter.identity);
                new_member(Incarnation(member.map_or([0; 16], |member| member.incarnation)), &voter.name)
            });
            let blocked = Blocked { group: parts.app.group.clone(), unreachable: unreachable.collect() };
            parts.app.notices.push(Notice::Blocked(Box::new(blocked)));
        }
    }

    /// Gets a snapshot from the leader, if the application needs one or the journal is beyond repair.
    fn seek_snapshot(&mut self) {
        if self.delivery.awaits_snapshot() {
            self.snapshot_wait = self.snapshot_wait.saturating_add(1);
        }
        let is_due = self.delivery.awaits_snapshot() && self.snapshot_wait % BEATS_TO_FAIL == 1;
        if is_due && self.snapshot_wait == 1 + BEATS_TO_EXPLAIN {
            self.parts.app.notices.warn(Warning::NoSnapshot);
        }
        let (is_hopeless, journal) = (self.mender.is_hopeless(&self.parts), &mut self.parts.journal);
        let handed = self.delivery.summary().position;
        let is_in_the_way =
            !journal.knows_end() || journal.damage.as_ref().is_some_and(|damage| damage.contains(&handed));
        let overdue = self.mender.overdue().filter(|_| obey(Rule::DamagedLeaderHandsOver));
        match &mut self.duty {
            Duty::Following(follower) => {
                follower.is_beyond_repair = is_hopeless && is_in_the_way;
                if is_due || follower.is_beyond_repair {
                    follower.fetch(Start::Snapshot);
                }
            }
            // A follower may be waiting for the damaged records, and another leader would tell it that they are gone.
            Duty::Leading(leader) if is_due || is_hopeless => leader.hand_over(),
            // A follower that waits for them never says that it has deleted them, so they never look hopeless.
            Duty::Leading(leader) if overdue.is_some_and(|end| leader.has_follower_before(end)) => leader.hand_over(),
            _ => {}
        }
        if is_hopeless && !is_in_the_way {
            // The records around the damage are worth more than a journal without a hole.
            journal.damage = None;
            self.parts.app.notices.warn(Warning::NoGoodCopy);
        }
    }

    /// Repeats the operator's change of the voters, until a view has made it.
    fn press_voter_change(&mut self) {
        let is_current = self.is_current();
        let Some(VoterChange { name, add, beats, was_due }) = self.voter_changes.front_mut() else { return };
        let parts = &mut self.parts;
        let (summary, name, add) = (&parts.journal.summary, name.clone(), *add);
        let is_made = summary.roster.founding.voters.iter().any(|voter| *voter.name == *name) == add;
        *beats += 1;
        *was_due |= !is_made;
        if is_current && is_made && summary.roster_end <= parts.journal.committed {
            // A change that was never due may only seem so, under a leader that has been replaced.
            if *was_due || (*beats).min(self.led) > 2 * BEATS_TO_FAIL {
                self.voter_changes.pop_front();
            }
        } else if *beats > BEATS_TO_LEAVE {
            parts.app.notices.warn(Warning::VotersUnchanged(name));
            self.voter_changes.pop_front();
        } else if let Duty::Leading(leader) = &mut self.duty {
            leader.ask(Change::Voter { name, add });
        } else if let Duty::Following(follower) = &self.duty {
            let number = summary.roster.number;
            parts.tell(follower.leader, JournalMessage::ChangeVoter { name, add, number });
        }
    }

    /// Whether this member knows of nothing committed that it lacks.
    fn is_current(&self) -> bool {
        match &self.duty {
            Duty::Following(follower) => follower.is_current(&self.parts.journal),
            duty => matches!(duty, Duty::Leading(_)),
        }
    }

    /// Whether its leader cannot have been replaced before this process started. That one has committed the view which
    /// admits this member, or has lasted longer than a leader does without a majority.
    fn is_leader_proved(&self) -> bool {
        self.parts.own.is_admitted || self.led > 3 * BEATS_TO_FAIL || !obey(Rule::EndIsProved)
    }

    /// Stops a member that would otherwise wait for ever.
    fn check_for_dead_ends(&mut self) {
        let is_current = self.is_current();
        let journal = &mut self.parts.journal;
        let is_uncommitted = journal.damage.as_ref().is_some_and(|damage| damage.end > journal.committed);
        self.uncommitted_damage = if is_uncommitted { self.uncommitted_damage + 1 } else { 0 };
        if self.uncommitted_damage > BEATS_TO_REPORT {
            let cause = "records that are not committed yet cannot be read back; check the disk, and start again";
            journal.failure.get_or_insert(Refusal::JournalFailed(cause.into()));
        }
        let roster = &journal.summary.roster;
        if roster.evicted.contains(&self.parts.endpoint.id.0) && journal.summary.roster_end <= journal.committed {
            self.finish(Some(Reason::Evicted));
        } else if is_current
            && self.parts.own.is_admitted
            && journal.summary.progress_of(self.parts.endpoint.id.0).is_none()
        {
            self.finish(Some(Reason::Missed));
        }
    }

    /// Makes this member the only voter of a new founding, which goes on from its journal.
    pub(super) fn refound(&mut self) -> bool {
        let me = as_voter(&self.parts.greeting()).filter(|_| self.is_blocked() && self.parts.journal.knows_end());
        let Some(me) = me else { return false };
        let founding = Founding { id: self.parts.endpoint.random(), voters: vec![me] };
        self.parts.journal.change_vote(|vote| (vote.founding, vote.claim) = (Some(founding), Tip::default()));
        self.parts.app.notices.warn(Warning::EntriesMayBeLost { last_index: self.parts.journal.summary.last_index });
        self.election.on_leader_lost();
        self.duty = Duty::None;
        true
    }
}
