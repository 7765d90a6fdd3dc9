//! What every member remembers of requests: the shared work that is not done, and what clients may ask for again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::numbered::CallMap;
use super::spares::Spares;
use crate::protocol::report::Request;
use crate::protocol::time::Time;
use vcast_wire::channel_message::Key;
use vcast_wire::control::{Decision, Member};
use vcast_wire::ids::{Incarnation, Rank, ViewNumber};

/// How many clients are remembered. The one that has been quiet longest goes first.
const MAX_CLIENTS: usize = 65_536;
/// What a record costs beside its bytes.
const OVERHEAD: usize = 512;

/// How far a call has come.
pub enum Stage {
    /// This member has not replied.
    Asked,
    /// It is shared work that nobody has answered.
    Work(Request),
    /// For a client: this member's reply, or the responsible member's, with that member's rank in the request's view.
    Replied(Rank, Vec<u8>),
}

pub struct Record {
    /// The view that the request was delivered in.
    pub asked: Arc<Decision>,
    pub expires: Time,
    pub is_for_client: bool,
    pub stage: Stage,
}

impl Record {
    fn size(&self) -> usize {
        OVERHEAD
            + match &self.stage {
                Stage::Asked => 0,
                Stage::Work(request) => request.bytes.len(),
                Stage::Replied(_, bytes) => bytes.len(),
            }
    }
}

#[derive(Clone, Copy)]
pub struct Client {
    /// Its latest request to be delivered. They are delivered in order.
    pub last: u64,
    /// The member that it talks to, and how many it had talked to before.
    pub contact: (u32, Incarnation),
    used: u64,
}

/// The first of the members of `asked`, in an order that depends only on the call, that is in `view`.
pub fn responsible(key: Key, asked: &Decision, view: &Decision) -> Option<Rank> {
    let start = key.id.wrapping_add(key.caller.0[0].into()).checked_rem(asked.members.len() as u64)?;
    if std::ptr::eq(asked, view) {
        return Some(Rank(start as u8));
    }
    let (before, after) = asked.members.split_at(start as usize);
    after.iter().chain(before).find_map(|member| view.rank_of(member.profile.member.incarnation()))
}

#[derive(Default)]
pub struct Records {
    records: CallMap<Record>,
    spares: Spares,
    size: usize,
    clients: BTreeMap<Incarnation, Client>,
    by_use: BTreeMap<u64, Incarnation>,
    uses: u64,
    /// A client that is not remembered has had no request delivered in this view or a later one.
    pub since: Option<ViewNumber>,
}

impl Records {
    pub fn get(&self, key: Key) -> Option<&Record> {
        self.records.get(key)
    }

    /// Keeps `record` unless that takes more than `limit` bytes in all. Without it, a takeover or a retry fails.
    pub fn insert(&mut self, key: Key, record: Record, limit: usize) {
        if self.size + record.size() <= limit {
            self.size += record.size();
            if let Some(old) = self.records.of(key.caller).insert(key.id, record) {
                self.forget(old);
            }
        }
    }

    fn forget(&mut self, record: Record) {
        self.size -= record.size();
        if let Stage::Replied(_, bytes) = record.stage {
            self.spares.give_back(bytes);
        }
    }

    fn remove(&mut self, key: Key) {
        if let Some(record) = self.records.remove(key) {
            self.forget(record);
        }
    }

    /// Notes that the call has had a reply, which ends any shared work. That of a client is kept for a retry, if it is
    /// the first, and does not take the records over `limit` bytes.
    pub fn on_reply(&mut self, key: Key, from: &Member, bytes: &[u8], limit: usize) {
        let Some(record) = self.records.get_mut(key) else { return };
        if matches!(record.stage, Stage::Replied(..)) {
            return;
        }
        let Some(rank) = record.asked.rank_of(from.incarnation()).filter(|_| record.is_for_client) else {
            return self.remove(key);
        };
        self.size -= record.size();
        record.stage = Stage::Replied(rank, self.spares.copy(bytes));
        self.size += record.size();
        if self.size > limit {
            self.remove(key);
        }
    }

    pub fn expire(&mut self, now: Time) {
        let expired = self.records.iter().filter(|(_, record)| record.expires <= now);
        for key in expired.map(|(key, _)| key).collect::<Vec<_>>() {
            self.remove(key);
        }
        // Work that is done at once shares the bytes of its run. Work that lasts must not keep them all.
        for (work, _) in self.work() {
            work.detach();
        }
        self.records.trim();
        if self.size == 0 {
            self.spares = Spares::default();
        }
    }

    /// The shared work that is not done, each with the view that it was delivered in.
    pub fn work(&mut self) -> impl Iterator<Item = (&mut Request, &Decision)> {
        self.records.values_mut().filter_map(|record| match &mut record.stage {
            Stage::Work(request) => Some((request, &*record.asked)),
            _ => None,
        })
    }

    pub fn client(&self, id: Incarnation) -> Option<&Client> {
        self.clients.get(&id)
    }

    /// Notes that `contact` relayed the requests up to `key` in `view`, and that the client's calls before `low` have
    /// ended. Returns the latest of its requests that had been delivered before.
    pub fn on_relayed(&mut self, key: Key, contact: (u32, Incarnation), low: u64, view: ViewNumber) -> u64 {
        while let Some(id) = self.records.of(key.caller).first().filter(|&id| id < low) {
            self.remove(Key { id, ..key });
        }
        let before = self.clients.get(&key.caller).copied().unwrap_or(Client { last: 0, contact, used: 0 });
        self.uses += 1;
        self.by_use.remove(&before.used);
        self.by_use.insert(self.uses, key.caller);
        let client = Client { last: before.last.max(key.id), contact: before.contact.max(contact), used: self.uses };
        self.clients.insert(key.caller, client);
        if self.clients.len() > MAX_CLIENTS
            && let Some((_, oldest)) = self.by_use.pop_first()
        {
            self.clients.remove(&oldest);
            self.since = Some(view.next());
        }
        before.last
    }
}
