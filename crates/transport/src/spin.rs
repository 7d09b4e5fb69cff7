//! Polling a device without pause for as long as an answer is likely.

use std::time::{Duration, Instant};

/// Past a round trip's time, the peer that we wait for may itself be waiting for this core.
const SHARE_CORE_AFTER: Duration = Duration::from_micros(20);

pub struct Spin {
    limit: Duration,
    idle_since: Option<Instant>,
}

impl Spin {
    /// Spins for `limit` after the last traffic.
    pub fn new(limit: Duration) -> Self {
        Spin { limit, idle_since: None }
    }

    pub fn note_traffic(&mut self) {
        self.idle_since = None;
    }

    /// Whether to poll again at once, rather than sleep.
    pub fn goes_on(&mut self) -> bool {
        let now = Instant::now();
        let idle = now - *self.idle_since.get_or_insert(now);
        if (SHARE_CORE_AFTER..self.limit).contains(&idle) {
            std::thread::yield_now();
        }
        idle < self.limit
    }
}
