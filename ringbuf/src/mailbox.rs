//! A bounded queue from any threads to one, whose cells are filled and read in place.
//!
//! A sender takes the next number with one compare-and-swap, and with it the cell that the number leads to. Each cell
//! says whose turn it is, so no sender waits for another. A cell keeps what it held, such as a buffer, for its next lap.

use crossbeam_utils::CachePadded;

use crate::sync::Arc;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::{UnsafeCell, yield_now};

/// The bit of the next number which says that there will be none.
const CLOSED: u64 = 1 << 63;

#[derive(Debug)]
struct Cell<T> {
    /// Twice the number that may use the cell next, and one more once that has filled it.
    turn: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: a cell's turn lends its value to one thread at a time.
unsafe impl<T: Send> Sync for Cell<T> {}

#[derive(Debug)]
struct Shared<T> {
    next: CachePadded<AtomicU64>,
    cells: Box<[Cell<T>]>,
}

impl<T> Shared<T> {
    #[inline]
    fn cell(&self, number: u64) -> &Cell<T> {
        &self.cells[number as usize & (self.cells.len() - 1)]
    }
}

/// Creates an empty mailbox of at least `capacity` cells, and returns its two ends.
pub fn mailbox<T: Default>(capacity: usize) -> (Mailbox<T>, MailReader<T>) {
    let cell = |number: usize| Cell { turn: AtomicU64::new(2 * number as u64), value: UnsafeCell::new(T::default()) };
    let cells = (0..capacity.next_power_of_two()).map(cell).collect();
    let shared = Arc::new(Shared { next: CachePadded::new(AtomicU64::new(0)), cells });
    (Mailbox(shared.clone()), MailReader { shared, taken: 0, awaited: 0, is_closed: false })
}

/// Why a mailbox has taken no post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PostError {
    /// Every cell is waiting for the reader.
    Full,
    /// The reader has closed it.
    Closed,
}

/// The end of a mailbox that any threads may share.
#[derive(Debug)]
pub struct Mailbox<T>(Arc<Shared<T>>);

impl<T> Mailbox<T> {
    /// How many posts have begun, which is the number of the next.
    #[inline]
    pub fn count(&self) -> u64 {
        self.0.next.load(Relaxed) & !CLOSED
    }

    /// Lends the next cell to `fill`, and returns the post's number, which counts from 0. The reader gets no further
    /// until `fill` has returned, so that must neither wait nor panic.
    ///
    /// # Errors
    /// If the mailbox is full or closed.
    #[inline]
    pub fn post(&self, fill: impl FnOnce(&mut T)) -> Result<u64, PostError> {
        loop {
            let number = self.0.next.load(Relaxed);
            if number & CLOSED != 0 {
                return Err(PostError::Closed);
            }
            let cell = self.0.cell(number);
            let turn = cell.turn.load(Acquire);
            if turn < 2 * number {
                return Err(PostError::Full);
            }
            if turn == 2 * number && self.0.next.compare_exchange(number, number + 1, Relaxed, Relaxed).is_ok() {
                // SAFETY: the cell's turn showed that the reader has finished with it, no other sender gets this
                // number, and nobody else uses the cell until its turn moves on.
                cell.value.with_mut(|value| fill(unsafe { &mut *value }));
                cell.turn.store(2 * number + 1, Release);
                return Ok(number);
            }
            #[cfg(loom)]
            yield_now();
        }
    }
}

/// The end of a mailbox that takes the posts, in the order of their numbers.
#[derive(Debug)]
pub struct MailReader<T> {
    shared: Arc<Shared<T>>,
    taken: u64,
    /// The posts before this number are waited for if they are still being filled.
    awaited: u64,
    is_closed: bool,
}

impl<T> MailReader<T> {
    /// Lends the next post to `read`, with its number, and returns whether there was one. In a closed mailbox it waits
    /// for a post that is being filled, so false then means that none will come.
    #[inline]
    pub fn take(&mut self, read: impl FnOnce(u64, &mut T)) -> bool {
        let (number, cell) = (self.taken, self.shared.cell(self.taken));
        while cell.turn.load(Acquire) != 2 * number + 1 {
            if number >= self.awaited {
                return false;
            }
            yield_now();
        }
        // SAFETY: the cell's turn shows that its sender has finished with it, no sender uses it until the turn moves
        // on, and `&mut self` rules out another reader.
        cell.value.with_mut(|value| read(number, unsafe { &mut *value }));
        self.taken += 1;
        cell.turn.store(2 * (number + self.shared.cells.len() as u64), Release);
        true
    }

    /// Has [`take`](Self::take) wait for the posts that have begun by now. So it gets to every post that this thread has
    /// made, even behind one that another thread is still filling.
    #[inline]
    pub fn await_begun(&mut self) {
        self.awaited = self.awaited.max(self.shared.next.load(Relaxed) & !CLOSED);
    }

    /// Refuses all further posts. Those that were not refused can still be taken.
    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.awaited = self.shared.next.fetch_or(CLOSED, Relaxed);
        }
    }
}
