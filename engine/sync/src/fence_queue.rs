//! The places in a log at which the engine must wait.

use std::collections::VecDeque;

use crate::lock;
use crate::sync::Mutex;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};

struct Waiting<C> {
    position: u64,
    causes: Vec<C>,
}

/// The positions in a log that the engine may not pass until their causes have spread.
///
/// The sender raises a fence before it commits the message behind it. Each fence takes a message of its own, so the
/// log's ring bounds them.
pub struct FenceQueue<C> {
    first: AtomicU64,
    all: Mutex<VecDeque<Waiting<C>>>,
}

impl<C> Default for FenceQueue<C> {
    fn default() -> Self {
        Self { first: AtomicU64::new(u64::MAX), all: Mutex::new(VecDeque::new()) }
    }
}

impl<C> FenceQueue<C> {
    /// The position of the first fence, or `u64::MAX`. Read this after the log's committed position.
    #[inline]
    pub fn first(&self) -> u64 {
        self.first.load(Acquire)
    }

    /// Adds a fence, unless it has no causes. If an abandoned claim has left a fence at the same position, this one
    /// takes over its causes, except for those that one of `causes` `replaces`.
    pub fn raise(&self, position: u64, mut causes: Vec<C>, replaces: impl Fn(&C, &C) -> bool) {
        if causes.is_empty() {
            return;
        }
        let mut all = lock(&self.all);
        if all.back().is_some_and(|last| last.position == position)
            && let Some(mut abandoned) = all.pop_back()
        {
            abandoned.causes.retain(|earlier| !causes.iter().any(|later| replaces(later, earlier)));
            causes.append(&mut abandoned.causes);
        }
        all.push_back(Waiting { position, causes });
        self.first.fetch_min(position, Release);
    }

    /// Removes the first fences, as far as all their causes pass `has_spread`.
    pub fn lower(&self, mut has_spread: impl FnMut(&C) -> bool) {
        let mut all = lock(&self.all);
        while let Some(fence) = all.front_mut() {
            fence.causes.retain(|cause| !has_spread(cause));
            if !fence.causes.is_empty() {
                break;
            }
            all.pop_front();
        }
        self.first.store(all.front().map_or(u64::MAX, |fence| fence.position), Release);
    }
}
