//! Gathers the acknowledgements of a large view at its token holder, and announces the least of them to all.
//!
//! A member then hears one datagram for each round of acknowledgements, and not one from every other member.
//!
//! The least position says nothing of who is behind. So the few members that are, the *stragglers*, are announced apart
//! from the rest, and each sender can tell its laggards as it does in a small view. An announcement is a true statement
//! about every member that it names, whichever those are.

use std::time::Duration;

use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Ack, Tag};
use vcast_wire::ids::{Position, Rank, Ranks};
use zerocopy::IntoBytes;
use zerocopy::little_endian::U128;

use super::live::LiveLogs;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::time::Time;

/// This many entries fit in a chunk of the smallest datagram.
const ENTRIES_PER_CHUNK: usize = 24;
/// Beyond the delay of an acknowledgement, a member has this long to reach a position that another has reported.
const STRAGGLER_SLACK: Duration = Duration::from_micros(500);

/// How far a member, or each of several, has come with one log.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Progress {
    received: Position,
    freed: Position,
}

impl Progress {
    fn least(self, other: Self) -> Self {
        Self { received: self.received.min(other.received), freed: self.freed.min(other.freed) }
    }

    fn most(self, other: Self) -> Self {
        Self { received: self.received.max(other.received), freed: self.freed.max(other.freed) }
    }
}

struct GatheredLog {
    receivers: Ranks,
    /// By rank.
    reported: Vec<Progress>,
    /// The furthest that anyone has reported, now and at the last look for stragglers.
    furthest: Progress,
    mark: Progress,
    /// What has been announced of the prompt members, and of the stragglers.
    announced: [Progress; 2],
}

pub struct Gatherer {
    /// By rank, with the order log last.
    logs: Vec<GatheredLog>,
    members: Ranks,
    me: Rank,
    stragglers: Ranks,
    /// The logs that have been reported on since the last announcement, and the members that have done so.
    changed: LiveLogs,
    reporters: Ranks,
    /// When to announce, and when to look for stragglers.
    due: Time,
    next_look: Time,
    ack_delay: Duration,
    /// A reader straggles when it has freed this many bytes less than another.
    reader_lag: usize,
    list: Vec<Ack>,
}

impl Gatherer {
    /// Members hold an acknowledgement back for up to `ack_delay`.
    pub fn new(members: usize, me: Rank, ack_delay: Duration, ring_size: usize) -> Self {
        let gathered_log = |log: Rank| GatheredLog {
            receivers: Ranks::all(members) - Ranks::of(if log.index() == members { me } else { log }),
            reported: vec![Progress::default(); members],
            furthest: Progress::default(),
            mark: Progress::default(),
            announced: Default::default(),
        };
        Self {
            logs: Rank::all(members + 1).map(gathered_log).collect(),
            members: Ranks::all(members),
            me,
            stragglers: Ranks::NONE,
            changed: LiveLogs::none(members),
            reporters: Ranks::NONE,
            due: Time::NEVER,
            next_look: Time::NEVER,
            ack_delay,
            reader_lag: ring_size / 4,
            list: Vec::with_capacity(members + 1),
        }
    }

    /// The longest that gathering adds to the wait for the prompt members' acknowledgements.
    pub fn added_delay(ack_delay: Duration) -> Duration {
        2 * (ack_delay + STRAGGLER_SLACK)
    }

    pub fn deadline(&self) -> Time {
        self.due.min(self.next_look)
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.due <= now
    }

    /// Takes in acknowledgements of `member`, which may be the token holder itself.
    pub fn note(&mut self, now: Time, member: Rank, acks: &[Ack]) {
        let mut has_news = false;
        for ack in acks {
            let Some(log) = self.logs.get_mut(usize::from(ack.log)).filter(|log| log.receivers.has(member)) else {
                continue;
            };
            let progress = Progress { received: Position(ack.received.get()), freed: Position(ack.freed.get()) };
            let before = log.reported[member];
            log.reported[member] = before.most(progress);
            if log.reported[member] != before {
                log.furthest = log.furthest.most(progress);
                self.changed.add(Rank(ack.log));
                has_news = true;
            }
        }
        if !has_news {
            return;
        }
        self.reporters.set(member, true);
        // A lone sender may have nothing to acknowledge.
        let lone_sender = Some(self.changed.member_logs()).filter(|logs| logs.len() == 1).unwrap_or_default();
        let awaited = self.members - self.stragglers - self.reporters - lone_sender - Ranks::of(self.me);
        self.due = self.due.min(if awaited.is_empty() { now } else { now + self.ack_delay / 2 });
        self.next_look = self.next_look.min(now + self.ack_delay + STRAGGLER_SLACK);
    }

