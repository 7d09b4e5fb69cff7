//! The counts that all connections add to.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::{Failures, Latency};

const MAX_LATENCY_NS: u64 = 24 * 60 * 60 * 1_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

pub(crate) struct Tally {
    /// One sample for each correct reply, so its length is the count of those too.
    latencies_ns: Histogram<u64>,
    pub(crate) failures: Failures,
}

impl Tally {
    pub(crate) fn new() -> Self {
        Self {
            latencies_ns: Histogram::new_with_max(MAX_LATENCY_NS, SIGNIFICANT_DIGITS)
                .expect("the bounds are constant and valid"),
            failures: Failures::default(),
        }
    }

    pub(crate) fn add_correct(&mut self, count: u64, latency: Duration) {
        if count > 0 {
            let latency_ns = latency.as_nanos().try_into().unwrap_or(u64::MAX);
            self.latencies_ns.saturating_record_n(latency_ns, count);
        }
    }

    /// Forgets the correct replies so far. Failures stay: one during the warm-up still matters.
    pub(crate) fn start_measuring(&mut self) {
        self.latencies_ns.reset();
    }

    pub(crate) fn correct(&self) -> u64 {
        self.latencies_ns.len()
    }

    pub(crate) fn latency(&self) -> Option<Latency> {
        let at = |quantile| self.latencies_ns.value_at_quantile(quantile) as f64 / 1000.0;
        (self.correct() > 0).then(|| Latency {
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
        tally.add_correct(5_000, Duration::from_secs(9));
        tally.start_measuring();
        assert_eq!(tally.latency(), None);

        for (count, micros) in [(9_800, 10), (150, 20), (49, 30), (1, 40), (0, 50)] {
            tally.add_correct(count, Duration::from_micros(micros));
        }
        let seen = tally.latency().unwrap();
        let seen = [seen.p50_us, seen.p99_us, seen.p999_us, seen.max_us];
        assert_eq!(seen.map(f64::round), [10.0, 20.0, 30.0, 40.0]);
        assert_eq!(tally.correct(), 10_000);
    }
}
