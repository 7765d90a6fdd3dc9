//! `membarrier(2)`: one thread makes every running thread of the process execute a full fence.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

/// Shows that the kernel has allowed the call.
#[derive(Debug)]
pub(crate) struct Membarrier(());

impl Membarrier {
    pub(crate) fn register() -> Option<Self> {
        let allowed = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && Self(()).fence_all_threads();
        allowed.then_some(Self(()))
    }

    /// Another thread's [`fence_all_threads`](Self::fence_all_threads) takes effect wholly before this or after it.
    #[inline(always)]
    pub(crate) fn interruption_point(&self) {
        compiler_fence(SeqCst);
    }

    /// Returns whether it was done.
    pub(crate) fn fence_all_threads(&self) -> bool {
        membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
    }
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointers and changes no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}
