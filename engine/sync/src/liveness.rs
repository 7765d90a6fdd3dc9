//! Which of a node's groups the application has acted in lately.
//!
//! The engine attends only to lively groups, and a causal sender watches only those, so a quiet group costs neither
//! anything. The application stores its work and then looks whether the group is active. The engine stores that it is
//! not, and later looks for work once more. A [`Fence`] between the two steps of each makes sure that the application
//! activates the group again or the engine finds the work.

use crossbeam_utils::CachePadded;
use vcast_ringbuf::Fence;

use crate::lock;
use crate::sync::Mutex;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU8, AtomicU64};

const RESTING: u8 = 0;
/// The engine has been fenced since the group began to cool, so its next look finds all work that did not activate it.
const FENCED: u8 = 1;
const COOLING: u8 = 2;
const ACTIVE: u8 = 3;

/// Counts how often any of a node's groups has become active.
pub struct Activations {
    count: CachePadded<AtomicU64>,
    /// How often the engine has taken the heavy side of `fence`. Every change of a group's state is under this lock.
    heavy_fences: Mutex<u64>,
    fence: Fence,
}

impl Activations {
    /// The application takes the light side of `fence`.
    pub fn new(fence: Fence) -> Self {
        Self { count: CachePadded::default(), heavy_fences: Mutex::new(0), fence }
    }

    /// The count. Each group that it includes has its [`activated_at`](Liveness::activated_at) set.
    #[inline]
    pub fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    /// The count, once each group that it includes has also stopped [resting](Liveness::is_resting).
    pub fn settled_count(&self) -> u64 {
        let _changes = lock(&self.heavy_fences);
        self.count()
    }
}

/// Whether one group is lively. Each call must be given the same [`Activations`].
pub struct Liveness {
    state: CachePadded<AtomicU8>,
    activated_at: AtomicU64,
    /// The count of heavy fences when the group began to cool.
    cooling_since: AtomicU64,
    fence: Fence,
}

impl Liveness {
    /// A group at rest.
    pub fn new(all: &Activations) -> Self {
        let state = CachePadded::new(AtomicU8::new(RESTING));
        Self { state, activated_at: AtomicU64::new(0), cooling_since: AtomicU64::new(0), fence: all.fence.clone() }
    }

    /// Follows any store that the engine or another group's sender must notice.
    #[inline]
    pub fn mark_active(&self, all: &Activations) {
        self.fence.light();
        if self.state.load(Acquire) != ACTIVE {
            self.activate(all);
        }
    }

    #[cold]
    fn activate(&self, all: &Activations) {
        let _changes = lock(&all.heavy_fences);
        let count = all.count.load(Relaxed) + 1;
        self.activated_at.store(count, Relaxed);
        all.count.store(count, Release);
        self.state.store(ACTIVE, Release);
    }

    /// The node's count when this group last became active.
    pub fn activated_at(&self) -> u64 {
        self.activated_at.load(Acquire)
    }

    /// If this is true, the caller sees all work in the group except for what activates it again.
    pub fn is_resting(&self) -> bool {
        self.state.load(Acquire) == RESTING
    }

    /// Takes the group one of three steps towards rest, and returns whether it is still lively.
    /// The engine must look for the group's work between any two calls.
    ///
    /// A busy group never gets to the heavy fence, and one such fence serves all groups that are cooling by then.
    pub fn cool(&self, all: &Activations) -> bool {
        // The engine does not wait for the application.
        let Ok(mut heavy_fences) = all.heavy_fences.try_lock() else { return true };
        let next = match self.state.load(Relaxed) {
            ACTIVE => {
                self.cooling_since.store(*heavy_fences, Relaxed);
                COOLING
            }
            COOLING => {
                if *heavy_fences == self.cooling_since.load(Relaxed) {
                    if !self.fence.heavy() {
                        return true;
                    }
                    *heavy_fences += 1;
                }
                FENCED
            }
            _ => RESTING,
        };
        self.state.store(next, Release);
        next != RESTING
    }
}
