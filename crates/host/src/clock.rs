//! The time that a host reports. It is a hint: nothing relies on it for safety.

use std::task::Context;
use std::time::{Duration, Instant, SystemTime};

use recipe_replica::Clock;
use tokio::time::{Interval, MissedTickBehavior, interval};

/// The machine's clocks.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock {
    origin: Instant,
}

impl SystemClock {
    /// A clock whose monotonic time starts now.
    pub fn start() -> Self {
        SystemClock { origin: Instant::now() }
    }

    /// The time since it started.
    pub(crate) fn elapsed(&self) -> Duration {
        self.origin.elapsed()
    }

    /// The present time.
    pub fn now(&self) -> Clock {
        Clock { monotonic: self.elapsed(), unix: since_1970() }
    }
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The wall clock, in Unix seconds.
pub fn unix_time() -> u64 {
    since_1970().as_secs()
}

/// Whole days after this second until a Unix time, and less than zero once that has come.
pub fn days_left(expires_at: u64) -> i64 {
    expires_at.cast_signed().saturating_sub_unsigned(unix_time() + 1).div_euclid(24 * 60 * 60)
}

/// Gives the time at intervals.
pub(crate) struct Ticker {
    clock: SystemClock,
    interval: Interval,
}

impl Ticker {
    pub fn new(clock: SystemClock, period: Duration) -> Self {
        let mut interval = interval(period);
        interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
        Ticker { clock, interval }
    }

    /// The time, if a tick is due. Either way the task is woken for the next one.
    pub fn take_due(&mut self, cx: &mut Context<'_>) -> Option<Clock> {
        let mut due = false;
        while self.interval.poll_tick(cx).is_ready() {
            due = true;
        }
        due.then(|| self.clock.now())
    }
}
