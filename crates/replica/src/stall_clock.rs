//! The time by which requests, rounds and records are judged to be overdue.
//!
//! A timeout should end a wait for something that will never come, and not a wait for slow work: giving
//! up throws that work away, and the next attempt is no quicker. So these timeouts run on a clock of
//! their own. It keeps real time on a fast network with fast disks, runs slower by as much as round
//! trips and syncs are measured to take, and all but stops while a full link moves bytes.
//!
//! Silence is not judged by this clock, so a dead seat is noticed as soon as ever.

use std::time::Duration;

use recipe_core::planted::Fault;

/// Bytes that move slower than this count for only part of the time. It is 1 Mbit/s.
const LEAST_BYTES_PER_SECOND: f64 = 131_072.0;
/// Peers tell of their bytes only in their reports, so bytes have to count until the next of those.
const MOST_CREDIT: Duration = Duration::from_millis(500);
/// The clock runs this many times slower while bytes move. If it stood still, a host could starve one
/// seat for as long as the others had much to send.
const SLOWDOWN_WHILE_CARRYING: f64 = 128.0;
/// ABD takes the most syncs: in each of two phases the one under way and its own. One is to spare.
const SYNCS_PER_REQUEST: u32 = 5;

/// The time that moving these bytes makes up for.
pub(crate) fn time_for(bytes: u64) -> Duration {
    let bytes = if Fault::BytesAreNoProgress.is_planted() { 0 } else { bytes };
    Duration::from_secs_f64(bytes as f64 / LEAST_BYTES_PER_SECOND)
}

#[derive(Default)]
pub(crate) struct StallClock {
    now: Duration,
    real_time: Duration,
    credit: Duration,
    /// The most that round trips and syncs should add to one request.
    delay: Duration,
}

impl StallClock {
    pub fn now(&self) -> Duration {
        self.now
    }

    /// A chain takes the most round trips: one for every two members, and one more. As many again are
    /// to spare.
    pub fn set_delays(&mut self, round_trip: Duration, sync: Duration, members: usize) {
        if !Fault::FixedTimeouts.is_planted() {
            self.delay = round_trip * (members as u32 + 2) + sync * SYNCS_PER_REQUEST;
        }
    }

    /// The real time in which the clock advances by `time`, if no bytes move.
    pub fn stretch(&self, time: Duration) -> Duration {
        time + time.mul_f64(self.delay.as_secs_f64())
    }

    /// Follows the real time, in which full links have carried so many bytes.
    pub fn advance(&mut self, real_time: Duration, carried_bytes: u64) {
        let elapsed = real_time - std::mem::replace(&mut self.real_time, real_time);
        self.credit = self.credit.saturating_add(time_for(carried_bytes)).min(MOST_CREDIT);
        let carrying = elapsed.min(self.credit);
        self.credit -= carrying;
        let stretch = 1.0 + self.delay.as_secs_f64();
        self.now += (elapsed - carrying).div_f64(stretch)
            + carrying.div_f64(stretch.max(SLOWDOWN_WHILE_CARRYING));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TICK;

    #[test]
    fn it_keeps_real_time_unless_work_is_slow_and_never_stops() {
        for (round_trip_ms, sync_ms, bytes_per_tick, expected_ms) in [
            (0, 0, 0, 128_000),
            (600, 0, 0, 32_000),
            (0, 1400, 0, 16_000),
            (0, 0, u64::MAX >> 8, 1000),
            (600, 1400, u64::MAX >> 8, 1000),
            // A trickle buys only its share.
            (0, 0, 512, 115_598),
        ] {
            let (mut clock, ms) = (StallClock::default(), Duration::from_millis);
            clock.set_delays(ms(round_trip_ms), ms(sync_ms), 3);
            (1..=3200).for_each(|tick| clock.advance(TICK * tick, bytes_per_tick));
            assert!(clock.now().abs_diff(ms(expected_ms)) < ms(1), "{:?}", clock.now());
        }
    }
}
