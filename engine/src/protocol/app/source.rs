//! The donor application's end of a state transfer, and the buffer that it shares with the engine.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use vcast_ringbuf::{ParentOnly, Writer};
use vcast_sync::lock;

use super::domain::Domain;
use super::outbox::SendError;
use super::shared::Shared;
use crate::protocol::audit::{Mark, reach};
use crate::protocol::settings::Settings;
use vcast_wire::control::Member;
use vcast_wire::frame::{Kind, PREFIX_LEN, Prefix};
use vcast_wire::ids::Position;

/// Who a state is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipient {
    /// A member, for which a writer that finds no room waits.
    Joiner,
    /// A listener, for which nobody waits: a writer that finds no room has lost it.
    Listener,
}

/// The ring that the recipient pulls from, and behind it the frames that did not fit.
struct Buffer {
    ring: Writer,
    /// Blocks of whole frames. Each counts against the node's `backlog` as `block_size` bytes.
    overflow: VecDeque<Vec<u8>>,
    block_size: usize,
    backlog: usize,
    /// The last frame, if it waits behind the overflow.
    last: Option<Kind>,
    domain: Arc<Domain>,
}

impl Buffer {
    /// Writes a frame into the ring, and returns whether there was room.
    fn put(&mut self, kind: Kind, body: &[u8]) -> bool {
        let Some(mut frame) = self.ring.lend(self.ring.committed(), PREFIX_LEN + body.len()) else {
            return false;
        };
        Prefix::new(kind, body.len()).write(&mut frame).copy_from_slice(body);
        frame.commit();
        true
    }

    /// Appends the start of `bytes` to the overflow as one piece. Returns how many that took, unless there is no room.
    fn put_in_overflow(&mut self, bytes: &[u8]) -> Option<usize> {
        if self.overflow.back().is_none_or(|block| block.len() + PREFIX_LEN >= self.block_size) {
            let mut block = Vec::new();
            block.try_reserve_exact(self.block_size).ok()?;
            if !self.domain.reserve_state_bytes(self.block_size, self.backlog) {
                return None;
            }
            self.overflow.push_back(block);
        }
        let block = self.overflow.back_mut()?;
        let (start, len) = (block.len(), bytes.len().min(self.block_size - block.len() - PREFIX_LEN));
        block.resize(start + PREFIX_LEN, 0);
        Prefix::new(Kind::Piece, len).write(&mut block[start..]);
        block.extend_from_slice(&bytes[..len]);
        Some(len)
    }

    /// Moves as much of the overflow into the ring as that has room for.
    fn refill(&mut self) {
        while let Some(block) = self.overflow.front() {
            let Some(mut room) = self.ring.lend(self.ring.committed(), block.len()) else {
                return;
            };
            room.copy_from_slice(block);
            room.commit();
            self.overflow.pop_front();
            self.domain.release_state_bytes(self.block_size);
        }
        if let Some(kind) = self.last
            && self.put(kind, &[])
        {
            self.last = None;
        }
    }

    fn discard_overflow(&mut self) {
        self.domain.release_state_bytes(self.overflow.len() * self.block_size);
        self.overflow = VecDeque::new();
    }
}

/// One state on its way out: what the donor's application and engine share.
pub struct Transfer {
    recipient: Recipient,
    buffer: Mutex<Buffer>,
    /// The end of the frames written, in the ring or behind it.
    written: AtomicU64,
    /// The kind of the last frame. It is set after the last change to `written`.
    end: OnceLock<Kind>,
    /// The recipient or the donor has departed.
    cancelled: AtomicBool,
    /// A write was refused, and is owed a `Writable` event.
    owed_event: AtomicBool,
    /// The recipient has more than half a ring to take yet.
    congested: AtomicBool,
    /// For how many more ticks a write goes to the overflow where it would wait for a joiner.
    urgent_ticks: AtomicU8,
}

impl Transfer {
    pub(in crate::protocol) fn new(
        ring: Writer,
        recipient: Recipient,
        shared: &Shared,
        settings: &Settings,
    ) -> Arc<Self> {
        let buffer = Buffer {
            ring,
            overflow: VecDeque::new(),
            block_size: PREFIX_LEN + settings.ring_size / 32,
            backlog: settings.backlog,
            last: None,
            domain: shared.activity.domain().clone(),
        };
        let transfer = Arc::new(Self {
            recipient,
            buffer: Mutex::new(buffer),
            written: AtomicU64::new(0),
            end: OnceLock::new(),
            cancelled: AtomicBool::new(false),
            owed_event: AtomicBool::new(false),
            congested: AtomicBool::new(false),
            urgent_ticks: AtomicU8::new(0),
        });
        shared.activity.domain().add_transfer(&transfer);
        transfer
    }

