//! Times how long a queue of requests has gone without completing any, by the stall clock.

use std::time::Duration;

/// A coordinator may drop requests, so they are offered again when none has completed for this long.
const RETRY_AFTER: Duration = Duration::from_millis(400);
/// Retries, and complaints, double their distance at most this often.
const MAX_DOUBLINGS: u32 = 4;

#[derive(Default)]
pub(super) struct Watch {
    stalled_since: Option<Duration>,
    /// Like `stalled_since`, but each new view starts it again.
    stalled_in_view_since: Option<Duration>,
    retry_at: Duration,
    retries: u32,
    /// How many views in a row it has seen stall. If the work is only slower than any measurement shows,
    /// each of them threw it away, and only more patience gets it through.
    stalled_views: u32,
}

impl Watch {
    pub fn note_progress(&mut self) {
        *self = Watch::default();
    }

    pub fn enter_view(&mut self, suspect_after: Duration, now: Duration) {
        self.stalled_views += u32::from(self.is_stalled(suspect_after, now));
        (self.stalled_in_view_since, self.retries) = (None, 0);
    }

    /// Returns whether it is time to try again.
    pub fn tick(&mut self, is_empty: bool, now: Duration) -> bool {
        if is_empty {
            self.note_progress();
            return false;
        }
        self.stalled_since.get_or_insert(now);
        let was_stalled = self.stalled_in_view_since.is_some();
        self.stalled_in_view_since.get_or_insert(now);
        let is_due = was_stalled && now >= self.retry_at;
        if is_due || !was_stalled {
            // Two come quickly, before the view is blamed.
            self.retry_at = now + RETRY_AFTER * doubled(self.retries);
            self.retries += 1;
        }
        is_due
    }

    /// Whether the present view has had its chance.
    pub fn is_stalled(&self, suspect_after: Duration, now: Duration) -> bool {
        let patience = suspect_after * doubled(self.stalled_views);
        self.stalled_in_view_since.is_some_and(|since| now - since >= patience)
    }

    /// Whether nothing has completed for this long, in any view.
    pub fn is_stuck(&self, time: Duration, now: Duration) -> bool {
        self.stalled_since.is_some_and(|since| now - since >= time)
    }
}

/// 1, 1, 2, 4 and so on.
fn doubled(times: u32) -> u32 {
    1 << times.saturating_sub(1).min(MAX_DOUBLINGS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TICK;

    #[test]
    fn each_view_that_stalls_gets_longer_than_the_last() {
        let (mut watch, second) = (Watch::default(), Duration::from_secs(1));
        let mut changes = Vec::new();
        for now in (0..1000).map(|ticks| TICK * ticks) {
            if watch.is_stalled(second, now) {
                watch.enter_view(second, now);
                changes.push(now.as_secs());
            }
            watch.tick(false, now);
        }
        assert_eq!(changes, [1, 2, 4, 8, 16, 32]);
    }
}
