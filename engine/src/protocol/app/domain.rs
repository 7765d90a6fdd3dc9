//! What a node's groups know of each other: which are lively, and what a causal message in one must wait for in the rest.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use crossbeam_utils::CachePadded;
use vcast_ringbuf::Fence;
use vcast_sync::{Activations, FenceQueue, Liveness, lock};

use super::losses::Losses;
use super::shared::Shared;
use super::source::Transfer;
use crate::protocol::audit::{Rule, obey};
use vcast_wire::ids::{Position, ViewNumber};

/// A position shares one word with the low bits of its life's number.
const POSITION_BITS: u32 = 56;

#[inline]
fn pack(life: u32, position: Position) -> u64 {
    u64::from(life) << POSITION_BITS | position.0
}

/// The position in `word`, or 0 if that is of another life.
fn unpack(life: u32, word: u64) -> Position {
    let position = word ^ pack(life, Position(0));
    Position(if position >> POSITION_BITS == 0 { position } else { 0 })
}

/// The groups of one node.
pub struct Domain {
    /// The application's threads take its light side with every message.
    pub(super) fence: Fence,
    activations: Activations,
    groups: Mutex<Vec<Weak<Shared>>>,
    /// How many topics the node has open.
    pub topics: AtomicUsize,
    /// The time, in nanoseconds, up to which those have spent their common budget of digests.
    pub digests_spent: AtomicU64,
    /// The bytes of state that wait in memory for the node's listeners and joiners, beyond their rings.
    state_bytes: AtomicUsize,
    transfers: Mutex<Vec<Weak<Transfer>>>,
    pub losses: Losses,
}

impl Default for Domain {
    /// A domain that makes no system calls.
    fn default() -> Self {
        Self::new(Fence::SYMMETRIC)
    }
}

impl Domain {
    pub fn new(fence: Fence) -> Self {
        let (groups, topics, digests_spent, state_bytes, transfers, losses) = Default::default();
        Self {
            activations: Activations::new(fence.clone()),
            fence,
            groups,
            topics,
            digests_spent,
            state_bytes,
            transfers,
            losses,
        }
    }

    /// Rises whenever a group becomes active.
    #[inline]
    pub fn activations(&self) -> u64 {
        self.activations.count()
    }

    pub(super) fn add_transfer(&self, transfer: &Arc<Transfer>) {
        let mut transfers = lock(&self.transfers);
        transfers.retain(|transfer| transfer.strong_count() > 0);
        transfers.push(Arc::downgrade(transfer));
    }

    /// The states that the node is giving. One thread receives for all its groups, so a write in one holds up all.
    pub fn transfers(&self) -> Vec<Arc<Transfer>> {
        lock(&self.transfers).iter().filter_map(Weak::upgrade).collect()
    }

    /// Counts `len` more bytes of waiting state, unless the sum would pass `limit`.
    pub(super) fn reserve_state_bytes(&self, len: usize, limit: usize) -> bool {
        self.state_bytes.fetch_update(Relaxed, Relaxed, |sum| sum.checked_add(len).filter(|&sum| sum <= limit)).is_ok()
    }

    pub(super) fn release_state_bytes(&self, len: usize) {
        self.state_bytes.fetch_sub(len, Relaxed);
    }

    /// The groups that the engine has not finished with, including those that it is leaving.
    pub fn live_groups(&self) -> Vec<Arc<Shared>> {
        lock(&self.groups).iter().filter_map(Weak::upgrade).filter(|group| !group.activity.is_retired()).collect()
    }

    pub(super) fn enrol(&self, shared: &Arc<Shared>) {
        let mut groups = lock(&self.groups);
        groups.retain(|group| group.strong_count() > 0);
        groups.push(Arc::downgrade(shared));
    }
}

/// What the application has done in one group.
pub struct Activity {
    pub domain: Arc<Domain>,
    causal: bool,
    retired: AtomicBool,
    liveness: Liveness,
    /// The end of the last message sent, with its life.
    sent: CachePadded<AtomicU64>,
    /// The end of the last message that is stable, with its life.
    stable: CachePadded<AtomicU64>,
    /// Rises whenever messages are handed over.
    handings: CachePadded<AtomicU64>,
}

impl Activity {
    pub(super) fn new(domain: Arc<Domain>, causal: bool) -> Self {
        let (retired, sent, stable, handings) = Default::default();
        Self { liveness: Liveness::new(&domain.activations), domain, causal, retired, sent, stable, handings }
    }

    pub fn domain(&self) -> &Arc<Domain> {
        &self.domain
    }

    /// Follows anything that the engine or another group's sender must notice.
    #[inline]
    pub fn mark_active(&self) {
        self.liveness.mark_active(&self.domain.activations);
    }

    /// The node is no longer in the group, so nothing there is a cause, and nothing would cool it.
    pub fn retire(&self) {
        self.retired.store(true, Release);
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retired.load(Acquire)
    }

    fn is_causal(&self) -> bool {
        self.causal && !self.is_retired()
    }

    pub fn activated_at(&self) -> u64 {
        self.liveness.activated_at()
    }

