//! The AF_XDP socket on one queue of the interface, and its frames.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{io, slice, thread};

use libc::{SOL_XDP, sockaddr_xdp, xdp_desc, xdp_mmap_offsets, xdp_options, xdp_umem_reg};
use memmap2::{MmapMut, MmapRaw};
use nix::errno::Errno;
use socket2::{Socket, Type};
use vcast_ringbuf::ParentOnly;

use super::bpf::Hook;
use super::ring::Ring;
use crate::sys::{get_option, set_option, set_structure};

/// The smallest size that the kernel allows.
pub(super) const FRAME_BYTES: usize = 2048;
/// What is left of a frame after the kernel's `XDP_PACKET_HEADROOM`.
pub(super) const FRAME_ROOM: usize = FRAME_BYTES - 256;
const FRAMES_PER_RECEIVE: u32 = 128;
/// In copy mode one system call sends at most this many frames.
const FRAMES_PER_SEND: u32 = 32;
const CACHE_LINE: usize = 64;
/// The kernel frees a queue some time after its last socket was closed.
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

/// How many frames a queue has for each purpose.
#[derive(Clone, Copy)]
pub(super) struct Frames {
    /// The frames that can have arrived and be unread. This is a power of two.
    pub(super) receive: u32,
    /// The frames that are left to the driver even then. In zero-copy mode all of the host's traffic on
    /// the queue arrives in our frames, so a node that stopped reading would otherwise stop that too.
    pub(super) reserve: u32,
    /// The frames that can be on their way out. This is a power of two.
    pub(super) send: u32,
}

pub(super) struct Queue {
    socket: ParentOnly<Socket>,
    fill: Ring<u64>,
    received: Ring<xdp_desc>,
    transmit: Ring<xdp_desc>,
    completed: Ring<u64>,
    /// The kernel pins these pages, so it may outlast the mapping.
    memory: ParentOnly<MmapRaw>,
    /// The frames that can be sent, the most recently used last.
    free: Vec<u64>,
    /// How many of the received frames are in the current batch.
    batch: u32,
    /// Whether the kernel may have yet to take frames from `transmit`.
    unsent: bool,
    pub(super) send_errors: u64,
}

impl Queue {
    pub(super) fn new(socket: ParentOnly<Socket>, frames: Frames) -> io::Result<Self> {
        let address = |frame: u32| u64::from(frame) * FRAME_BYTES as u64;
        let incoming = frames.receive + frames.reserve;
        let (total, fill_len) = (incoming + frames.send, (2 * incoming).next_power_of_two());
        let memory = ParentOnly::mapping(|| MmapMut::map_anon(address(total) as usize).map(MmapRaw::from))?;
        let area = xdp_umem_reg {
            addr: memory.as_ptr() as u64,
            len: address(total),
            chunk_size: FRAME_BYTES as u32,
            headroom: 0,
            flags: 0,
            tx_metadata_len: 0,
        };
        // In copy mode, frames on their way out are charged to this.
        socket.set_send_buffer_size(address(frames.send) as usize)?;
        // SAFETY: the area is `memory`, of which `bytes` lends only what the kernel is not using.
        unsafe { set_structure(&socket, SOL_XDP, libc::XDP_UMEM_REG, area) }?;
        let make_ring = |name, len: u32| set_option(&socket, SOL_XDP, name, len as libc::c_int);
        make_ring(libc::XDP_UMEM_FILL_RING, fill_len)?;
        make_ring(libc::XDP_RX_RING, frames.receive)?;
        make_ring(libc::XDP_TX_RING, 2 * frames.send)?;
        make_ring(libc::XDP_UMEM_COMPLETION_RING, frames.send)?;
        // SAFETY: the structure is all integers.
        let layout: xdp_mmap_offsets = unsafe { get_option(&socket, SOL_XDP, libc::XDP_MMAP_OFFSETS) }?;
        // SAFETY: these are the rings that were just made, and their entries are all integers.
        let mut queue = unsafe {
            Self {
                // A frame can come back before the kernel publishes that it took it from a ring,
                // so the rings that we fill have room to spare.
                fill: Ring::map(&socket, libc::XDP_UMEM_PGOFF_FILL_RING, layout.fr, fill_len)?,
                received: Ring::map(&socket, libc::XDP_PGOFF_RX_RING as u64, layout.rx, frames.receive)?,
                transmit: Ring::map(&socket, libc::XDP_PGOFF_TX_RING as u32 as u64, layout.tx, 2 * frames.send)?,
                completed: Ring::map(&socket, libc::XDP_UMEM_PGOFF_COMPLETION_RING, layout.cr, frames.send)?,
                socket,
                memory,
                free: (incoming..total).map(address).collect(),
                batch: 0,
                unsent: false,
                send_errors: 0,
            }
        };
        (0..incoming).for_each(|frame| queue.fill.push(address(frame)));
        queue.fill.publish();
        Ok(queue)
    }

    pub(super) fn socket() -> io::Result<ParentOnly<Socket>> {
        ParentOnly::descriptor(|| Socket::new(libc::AF_XDP.into(), Type::from(libc::SOCK_RAW).nonblocking(), None))
    }

