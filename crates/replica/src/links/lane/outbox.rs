//! Messages that wait to be sealed.

use std::collections::VecDeque;

use bytes::{Buf, BufMut, Bytes, BytesMut};

/// A message of this length is not copied. It usually waits for several peers at once.
const SHARED_BYTES: usize = 1 << 20;

/// Only a message of this length counts as work. A host can race its clock, and so have its replica send
/// any number of heartbeats.
pub(super) const WORK_BYTES: usize = 1 << 10;

/// A stream of messages, each behind its length.
#[derive(Default)]
pub(crate) struct Outbox {
    chunks: VecDeque<Bytes>,
    /// What follows the chunks.
    tail: BytesMut,
    bytes: usize,
    /// How much of what was added is work, since the lane last took this.
    pub(super) work_bytes: usize,
}

impl Outbox {
    /// Adds one message, given in parts.
    pub fn push(&mut self, parts: &[&[u8]]) {
        self.begin(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| self.tail.extend_from_slice(part));
    }

    /// Adds the message that is `head` followed by `body`.
    pub fn push_shared(&mut self, head: &[u8], body: &Bytes) {
        if body.len() < SHARED_BYTES {
            return self.push(&[head, body]);
        }
        self.begin(head.len() + body.len());
        self.tail.extend_from_slice(head);
        self.chunks.extend([self.tail.split().freeze(), body.clone()]);
    }

    fn begin(&mut self, length: usize) {
        self.tail.put_u32_le(length as u32);
        self.bytes += size_of::<u32>() + length;
        self.work_bytes += if length >= WORK_BYTES { length } else { 0 };
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Shows `seal` up to `max_bytes` from the front, and drops them.
    pub(super) fn take<T>(&mut self, max_bytes: usize, seal: impl FnOnce(&[u8]) -> T) -> T {
        let front: &mut dyn Buf = match self.chunks.front_mut() {
            Some(chunk) => chunk,
            None => &mut self.tail,
        };
        let length = front.remaining().min(max_bytes);
        let sealed = seal(&front.chunk()[..length]);
        front.advance(length);
        self.bytes -= length;
        if self.chunks.front().is_some_and(Bytes::is_empty) {
            self.chunks.pop_front();
        }
        sealed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_message_keeps_its_place_and_is_not_copied() {
        let (large, mut outbox) = (Bytes::from(vec![7; SHARED_BYTES]), Outbox::default());
        outbox.push(&[b"a", b"b"]);
        outbox.push_shared(b"c", &large);
        outbox.push_shared(b"d", &Bytes::from_static(b"e"));
        assert!(!large.is_unique());
        let mut stream = Vec::new();
        while outbox.bytes() > 0 {
            outbox.take(5000, |part| stream.extend_from_slice(part));
        }
        let length = (SHARED_BYTES as u32 + 1).to_le_bytes();
        assert!(stream == [&b"\x02\0\0\0ab"[..], &length, b"c", &large, b"\x02\0\0\0de"].concat());
        assert!(large.is_unique());
    }
}
