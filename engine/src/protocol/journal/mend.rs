//! Repairs damaged records from any peer that has them. Committed records are the same everywhere, so this needs no
//! leader, and members that are damaged in different places repair each other.

use std::ops::Range;

use vcast_journal::job::{Found, ReadJob};
use vcast_journal::record::Records;
use vcast_wire::ids::{Incarnation, Position};
use vcast_wire::journal::JournalMessage;

use super::local::Reading;
use super::parts::Parts;
use super::peers::Peer;
use super::timing::{BEATS_TO_FAIL, BEATS_TO_SUSPECT};
use crate::protocol::audit::{Mark, reach};
use crate::protocol::report::Warning;
use crate::protocol::time::Time;

/// The most bytes in one answer.
const PIECE: usize = 8 << 10;

/// The good copy of a damaged range, as far as it has arrived.
struct Collection {
    range: Range<Position>,
    bytes: Vec<u8>,
    /// How many of those bytes are whole records.
    whole: usize,
    /// Beats since the last piece.
    quiet: u32,
    /// The peer that is asked.
    source: Option<Incarnation>,
    /// The peers that no longer retain the range.
    gone_at: Vec<Incarnation>,
}

impl Collection {
    fn want(&self) -> JournalMessage {
        let offset = (self.bytes.len() - self.whole) as u32;
        JournalMessage::Want { from: self.range.start + self.whole, to: self.range.end, offset }
    }
}

/// A peer's request, whose records the store is reading.
struct Service {
    peer: Incarnation,
    range: Range<Position>,
    offset: u32,
    reading: Reading,
}

#[derive(Default)]
pub struct Mender {
    collection: Option<Collection>,
    service: Option<Service>,
    /// The records that were last served, and where they start. A large one takes many answers.
    served: (Position, Vec<u8>),
}

impl Mender {
    /// Asks for the damaged records, and asks the next peer if the last has not answered.
    pub fn beat(&mut self, parts: &mut Parts) {
        let Some(range) = parts.journal.damage.clone().filter(|range| range.end <= parts.journal.committed) else {
            self.collection = None;
            return;
        };
        self.collection.take_if(|collection| collection.range != range);
        let collection = self.collection.get_or_insert_with(|| {
            parts.app.notices.warn(Warning::JournalDamaged { bytes: range.end - range.start });
            Collection { range, bytes: Vec::new(), whole: 0, quiet: 0, source: None, gone_at: Vec::new() }
        });
        collection.gone_at.retain(|&id| parts.peers.get(id).is_some());
        if collection.quiet.is_multiple_of(2 * BEATS_TO_SUSPECT) || collection.source.is_none() {
            let members = parts.peers.all().filter(|peer| peer.greeting.identity.is_some() && !peer.closed);
            let others = members.map(|peer| peer.id()).filter(|id| !collection.gone_at.contains(id));
            collection.source = others.clone().filter(|&id| Some(id) > collection.source).min().or(others.min());
        }
        collection.quiet = collection.quiet.wrapping_add(1);
        if collection.quiet == 2 * BEATS_TO_FAIL {
            parts.app.notices.warn(Warning::NoGoodCopy);
        }
        if let Some(source) = collection.source {
            parts.tell(source, collection.want());
        }
    }

    /// Whether every other voter, and every other member that this one knows, has deleted the damaged records.
    pub fn is_hopeless(&self, parts: &Parts) -> bool {
        let Some(Collection { gone_at, .. }) = &self.collection else { return false };
        let (journal, peers) = (&parts.journal, &parts.peers);
        let mut voters = journal.voters().voters.iter().filter(|voter| voter.identity != journal.identity);
        let has_deleted = |peer: &Peer| gone_at.contains(&peer.id());
        !gone_at.is_empty()
            && peers.members().all(has_deleted)
            && voters.all(|voter| !journal.knows_end() || peers.holder(voter.identity).is_some_and(has_deleted))
    }

    /// The end of damaged records that a peer has deleted, once in each time-out for which no other has supplied them.
    pub fn overdue(&self) -> Option<Position> {
        let Collection { range, quiet, gone_at, .. } = self.collection.as_ref()?;
        (!gone_at.is_empty() && quiet.is_multiple_of(BEATS_TO_FAIL)).then_some(range.end)
    }

    pub fn on_copy(
        &mut self,
        now: Time,
        parts: &mut Parts,
        peer: Incarnation,
        from: Position,
        offset: u32,
        bytes: &[u8],
    ) {
        let Some(collection) = &mut self.collection else { return };
        let (len, is_next) =
            (collection.range.end - collection.range.start, from == collection.range.start + collection.whole);
        if !is_next
            || offset as usize != collection.bytes.len() - collection.whole
            || collection.bytes.len() + bytes.len() > len
        {
            return;
        }
        if bytes.is_empty() {
            collection.gone_at.retain(|&id| id != peer);
            collection.gone_at.push(peer);
            collection.source = None;
            return;
        }
        collection.bytes.extend_from_slice(bytes);
        collection.whole += Records(&collection.bytes[collection.whole..]).size();
        (collection.quiet, collection.source) = (1, Some(peer));
        if collection.bytes.len() == len {
            reach(Mark::DamageRepaired);
            if parts.journal.damage.as_ref() == Some(&collection.range) {
                parts.journal.repair(now, std::mem::take(&mut collection.bytes));
            }
            self.collection = None;
        } else {
            parts.tell(peer, collection.want());
        }
    }

    pub fn on_want(&mut self, now: Time, parts: &mut Parts, peer: Incarnation, range: Range<Position>, offset: u32) {
        // The asker knows the range to be committed, but this member's copy may be of an epoch that lost.
        if range.is_empty() || range.end > parts.journal.committed {
            return;
        }
        if self.served.0 == range.start && (offset as usize) < self.served.1.len() {
            self.answer(parts, peer, &range, offset);
        } else if self.service.is_none() {
            let reading = parts.journal.read(now, ReadJob::Records { from: range.start, len: PIECE });
            self.service = Some(Service { peer, range, offset, reading });
        }
    }

    /// Answers the request whose records have been read.
    #[inline]
    pub fn advance(&mut self, parts: &mut Parts) {
        let Some(found) = self.service.as_ref().and_then(|service| service.reading.try_recv().ok()) else { return };
        let Some(Service { peer, range, offset, .. }) = self.service.take() else { return };
        self.served = match found {
            Found::Bytes(mut bytes) if bytes.len() > offset as usize => {
                bytes.truncate(range.end - range.start);
                (range.start, bytes)
            }
            Found::Gone => (range.start, Vec::new()),
            _ => return,
        };
        self.answer(parts, peer, &range, offset);
    }

    fn answer(&self, parts: &mut Parts, peer: Incarnation, range: &Range<Position>, offset: u32) {
        let bytes =
            self.served.1.iter().take(range.end - range.start).skip(offset as usize).take(PIECE).copied().collect();
        parts.tell(peer, JournalMessage::Copy { from: range.start, offset, bytes });
    }
}
