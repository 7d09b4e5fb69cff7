//! A clock that its host can bend.

use std::time::Duration;

use recipe_replica::{Clock, TICK};
use rustls::pki_types::UnixTime;
use rustls::time_provider::TimeProvider;

/// The date at which every simulation begins.
pub(crate) const SOME_DAY_IN_2027: Duration = Duration::from_secs(1_800_000_000);

/// The date by which simulated clients check certificates.
#[derive(Debug)]
pub(crate) struct ClientDate;

impl TimeProvider for ClientDate {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(SOME_DAY_IN_2027))
    }
}

/// How a host's clock runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClockRate {
    /// It keeps time.
    #[default]
    True,
    /// It stands still.
    Frozen,
    /// It runs backwards.
    Backward,
    /// It runs this many times too fast, and ticks that much more often.
    Fast(u32),
}

pub(crate) struct HostClock {
    pub rate: ClockRate,
    reading: Duration,
}

impl HostClock {
    pub fn new(now: Duration) -> Self {
        HostClock { rate: ClockRate::True, reading: SOME_DAY_IN_2027 + now }
    }

    pub fn read(&self) -> Clock {
        Clock { monotonic: self.reading, unix: self.reading }
    }

    /// Moves on by one tick, and returns how long the next takes in true time.
    pub fn tick(&mut self) -> Duration {
        // A replica counts at most three ticks' time in one, so a host does best to send that.
        let (reading, interval) = match self.rate {
            ClockRate::True => (self.reading + TICK, TICK),
            ClockRate::Frozen => (self.reading, TICK),
            ClockRate::Backward => (self.reading - TICK, TICK),
            ClockRate::Fast(times) => (self.reading + 3 * TICK, 3 * TICK / times.max(1)),
        };
        self.reading = reading;
        interval
    }
}
