//! Keeps a forked child away from its parent's nodes.
//!
//! The child has none of the threads, but shares the rings and the sockets: a send or even a drop
//! there would change what the parent reads.

use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Cause, Result};

/// How many forks lie between this process and the one that made the first node.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Starts to count forks. It must precede the first [`Local`].
pub(crate) fn watch() -> Result {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static STATUS: OnceLock<i32> = OnceLock::new();
    // SAFETY: the handler only changes an atomic, which is async-signal-safe.
    match *STATUS.get_or_init(|| unsafe { libc::pthread_atfork(None, None, Some(in_child)) }) {
        0 => Ok(()),
        errno => Err(vcast::Error::from(std::io::Error::from_raw_os_error(errno)).into()),
    }
}

/// A value that only the process that made it can reach or drop.
pub(crate) struct Local<T> {
    forks: usize,
    value: ManuallyDrop<T>,
}

impl<T> Local<T> {
    pub fn new(value: T) -> Self {
        Self { forks: FORKS.load(Relaxed), value: ManuallyDrop::new(value) }
    }

    #[inline]
    fn is_ours(&self) -> bool {
        self.forks == FORKS.load(Relaxed)
    }

    #[inline]
    pub fn get(&self) -> Result<&T> {
        if self.is_ours() { Ok(&self.value) } else { Err(Cause::Forked.into()) }
    }

    #[inline]
    pub fn get_mut(&mut self) -> Result<&mut T> {
        if self.is_ours() { Ok(&mut self.value) } else { Err(Cause::Forked.into()) }
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.is_ours() {
            // SAFETY: this is the value's only drop, and nothing follows it.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
