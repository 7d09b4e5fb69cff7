//! Time, as far as a host can be believed about it.

use std::time::Duration;

/// How often the host should tell the time.
pub const TICK: Duration = Duration::from_millis(40);

/// The most that one tick counts for. A process that wakes from a pause then reads its mail before
/// it suspects everyone of silence.
pub(crate) const LONGEST_TICK: Duration = Duration::from_millis(120);

/// What the host says the time is. Safety rests on neither reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// The time since any fixed moment, for timeouts.
    pub monotonic: Duration,
    /// The time since 1970, for certificates' dates.
    pub unix: Duration,
}

/// Turns the host's readings into a time that starts at zero and never runs backwards.
pub(crate) struct Timer {
    reading: Duration,
    now: Duration,
}

impl Timer {
    pub fn new(clock: Clock) -> Self {
        Timer { reading: clock.monotonic, now: Duration::ZERO }
    }

    pub fn advance(&mut self, clock: Clock) -> Duration {
        self.now += clock.monotonic.saturating_sub(self.reading).min(LONGEST_TICK);
        self.reading = clock.monotonic;
        self.now
    }
}

/// Keeps `seen` at the latest value and the time of its last change, and returns how long ago that was.
pub(crate) fn time_unchanged<T: PartialEq>(
    seen: &mut (T, Duration),
    value: T,
    now: Duration,
) -> Duration {
    if seen.0 != value {
        *seen = (value, now);
    }
    now - seen.1
}
