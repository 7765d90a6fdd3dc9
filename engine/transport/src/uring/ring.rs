//! The ring, and the memory that its requests point into.

use std::io;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::thread::ThreadId;

use io_uring::types::{CancelBuilder, Timespec};
use io_uring::{EnterFlags, IoUring, squeue};
use nix::errno::Errno;
use vcast_ringbuf::ParentOnly;

use super::inbox::Inbox;
use super::outbox::{Outbox, SENDS};
use crate::endpoint::Endpoint;
use crate::sys::current_thread;

/// Indices of the inboxes, and the user data of their requests. Sends are numbered after them.
pub(super) const MULTICAST: usize = 0;
pub(super) const UNICAST: usize = 1;
const FIRST_SEND: usize = 2;

/// Every request that can exist at once fits. The completion queue is twice as long, which
/// leaves room for a completion per receive buffer.
const ENTRIES: u32 = (FIRST_SEND + SENDS).next_power_of_two() as u32;

pub(super) struct Memory {
    pub(super) inboxes: [Inbox; 2],
    pub(super) outbox: Outbox,
}

pub(crate) struct Ring {
    uring: ParentOnly<IoUring>,
    maker: Option<ThreadId>,
    /// Freed only once the kernel is known to have finished with it.
    pub(super) memory: ManuallyDrop<Memory>,
}

// SAFETY: the raw pointers in `Memory` lead only into allocations that it owns. On a thread other
// than its maker the kernel refuses to enter the ring, which is reported as an error.
unsafe impl Send for Ring {}

impl Ring {
    pub(crate) fn new() -> io::Result<Self> {
        let uring = ParentOnly::descriptor(|| {
            IoUring::builder()
                .dontfork()
                .setup_single_issuer()
                .setup_defer_taskrun()
                .setup_taskrun_flag()
                .setup_submit_all()
                .build(ENTRIES)
        })?;
        let memory = ManuallyDrop::new(Memory {
            inboxes: [Inbox::new(MULTICAST as u16)?, Inbox::new(UNICAST as u16)?],
            outbox: Outbox::new()?,
        });
        let ring = Self { uring, maker: current_thread(), memory };
        for inbox in &ring.memory.inboxes {
            // SAFETY: `drop` leaks an inbox that is still armed.
            unsafe { inbox.register(&ring.uring.submitter())? };
        }
        Ok(ring)
    }

    /// Whether the kernel lets the calling thread enter the ring.
    #[inline]
    pub(super) fn is_of_this_thread(&self) -> bool {
        self.maker == current_thread()
    }

    /// Queues the staged burst for one destination, if there is room.
    pub(super) fn queue(&mut self, endpoint: &Endpoint, len: usize, segment: usize, to: SocketAddr) -> bool {
        let request = self.memory.outbox.queue(endpoint, len, segment, to, FIRST_SEND as u64);
        request.is_some_and(|request| self.push(&request))
    }

    /// Submits the queued sends, which complete within the call. Receives nothing.
    /// On another thread than the ring's, they stay queued.
    pub(super) fn flush(&mut self, endpoint: &mut Endpoint) -> io::Result<()> {
        if self.memory.outbox.is_idle() || !self.is_of_this_thread() {
            return Ok(());
        }
        self.enter(endpoint, EnterFlags::empty())
    }

    /// Arms the inboxes named, submits the queued sends, and lets every armed inbox fill. Makes
    /// no system call if there is no work.
    pub(super) fn exchange(&mut self, endpoint: &mut Endpoint, arm: &[usize]) -> io::Result<()> {
        for &index in arm {
            let socket = [&endpoint.multicast, &endpoint.unicast][index];
            if let Some(request) = self.memory.inboxes[index].arm(socket.as_raw_fd()) {
                self.push(&request);
            }
        }
        let submissions = self.uring.submission();
        let idle = submissions.is_empty() && !submissions.taskrun();
        drop(submissions);
        if idle {
            return Ok(());
        }
        self.enter(endpoint, EnterFlags::GETEVENTS)
    }

    fn push(&mut self, request: &squeue::Entry) -> bool {
        // SAFETY: requests point only into `memory`, which keeps those parts in place and
        // unchanged until their completions.
        unsafe { self.uring.submission().push(request) }.is_ok()
    }

    fn enter(&mut self, endpoint: &mut Endpoint, flags: EnterFlags) -> io::Result<()> {
        let entered = self.submit(flags);
        for completion in self.uring.completion() {
            let (id, result) = (completion.user_data() as usize, completion.result());
            if let Some(inbox) = self.memory.inboxes.get_mut(id) {
                inbox.complete(&completion);
                // Short of buffers, a receive fails only for an ICMP error about an earlier send.
                endpoint.errors_queued |= result < 0 && result != -libc::ENOBUFS;
            } else {
                self.memory.outbox.complete(id - FIRST_SEND, result, endpoint);
            }
        }
        entered
    }

    fn submit(&mut self, flags: EnterFlags) -> io::Result<()> {
        let queued = self.uring.submission().len() as u32;
        // SAFETY: no argument is passed, and `push` answers for the requests.
        let entered = unsafe { self.uring.submitter().enter::<libc::sigset_t>(queued, 0, flags.bits(), None) };
        let Err(error) = entered else { return Ok(()) };
        match error.raw_os_error().map(Errno::from_raw) {
            // What was not submitted stays queued for the next call.
            Some(Errno::EINTR | Errno::EAGAIN | Errno::EBUSY) => Ok(()),
            _ => Err(error),
        }
    }

    fn is_quiet(&self) -> bool {
        self.memory.outbox.is_idle() && !self.memory.inboxes.iter().any(Inbox::is_armed)
    }

    /// Ends all requests. They hold the sockets, and closing the ring would release those only
    /// some milliseconds later.
    pub(super) fn cancel(&mut self, endpoint: &mut Endpoint) -> io::Result<()> {
        self.enter(endpoint, EnterFlags::GETEVENTS)?;
        if !self.is_quiet() {
            let patience = Some(Timespec::new().sec(1));
            self.uring.submitter().register_sync_cancel(patience, CancelBuilder::any())?;
        }
        self.enter(endpoint, EnterFlags::GETEVENTS)
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if self.is_quiet() {
            // SAFETY: no request is left to use the memory, and nothing here touches it again.
            unsafe { ManuallyDrop::drop(&mut self.memory) };
        }
    }
}
