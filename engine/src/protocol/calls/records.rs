//! What every member remembers of requests: the shared work that is not done, and what clients may ask for again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::numbered::CallMap;
use crate::protocol::app::Spares;
use crate::protocol::time::Time;
use vcast_wire::channel_message::{Key, Relayed};
use vcast_wire::control::{Decision, Member, new_member};
use vcast_wire::frame::{Order, PREFIX_LEN};
use vcast_wire::ids::{Incarnation, Rank, ViewNumber};
use vcast_wire::runs::read_requests;

/// How many clients are remembered. The one that has been quiet longest goes first.
const MAX_CLIENTS: usize = 65_536;
/// What a record costs beside its calls and their bytes.
const OVERHEAD: usize = 512;

/// How far a call has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// This member has not replied.
    Asked,
    /// It is shared work that nobody has answered. The call's bytes are its request.
    Work,
    /// For a client: the call's bytes are this member's reply, or the responsible member's. That member has this rank
    /// in the request's view.
    Replied(Rank),
    /// The call has ended, or there was no room for its reply.
    Forgotten,
}

#[derive(Clone, Copy)]
struct Call {
    stage: Stage,
    /// Where its bytes are among those of its record.
    start: usize,
    len: u32,
}

impl Call {
    const FORGOTTEN: Self = Self { stage: Stage::Forgotten, start: 0, len: 0 };

    fn range(&self) -> Range<usize> {
        self.start..self.start + self.len as usize
    }
}

/// What the requests of a run have in common.
pub struct Asked {
    /// The view that they were delivered in.
    pub view: Arc<Decision>,
    pub caller: Member,
    pub order: Order,
    pub expires: Time,
    pub is_for_client: bool,
    pub is_shared: bool,
}

/// A run of calls.
struct Record {
    asked: Asked,
    calls: Vec<Call>,
    /// How many of them are not forgotten.
    remembered: usize,
    /// How many at the start the client has said have ended.
    ended: usize,
    bytes: Vec<u8>,
}

impl Record {
    fn size(&self) -> usize {
        OVERHEAD + size_of_val(&self.calls[..]) + self.bytes.len()
    }

    #[inline]
    fn forget(&mut self, place: usize) {
        let call = std::mem::replace(&mut self.calls[place], Call::FORGOTTEN);
        self.remembered -= usize::from(call.stage != Stage::Forgotten);
    }

    /// Lets go of the bytes that no call needs any more, if they are most. Work that lasts must not keep its whole run.
    fn compact(&mut self) {
        let needed = self.calls.iter().map(|call| call.len as usize).sum();
        if needed < self.bytes.len() / 2 {
            let mut bytes = Vec::with_capacity(needed);
            for call in &mut self.calls {
                let start = bytes.len();
                bytes.extend_from_slice(&self.bytes[call.range()]);
                call.start = start;
            }
            self.bytes = bytes;
        }
    }
}

/// What is remembered of one call.
pub struct Remembered<'a> {
    /// The view that its request was delivered in.
    pub asked: &'a Arc<Decision>,
    pub reply: Option<(&'a Member, &'a [u8])>,
}

pub struct Client {
    member: Member,
    /// Its latest request to be delivered. They are delivered in order.
    pub last: u64,
    /// The member that it talks to, and how many it had talked to before.
    pub contact: (u32, Incarnation),
    /// Its key in `by_use`. Those count from 1.
    used: u64,
}

#[derive(Default)]
pub struct Records {
    /// Each is under the key of its first call.
    records: CallMap<Record>,
    spare_calls: Spares<Call>,
    spare_bytes: Spares<u8>,
    size: usize,
    clients: BTreeMap<Incarnation, Client>,
    by_use: BTreeMap<u64, Incarnation>,
    uses: u64,
    /// A client that is not remembered has had no request delivered in this view or a later one.
    pub since: Option<ViewNumber>,
}

