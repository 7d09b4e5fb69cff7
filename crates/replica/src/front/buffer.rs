//! Bytes that are appended at one end and taken from the other.

use std::ops::Deref;

/// Unlike `BytesMut`, it knows how much memory it holds.
#[derive(Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    taken: usize,
}

impl Buffer {
    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// The vector to append to, with room for `more`.
    #[inline]
    pub fn room_for(&mut self, more: usize) -> &mut Vec<u8> {
        // Waiting for half to be taken keeps the copying linear.
        if self.taken >= self.len() {
            self.compact();
        }
        if self.bytes.capacity() - self.bytes.len() < more {
            // Doubling would charge a client for twice what it has sent.
            self.bytes.reserve_exact(more.max(self.bytes.len() / 4));
        }
        &mut self.bytes
    }

    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.taken += count.min(self.len());
    }

    /// Gives back the memory that a burst has left behind.
    pub fn trim(&mut self) {
        if self.memory_bytes() > 2 * self.len() {
            self.compact();
            self.bytes.shrink_to_fit();
        }
    }

    fn compact(&mut self) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }
}