    /// Looks for stragglers, if it is time to.
    #[inline]
    pub fn advance(&mut self, now: Time) {
        if self.next_look <= now {
            self.look(now);
        }
    }

    /// A member straggles if it still lacks what another had reported at the last look, or if it reads far behind.
    fn look(&mut self, now: Time) {
        let (mut lacking, mut unread, mut has_moved) = (Ranks::NONE, Ranks::NONE, false);
        for log in &mut self.logs {
            let settled = log.announced[0].least(log.announced[1]);
            if settled.received < log.mark.received {
                lacking = lacking | log.receivers.filter(|member| log.reported[member].received < log.mark.received);
            }
            let is_far_behind = |progress: Progress| progress.freed + self.reader_lag < log.mark.freed;
            if is_far_behind(settled) {
                unread = unread | log.receivers.filter(|member| is_far_behind(log.reported[member]));
            }
            has_moved |= std::mem::replace(&mut log.mark, log.furthest) != log.furthest;
        }
        self.next_look = if has_moved { now + self.ack_delay + STRAGGLER_SLACK } else { Time::NEVER };

        // Where most are behind, no sender could go on without them.
        let are_few = |members: &Ranks| 2 * members.len() <= self.members.len() && obey(Rule::StragglersStandApart);
        let stragglers = [lacking | unread, lacking].into_iter().find(are_few).unwrap_or_default();
        if stragglers != self.stragglers {
            (self.stragglers, self.due) = (stragglers, now);
            self.changed = LiveLogs::all(self.members.len());
            for log in &mut self.logs {
                log.announced = [log.announced[0].least(log.announced[1]); 2];
            }
        }
    }

    /// The prompt members, and the stragglers.
    fn tiers(&self) -> [Ranks; 2] {
        [self.members - self.stragglers, self.stragglers]
    }

    /// Announces what has changed, and repeats what it has announced of the logs that `is_repeated` picks.
    pub fn announce(&mut self, burst: &mut Burst<'_>, is_repeated: impl Fn(Rank) -> bool) {
        let changed = std::mem::replace(&mut self.changed, LiveLogs::none(self.members.len()));
        for (tier, members) in self.tiers().into_iter().enumerate() {
            self.list.clear();
            for (rank, log) in Rank::all(self.logs.len()).zip(&mut self.logs) {
                let (before, receivers) = (log.announced[tier], members & log.receivers);
                if receivers.is_empty() {
                    // Whatever holds for the other tier holds for all.
                    log.announced[tier] = log.announced[1 - tier];
                    continue;
                }
                if changed.has(rank) {
                    let reported = receivers.iter().map(|member| log.reported[member]);
                    log.announced[tier] = reported.fold(log.furthest, Progress::least);
                }
                let Progress { received, freed } = log.announced[tier];
                if log.announced[tier] != before || (is_repeated(rank) && received > Position(0)) {
                    self.list.push(Ack::new(rank, received, freed));
                }
            }
            if !self.list.is_empty() {
                self.reporters = self.reporters - members;
            }
            put(burst, members, &self.list);
        }
        self.due = Time::NEVER;
    }

    /// Repeats what has been announced of the logs that `is_repeated` picks, for one member that asked.
    pub fn repeat(&mut self, burst: &mut Burst<'_>, is_repeated: impl Fn(Rank) -> bool) {
        for (tier, members) in self.tiers().into_iter().enumerate() {
            self.list.clear();
            for (rank, log) in Rank::all(self.logs.len()).zip(&self.logs) {
                let Progress { received, freed } = log.announced[tier];
                if is_repeated(rank) && received > Position(0) && !(members & log.receivers).is_empty() {
                    self.list.push(Ack::new(rank, received, freed));
                }
            }
            put(burst, members, &self.list);
        }
    }
}

fn put(burst: &mut Burst<'_>, members: Ranks, acks: &[Ack]) {
    for acks in acks.chunks(ENTRIES_PER_CHUNK) {
        burst.put(Tag::Gathered, &U128::new(members.0), acks.as_bytes());
    }
}

#[cfg(test)]
mod tests;