    /// Binds in zero-copy mode if the driver has it and runs the program, else in copy mode. Tells which.
    pub(super) fn bind(&self, interface: u32, queue: u32, hook: Hook) -> io::Result<bool> {
        let mode = if hook == Hook::Generic { libc::XDP_COPY } else { 0 };
        let address = sockaddr_xdp {
            sxdp_family: libc::AF_XDP as u16,
            sxdp_flags: libc::XDP_USE_NEED_WAKEUP | mode,
            sxdp_ifindex: interface,
            sxdp_queue_id: queue,
            sxdp_shared_umem_fd: 0,
        };
        let (start, size) = (Instant::now(), size_of_val(&address) as libc::socklen_t);
        // SAFETY: the kernel reads `size` bytes, which is all of `address`.
        let bind = || Errno::result(unsafe { libc::bind(self.socket.as_raw_fd(), (&raw const address).cast(), size) });
        while let Err(error) = bind() {
            if error != Errno::EBUSY || start.elapsed() > RELEASE_PATIENCE {
                return Err(error.into());
            }
            thread::sleep(Duration::from_millis(5));
        }
        // SAFETY: the structure is one integer.
        let options: xdp_options = unsafe { get_option(&self.socket, SOL_XDP, libc::XDP_OPTIONS) }?;
        Ok(options.flags & libc::XDP_OPTIONS_ZEROCOPY != 0)
    }

    /// The frames that arrived with no buffer or no place in the ring for them.
    pub(super) fn dropped(&self) -> u64 {
        // SAFETY: the statistics are plain integers.
        let statistics =
            unsafe { get_option::<libc::xdp_statistics>(&self.socket, libc::SOL_XDP, libc::XDP_STATISTICS) };
        statistics.map_or(0, |statistics| statistics.rx_dropped + statistics.rx_ring_full)
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Makes a batch of the frames that have arrived, and tells how many.
    pub(super) fn start_batch(&mut self) -> usize {
        self.prod_receiver();
        self.batch = self.received.available().min(FRAMES_PER_RECEIVE);
        self.batch as usize
    }

    pub(super) fn each_of_batch(&mut self, mut visit: impl FnMut(&mut [u8])) {
        for index in 0..self.batch {
            if index + 1 < self.batch {
                self.prefetch(self.received.peek(index + 1));
            }
            let frame = self.received.peek(index);
            // SAFETY: the kernel wrote this part of our memory, and leaves it until `end_batch`.
            visit(unsafe { self.bytes(frame.addr, frame.len as usize) });
        }
    }

    /// A device or another core wrote the frame, and it is too short for the processor to read ahead.
    fn prefetch(&self, frame: xdp_desc) {
        let start = self.memory.as_ptr().wrapping_add(frame.addr as usize);
        (0..frame.len as usize).step_by(CACHE_LINE).for_each(|at| vcast_ringbuf::prefetch(start.wrapping_add(at)));
    }

    /// Gives the batch's frames back to the kernel.
    pub(super) fn end_batch(&mut self) {
        if self.batch > 0 {
            // The kernel rounds an address down to the start of its frame.
            (0..self.batch).for_each(|index| self.fill.push(self.received.peek(index).addr));
            self.received.release(std::mem::take(&mut self.batch));
            self.fill.publish();
            self.prod_receiver();
        }
    }

    /// Restarts a zero-copy driver that ran out of frames. If that fails, it is asked again next time.
    fn prod_receiver(&self) {
        if self.fill.needs_wakeup() {
            let _ = self.socket.recv(&mut []);
        }
    }

    /// Queues the frame that `write` makes and measures, unless all frames are in flight.
    pub(super) fn send(&mut self, write: impl FnOnce(&mut [u8]) -> usize) -> bool {
        if self.free.is_empty() {
            self.flush();
            self.reclaim();
        }
        let Some(addr) = self.free.pop() else { return false };
        // SAFETY: a free frame is within our memory, and the kernel is not using it.
        let len = write(unsafe { self.bytes(addr, FRAME_BYTES) }) as u32;
        self.transmit.push(xdp_desc { addr, len, options: 0 });
        self.unsent = true;
        true
    }

    /// Hands the queued frames to the device, and tells whether it took them all.
    pub(super) fn flush(&mut self) -> bool {
        if !self.unsent {
            return true;
        }
        self.transmit.publish();
        // Older kernels show that they took frames only once they have taken all, so the calls are counted out.
        let mut calls = self.transmit.pending().div_ceil(FRAMES_PER_SEND);
        while calls > 0 && self.transmit.needs_wakeup() {
            match self.socket.send(&[]).map_err(|error| error.raw_os_error()) {
                // The call has sent its share, or the device has no room.
                Err(Some(libc::EAGAIN)) => calls -= 1,
                // The device dropped a frame, which ended the call early.
                Err(Some(libc::EBUSY)) => self.send_errors += 1,
                _ => break,
            }
        }
        self.reclaim();
        self.unsent = self.transmit.pending() > 0;
        !self.unsent
    }

    fn reclaim(&mut self) {
        let count = self.completed.available();
        self.free.extend((0..count).map(|index| self.completed.peek(index)));
        self.completed.release(count);
    }

    /// # Safety
    /// The range must lie in a frame that the kernel is not using.
    unsafe fn bytes(&mut self, address: u64, len: usize) -> &mut [u8] {
        // SAFETY: the caller answers for the range.
        unsafe { slice::from_raw_parts_mut(self.memory.as_mut_ptr().add(address as usize), len) }
    }
}
