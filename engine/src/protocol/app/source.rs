//! The donor application's end of a state transfer.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use vcast_ringbuf::Writer;

use super::outbox::SendError;
use super::shared::Shared;
use crate::protocol::context::Context;
use crate::wire::control::Member;
use crate::wire::frame::{Kind, PREFIX_LEN, Prefix};

/// What the donor's application and engine tell each other about a transfer.
#[derive(Debug, Default)]
pub struct Signals {
    /// The joiner or the donor has departed.
    pub cancelled: AtomicBool,
    /// A write was refused, and is owed a `Writable` event.
    pub owed_event: AtomicBool,
}

/// Writes state into the ring that a joiner pulls from. Dropped unfinished, it tells the joiner so.
pub struct StateSource {
    pub joiner: Member,
    writer: Writer,
    signals: Arc<Signals>,
    shared: Arc<Shared>,
    piece: usize,
    when_full: SendError,
    finished: bool,
}

impl StateSource {
    /// Unless it `waits`, a writer that fills the ring has lost the joiner.
    pub(in crate::protocol) fn new(
        joiner: Member,
        writer: Writer,
        signals: Arc<Signals>,
        cx: &Context,
        waits: bool,
    ) -> Self {
        let (shared, when_full) = (cx.shared.clone(), if waits { SendError::Full } else { SendError::Closed });
        Self { joiner, writer, signals, shared, piece: cx.settings.ring_size / 32, when_full, finished: false }
    }

    /// Writes the start of `bytes` as one piece, and returns how many that took.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, SendError> {
        if self.signals.cancelled.load(Acquire) {
            return Err(SendError::Closed);
        }
        let piece = &bytes[..bytes.len().min(self.piece)];
        // Room for the last frame is always kept, so finishing never waits.
        if self.writer.claim(2 * PREFIX_LEN + piece.len()).is_none() {
            self.signals.cancelled.fetch_or(self.when_full == SendError::Closed, Release);
            return Err(self.when_full);
        }
        if !piece.is_empty() {
            self.put(Kind::Piece, piece);
        }
        Ok(piece.len())
    }

    pub fn expect_writable(&self) {
        self.signals.owed_event.store(true, Release);
        self.shared.activity.stir();
    }

    pub fn finish(mut self) {
        self.finished = !self.signals.cancelled.load(Acquire);
    }

    fn put(&mut self, kind: Kind, body: &[u8]) {
        let len = PREFIX_LEN + body.len();
        if let Some(frame) = self.writer.claim(len) {
            Prefix::new(kind, body.len()).write(frame).copy_from_slice(body);
            self.writer.commit(self.writer.committed() + len as u64);
            self.shared.activity.stir();
        }
    }
}

impl Drop for StateSource {
    fn drop(&mut self) {
        self.put(if self.finished { Kind::End } else { Kind::Abort }, &[]);
    }
}
