//! Bursts from when they are staged until the kernel has finished with them.

use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::{io, slice};

use io_uring::{opcode, squeue, types};
use memmap2::{MmapMut, MmapRaw};

use crate::BURST_BYTES;
use crate::endpoint::Endpoint;
use crate::message::Outgoing;

/// How many sends one system call can carry.
pub(super) const SENDS: usize = 60;
/// Small bursts lie end to end and go in one call. A large one goes while it is still in cache.
const ARENA_BYTES: usize = BURST_BYTES + (32 << 10);
const CACHE_LINE: usize = 64;

struct Queued {
    outgoing: Outgoing,
    bytes: Range<usize>,
    segment: usize,
    to: SocketAddr,
}

pub(super) struct Outbox {
    arena: MmapRaw,
    /// Where the buffer last handed out starts.
    staged: usize,
    /// The kernel may be reading the arena below here.
    used: usize,
    /// Never grows past its capacity, since the kernel holds pointers into it.
    queued: Vec<Queued>,
    in_flight: usize,
}

impl Outbox {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            arena: MmapMut::map_anon(ARENA_BYTES)?.into(),
            staged: 0,
            used: 0,
            queued: Vec::with_capacity(SENDS),
            in_flight: 0,
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    pub(super) fn can_stage(&self) -> bool {
        self.used + BURST_BYTES <= ARENA_BYTES
    }

    pub(super) fn can_queue(&self) -> bool {
        self.queued.len() < SENDS
    }

    pub(super) fn stage(&mut self) -> Option<&mut [u8]> {
        if !self.can_stage() {
            return None;
        }
        self.staged = self.used;
        // SAFETY: the range is within the arena, and past all that the kernel may be reading.
        Some(unsafe { slice::from_raw_parts_mut(self.arena.as_mut_ptr().add(self.staged), BURST_BYTES) })
    }

    /// The start of the buffer last handed out.
    pub(super) fn staged(&self, len: usize) -> &[u8] {
        &self.bytes()[self.staged..][..len]
    }

    /// The request that sends the staged buffer, with user data counted from `first_id`.
    pub(super) fn queue(
        &mut self,
        endpoint: &Endpoint,
        len: usize,
        segment: usize,
        to: SocketAddr,
        first_id: u64,
    ) -> Option<squeue::Entry> {
        if !self.can_queue() {
            return None;
        }
        let index = self.queued.len();
        self.queued.push(Queued {
            outgoing: Outgoing::new(self.staged(len), segment, endpoint.destination(to)),
            bytes: self.staged..self.staged + len,
            segment,
            to,
        });
        self.used = self.used.max((self.staged + len).next_multiple_of(CACHE_LINE));
        self.in_flight += 1;
        let socket = types::Fd(endpoint.sender.as_raw_fd());
        // Without `MSG_DONTWAIT` a full socket would park the request, and later ones overtake it.
        let request =
            opcode::SendMsg::new(socket, self.queued[index].outgoing.header()).flags(libc::MSG_DONTWAIT as u32);
        Some(request.build().user_data(first_id + index as u64))
    }

    /// Takes note of a completion. The plain path knows what to do about each kind of failure.
    pub(super) fn complete(&mut self, index: usize, result: i32, endpoint: &mut Endpoint) {
        if result >= 0 {
            endpoint.send_queue.progress();
        } else if result == -libc::ENOBUFS {
            endpoint.send_errors += 1;
        } else {
            let send = &self.queued[index];
            endpoint.send_now(&self.bytes()[send.bytes.clone()], send.segment, send.to);
        }
        self.in_flight -= 1;
        if self.is_idle() {
            self.queued.clear();
            self.used = 0;
        }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the kernel only reads the arena, and writing to it takes `&mut self`.
        unsafe { slice::from_raw_parts(self.arena.as_ptr(), ARENA_BYTES) }
    }
}
