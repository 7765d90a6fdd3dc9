//! How a store is set up.

use std::time::Duration;

use crate::format::vote::VoteFile;
use crate::job::Vote;
use crate::summary::Identity;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A rule on which the safety of a journal rests. A test breaks one to show that it is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A vote is synced before it is answered.
    SyncVote,
    /// Records are synced before they are answered.
    SyncRecords,
    /// A cut of the tail is synced before it is answered.
    SyncCut,
    /// The directory is synced after a segment gets its name.
    SyncDirectory,
    /// What is found at start-up is synced before it is reported.
    SyncWhatIsFound,
    /// Damage below a synced mark is repaired or claimed, and never taken for a torn write.
    DamageIsNotTorn,
    /// A failed sync stops the store.
    NeverRetrySync,
    /// A segment carries the senders' numbers.
    SegmentsCarrySenders,
    /// Only committed records are deleted.
    DeleteOnlyCommitted,
}

/// How a store is set up.
#[derive(Clone, Debug)]
pub struct Options {
    /// The group's name. Another group's directory is refused.
    pub group: String,
    /// The identity that a new store takes. It must be random.
    pub identity: Identity,
    /// The number that a new store mixes into its checksums. It must be random, and is never sent.
    pub salt: u64,
    /// The oldest segment is deleted once the others hold this much.
    pub retain_bytes: Option<u64>,
    /// A segment is deleted once its last record is this old.
    pub retain_for: Option<Duration>,
    /// Whether the state is rebuilt from a snapshot and the records after it, as a replica's is. Then neither the
    /// retention nor the application releases a record that follows the older of the two snapshots.
    pub needs_snapshots: bool,
    /// The size at which a new segment is started. A small `retain_bytes` lowers it.
    pub segment_len: usize,
    /// The size that a block exceeds only for the sake of a single record.
    pub block_len: usize,
    /// The size at which a write ends, and is synced.
    pub write_len: usize,
    /// The most zeros that are written at once ahead of small writes, so that their syncs change no metadata.
    pub prefill_len: usize,
    /// The most room that the files of deleted segments keep, for new segments to be written over.
    pub spare_len: usize,
    /// The rule to break, in a test.
    pub broken: Option<Rule>,
}

impl Options {
    /// The options for real files. `random` must be just that.
    pub fn new(group: &str, random: [u8; 24]) -> Self {
        Self {
            group: group.into(),
            identity: Identity(std::array::from_fn(|at| random[at])),
            salt: u64::from_le_bytes(std::array::from_fn(|at| random[16 + at])),
            retain_bytes: None,
            retain_for: None,
            needs_snapshots: false,
            segment_len: 32 * MIB,
            block_len: 128 * KIB,
            write_len: 8 * MIB,
            prefill_len: MIB,
            spare_len: 160 * MIB,
            broken: None,
        }
    }

    /// The options for [`Memory`](crate::disk::Memory), which retains 256 MiB.
    pub fn in_memory(group: &str, random: [u8; 24]) -> Self {
        let retain_bytes = Some(256 * MIB as u64);
        // The last write of a segment then still fits in the chunks that its file has.
        let segment_len = 15 * MIB;
        Self { retain_bytes, segment_len, write_len: 256 * KIB, prefill_len: 0, ..Self::new(group, random) }
    }

    /// The options for a [`SimulatedDisk`](crate::disk::SimulatedDisk), with which a few records fill a segment.
    /// Each life of each member needs another `seed`.
    pub fn simulated(group: &str, seed: u64) -> Self {
        let mut random = [0; 24];
        fastrand::Rng::with_seed(seed).fill(&mut random);
        Self {
            segment_len: 8 * KIB,
            block_len: 512,
            write_len: 4 * KIB,
            prefill_len: 16 * KIB,
            spare_len: 32 * KIB,
            ..Self::new(group, random)
        }
    }

    /// What the vote's files of a new store hold.
    pub(crate) fn first_vote(&self) -> VoteFile {
        let Self { identity, salt, .. } = *self;
        VoteFile { sequence: 0, identity, salt, group: self.group.clone(), is_backup: false, vote: Vote::default() }
    }

    pub(super) fn obeys(&self, rule: Rule) -> bool {
        self.broken != Some(rule)
    }

    /// The size at which a new segment is started.
    pub(super) fn full_segment(&self) -> u64 {
        let share = self.retain_bytes.map_or(u64::MAX, |bytes| (bytes / 4).max(2 * self.block_len as u64));
        share.min(self.segment_len as u64)
    }
}
