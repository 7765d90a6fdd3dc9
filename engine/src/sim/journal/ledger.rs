//! The judge of a journal's promises. It knows only what applications were handed and told.

use std::collections::BTreeMap;

use crate::sim::Outcome;

/// An entry, as an application sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    View {
        lineage: u64,
        number: u32,
        members: Vec<String>,
        voters: Vec<String>,
    },
    /// The message with this number, from 1, of one life of a process.
    Message {
        sender: u64,
        number: u64,
        from: String,
    },
}

#[derive(Debug, Default)]
pub struct Ledger {
    entries: BTreeMap<u64, Entry>,
    /// The digest of the entries up to each index, as applications have found it.
    digests: BTreeMap<u64, u64>,
    /// How many of each sender's messages it has been told are stable.
    stable: BTreeMap<u64, u64>,
}

impl Ledger {
    pub fn last_index(&self) -> u64 {
        self.entries.last_key_value().map_or(0, |(&index, _)| index)
    }

    /// How many messages there are, and how many views.
    pub fn counts(&self) -> (u64, u64) {
        let views = self.entries.values().filter(|entry| matches!(entry, Entry::View { .. })).count();
        ((self.entries.len() - views) as u64, views as u64)
    }

    /// An application has been handed `entry` with `index`.
    pub fn note(&mut self, index: u64, entry: Entry) -> Outcome {
        match self.entries.get(&index) {
            Some(known) if *known != entry => {
                Err(format!("Changed: entry {index} was {known:?}, and is now {entry:?}"))
            }
            Some(_) => Ok(()),
            None => {
                self.entries.insert(index, entry);
                Ok(())
            }
        }
    }

    /// An application's state, from a snapshot or from all entries up to `index`, has `digest`.
    pub fn note_digest(&mut self, index: u64, digest: u64) -> Outcome {
        let is_same = *self.digests.entry(index).or_insert(digest) == digest;
        is_same.then_some(()).ok_or_else(|| format!("State: two states as of entry {index} differ"))
    }

    pub fn note_stable(&mut self, sender: u64, count: u64) {
        self.stable.insert(sender, count);
    }

    /// Forgets the entries after `index`, which an operator's force has given up.
    pub fn forget_after(&mut self, index: u64) {
        self.entries.split_off(&(index + 1));
        self.digests.split_off(&(index + 1));
        self.stable.clear();
    }

    /// Checks that each sender's messages are there once and in order, and that none is missing that was stable.
    /// Entries that were deleted before anyone was handed them may hold any messages.
    pub fn check(&self) -> Outcome {
        // For each sender its latest number, and how many entries nobody had seen by then.
        let mut latest = BTreeMap::new();
        let mut unseen = 0;
        for (seen, (&index, entry)) in (1..).zip(&self.entries) {
            unseen = index - seen;
            let Entry::Message { sender, number, .. } = *entry else { continue };
            let (before, unseen_before) = latest.insert(sender, (number, unseen)).unwrap_or((0, 0));
            if number <= before || number - before - 1 > unseen - unseen_before {
                return Err(format!("Once: entry {index} is message {number} of {sender:x}, after message {before}"));
            }
        }
        for (sender, &stable) in &self.stable {
            let (last, unseen_before) = latest.get(sender).copied().unwrap_or((0, 0));
            if stable > last + (unseen - unseen_before) {
                return Err(format!("Lost: {stable} messages of {sender:x} were stable, and the journal has {last}"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ledger(numbers: &[u64]) -> Ledger {
        let mut ledger = Ledger::default();
        for (index, &number) in (1..).zip(numbers) {
            ledger.note(index, Entry::Message { sender: 7, number, from: "a".into() }).unwrap();
        }
        ledger
    }

    #[test]
    fn a_changed_doubled_skipped_or_lost_message_is_caught() {
        let mut whole = ledger(&[1, 2]);
        assert_eq!(whole.check(), Ok(()));
        assert!(
            whole
                .note(2, Entry::Message { sender: 7, number: 3, from: "a".into() })
                .unwrap_err()
                .starts_with("Changed:")
        );
        for numbers in [[1, 1], [1, 3]] {
            assert!(ledger(&numbers).check().unwrap_err().starts_with("Once:"));
        }
        whole.note_stable(7, 3);
        assert!(whole.check().unwrap_err().starts_with("Lost:"));
    }
}
