//! The application's side of a replica's membership of its group.

use std::sync::Arc;
use std::task::Waker;

use vcast_wire::frame::Order;

use super::note::Note;
use crate::protocol::app::{Inbox, Next, Outbox, OwnQueueReader, Shared};

/// The next part of a snapshot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    /// See [`Member::piece`].
    Bytes,
    End,
    /// It has not arrived yet.
    Pending,
    /// The rest will never arrive. The next event says why.
    Lost,
}

pub struct Member {
    pub(super) inbox: Inbox,
    notices: OwnQueueReader,
    outbox: Outbox,
    /// What the inbox has handed over, and nobody has taken yet.
    pub(super) next: Option<Next>,
    pub(super) wakes_engine: bool,
}

impl Member {
    pub fn new(inbox: Inbox, notices: OwnQueueReader, outbox: Outbox) -> Self {
        Self { inbox, notices, outbox, next: None, wakes_engine: false }
    }

    pub fn shared(&self) -> &Arc<Shared> {
        self.outbox.shared()
    }

    /// Has `waker` woken when there may be work. The caller must look for work once more.
    pub fn register(&self, waker: &Waker) {
        self.notices.register(waker);
    }

    /// Whether the engine's bell must be rung, because of what has been read or sent since the last call.
    #[inline]
    pub fn take_wake(&mut self) -> bool {
        let wakes = std::mem::take(&mut self.wakes_engine);
        if wakes {
            self.shared().activity.mark_active();
        }
        wakes
    }

    /// Whether the inbox has anything. Looking frees what has been read.
    #[inline]
    pub fn has_next(&mut self) -> bool {
        if self.next.is_none() {
            self.next = self.inbox.next();
        }
        // Notices stay in their queue until they are needed, since that is what bounds them.
        while self.next.is_none()
            && let Some((notice, was_full)) = self.notices.pop()
        {
            self.wakes_engine |= was_full;
            self.inbox.accept(notice);
            self.next = self.inbox.next();
        }
        self.wakes_engine |= self.inbox.take_wake();
        self.next.is_some()
    }

    /// Returns whether there was room.
    pub(super) fn send(&mut self, note: Note) -> bool {
        let is_sent = self.outbox.send(Order::Safe, &note.to_bytes()).is_ok();
        self.wakes_engine |= is_sent;
        is_sent
    }

    /// Moves on to the next part of the snapshot that is arriving.
    pub fn next_piece(&mut self) -> Piece {
        while self.has_next() {
            match self.next.take() {
                Some(Next::State { last: false }) => return Piece::Bytes,
                Some(Next::State { last: true }) => return Piece::End,
                Some(Next::Warning(_)) => {}
                other => {
                    self.next = other;
                    return Piece::Lost;
                }
            }
        }
        Piece::Pending
    }

    /// The bytes of the current part.
    pub fn piece(&self) -> &[u8] {
        self.inbox.piece()
    }
}
