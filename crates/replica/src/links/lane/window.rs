//! A lane's congestion window.

/// The receiver acknowledges at least once for so many full frames.
pub(super) const FRAMES_PER_ACK: usize = 16;
/// More full frames than this in one burst would overrun a network card's queue.
const MOST_FRAMES: usize = 512;

/// How many bytes may be unacknowledged. A datagram path has no other defence against congestion.
pub(super) struct Window {
    pub bytes: usize,
    /// Enough to draw acknowledgements without waiting for a tick.
    least_bytes: usize,
    most_bytes: usize,
    /// Frames before this one were sent before it last shrank, so their loss is nothing new.
    shrunk_at: u64,
}

impl Window {
    pub fn new(limit_bytes: usize, frame_bytes: usize) -> Self {
        let most_bytes = limit_bytes.min(MOST_FRAMES * frame_bytes);
        let least_bytes = most_bytes.min(4 * FRAMES_PER_ACK * frame_bytes);
        Window { bytes: most_bytes, least_bytes, most_bytes, shrunk_at: 0 }
    }

    /// Frames are counted from 0 again in a new view.
    pub fn start_over(&mut self) {
        self.shrunk_at = 0;
    }

    pub fn grow(&mut self, bytes: usize) {
        self.bytes = self.most_bytes.min(self.bytes + bytes);
    }

    pub fn shrink(&mut self, lost: u64, next_to_send: u64) {
        if lost >= self.shrunk_at {
            (self.bytes, self.shrunk_at) = (self.least_bytes.max(self.bytes / 2), next_to_send);
        }
    }
}
