//! The software platform, with a trusted clock that runs on simulated time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use recipe_attestation::{Appraisal, Binding, EvidenceError, Platform, Policy};

/// True time, shared by a cluster's clocks.
pub(crate) type TrueTime = Arc<Mutex<Duration>>;

/// One replica's platform.
pub(crate) struct SimulatedPlatform {
    pub evidence: Arc<dyn Platform>,
    pub time: TrueTime,
    /// How fast its clock runs.
    pub percent: u32,
}

impl Platform for SimulatedPlatform {
    fn name(&self) -> &'static str {
        self.evidence.name()
    }

    fn has_hardware(&self) -> bool {
        self.evidence.has_hardware()
    }

    fn clock(&self) -> Option<Duration> {
        Some(*self.time.lock().expect("no holder panics") * self.percent / 100)
    }

    fn attest(&self, binding: &Binding) -> Result<Vec<u8>, EvidenceError> {
        self.evidence.attest(binding)
    }

    fn verify(
        &self,
        evidence: &[u8],
        binding: &Binding,
        policy: &Policy,
        unix_time: u64,
    ) -> Result<Appraisal, EvidenceError> {
        self.evidence.verify(evidence, binding, policy, unix_time)
    }
}
