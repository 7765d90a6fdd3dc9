//! Buffers that are used again, so that a call allocates none.

/// Only small buffers are kept, and only this many bytes of them.
const LARGEST: usize = 16 << 10;
const KEPT: usize = 16 << 20;

#[derive(Default)]
pub struct Spares {
    buffers: Vec<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    /// A buffer that holds `bytes`.
    #[inline]
    pub fn copy(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut buffer = self.buffers.pop().unwrap_or_default();
        self.bytes -= buffer.capacity();
        buffer.clear();
        buffer.extend_from_slice(bytes);
        buffer
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Vec<u8>) {
        if (1..=LARGEST).contains(&buffer.capacity()) && self.bytes < KEPT {
            self.bytes += buffer.capacity();
            self.buffers.push(buffer);
        }
    }
}
