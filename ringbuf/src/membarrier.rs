//! `membarrier(2)`: one thread makes every running thread of the process execute a full fence.

/// Returns whether the kernel allows [`fence_all_threads`].
pub(crate) fn register() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && fence_all_threads()
}

/// Returns whether it was done.
pub(crate) fn fence_all_threads() -> bool {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointers and changes no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}
