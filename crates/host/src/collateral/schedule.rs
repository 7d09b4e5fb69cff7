//! When to ask for new collateral. All times are the wall clock's, in Unix seconds.

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

#[derive(Default)]
pub struct Schedule {
    planned_at: u64,
    due_at: u64,
    failures: u32,
}

impl Schedule {
    /// A clock that went back must not put off a renewal.
    pub fn is_due(&self, now: u64) -> bool {
        now >= self.due_at || now.saturating_add(HOUR) < self.planned_at
    }

    pub fn is_backing_off(&self) -> bool {
        self.failures > 0
    }

    /// Renews a day after `fresh_at`, or halfway to expiry if that is sooner. Then an outage of the
    /// service has to last for most of the collateral's life to matter.
    pub fn succeeded(&mut self, now: u64, fresh_at: u64, expires_at: u64) {
        let wait = (expires_at.saturating_sub(fresh_at) / 2).clamp(MINUTE, DAY);
        *self = Schedule { planned_at: now, due_at: fresh_at.saturating_add(wait), failures: 0 };
    }

    /// Waits two seconds, and twice as long after each further failure, up to an hour.
    pub fn failed(&mut self, now: u64) {
        let failures = self.failures.saturating_add(1);
        let due_at = now.saturating_add(2u64.saturating_pow(failures).min(HOUR));
        *self = Schedule { planned_at: now, due_at, failures };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_800_000_000;

    fn wait(schedule: &Schedule) -> Option<u64> {
        (0..=DAY).find(|wait| schedule.is_due(NOW + wait))
    }

    #[test]
    fn renewal_is_daily_and_well_before_expiry() {
        let mut schedule = Schedule::default();
        for (age, left, expected) in
            [(0, 30 * DAY, DAY), (0, 2 * HOUR, HOUR), (0, 1, MINUTE), (2 * DAY, 28 * DAY, 0)]
        {
            schedule.succeeded(NOW, NOW - age, NOW + left);
            assert_eq!(wait(&schedule), Some(expected));
        }
    }

    #[test]
    fn failures_back_off_to_an_hour() {
        let mut schedule = Schedule::default();
        for failures in 1..100 {
            schedule.failed(NOW);
            assert_eq!(wait(&schedule), Some(if failures < 12 { 1 << failures } else { HOUR }));
        }
    }

    #[test]
    fn a_clock_that_went_back_renews_at_once() {
        let mut schedule = Schedule::default();
        schedule.succeeded(NOW, NOW, NOW + 30 * DAY);
        assert!(!schedule.is_due(NOW - 1));
        assert!(schedule.is_due(NOW - DAY));
    }
}
