//! Finds out whether a machine is deterministic, and whether its snapshots restore it.
//!
//! The auditor runs two twins of the machine on the records that the replicas apply. One is never saved, and the other
//! is saved and loaded again and again. Both twins and all replicas must do the same.

use std::collections::BTreeMap;
use std::rc::Rc;

use vcast_journal::record::{Record, Records};

use super::failure::Failure;
use crate::protocol::replica::{Halt, Limits, Machine, Offline};

/// How many fresh machines replay the journal, to tell chance from a bad snapshot.
const REPLAYS: usize = 24;
/// The twin is restored after each record, unless its snapshot is this many times the size of the records since.
const RESTORE_RATIO: usize = 16;

pub struct Auditor<M> {
    make: Rc<dyn Fn() -> M>,
    limits: Limits,
    plain: Offline<M>,
    restored: Offline<M>,
    /// All records so far.
    journal: Vec<u8>,
    /// The length of the journal at which the twin is next restored.
    restore_at: usize,
    /// The plain twin's digest after each record, by the record's last index.
    digests: BTreeMap<u64, u64>,
}

impl<M: Machine> Auditor<M> {
    pub fn new(make: Rc<dyn Fn() -> M>, limits: Limits) -> Self {
        let [plain, restored] = [(); 2].map(|()| Offline::new(make(), limits));
        Self { make, limits, plain, restored, journal: Vec::new(), restore_at: 0, digests: BTreeMap::new() }
    }

    /// The index of the last entry that any replica has applied.
    pub fn applied(&self) -> u64 {
        self.plain.runner.applied()
    }

    /// Checks a replica that has just applied `record`, and now has `digest`.
    pub fn observe(&mut self, record: &Record<'_>, digest: u64, has_loaded: bool) -> Result<(), Failure> {
        if record.header.index.get() == self.applied() + 1 {
            self.extend(record)?;
        }
        let index = record.last_index();
        if record.header.count.get() > 0 && self.digests.get(&index) != Some(&digest) {
            return Err(self.explain(index, has_loaded));
        }
        Ok(())
    }

    fn extend(&mut self, record: &Record<'_>) -> Result<(), Failure> {
        self.journal.extend_from_slice(record.bytes);
        self.plain.apply(record, u64::MAX)?;
        let (index, digest) = (self.applied(), self.plain.runner.digest());
        self.digests.insert(index, digest);
        if self.restored.apply(record, u64::MAX).is_err() || self.restored.runner.digest() != digest {
            return Err(self.explain(index, true));
        }
        if self.journal.len() >= self.restore_at {
            let mut snapshot = Vec::new();
            self.restored.runner.save(&self.restored.machine, &mut snapshot)?;
            self.restored = Offline::new((self.make)(), self.limits);
            self.restored.load(&mut &snapshot[..])?;
            self.restore_at = self.journal.len() + snapshot.len() / RESTORE_RATIO;
        }
        Ok(())
    }

    /// Checks that the twins give one answer to `question`, unless fresh machines differ in it too.
    /// Only one replica answers a query, so that need not be deterministic.
    pub fn compare_answers(&self, question: &[u8]) -> Result<(), Failure> {
        let index = self.applied();
        let ask = |twin: &Offline<M>| {
            let mut answer = Vec::new();
            Halt::catch(index, || twin.machine.query(question, &mut answer)).map(|()| answer)
        };
        let expected = Some(ask(&self.plain)?);
        if ask(&self.restored).ok() != expected && self.replays(index).all(|twin| ask(&twin).ok() == expected) {
            return Err(Failure::BadSnapshot { index });
        }
        Ok(())
    }

    /// Says why a machine has differed from the plain twin at `index`.
    fn explain(&self, index: u64, has_loaded: bool) -> Failure {
        let expected = self.digests.get(&index).copied();
        if has_loaded && self.replays(index).all(|mut twin| Some(twin.runner.digest()) == expected) {
            Failure::BadSnapshot { index }
        } else {
            Failure::NotDeterministic { index }
        }
    }

    /// Fresh machines that have been given the journal up to `index`, or until they panicked.
    fn replays(&self, index: u64) -> impl Iterator<Item = Offline<M>> {
        (0..REPLAYS).map(move |_| {
            let mut twin = Offline::new((self.make)(), self.limits);
            let mut records = Records(&self.journal).take_while(|record| record.header.index.get() <= index);
            records.try_for_each(|record| twin.apply(&record, u64::MAX)).ok();
            twin
        })
    }
}
