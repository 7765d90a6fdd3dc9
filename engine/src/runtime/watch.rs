//! A descriptor that tells other languages' event loops when a sender should try again.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

use nix::sys::eventfd::{EfdFlags, EventFd};
use vcast_ringbuf::ParentOnly;

/// An eventfd that is written once for each request. Unlike a doorbell, it takes requests from any number of threads,
/// because a request never clears it.
#[derive(Default)]
pub struct Watch {
    fd: OnceLock<ParentOnly<EventFd>>,
    requested: AtomicBool,
}

impl Watch {
    /// From now on, the caller sees a change or else [`fire`](Self::fire) makes the descriptor readable.
    #[cfg_attr(not(feature = "internals"), allow(dead_code, reason = "only the C ABI watches"))]
    pub fn request(&self) -> io::Result<BorrowedFd<'_>> {
        let fd = match self.fd.get() {
            Some(fd) => fd,
            None => {
                let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
                let new = ParentOnly::descriptor(|| Ok(EventFd::from_flags(flags)?))?;
                self.fd.get_or_init(|| new)
            }
        };
        self.requested.store(true, SeqCst);
        fence(SeqCst);
        Ok(fd.as_fd())
    }

    /// Follows a change and a `SeqCst` fence.
    #[inline]
    pub fn fire(&self) {
        if self.requested.load(Relaxed)
            && self.requested.swap(false, Acquire)
            && let Some(fd) = self.fd.get()
        {
            // The write fails only if the count is full, and then the descriptor is readable already.
            fd.write(1).ok();
        }
    }
}
