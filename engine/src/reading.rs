//! The receiver of a node's events, with the run that the application is reading a message at a time.

use std::mem::MaybeUninit;

use crate::runtime::Receiver;
use crate::{Message, Messages};

/// Messages that are taken singly are freed at least once in this many.
const MESSAGES_PER_LOOK: u8 = 128;

/// Finding a run in its inbox costs several times as much as taking a message from it, so the run is kept between calls.
pub(crate) struct Reading {
    receiver: Receiver,
    /// It borrows from an inbox of `receiver`, and is valid only while `left` is not 0.
    run: MaybeUninit<Messages<'static>>,
    /// How many more messages may be taken from that run.
    left: u8,
}

impl Reading {
    pub fn new(receiver: Receiver) -> Self {
        Self { receiver, run: MaybeUninit::uninit(), left: 0 }
    }

    /// The receiver. The run that was kept is given up, and its inbox knows how far it was read.
    #[inline]
    pub fn receiver(&mut self) -> &mut Receiver {
        self.left = 0;
        &mut self.receiver
    }

    /// Keeps the run that the receiver has just announced.
    pub fn keep_run(&mut self) {
        if let Some(run) = self.receiver().current().and_then(|inbox| inbox.messages()).map(Messages::new) {
            // SAFETY: this changes only the lifetime. The run borrows from a boxed inbox and its rings, which stay in
            // place when `self` moves. Only `receiver` gives access to them, and that ends the use of the run.
            self.run = MaybeUninit::new(unsafe { std::mem::transmute::<Messages<'_>, Messages<'static>>(run) });
            self.left = MESSAGES_PER_LOOK;
        }
    }

    #[inline(always)]
    fn run(&mut self) -> Option<&mut Messages<'static>> {
        // SAFETY: only `keep_run` raises `left`, right after it has written a run.
        (self.left > 0).then(|| unsafe { self.run.assume_init_mut() })
    }

    /// Whether [`next`](Self::next) has a message.
    #[inline(always)]
    pub fn has_next(&mut self) -> bool {
        self.run().is_some_and(|run| !run.is_empty())
    }

    /// The next message of the run that is kept.
    #[inline(always)]
    pub fn next(&mut self) -> Option<Message<'_>> {
        let message = self.run()?.next();
        self.left -= 1;
        message
    }
}
