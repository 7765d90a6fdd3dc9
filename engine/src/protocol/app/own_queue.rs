//! A queue of notices for one role, whose application does not read them among the node's events.

use std::sync::{Arc, Mutex};
use std::task::Waker;

use rtrb::{Consumer, Producer, RingBuffer};
use vcast_sync::lock;

use super::notice::Notice;

const CAPACITY: usize = 1024;

/// The engine's end.
pub struct OwnQueue {
    notices: Producer<Notice>,
    reader: Arc<Mutex<Option<Waker>>>,
    /// Whether the reader has something new, and has not been woken for it.
    pub has_news: bool,
}

/// The application's end.
pub struct OwnQueueReader {
    notices: Consumer<Notice>,
    waker: Arc<Mutex<Option<Waker>>>,
}

impl OwnQueue {
    pub fn new() -> (Self, OwnQueueReader) {
        let ((producer, consumer), waker) = (RingBuffer::new(CAPACITY), Arc::<Mutex<_>>::default());
        (
            Self { notices: producer, reader: waker.clone(), has_news: false },
            OwnQueueReader { notices: consumer, waker },
        )
    }

    /// Takes notices from `pop` while there is room. Returns whether the reader has something new, and then wakes it.
    #[inline]
    pub fn fill(&mut self, mut pop: impl FnMut() -> Option<Notice>) -> bool {
        while self.notices.is_abandoned() && pop().is_some() {
            self.has_news = true;
        }
        while !self.notices.is_full()
            && let Some(notice) = pop()
        {
            self.has_news |= self.notices.push(notice).is_ok();
        }
        if self.has_news {
            self.wake();
        }
        std::mem::take(&mut self.has_news)
    }

    fn wake(&self) {
        let waker = lock(&self.reader).take();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl Drop for OwnQueue {
    fn drop(&mut self) {
        self.wake();
    }
}

impl OwnQueueReader {
    /// Has `waker` woken at the next notice, state or query. The caller must look for those once more.
    pub fn register(&self, waker: &Waker) {
        *lock(&self.waker) = Some(waker.clone());
    }

    /// Takes the next notice, and says whether the queue was full. The engine then waits to be woken.
    #[inline]
    pub fn pop(&mut self) -> Option<(Notice, bool)> {
        let was_full = self.notices.slots() == CAPACITY;
        Some((self.notices.pop().ok()?, was_full))
    }
}