impl Records {
    pub fn get(&mut self, key: Key) -> Option<Remembered<'_>> {
        let (first, Record { asked, calls, bytes, .. }) = self.records.get_all_mut(key.caller)?.at_or_before(key.id)?;
        let call = calls.get((key.id - first) as usize)?;
        let reply = match call.stage {
            Stage::Forgotten => return None,
            Stage::Replied(rank) => Some((asked.view.member(rank), &bytes[call.range()])),
            Stage::Asked | Stage::Work => None,
        };
        Some(Remembered { asked: &asked.view, reply })
    }

    /// Remembers a `run` of requests, of which the first has the number `first`, unless that takes more than `limit`
    /// bytes in all. Without a record, a takeover or a retry fails.
    pub fn insert(&mut self, first: u64, asked: Asked, run: &[u8], limit: usize) {
        let (mut calls, mut bytes) = (self.spare_calls.take(), self.spare_bytes.take());
        if asked.is_shared {
            self.spare_bytes.reserve(&mut bytes, run.len());
            bytes.extend_from_slice(run);
            let mut end = 0;
            calls.extend(read_requests(run).map(|request| {
                end += PREFIX_LEN + request.len();
                Call { stage: Stage::Work, start: end - request.len(), len: request.len() as u32 }
            }));
        } else {
            calls.extend(read_requests(run).map(|_| Call { stage: Stage::Asked, start: 0, len: 0 }));
        }
        let caller = asked.caller.incarnation();
        let record = Record { asked, remembered: calls.len(), ended: 0, calls, bytes };
        self.size += record.size();
        let unwanted = if self.size <= limit { self.records.of(caller).insert(first, record) } else { Some(record) };
        if let Some(record) = unwanted {
            self.free(record);
        }
    }

    fn free(&mut self, record: Record) {
        self.size -= record.size();
        self.spare_calls.give_back(record.calls);
        self.spare_bytes.give_back(record.bytes);
    }

    /// Removes the record whose first call has `key`.
    fn remove(&mut self, key: Key) {
        if let Some(record) = self.records.remove(key) {
            self.free(record);
        }
    }

    /// Notes that the call has had a reply, which ends any shared work. That of a client is kept for a retry, if it is
    /// the first, and does not take the records over `limit` bytes.
    #[inline]
    pub fn on_reply(&mut self, key: Key, from: &Member, bytes: &[u8], limit: usize) {
        let Some(records) = self.records.get_all_mut(key.caller) else { return };
        let Some((first, record)) = records.at_or_before(key.id) else { return };
        let place = (key.id - first) as usize;
        if !record.calls.get(place).is_some_and(|call| matches!(call.stage, Stage::Asked | Stage::Work)) {
            return;
        }
        let is_kept = record.asked.is_for_client && self.size + bytes.len() <= limit;
        if let Some(rank) = record.asked.view.rank_of(from.incarnation()).filter(|_| is_kept) {
            record.calls[place] =
                Call { stage: Stage::Replied(rank), start: record.bytes.len(), len: bytes.len() as u32 };
            self.spare_bytes.reserve(&mut record.bytes, bytes.len());
            record.bytes.extend_from_slice(bytes);
            self.size += bytes.len();
        } else {
            record.forget(place);
            if record.remembered == 0 {
                self.remove(Key { id: first, ..key });
            }
        }
    }

    pub fn expire(&mut self, now: Time) {
        let expired = self.records.iter().filter(|(_, record)| record.asked.expires <= now);
        for key in expired.map(|(key, _)| key).collect::<Vec<_>>() {
            self.remove(key);
        }
        self.size = 0;
        for record in self.records.values_mut() {
            record.compact();
            self.size += record.size();
        }
        self.records.trim();
    }

    pub fn free_spares(&mut self) {
        (self.spare_calls, self.spare_bytes) = Default::default();
    }

    /// The shared work that is not done, each with its request.
    pub fn work(&self) -> impl Iterator<Item = (Key, &Asked, &[u8])> {
        self.records.iter().flat_map(|(first, record)| {
            let work = (first.id..=u64::MAX).zip(&record.calls).filter(|(_, call)| call.stage == Stage::Work);
            work.map(move |(id, call)| (Key { id, ..first }, &record.asked, &record.bytes[call.range()]))
        })
    }

    pub fn client(&self, id: Incarnation) -> Option<&Client> {
        self.clients.get(&id)
    }

    /// Forgets the calls of a client before the one with `key`.
    fn forget_before(&mut self, key: Key) {
        while let Some((first, record)) = self.records.of(key.caller).first_mut() {
            let ended = key.id.saturating_sub(first);
            if ended < record.calls.len() as u64 {
                for place in record.ended..ended as usize {
                    record.forget(place);
                }
                record.ended = record.ended.max(ended as usize);
                return;
            }
            self.remove(Key { id: first, ..key });
        }
    }

    /// Notes that `contact` has relayed a run of a client's requests, up to the one with the number `last`.
    /// Returns the client, and the latest of its requests that had been delivered before.
    pub fn on_relayed(&mut self, relayed: &Relayed<'_>, last: u64, contact: Incarnation) -> (Member, u64) {
        let &Relayed { client: caller, name, attempt, view, low, .. } = relayed;
        self.forget_before(Key { caller, id: low });
        let contact = (attempt, contact);
        let new = || Client { member: new_member(caller, name), last: 0, contact, used: 0 };
        let client = self.clients.entry(caller).or_insert_with(new);
        let before = (client.member.clone(), client.last);
        (client.last, client.contact) = (client.last.max(last), client.contact.max(contact));
        if client.used == 0 || client.used < self.uses {
            self.uses += 1;
            self.by_use.remove(&std::mem::replace(&mut client.used, self.uses));
            self.by_use.insert(self.uses, caller);
        }
        if self.clients.len() > MAX_CLIENTS
            && let Some((_, oldest)) = self.by_use.pop_first()
        {
            self.clients.remove(&oldest);
            self.since = Some(view.next());
        }
        before
    }
}
