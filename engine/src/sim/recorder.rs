//! What the applications did and saw, in the checker's terms.

use std::collections::{BTreeMap, HashMap};

use vcast_check::{History, MemberId, MessageId, Options, Record};

use super::Outcome;
use super::custody::Custody;
use crate::{Incarnation, Member, Order, View};
use vcast_wire::ids::Position;

#[derive(Default)]
pub struct Recorder {
    pub histories: Vec<History>,
    pub custody: Custody,
    ids: BTreeMap<Incarnation, MemberId>,
    names: HashMap<MemberId, String>,
    /// Where each member's messages start in its log. That names even an empty one.
    starts: Vec<Vec<Position>>,
}

pub fn digest(bytes: &[u8]) -> u64 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, bytes) ^ (bytes.len() as u64) << 32
}

fn convert(order: Order) -> vcast_check::Order {
    use vcast_check::Order::{Causal, Fifo, Safe, Total};
    [Fifo, Causal, Total, Safe][order as usize]
}

impl Recorder {
    /// Opens the history of a new life.
    pub fn enrol(&mut self, incarnation: Incarnation, name: &str, send_only: bool) -> MemberId {
        let id = MemberId(self.histories.len() as u32);
        self.ids.insert(incarnation, id);
        self.names.insert(id, format!("{name}#{}", id.0));
        self.histories.push(History { complete: true, send_only, running: true, ..History::new(id) });
        self.starts.push(Vec::new());
        id
    }

    /// Moves a life that has had no view yet to `incarnation`, if that is new.
    pub fn follow(&mut self, member: MemberId, incarnation: Incarnation) -> MemberId {
        if self.ids.contains_key(&incarnation) {
            return member;
        }
        let (old, name) = (member.0 as usize, self.names[&member].clone());
        let new = self.enrol(incarnation, &name, self.histories[old].send_only);
        self.histories[new.0 as usize].records = std::mem::take(&mut self.histories[old].records);
        self.starts.swap(old, new.0 as usize);
        self.close(member);
        new
    }

    pub fn id(&self, member: &Member) -> MemberId {
        self.ids[&member.incarnation()]
    }

    /// None for a client or listener.
    pub fn find(&self, member: &Member) -> Option<MemberId> {
        self.ids.get(&member.incarnation()).copied()
    }

    pub fn record(&mut self, member: MemberId, record: Record) {
        self.histories[member.0 as usize].records.push(record);
    }

    pub fn close(&mut self, member: MemberId) {
        self.histories[member.0 as usize].running = false;
    }

    /// How many messages `member` has sent.
    pub fn count(&self, member: MemberId) -> u64 {
        self.starts[member.0 as usize].len() as u64
    }

    pub fn sent(&mut self, member: MemberId, start: Position, order: Order, digest: u64) {
        self.starts[member.0 as usize].push(start);
        self.record(member, Record::Sent { seq: self.count(member), order: convert(order), digest });
    }

    /// The message at `start` in the log of `sender`. If there is none, its number is one that was never sent.
    pub fn identify(&self, sender: MemberId, start: Position) -> MessageId {
        let found = self.starts[sender.0 as usize].binary_search(&start);
        MessageId { sender, seq: found.map_or(u32::MAX.into(), |index| index as u64 + 1) }
    }

    pub fn delivered(&mut self, member: MemberId, id: MessageId, order: Order, bytes: &[u8], sent_in: Option<u32>) {
        let (order, digest) = (convert(order), digest(bytes));
        self.record(member, Record::Delivered { id, order, digest, sent_in });
    }

    pub fn installed(&mut self, member: MemberId, view: &View) {
        let members = view.members().map(|member| self.id(member)).collect();
        let record = vcast_check::View {
            joined: Some(view.joined().map(|member| self.id(member)).collect()),
            left: Some(view.left().map(|member| self.id(member)).collect()),
            ..vcast_check::View::new(view.lineage().0, view.number(), members)
        };
        self.record(member, record.into());
    }

    /// `settled` says that the run ended healed and drained.
    pub fn judge(&self, settled: bool) -> Outcome {
        let options = Options { settled, names: self.names.clone(), ..Options::default() };
        let mut violations: Vec<_> =
            vcast_check::check(&self.histories, &options).iter().map(|v| v.to_string()).collect();
        violations.extend(self.custody.judge(&self.histories).err());
        violations.is_empty().then_some(()).ok_or_else(|| violations.join("\n  "))
    }
}
