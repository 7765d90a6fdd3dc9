//! A bounded table of the transmitters whose sealed datagrams have verified.

use std::collections::{BTreeMap, BTreeSet};

use super::replay::Window;
use super::seal::DatagramKey;

/// How many transmitters are remembered besides the pinned ones.
pub const CAPACITY: usize = 1024;

pub struct Transmitter {
    /// The key of its last datagram.
    pub key: Option<DatagramKey>,
    pub window: Window,
    id: [u8; 16],
    pinned: bool,
    used: u64,
}

/// Valid until the next [`Transmitters::insert`].
#[derive(Clone, Copy, Default)]
pub struct Slot(usize);

#[derive(Default)]
pub struct Transmitters {
    entries: Vec<Transmitter>,
    slots: BTreeMap<[u8; 16], Slot>,
    pinned: BTreeSet<[u8; 16]>,
    /// Datagrams come in bursts, so the last transmitter is tried before any search.
    last: Slot,
    uses: u64,
}

impl Transmitters {
    pub fn find(&self, id: &[u8; 16]) -> Option<Slot> {
        match self.entries.get(self.last.0) {
            Some(entry) if entry.id == *id => Some(self.last),
            _ => self.slots.get(id).copied(),
        }
    }

    pub fn get(&self, slot: Slot) -> &Transmitter {
        &self.entries[slot.0]
    }

    /// Makes `slot` the most recently used.
    pub fn touch(&mut self, slot: Slot) -> &mut Transmitter {
        self.last = slot;
        self.uses += 1;
        let entry = &mut self.entries[slot.0];
        entry.used = self.uses;
        entry
    }

    /// Adds an unknown transmitter, if need be in place of the least recently used unpinned one.
    pub fn insert(&mut self, id: [u8; 16]) -> Slot {
        let entry =
            Transmitter { key: None, window: Window::new(), id, pinned: self.pinned.contains(&id), used: self.uses };
        let index = if let Some(index) = self.victim() {
            self.slots.remove(&self.entries[index].id);
            self.entries[index] = entry;
            index
        } else {
            self.entries.push(entry);
            self.entries.len() - 1
        };
        self.slots.insert(id, Slot(index));
        Slot(index)
    }

    fn victim(&self) -> Option<usize> {
        if self.entries.len() < CAPACITY + self.pinned.len() {
            return None;
        }
        let unpinned = self.entries.iter().enumerate().filter(|(_, entry)| !entry.pinned);
        unpinned.min_by_key(|(_, entry)| entry.used).map(|(index, _)| index)
    }

    /// Pins exactly `members`.
    pub fn keep(&mut self, members: &[[u8; 16]]) {
        self.pinned = members.iter().copied().collect();
        for entry in &mut self.entries {
            entry.pinned = self.pinned.contains(&entry.id);
        }
    }

    /// Drops every derived key, so that none outlives its cluster key.
    pub fn forget_keys(&mut self) {
        for entry in &mut self.entries {
            entry.key = None;
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        assert_eq!(self.entries.len(), self.slots.len());
        self.entries.len()
    }
}
