//! Measures a link's round trip as TCP's timestamps do: each control packet echoes the other side's
//! latest. Control packets share the network's queues with all others, so waiting there counts too.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::TICK;

/// A sample is forgotten after one to two of these.
const PERIOD: Duration = Duration::from_secs(1);
/// Bounds what a host can gain by holding packets back.
const LONGEST: Duration = Duration::from_secs(5);

/// Both are in milliseconds, and wrap around.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Timestamps {
    /// By the sender's clock.
    #[serde(with = "postcard::fixint::le")]
    sent_at: u32,
    /// The receiver's latest timestamp, plus the time for which the sender has held it. It is 0 if there
    /// is none yet.
    #[serde(with = "postcard::fixint::le")]
    echo: u32,
}

fn millis(time: Duration) -> u32 {
    time.as_millis() as u32
}

#[derive(Default)]
pub(super) struct RoundTrip {
    /// The other side's latest timestamp, and when it arrived.
    theirs: Option<(u32, Duration)>,
    /// The longest sample of this period, and of the one before.
    longest: [Duration; 2],
    period_ends_at: Duration,
}

impl RoundTrip {
    pub fn timestamps(&self, now: Duration) -> Timestamps {
        let echo = self
            .theirs
            .map_or(0, |(theirs, at)| theirs.wrapping_add(millis(now.saturating_sub(at))));
        Timestamps { sent_at: millis(now), echo }
    }

    pub fn handle(&mut self, Timestamps { sent_at, echo }: Timestamps, now: Duration) {
        self.theirs = Some((sent_at, now));
        if now >= self.period_ends_at {
            (self.longest, self.period_ends_at) = ([Duration::ZERO, self.longest[0]], now + PERIOD);
        }
        // It is negative if the other side's clock races.
        if let Ok(took) = u64::try_from(millis(now).wrapping_sub(echo).cast_signed())
            && echo != 0
        {
            // Each side's time moves only at its ticks. That must not make a fast link look slow.
            let sample = Duration::from_millis(took).saturating_sub(2 * TICK);
            self.longest[0] = self.longest[0].max(sample.min(LONGEST));
        }
    }

    /// The longest recent round trip, less two ticks.
    pub fn get(&self) -> Duration {
        self.longest[0].max(self.longest[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_the_other_side_holds_an_echo_does_not_count_and_old_samples_go() {
        let (mut ours, mut theirs) = (RoundTrip::default(), RoundTrip::default());
        let ms = Duration::from_millis;
        for (start, one_way, expected) in [(0, 300, 520), (2000, 10, 520), (4000, 10, 0)] {
            theirs.handle(ours.timestamps(ms(start)), ms(9000 + start + one_way));
            let echo = theirs.timestamps(ms(9150 + start + one_way));
            ours.handle(echo, ms(150 + start + 2 * one_way));
            assert_eq!(ours.get(), ms(expected));
        }
    }
}