    pub fn written(&self) -> Position {
        Position(self.written.load(Acquire))
    }

    /// The kind of the last frame, once the application has written it.
    pub fn end(&self) -> Option<Kind> {
        self.end.get().copied()
    }

    /// Moves overflow into the ring. The engine does not wait for a writer, which refills the ring itself.
    pub fn refill(&self) {
        if let Ok(mut buffer) = self.buffer.try_lock() {
            buffer.refill();
        }
    }

    pub fn take_owed_event(&self) -> bool {
        self.owed_event.swap(false, AcqRel)
    }

    pub fn set_congested(&self, congested: bool) {
        self.congested.store(congested, Relaxed);
    }

    /// Whether the application may be inside a write that waits for the recipient.
    pub fn holds_up_writer(&self) -> bool {
        let is_open = self.end().is_none() && !self.cancelled.load(Acquire);
        is_open && self.recipient == Recipient::Joiner && self.congested.load(Relaxed)
    }

    /// Lets writes go to the overflow for a whole tick at least.
    pub fn hurry(&self) {
        self.urgent_ticks.store(2, Relaxed);
    }

    pub fn tick(&self) {
        self.urgent_ticks.store(self.urgent_ticks.load(Relaxed).saturating_sub(1), Relaxed);
    }

    /// Fails all further writes, and frees the overflow though the application keeps its writer.
    pub fn cancel(&self) {
        self.cancelled.store(true, Release);
        lock(&self.buffer).discard_overflow();
    }

    fn write(&self, bytes: &[u8]) -> Result<usize, SendError> {
        let mut buffer = lock(&self.buffer);
        if self.cancelled.load(Acquire) || self.end().is_some() {
            return Err(SendError::Closed);
        }
        if bytes.is_empty() {
            return Ok(0);
        }
        buffer.refill();
        let piece = &bytes[..bytes.len().min(buffer.block_size - PREFIX_LEN)];
        let len = if buffer.overflow.is_empty() && buffer.put(Kind::Piece, piece) {
            piece.len()
        } else if self.recipient == Recipient::Listener {
            buffer.put_in_overflow(piece).ok_or(SendError::Closed)?
        } else if self.urgent_ticks.load(Relaxed) > 0 {
            reach(Mark::DonorBuffered);
            buffer.put_in_overflow(piece).ok_or(SendError::Full)?
        } else {
            return Err(SendError::Full);
        };
        self.written.fetch_add((PREFIX_LEN + len) as u64, Release);
        Ok(len)
    }

    /// Writes the last frame, unless there is one.
    fn close(&self, kind: Kind) {
        if self.end().is_some() {
            return;
        }
        let mut buffer = lock(&self.buffer);
        if kind == Kind::Abort {
            buffer.discard_overflow();
            self.written.store(buffer.ring.committed(), Release);
        }
        self.written.fetch_add(PREFIX_LEN as u64, Release);
        self.end.get_or_init(|| kind);
        buffer.last = Some(kind);
        buffer.refill();
    }
}

/// Writes state for a joiner or listener to pull. Dropped unfinished, it tells the recipient so.
pub struct StateSource {
    pub joiner: Member,
    transfer: ParentOnly<Arc<Transfer>>,
    shared: Arc<Shared>,
}

impl StateSource {
    pub(in crate::protocol) fn new(joiner: Member, transfer: Arc<Transfer>, shared: Arc<Shared>) -> Self {
        Self { joiner, transfer: ParentOnly::new(transfer), shared }
    }

    /// Writes the start of `bytes` as one piece, and returns how many that took.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, SendError> {
        let written = self.transfer.write(bytes);
        if written == Err(SendError::Closed) {
            self.transfer.close(Kind::Abort);
        }
        self.shared.activity.mark_active();
        written
    }

    pub fn expect_writable(&self) {
        self.transfer.owed_event.store(true, Release);
        self.shared.activity.mark_active();
    }

    pub fn finish(self) {
        self.transfer.close(Kind::End);
    }
}

impl Drop for StateSource {
    fn drop(&mut self) {
        // A forked child lacks the ring, and the threads that may have held the locks.
        if self.transfer.is_inherited() {
            return;
        }
        self.transfer.close(Kind::Abort);
        self.shared.activity.mark_active();
    }
}