    /// See [`Liveness::cool`].
    pub fn cool(&self) -> bool {
        self.liveness.cool(&self.domain.activations)
    }

    #[inline]
    pub(super) fn sent(&self, life: u32, to: Position) {
        self.sent.store(pack(life, to), Release);
        self.mark_active();
    }

    pub(super) fn start_life(&self, life: u32) {
        self.sent.store(pack(life, Position(0)), Release);
    }

    pub fn note_stable(&self, life: u32, to: Position) {
        self.stable.store(pack(life, to), Release);
    }

    /// Whether every message that was sent in `life` is stable.
    pub(super) fn is_stable(&self, life: u32) -> bool {
        unpack(life, self.sent.load(Acquire)) <= unpack(life, self.stable.load(Acquire))
    }

    pub(super) fn handed(&self) {
        self.handings.store(self.handings.load(Relaxed) + 1, Release);
        self.mark_active();
    }

    #[inline]
    fn marks(&self) -> Marks {
        Marks { sent: self.sent.load(Acquire), handings: self.handings.load(Acquire) }
    }
}

/// Changes whenever the application sends or is handed a message in a group.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Marks {
    sent: u64,
    handings: u64,
}

/// What a node had sent and been handed in one group, in one life there.
pub struct Cause {
    pub group: Arc<Shared>,
    pub life: u32,
    /// The view that `handed` is about. All of the views before it was handed too.
    pub view: ViewNumber,
    pub handed: Vec<Position>,
    pub sent: Position,
}

impl Cause {
    pub fn capture(group: &Arc<Shared>) -> Self {
        let mut handed = Vec::new();
        let (life, view) = group.read_vector_time(&mut handed);
        let sent = unpack(life, group.activity.sent.load(Acquire));
        Self { group: group.clone(), life, view, handed, sent }
    }
}

/// A sender's watch on the other groups of its causal domain.
pub struct Watcher {
    /// None outside the domain.
    domain: Option<Arc<Domain>>,
    own: Weak<Shared>,
    /// The count of activations at the last capture.
    seen: u64,
    /// The lively groups, each with its marks at the last capture.
    watched: Vec<(Arc<Shared>, Marks)>,
}

impl Watcher {
    pub fn new(own: &Arc<Shared>) -> Self {
        let domain = own.activity.is_causal().then(|| own.activity.domain.clone());
        Self { domain, own: Arc::downgrade(own), seen: 0, watched: Vec::new() }
    }

    /// Whether nothing has been sent or handed in the other groups since the last capture.
    #[inline]
    pub fn are_quiet(&self) -> bool {
        self.domain.as_ref().is_none_or(|domain| domain.activations() == self.seen)
            && self.watched.iter().all(|(group, marks)| group.activity.marks() == *marks)
    }

    /// Returns a cause for each other group in which something has been sent or handed since the last capture.
    pub fn capture(&mut self) -> Vec<Cause> {
        if let Some(domain) = self.domain.as_ref().filter(|domain| domain.activations() != self.seen) {
            let activations = domain.activations.settled_count();
            let groups = lock(&domain.groups);
            for group in groups.iter().filter(|group| !group.ptr_eq(&self.own)).filter_map(Weak::upgrade) {
                let new = group.activity.is_causal() && group.activity.activated_at() > self.seen;
                if new && !self.watched.iter().any(|(watched, _)| Arc::ptr_eq(watched, &group)) {
                    self.watched.push((group, Marks::default()));
                }
            }
            self.seen = activations;
        }
        let mut causes = Vec::new();
        self.watched.retain_mut(|(group, marks)| {
            let lively = !group.activity.liveness.is_resting() && group.activity.is_causal();
            if std::mem::replace(marks, group.activity.marks()) != *marks {
                causes.push(Cause::capture(group));
            }
            lively
        });
        causes.retain(|cause| (cause.view.0 > 0 || cause.sent.0 > 0) && obey(Rule::CausesSpreadFirst));
        causes
    }
}

/// The places in a log that the engine may not pass until causes in other groups have spread.
#[derive(Default)]
pub struct Fences(FenceQueue<Cause>);

impl Fences {
    pub const NONE: Position = Position(u64::MAX);

    /// Read this after the log's committed position.
    #[inline]
    pub fn first(&self) -> Position {
        Position(self.0.first())
    }

    pub(super) fn raise(&self, at: Position, causes: Vec<Cause>) {
        self.0.raise(at.0, causes, |later, earlier| Arc::ptr_eq(&later.group, &earlier.group));
    }

    /// Removes the first fences, as far as all their causes pass `has_spread`.
    pub fn lower(&self, has_spread: impl FnMut(&Cause) -> bool) {
        self.0.lower(has_spread);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_forgets_a_group_that_was_left_while_it_was_lively() {
        let domain = Arc::default();
        let (own, other) = (Shared::new(&domain, true), Shared::new(&domain, true));
        let mut watcher = Watcher::new(&own);
        other.activity.sent(0, Position(8));
        assert_eq!(watcher.capture().len(), 1);
        other.activity.retire();
        own.activity.mark_active();
        assert!(!watcher.are_quiet() && watcher.capture().is_empty());
        assert_eq!(Arc::strong_count(&other), 1);
    }
}
