//! The counts that all connections add to.

use hdrhistogram::Histogram;

use crate::{Failures, Latency};

const MAX_LATENCY_NS: u64 = 24 * 60 * 60 * 1_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

pub(crate) struct Tally {
    /// The correct replies since the last [`take_latencies`](Self::take_latencies).
    latencies: Latencies,
    pub(crate) failures: Failures,
    pub(crate) backlog: u64,
}

/// One sample for each correct reply, in nanoseconds.
pub(crate) struct Latencies(Histogram<u64>);

impl Tally {
    pub(crate) fn new() -> Self {
        Self { latencies: Latencies::new(), failures: Failures::default(), backlog: 0 }
    }

    #[inline]
    pub(crate) fn add_correct(&mut self, latency_ns: u64) {
        self.latencies.0.saturating_record(latency_ns);
    }

    pub(crate) fn correct(&self) -> u64 {
        self.latencies.count()
    }

    /// Starts counting correct replies anew. Failures stay: one during the warm-up still matters.
    pub(crate) fn take_latencies(&mut self) -> Latencies {
        std::mem::replace(&mut self.latencies, Latencies::new())
    }
}

impl Latencies {
    pub(crate) fn new() -> Self {
        let histogram = Histogram::new_with_max(MAX_LATENCY_NS, SIGNIFICANT_DIGITS);
        Self(histogram.expect("the bounds are constant and valid"))
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.len()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.0.add(&other.0).expect("all have the same bounds");
    }

    pub(crate) fn percentiles(&self) -> Option<Latency> {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1000.0;
        (self.count() > 0).then(|| Latency {
            p50_us: at(0.5),
            p99_us: at(0.99),
            p999_us: at(0.999),
            max_us: at(1.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_weigh_requests_and_leave_out_the_warm_up() {
        let mut tally = Tally::new();
        tally.add_correct(9_000_000_000);
        tally.take_latencies();
        assert_eq!(tally.take_latencies().percentiles(), None);

        for (count, micros) in [(9_800, 10), (150, 20), (49, 30), (1, 40)] {
            (0..count).for_each(|_| tally.add_correct(micros * 1000));
        }
        assert_eq!(tally.correct(), 10_000);
        let seen = tally.take_latencies().percentiles().unwrap();
        let seen = [seen.p50_us, seen.p99_us, seen.p999_us, seen.max_us];
        assert_eq!(seen.map(f64::round), [10.0, 20.0, 30.0, 40.0]);
    }
}
