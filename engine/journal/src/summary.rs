//! What a journal's records add up to: all that is needed to go on from a position without the records before it.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vcast_wire::control::is_name;
use vcast_wire::ids::{MAX_MEMBERS, Position};
pub use vcast_wire::journal::{Founding, Identity, Tip, Voter};

use crate::record::{Kind, Record, decode};

/// How many of the latest epochs a summary lists.
const EPOCHS: usize = 64;
/// How many of the members that have departed it remembers.
const DEPARTED: usize = 2 * MAX_MEMBERS;

/// How much of a sender's own log is in the journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The end of its last frame there.
    pub sent: Position,
    /// How many messages or commands those frames hold.
    pub count: u64,
}

/// A process in a view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RosterMember {
    /// The random name of its life.
    pub incarnation: [u8; 16],
    /// Its name.
    pub name: Arc<str>,
    /// The identity of its journal.
    pub identity: Identity,
    /// Where unicast reached it.
    pub address: SocketAddr,
    /// Whether this view admits it.
    pub joined: bool,
}

/// A view: the voters, and the processes that are present.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// The founding that it belongs to, and its voters from here on.
    pub founding: Founding,
    /// 1 for the first view, and one more for each after it.
    pub number: u32,
    /// How many voters there should be.
    pub size: u8,
    /// The `ring_size` of all members, which bounds a record.
    pub ring_size: u32,
    /// The members, oldest first.
    pub members: Vec<RosterMember>,
    /// The rank of the one that leads.
    pub leader: u8,
    /// The incarnations and names of the members of the view before that are not in this one.
    pub left: Vec<([u8; 16], Arc<str>)>,
    /// The latest identities that an operator has removed. They get no vote again by themselves.
    pub removed: Vec<Identity>,
    /// The latest incarnations that an operator has evicted. They are not admitted again.
    pub evicted: Vec<[u8; 16]>,
}

impl Roster {
    /// The rank of the member with `incarnation`.
    pub fn rank_of(&self, incarnation: [u8; 16]) -> Option<usize> {
        self.members.iter().position(|member| member.incarnation == incarnation)
    }

    /// The members that are voters.
    pub fn voting_members(&self) -> impl Iterator<Item = &RosterMember> {
        self.members.iter().filter(|member| self.founding.has_voter(member.identity))
    }

    fn is_sound(&self) -> bool {
        [self.members.len(), self.left.len(), self.removed.len(), self.evicted.len()]
            .iter()
            .all(|&len| len <= MAX_MEMBERS)
            && usize::from(self.leader) < self.members.len()
            && self.founding.is_sound()
            && self
                .members
                .iter()
                .map(|member| &member.name)
                .chain(self.left.iter().map(|(_, name)| name))
                .all(|name| is_name(name))
    }
}

/// A client's session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// The random name under which the client asked for it.
    pub client: [u8; 16],
    /// How much of the client's log is in the journal.
    pub progress: Progress,
    /// How far the client has acknowledged its replies and pushes.
    pub acknowledged: Position,
}

/// A record that cannot follow those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record after entry {last_index} does not follow from those before it")]
pub struct Unsound {
    /// The index of the last entry before it.
    pub last_index: u64,
}

/// The state of a journal at the end of a record. The default is that of an empty journal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Where the next record starts.
    pub position: Position,
    /// The index of the last entry, or 0.
    pub last_index: u64,
    /// The time of the last record.
    pub time: u64,
    /// The latest epochs, oldest first, each with the position at which it starts.
    pub epochs: VecDeque<Tip>,
    /// The latest view.
    pub roster: Arc<Roster>,
    /// That view's index, and the position of the end of its record.
    pub roster_index: u64,
    #[allow(missing_docs, reason = "described with the field before")]
    pub roster_end: Position,
    /// The progress of each member of that view, by rank.
    pub senders: Vec<Progress>,
    /// The progress of the latest members to depart, oldest first. One that returns goes on from there.
    pub departed: VecDeque<([u8; 16], Progress)>,
    /// The open sessions, by the index of their opening.
    pub sessions: BTreeMap<u64, Session>,
}

