//! Raft's elections, with its pre-vote. A wrong suspicion costs only an epoch, so a follower suspects early.

use std::time::Duration;

use vcast_journal::summary::{Founding, Identity, Tip};
use vcast_wire::journal::JournalMessage;

use super::local::LocalJournal;
use super::timing::{BEATS_TO_FAIL, BEATS_TO_SUSPECT};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::time::{Pace, Retry, Time};

/// After this many beats with a leader, half of the recent epochs are forgotten.
const BEATS_TO_CALM: u32 = 20;
/// The most epochs that lengthen a time-out.
const MAX_EPOCHS: u32 = 12;
/// A candidate gives way to a better one only in this many attempts, because that one may be unable to win.
const FIRST_ATTEMPTS: u32 = 2;

struct Campaign {
    /// Whether it is the vote itself, and not the pre-vote.
    binding: bool,
    granted: Vec<Identity>,
    retry: Retry,
}

pub struct Election {
    beat: Duration,
    /// Beats since the leader was heard, a vote was given or a campaign began.
    quiet: u32,
    /// How many of those make a time-out.
    patience: u32,
    /// Recent epochs. They lengthen the time-out, so that slow disks and long paths still keep a leader.
    epochs: u32,
    calm: u32,
    /// Time-outs since the leader was heard, and this member's campaigns.
    timeouts: u32,
    attempts: u32,
    /// Whether the leader has been heard, and nothing has cast doubt on it since.
    has_leader: bool,
    /// Whether this member lets another candidate go first, until its next time-out.
    defers: bool,
    campaign: Option<Campaign>,
    /// The candidate that is to be told of its vote, once that is synced.
    owed: Option<Identity>,
}

impl Election {
    pub fn new(beat: Duration) -> Self {
        Self {
            beat,
            quiet: 0,
            patience: 1,
            epochs: 0,
            timeouts: 0,
            calm: 0,
            attempts: 0,
            has_leader: false,
            defers: false,
            campaign: None,
            owed: None,
        }
    }

    /// The leader of this epoch has been heard, or is this member.
    #[inline]
    pub fn on_leader(&mut self) {
        (self.quiet, self.attempts, self.has_leader, self.defers, self.campaign) = (0, 0, true, false, None);
        self.timeouts = 0;
        self.patience = self.patience.max(BEATS_TO_SUSPECT + 1);
    }

    /// Whether a leader has been heard so lately that no candidate should disturb it.
    pub fn trusts_leader(&self) -> bool {
        self.has_leader && self.quiet < BEATS_TO_SUSPECT
    }

    /// The leader's process has ended, or it has stepped down. That counts as a time-out.
    pub fn on_leader_lost(&mut self) {
        (self.has_leader, self.timeouts) = (false, self.timeouts.max(1));
    }

    /// Pledges an empty journal to `founding`. Neither a campaign nor a vote of the founding before counts in it.
    pub fn pledge(&mut self, journal: &mut LocalJournal, founding: Founding) {
        let starts_afresh = obey(Rule::VotesStayInTheirFounding);
        journal.change_vote(|vote| {
            vote.founding = Some(founding);
            // The member may return to the founding before, and must not then vote again in the same epoch.
            if starts_afresh && vote.voted_for.take().is_some() {
                vote.epoch = vote.epoch.saturating_add(1);
            }
        });
        if starts_afresh {
            (self.campaign, self.owed) = (None, None);
        }
        self.on_leader_lost();
    }

    /// Whether nothing speaks against a campaign now.
    pub fn is_free(&self) -> bool {
        !self.trusts_leader() && !self.defers && self.campaign.is_none()
    }

    /// Another member has begun a later epoch.
    pub fn on_new_epoch(&mut self) {
        (self.quiet, self.has_leader, self.defers, self.campaign, self.owed) = (0, false, true, None, None);
        self.count_epoch();
    }

    fn count_epoch(&mut self) {
        self.epochs = (self.epochs + 1).min(MAX_EPOCHS);
        self.patience = self.patience.max(self.least_patience());
    }

    fn least_patience(&self) -> u32 {
        ((BEATS_TO_SUSPECT + 1) << (self.epochs / 2)).min(2 * BEATS_TO_FAIL)
    }

    /// Counts a beat. `lot` is a random number.
    pub fn beat(&mut self, lot: u64) {
        self.quiet += 1;
        self.calm = if self.trusts_leader() { self.calm + 1 } else { 0 };
        if self.quiet >= self.patience {
            (self.quiet, self.has_leader, self.defers, self.campaign) = (0, false, false, None);
            self.timeouts = self.timeouts.saturating_add(1);
        } else if self.calm >= BEATS_TO_CALM {
            (self.calm, self.epochs) = (0, self.epochs / 2);
        } else {
            return;
        }
        let least = self.least_patience();
        self.patience = least + (lot % u64::from(least / 2)) as u32;
    }

