//! Memory that is used again, so that a run of calls allocates none.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use crossbeam_utils::Backoff;

/// A buffer of more bytes than this is used again only where that many are needed, since a short run may keep its
/// buffer for long.
pub const ORDINARY_BYTES: usize = 128 << 10;
/// A stack or a pool keeps this many bytes of spares, and at most one spare more.
pub const SPARE_BYTES: usize = 16 << 20;
/// How often a thread tries a pool that another is using.
const ATTEMPTS: usize = 6;

fn bytes_of<T>(buffer: &Vec<T>) -> usize {
    buffer.capacity() * size_of::<T>()
}

struct Stack<T> {
    buffers: Vec<Vec<T>>,
    bytes: usize,
}

impl<T> Stack<T> {
    const EMPTY: Self = Self { buffers: Vec::new(), bytes: 0 };

    /// Takes the latest buffer that has room for `len` items.
    #[inline]
    fn take(&mut self, len: usize) -> Option<Vec<T>> {
        let buffer = self.buffers.swap_remove(self.buffers.iter().rposition(|buffer| buffer.capacity() >= len)?);
        self.bytes -= bytes_of(&buffer);
        Some(buffer)
    }
}

/// Buffers that one thread takes and gives back.
pub struct Spares<T> {
    ordinary: Stack<T>,
    large: Stack<T>,
}

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self { ordinary: Stack::EMPTY, large: Stack::EMPTY }
    }
}

impl<T> Spares<T> {
    /// An empty buffer.
    #[inline]
    pub fn take(&mut self) -> Vec<T> {
        self.ordinary.take(0).unwrap_or_default()
    }

    /// An empty buffer with room for `len` items.
    #[inline]
    pub fn take_for(&mut self, len: usize) -> Vec<T> {
        let mut buffer = self.take();
        self.reserve(&mut buffer, len);
        buffer
    }

    /// Makes room for `more` items in `buffer`, for which it may be exchanged with a large spare.
    #[inline]
    pub fn reserve(&mut self, buffer: &mut Vec<T>, more: usize) {
        if buffer.capacity() - buffer.len() < more {
            self.grow(buffer, (buffer.len() + more).next_power_of_two());
        }
    }

    #[cold]
    fn grow(&mut self, buffer: &mut Vec<T>, capacity: usize) {
        if capacity * size_of::<T>() <= ORDINARY_BYTES {
            return buffer.reserve_exact(capacity - buffer.len());
        }
        let mut large = self.large.take(capacity).unwrap_or_else(|| Vec::with_capacity(capacity));
        large.append(buffer);
        self.give_back(std::mem::replace(buffer, large));
    }

    #[inline]
    pub fn give_back(&mut self, mut buffer: Vec<T>) {
        let bytes = bytes_of(&buffer);
        let stack = if bytes <= ORDINARY_BYTES { &mut self.ordinary } else { &mut self.large };
        if bytes > 0 && stack.bytes < SPARE_BYTES {
            buffer.clear();
            stack.bytes += bytes;
            stack.buffers.push(buffer);
        }
    }
}

/// Up to `COUNT` spares that any threads take and give back. None waits for another: if the pool is busy for more than
/// a moment, as when a thread is preempted in it, the others allocate and free.
pub struct Pool<T, const COUNT: usize>(Mutex<Stock<T>>);

struct Stock<T> {
    /// Each with its bytes, oldest first.
    spares: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T> Stock<T> {
    const EMPTY: Self = Self { spares: VecDeque::new(), bytes: 0 };

    #[inline]
    fn take_oldest(&mut self) -> Option<T> {
        let (spare, bytes) = self.spares.pop_front()?;
        self.bytes -= bytes;
        Some(spare)
    }
}

impl<T, const COUNT: usize> Default for Pool<T, COUNT> {
    fn default() -> Self {
        Self(Mutex::new(Stock::EMPTY))
    }
}

impl<T, const COUNT: usize> Pool<T, COUNT> {
    #[inline]
    fn try_stock(&self) -> Option<MutexGuard<'_, Stock<T>>> {
        let backoff = Backoff::new();
        for _ in 0..ATTEMPTS {
            if let Ok(stock) = self.0.try_lock() {
                return Some(stock);
            }
            backoff.spin();
        }
        None
    }

    #[inline]
    pub fn take(&self) -> Option<T> {
        self.try_stock()?.take_oldest()
    }

    /// `spare` has `bytes` of memory. The oldest make way for it, so that the pool follows a change of sizes.
    #[inline]
    pub fn give_back(&self, spare: T, bytes: usize) {
        let Some(mut stock) = self.try_stock() else { return };
        while stock.bytes >= SPARE_BYTES || stock.spares.len() >= COUNT {
            stock.take_oldest();
        }
        stock.bytes += bytes;
        stock.spares.push_back((spare, bytes));
    }

    /// Frees the spares.
    pub fn clear(&self) {
        let _freed_outside = self.try_stock().map(|mut stock| std::mem::replace(&mut *stock, Stock::EMPTY));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_buffer_is_used_again_but_only_for_a_large_need() {
        let mut spares = Spares::<u8>::default();
        let large = spares.take_for(ORDINARY_BYTES + 1);
        let address = large.as_ptr();
        spares.give_back(large);
        let mut buffer = spares.take_for(ORDINARY_BYTES);
        assert_eq!(buffer.capacity(), ORDINARY_BYTES);
        buffer.push(7);
        spares.reserve(&mut buffer, ORDINARY_BYTES);
        assert_eq!((buffer.as_ptr(), &buffer[..]), (address, &[7][..]));
    }

    #[test]
    fn large_spares_do_not_keep_small_ones_out_of_a_pool() {
        let pool = Pool::<&str, 4>::default();
        pool.give_back("large", SPARE_BYTES);
        pool.give_back("small", 1);
        assert_eq!([pool.take(), pool.take()], [Some("small"), None]);
    }

    #[test]
    fn a_pool_is_bounded_in_spares_and_in_bytes() {
        for (bytes, kept) in [(1, 4), (SPARE_BYTES / 2, 2)] {
            let pool = Pool::<(), 4>::default();
            for _ in 0..10 {
                pool.give_back((), bytes);
            }
            assert_eq!(std::iter::from_fn(|| pool.take()).count(), kept);
            assert_eq!(pool.0.lock().unwrap().bytes, 0);
        }
    }

    #[test]
    fn nobody_waits_for_a_thread_that_stands_still_in_a_pool() {
        let pool = Pool::<u8, 4>::default();
        pool.give_back(1, 1);
        let held = pool.try_stock();
        pool.give_back(2, 1);
        pool.clear();
        assert_eq!(pool.take(), None);
        drop(held);
        assert_eq!([pool.take(), pool.take()], [Some(1), None]);
    }
}
