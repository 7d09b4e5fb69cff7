//! The evidence that clients are shown. Hardware is slow to make it, so they all get the same.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use recipe_attestation::{Binding, Collateral, EvidenceError, Machine, Platform};

/// Firmware can be updated under a running replica, and its quotes then say so.
const MAX_AGE: Duration = Duration::from_secs(3600);
/// How often the collateral is compared, and a failure is tried again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

struct Made {
    evidence: Result<Vec<u8>, EvidenceError>,
    collateral: Option<Collateral>,
    at: Duration,
}

pub(super) struct Evidence {
    platform: Arc<dyn Platform>,
    binding: Binding,
    /// Empty until a client asks.
    made: OnceCell<Made>,
    reviewed_at: Duration,
}

impl Evidence {
    pub fn new(platform: Arc<dyn Platform>) -> Self {
        Evidence { platform, binding: [0; 64], made: OnceCell::new(), reviewed_at: Duration::ZERO }
    }

    pub fn bind(&mut self, binding: Binding) {
        (self.binding, self.made) = (binding, OnceCell::new());
    }

    fn collateral(&self) -> Option<Collateral> {
        self.platform.machine().and_then(Machine::collateral)
    }

    pub fn get(&self) -> &Result<Vec<u8>, EvidenceError> {
        let make = || Made {
            collateral: self.collateral(),
            evidence: self.platform.attest(&self.binding),
            at: self.reviewed_at,
        };
        &self.made.get_or_init(make).evidence
    }

    pub fn tick(&mut self, now: Duration) {
        if now - self.reviewed_at < REVIEW_INTERVAL {
            return;
        }
        self.reviewed_at = now;
        if self.made.get().is_some_and(|made| {
            made.evidence.is_err()
                || now - made.at >= MAX_AGE
                || made.collateral != self.collateral()
        }) {
            self.made.take();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

    use recipe_attestation::{Appraisal, Policy};

    use super::*;

    /// Its evidence is the number of quotes before it.
    struct Counting(AtomicU8);

    impl Platform for Counting {
        fn name(&self) -> &'static str {
            "counting"
        }

        fn has_hardware(&self) -> bool {
            false
        }

        fn attest(&self, _: &Binding) -> Result<Vec<u8>, EvidenceError> {
            Ok(vec![self.0.fetch_add(1, Relaxed)])
        }

        fn verify(
            &self,
            _: &[u8],
            _: &Binding,
            _: &Policy,
            _: u64,
        ) -> Result<Appraisal, EvidenceError> {
            unreachable!("the front verifies nothing")
        }
    }

    #[test]
    fn a_quote_is_made_only_for_a_new_certificate_or_after_an_hour() {
        let mut evidence = Evidence::new(Arc::new(Counting(0.into())));
        for (seconds, quote) in [(0, 0), (0, 0), (3599, 0), (3600, 1), (3700, 1)] {
            evidence.tick(Duration::from_secs(seconds));
            assert_eq!(*evidence.get(), Ok(vec![quote]));
        }
        evidence.bind([1; 64]);
        assert_eq!(*evidence.get(), Ok(vec![2]));
    }
}
