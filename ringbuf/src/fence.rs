//! A pair of fences, of which one side pays for both.

use std::sync::atomic::compiler_fence;

use crate::membarrier;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::atomic::fence;

/// Orders a store before a load on two threads, of which one does so often and the other seldom.
///
/// If one thread stores, calls [`light`](Self::light) and loads, and another stores, calls [`heavy`](Self::heavy) and
/// loads, then at least one of them sees the other's store.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    asymmetric: bool,
}

impl Fence {
    /// Both sides cost a full fence.
    pub const SYMMETRIC: Self = Self { asymmetric: false };

    /// The light side costs no instruction, and the heavy side interrupts every running thread of the process with
    /// `membarrier(2)`. Where the kernel refuses that, this is [`SYMMETRIC`](Self::SYMMETRIC).
    pub fn asymmetric() -> Self {
        Self { asymmetric: membarrier::register() }
    }

    /// The frequent side.
    #[inline(always)]
    pub fn light(self) {
        if self.asymmetric {
            compiler_fence(SeqCst);
        } else {
            fence(SeqCst);
        }
    }

    /// The rare side. Returns false if the other side was not fenced, which a seccomp filter can cause that was
    /// installed after this value was made.
    pub fn heavy(self) -> bool {
        fence(SeqCst);
        !self.asymmetric || membarrier::fence_all_threads()
    }
}
