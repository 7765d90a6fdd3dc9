//! Buffers that are used again, so that a run of calls allocates none.

/// Only buffers that a run can fill are kept, and only this many bytes of them.
const LARGEST: usize = 128 << 10;
const KEPT: usize = 16 << 20;

pub struct Spares<T> {
    buffers: Vec<Vec<T>>,
    bytes: usize,
}

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self { buffers: Vec::new(), bytes: 0 }
    }
}

impl<T> Spares<T> {
    /// An empty buffer.
    #[inline]
    pub fn take(&mut self) -> Vec<T> {
        let buffer = self.buffers.pop().unwrap_or_default();
        self.bytes -= buffer.capacity() * size_of::<T>();
        buffer
    }

    #[inline]
    pub fn give_back(&mut self, mut buffer: Vec<T>) {
        let bytes = buffer.capacity() * size_of::<T>();
        if (1..=LARGEST).contains(&bytes) && self.bytes < KEPT {
            buffer.clear();
            self.bytes += bytes;
            self.buffers.push(buffer);
        }
    }
}
