//! What a transport refuses to carry.

use recipe_core::transport::Dropped;

/// Why input was dropped. [`Dropped`] explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Junk {
    Truncated,
    Oversized,
    Foreign,
}

impl Junk {
    pub fn count(self, dropped: &mut Dropped) {
        *match self {
            Junk::Truncated => &mut dropped.truncated,
            Junk::Oversized => &mut dropped.oversized,
            Junk::Foreign => &mut dropped.foreign,
        } += 1;
    }
}

/// Whether an outgoing frame has a size that can be carried. If not, it is counted.
pub fn is_sendable(frame: &[u8], max_bytes: usize, dropped: &mut Dropped) -> bool {
    let junk = match frame.len() {
        0 => Junk::Truncated,
        bytes if bytes > max_bytes => Junk::Oversized,
        _ => return true,
    };
    tracing::warn!(bytes = frame.len(), "dropped a frame of impossible size");
    junk.count(dropped);
    false
}
