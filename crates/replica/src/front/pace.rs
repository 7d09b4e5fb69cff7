//! How briskly a client moves the bytes that its connection holds.

use std::time::Duration;

/// A connection that holds no more than this never gives way to others.
pub(super) const HARMLESS_BYTES: usize = 4 << 10;

pub(super) struct Pace {
    /// When it was last harmless, or had moved an eighth of what it holds. A trickle does not count.
    pub brisk_at: Duration,
    /// When its client last read anything, or had nothing to read.
    pub read_at: Duration,
    /// When it was last seen open.
    pub open_at: Duration,
    pub opened_at: Duration,
    moved_bytes: usize,
}

impl Pace {
    pub fn new(now: Duration) -> Self {
        Pace { brisk_at: now, read_at: now, open_at: now, opened_at: now, moved_bytes: 0 }
    }

    /// Notes that a connection which held `held_bytes` has received, run or sent `moved_bytes`.
    pub fn note(&mut self, held_bytes: usize, moved_bytes: usize, now: Duration) {
        self.moved_bytes += moved_bytes;
        if held_bytes <= HARMLESS_BYTES || self.moved_bytes >= held_bytes / 8 {
            (self.brisk_at, self.moved_bytes) = (now, 0);
        }
    }
}
