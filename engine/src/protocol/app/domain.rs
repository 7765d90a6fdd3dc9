//! What a node's groups know of each other: which are lively, and what a causal message in one must wait for in the rest.
//!
//! The application marks a group as stirred whenever it acts in it. The engine attends only to lively groups, and
//! a sender watches only those, so a quiet group costs neither anything.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, compiler_fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crossbeam_utils::CachePadded;

use super::losses::Losses;
use super::shared::Shared;
use super::source::Transfer;
use crate::protocol::audit::{Rule, obey};
use vcast_wire::ids::{Position, ViewNumber};

const RESTING: u8 = 0;
/// Between these two, a group is cooling.
const ACTIVE: u8 = 2;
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

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The groups of one node.
#[derive(Default)]
pub struct Domain {
    /// Rises, under the lock, whenever a group becomes stirred.
    activations: CachePadded<AtomicU64>,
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

impl Domain {
    #[inline]
    pub fn activations(&self) -> u64 {
        self.activations.load(Acquire)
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

    /// The groups that the application may still send in.
    pub fn open_groups(&self) -> Vec<Arc<Shared>> {
        lock(&self.groups).iter().filter_map(Weak::upgrade).filter(|group| !group.is_closed()).collect()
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
    causal: AtomicBool,
    state: CachePadded<AtomicU8>,
    /// The domain's count when this group was last stirred.
    activated_at: AtomicU64,
    /// The end of the last message sent, with its life.
    sent: CachePadded<AtomicU64>,
    /// The end of the last message that is stable, with its life.
    stable: CachePadded<AtomicU64>,
    /// Rises whenever messages are handed over.
    handings: CachePadded<AtomicU64>,
}

impl Activity {
    pub(super) fn new(domain: Arc<Domain>, causal: bool) -> Self {
        let (state, activated_at, sent, stable, handings) = Default::default();
        Self { domain, causal: causal.into(), state, activated_at, sent, stable, handings }
    }

    pub fn domain(&self) -> &Arc<Domain> {
        &self.domain
    }

    /// Follows anything that the engine or another group's sender must notice.
    ///
    /// There is no fence, so this may miss that the engine has just started to cool the group. But a cooling group
    /// is attended to for many milliseconds more, which no store takes to become visible.
    #[inline]
    pub fn mark_active(&self) {
        compiler_fence(SeqCst);
        if self.state.load(Acquire) != ACTIVE {
            self.become_active();
        }
    }

    #[cold]
    fn become_active(&self) {
        let _groups = lock(&self.domain.groups);
        let count = self.domain.activations.load(Relaxed) + 1;
        self.activated_at.store(count, Relaxed);
        self.domain.activations.store(count, Release);
        self.state.store(ACTIVE, Release);
    }

    /// The node is no longer in the group, so nothing there is a cause, and nothing would cool it.
    pub fn retire(&self) {
        self.causal.store(false, Release);
    }

    fn is_causal(&self) -> bool {
        self.causal.load(Acquire)
    }

    pub fn activated_at(&self) -> u64 {
        self.activated_at.load(Acquire)
    }

    /// Takes the group a step towards rest, and returns whether it is still lively.
    pub fn cool(&self) -> bool {
        let Ok(_groups) = self.domain.groups.try_lock() else { return true };
        self.state.fetch_update(SeqCst, SeqCst, |state| state.checked_sub(1)) == Ok(ACTIVE)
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
    fn marks(&self) -> [u64; 2] {
        [self.sent.load(Acquire), self.handings.load(Acquire)]
    }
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
    seen: u64,
    /// The lively ones, each with its marks at the last capture.
    watched: Vec<(Arc<Shared>, [u64; 2])>,
}

impl Watcher {
    pub fn new(own: &Arc<Shared>) -> Self {
        let domain = own.activity.is_causal().then(|| own.activity.domain.clone());
        Self { domain, own: Arc::downgrade(own), seen: 0, watched: Vec::new() }
    }

    /// Whether nothing has been sent or handed in them since the last capture.
    #[inline]
    pub fn are_quiet(&self) -> bool {
        self.domain.as_ref().is_none_or(|domain| domain.activations() == self.seen)
            && self.watched.iter().all(|(group, marks)| group.activity.marks() == *marks)
    }

    /// What has been, in each group in which anything has.
    pub fn capture(&mut self) -> Vec<Cause> {
        if let Some(domain) = self.domain.as_ref().filter(|domain| domain.activations() != self.seen) {
            let groups = lock(&domain.groups);
            for group in groups.iter().filter(|group| !group.ptr_eq(&self.own)).filter_map(Weak::upgrade) {
                let new = group.activity.is_causal() && group.activity.activated_at() > self.seen;
                if new && !self.watched.iter().any(|(watched, _)| Arc::ptr_eq(watched, &group)) {
                    self.watched.push((group, [0; 2]));
                }
            }
            self.seen = domain.activations();
        }
        let mut causes = Vec::new();
        self.watched.retain_mut(|(group, marks)| {
            let lively = group.activity.state.load(Acquire) != RESTING && group.activity.is_causal();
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
/// Each takes a message of its own, so the ring bounds them.
pub struct Fences {
    first: AtomicU64,
    all: Mutex<VecDeque<(Position, Vec<Cause>)>>,
}

impl Default for Fences {
    fn default() -> Self {
        Self { first: AtomicU64::new(Self::NONE.0), all: Mutex::default() }
    }
}

impl Fences {
    pub const NONE: Position = Position(u64::MAX);

    /// Read this after the log's committed position.
    #[inline]
    pub fn first(&self) -> Position {
        Position(self.first.load(Acquire))
    }

    pub(super) fn raise(&self, at: Position, mut causes: Vec<Cause>) {
        if causes.is_empty() {
            return;
        }
        let mut all = lock(&self.all);
        // The fence of an abandoned claim joins this one.
        if all.back().is_some_and(|(last, _)| *last == at)
            && let Some((_, earlier)) = all.pop_back()
        {
            let new = causes.len();
            for cause in earlier {
                if !causes[..new].iter().any(|later| Arc::ptr_eq(&later.group, &cause.group)) {
                    causes.push(cause);
                }
            }
        }
        all.push_back((at, causes));
        self.first.fetch_min(at.0, Release);
    }

    /// Removes the first fences, as far as all their causes pass `has_spread`.
    pub fn lower(&self, mut has_spread: impl FnMut(&Cause) -> bool) {
        let mut all = lock(&self.all);
        while let Some((_, causes)) = all.front_mut() {
            causes.retain(|cause| !has_spread(cause));
            if !causes.is_empty() {
                break;
            }
            all.pop_front();
        }
        self.first.store(all.front().map_or(Self::NONE, |(at, _)| *at).0, Release);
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