impl Summary {
    /// Whether it is within the limits, as one that was folded from records is.
    pub fn is_sound(&self) -> bool {
        let is_empty = self.roster.members.is_empty() && self.position == Position(0);
        (is_empty || self.roster.is_sound())
            && self.senders.len() == self.roster.members.len()
            && self.position.0.max(self.last_index) < 1 << 62
    }

    /// The epoch and the end of the last record.
    #[inline]
    pub fn tip(&self) -> Tip {
        Tip { epoch: self.epochs.back().map_or(0, |start| start.epoch), position: self.position }
    }

    /// The latest of the listed epochs that is not after `epoch`, and where it ends.
    pub fn end_of(&self, epoch: u32) -> Option<Tip> {
        let Some(at) = self.epochs.iter().rposition(|start| start.epoch <= epoch) else {
            let lists_all = self.epochs.front().is_none_or(|first| first.position == Position(0));
            return lists_all.then(Tip::default);
        };
        let position = self.epochs.get(at + 1).map_or(self.position, |next| next.position);
        Some(Tip { epoch: self.epochs[at].epoch, position })
    }

    /// The progress of the member with `incarnation`, if it is in the view or has lately departed.
    pub fn progress_of(&self, incarnation: [u8; 16]) -> Option<Progress> {
        match self.roster.rank_of(incarnation) {
            Some(rank) => self.senders.get(rank).copied(),
            None => self.departed.iter().find(|(other, _)| *other == incarnation).map(|&(_, progress)| progress),
        }
    }

    /// Moves past `record`. An error changes nothing.
    #[inline]
    pub fn apply(&mut self, record: &Record<'_>) -> Result<(), Unsound> {
        let (header, epoch) = (record.header, self.tip().epoch);
        let unsound = Unsound { last_index: self.last_index };
        let starts_epoch = header.epoch.get() > epoch && record.kind() == Some(Kind::View);
        let follows = header.index.get().checked_sub(1) == Some(self.last_index) && header.time.get() >= self.time;
        if !follows || !(starts_epoch || (header.epoch.get() == epoch && epoch > 0)) {
            return Err(unsound);
        }
        self.apply_body(record).ok_or(unsound)?;
        if starts_epoch {
            if self.epochs.len() >= EPOCHS {
                self.epochs.pop_front();
            }
            self.epochs.push_back(Tip { epoch: header.epoch.get(), position: self.position });
        }
        self.position += record.bytes.len();
        (self.last_index, self.time) = (record.last_index(), header.time.get());
        Ok(())
    }

    #[inline]
    fn apply_body(&mut self, record: &Record<'_>) -> Option<()> {
        let header = record.header;
        let advance = |progress: &mut Progress| {
            progress.sent = Position(header.sent.get());
            progress.count = progress.count.saturating_add(header.count.get().into());
        };
        match record.kind() {
            Some(Kind::View) => {
                self.install(decode(record.body).filter(Roster::is_sound)?);
                (self.roster_index, self.roster_end) = (header.index.get(), self.position + record.bytes.len());
            }
            Some(Kind::Messages) => advance(self.senders.get_mut(usize::try_from(header.sender.get()).ok()?)?),
            Some(Kind::Open) => {
                let client = *record.body.first_chunk()?;
                let session = Session { client, progress: Progress::default(), acknowledged: Position(0) };
                self.sessions.insert(header.index.get(), session);
            }
            Some(Kind::Commands) => {
                let session = self.sessions.get_mut(&header.sender.get())?;
                advance(&mut session.progress);
                session.acknowledged = Position(header.acknowledged.get());
            }
            Some(Kind::Close) => _ = self.sessions.remove(&header.sender.get())?,
            Some(Kind::Service) | None => {}
        }
        Some(())
    }

    fn install(&mut self, roster: Roster) {
        let senders = roster.members.iter().map(|member| self.progress_of(member.incarnation).unwrap_or_default());
        let senders = senders.collect();
        self.departed.retain(|(incarnation, _)| roster.rank_of(*incarnation).is_none());
        for (member, &progress) in self.roster.members.iter().zip(&self.senders) {
            if roster.rank_of(member.incarnation).is_none() {
                self.departed.push_back((member.incarnation, progress));
            }
        }
        self.departed.drain(..self.departed.len().saturating_sub(DEPARTED));
        (self.roster, self.senders) = (Arc::new(roster), senders);
    }
}
