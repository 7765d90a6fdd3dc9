//! A non-blocking eventfd: a counter that is readable while it is not zero.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::ptr;
use std::time::Duration;

use crate::{ParentOnly, os_result};

#[derive(Debug)]
pub(crate) struct EventFd(ParentOnly<File>);

impl EventFd {
    pub(crate) fn new() -> io::Result<Self> {
        let open = || {
            // SAFETY: `eventfd` has no preconditions.
            let fd = os_result(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) })?;
            // SAFETY: the descriptor is new, so nothing else owns it.
            Ok(unsafe { File::from_raw_fd(fd) })
        };
        ParentOnly::descriptor(open).map(Self)
    }

    pub(crate) fn increment(&self) {
        // This fails only on a full counter, which is readable already.
        let _ = (&*self.0).write(&1u64.to_ne_bytes());
    }

    /// Returns the counter and resets it.
    pub(crate) fn take(&self) -> u64 {
        let mut count = [0; 8];
        // This fails only on a counter of zero.
        (&*self.0).read(&mut count).map_or(0, |_| u64::from_ne_bytes(count))
    }

    pub(crate) fn wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        let mut fd = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // A time-out too long to express is as good as none.
        let timeout = timeout.and_then(|timeout| {
            Some(libc::timespec { tv_sec: timeout.as_secs().try_into().ok()?, tv_nsec: timeout.subsec_nanos() as _ })
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: `fd` is one `pollfd`, and the other two pointers are valid or null.
        match os_result(unsafe { libc::ppoll(&mut fd, 1, timeout, ptr::null()) }) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
