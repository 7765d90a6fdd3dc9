//! One socket's multishot receive and the buffers that it fills.

use std::os::fd::RawFd;
use std::{io, slice};

use io_uring::types::{BufRingEntry, Fd, RecvMsgOut};
use io_uring::{Submitter, cqueue, opcode, squeue};
use memmap2::{MmapMut, MmapRaw};

use crate::Arrival;
use crate::message::{self, CONTROL_BYTES, NAME_BYTES, PAYLOAD_BYTES, RecvMeta};

/// The kernel goes round all of them, so few stay in cache. A power of two.
const BUFFERS: u16 = 4;
/// The size of `io_uring_recvmsg_out`, which starts each buffer.
const RESULT_BYTES: usize = 16;
const BUFFER_BYTES: usize = RESULT_BYTES + NAME_BYTES + CONTROL_BYTES + PAYLOAD_BYTES;
/// The buffer ring comes first in the mapping, since it must start a page.
const RING_BYTES: usize = 4096;

pub(super) struct Inbox {
    /// The buffer group, and the user data of the request.
    id: u16,
    memory: MmapRaw,
    /// Tells the kernel how much of a buffer to set aside for the name and control messages.
    layout: Box<libc::msghdr>,
    tail: u16,
    /// The buffers that the kernel has given back, with their lengths, oldest first.
    filled: Vec<(u16, usize)>,
    armed: bool,
}

impl Inbox {
    pub(super) fn new(id: u16) -> io::Result<Self> {
        let mut layout = Box::new(message::empty_header());
        layout.msg_namelen = NAME_BYTES as _;
        layout.msg_controllen = CONTROL_BYTES as _;
        let mut inbox = Self {
            id,
            memory: MmapMut::map_anon(RING_BYTES + usize::from(BUFFERS) * BUFFER_BYTES)?.into(),
            layout,
            tail: 0,
            filled: Vec::with_capacity(BUFFERS.into()),
            armed: false,
        };
        (0..BUFFERS).for_each(|buffer| inbox.provide(buffer));
        Ok(inbox)
    }

    /// # Safety
    /// The inbox must not be dropped while its request is armed.
    pub(super) unsafe fn register(&self, submitter: &Submitter<'_>) -> io::Result<()> {
        // SAFETY: the mapping starts a page and has room for the entries, which the kernel reads
        // only for the armed request.
        unsafe { submitter.register_buf_ring_with_flags(self.memory.as_ptr() as u64, BUFFERS, self.id, 0) }
    }

    pub(super) fn is_armed(&self) -> bool {
        self.armed
    }

    /// The request to submit, unless one is running.
    pub(super) fn arm(&mut self, socket: RawFd) -> Option<squeue::Entry> {
        (!std::mem::replace(&mut self.armed, true)).then(|| {
            opcode::RecvMsgMulti::new(Fd(socket), &raw const *self.layout, self.id).build().user_data(self.id.into())
        })
    }

    /// Takes note of a completion of this inbox's request.
    pub(super) fn complete(&mut self, completion: &cqueue::Entry) {
        self.armed = cqueue::more(completion.flags());
        if let Some(buffer) = cqueue::buffer_select(completion.flags()) {
            self.filled.push((buffer, completion.result().max(0) as usize));
        }
    }

    /// Hands over what has arrived, and returns the buffers to the kernel.
    pub(super) fn deliver(&mut self, multicast: bool, sink: &mut dyn FnMut(Arrival<'_>)) -> usize {
        let mut arrivals = 0;
        while !self.filled.is_empty() {
            let (buffer, len) = self.filled.remove(0);
            // SAFETY: the kernel named one of our buffers, wrote `len` bytes of it, and leaves it
            // alone until it is provided again.
            let bytes = unsafe { slice::from_raw_parts_mut(self.address(buffer), len) };
            if let Some(arrival) = self.parse(bytes, multicast) {
                sink(arrival);
                arrivals += 1;
            }
            self.provide(buffer);
        }
        arrivals
    }

    fn parse<'a>(&self, bytes: &'a mut [u8], multicast: bool) -> Option<Arrival<'a>> {
        let parts = RecvMsgOut::parse(bytes, &self.layout).ok()?;
        let meta = RecvMeta::parse(parts.name_data(), parts.control_data());
        meta.arrival(&mut bytes[BUFFER_BYTES - PAYLOAD_BYTES..], multicast)
    }

    fn address(&self, buffer: u16) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(RING_BYTES + usize::from(buffer) * BUFFER_BYTES)
    }

    fn provide(&mut self, buffer: u16) {
        let ring = self.memory.as_mut_ptr().cast::<BufRingEntry>();
        // SAFETY: the index is within the ring, and the kernel reads entries only during our own
        // calls into it.
        let entry = unsafe { &mut *ring.add(usize::from(self.tail % BUFFERS)) };
        entry.set_addr(self.address(buffer) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(buffer);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: `ring` is the first entry of an initialised buffer ring.
        unsafe { BufRingEntry::publish_tail(ring, self.tail) };
    }
}
