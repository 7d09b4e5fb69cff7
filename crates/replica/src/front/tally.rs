//! Counts and times clients' requests, for the host's metrics.

use std::time::Duration;

use recipe_core::Access;

#[derive(Default)]
pub(crate) struct Tally {
    pub reads: u64,
    pub writes: u64,
    pub failed: u64,
    /// `None` while the host does not time requests.
    stamp: Option<Duration>,
    /// The stamps of the units that were answered under the present one.
    pub answered: Vec<Duration>,
}

impl Tally {
    pub fn restamp(&mut self, time: Duration) {
        self.stamp = Some(time);
        self.answered.clear();
    }

    /// Counts a unit's commands, and returns its stamp.
    pub(super) fn take(&mut self, accesses: &[Access]) -> Option<Duration> {
        let count = |kind| accesses.iter().filter(|&&access| access == kind).count() as u64;
        self.reads += count(Access::Read);
        self.writes += count(Access::Write);
        self.stamp
    }

    pub(super) fn answer(&mut self, stamp: Option<Duration>) {
        // Only a host that has stopped reading them lets this many gather.
        if self.answered.len() < 1 << 16 {
            self.answered.extend(stamp);
        }
    }
}