    /// How many time-outs there have been since the leader was heard.
    pub fn timeouts(&self) -> u32 {
        self.timeouts
    }

    /// Starts with the pre-vote.
    pub fn stand(&mut self, now: Time, journal: &LocalJournal) {
        self.begin(now, journal, false);
        self.attempts = self.attempts.saturating_add(1);
    }

    /// Starts the next epoch, and votes for this member in it.
    pub fn stand_in_earnest(&mut self, now: Time, journal: &mut LocalJournal) {
        let me = journal.identity;
        journal.change_vote(|vote| (vote.epoch, vote.voted_for) = (vote.epoch.saturating_add(1), Some(me)));
        self.begin(now, journal, true);
        self.count_epoch();
    }

    fn begin(&mut self, now: Time, journal: &LocalJournal, binding: bool) {
        (self.quiet, self.has_leader, self.owed) = (0, false, None);
        self.campaign =
            Some(Campaign { binding, granted: vec![journal.identity], retry: Retry { at: now, attempts: 0 } });
    }

    /// Answers a `candidate`'s pre-vote, for a journal that ends at `tip`.
    pub fn on_pre_vote(&mut self, journal: &LocalJournal, candidate: Identity, tip: Tip, first: bool) -> bool {
        let rivals = first && self.is_first() && self.campaign.is_some();
        let yields = !rivals || (tip, candidate) > (journal.tip(), journal.identity);
        let is_earnest =
            self.campaign.as_ref().is_some_and(|campaign| campaign.binding && self.quiet < BEATS_TO_SUSPECT);
        let granted = !self.trusts_leader() && !is_earnest && yields && is_up_to_date(journal, tip);
        if granted && first {
            (self.quiet, self.has_leader, self.defers, self.campaign) = (0, false, true, None);
        }
        granted
    }

    /// Gives `candidate` this epoch's vote if it may have it.
    pub fn on_vote(&mut self, journal: &mut LocalJournal, candidate: Identity, tip: Tip) {
        if journal.vote().voted_for.is_none() && is_up_to_date(journal, tip) {
            journal.change_vote(|vote| vote.voted_for = Some(candidate));
            (self.quiet, self.defers, self.campaign) = (0, true, None);
        }
        if journal.vote().voted_for == Some(candidate) {
            self.owed = Some(candidate);
        }
    }

    /// The candidate that may now be told of its vote.
    pub fn take_owed(&mut self, journal: &LocalJournal) -> Option<Identity> {
        self.owed.take_if(|_| journal.is_vote_saved())
    }

    pub fn on_granted(&mut self, voter: Identity, binding: bool) {
        if let Some(campaign) = self.campaign.as_mut().filter(|campaign| campaign.binding == binding)
            && !campaign.granted.contains(&voter)
        {
            campaign.granted.push(voter);
        }
    }

    /// Moves from the pre-vote to the vote when it can. Returns whether this member has just been elected.
    pub fn advance(&mut self, now: Time, journal: &mut LocalJournal, committed: &Founding) -> bool {
        while let Some(campaign) = &self.campaign {
            let voters = electorate(journal, committed);
            let granted = campaign.granted.iter().filter(|&&voter| voters.has_voter(voter)).count();
            if campaign.binding && !journal.is_settled() {
                // The others' disks are likely to be as slow.
                self.quiet = 0;
                return false;
            }
            if granted < voters.majority() {
                return false;
            }
            if campaign.binding {
                self.on_leader();
                return true;
            }
            self.stand_in_earnest(now, journal);
        }
        false
    }

    fn is_first(&self) -> bool {
        self.attempts <= FIRST_ATTEMPTS
    }

    /// The request for votes, each time that it is due.
    pub fn take_canvass(&mut self, now: Time, journal: &LocalJournal) -> Option<JournalMessage> {
        let first = self.is_first();
        let campaign = self.campaign.as_mut().filter(|campaign| campaign.retry.is_due(now))?;
        campaign.retry.arm(now, Pace { first: self.beat / 8, longest: 4 * self.beat });
        Some(JournalMessage::Canvass { binding: campaign.binding, tip: journal.tip(), first })
    }

    pub fn deadline(&self) -> Time {
        self.campaign.as_ref().map_or(Time::NEVER, |campaign| campaign.retry.at)
    }
}

/// The voters that elect are those that `journal` names last, and not the `committed` ones.
pub fn electorate<'a>(journal: &'a LocalJournal, committed: &'a Founding) -> &'a Founding {
    if obey(Rule::LatestVotersCount) || committed.voters.is_empty() { journal.voters() } else { committed }
}

/// Whether a journal that ends at `tip` has all that this member may have acknowledged.
fn is_up_to_date(journal: &LocalJournal, tip: Tip) -> bool {
    let claim = if obey(Rule::DamageIsNotLess) { journal.vote().claim } else { Tip::default() };
    (journal.knows_end() || !obey(Rule::DamageIsNotLess)) && tip >= journal.tip().max(claim)
}
