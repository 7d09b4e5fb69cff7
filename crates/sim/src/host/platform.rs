//! A platform that measures builds, with a trusted clock that runs on simulated time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use recipe_attestation::{
    Appraisal, Binding, EvidenceError, Measurement, Platform, Policy, Software,
};

/// True time, shared by a cluster's clocks.
pub(crate) type TrueTime = Arc<Mutex<Duration>>;

/// A build of the replica. A new cluster's policy allows the default one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Build {
    /// Tells it from others.
    pub number: u8,
    /// It has a flaw by which its host makes it accept anyone's evidence.
    pub is_gullible: bool,
}

impl Build {
    /// What a policy knows it by.
    pub fn measurement(self) -> Measurement {
        Measurement(vec![self.number])
    }
}

/// One party's platform.
pub(crate) struct SimulatedPlatform {
    pub build: Build,
    pub time: TrueTime,
    /// How fast its clock runs.
    pub percent: u32,
}

impl Platform for SimulatedPlatform {
    fn name(&self) -> &'static str {
        Software::NAME
    }

    fn has_hardware(&self) -> bool {
        false
    }

    fn clock(&self) -> Option<Duration> {
        Some(*self.time.lock().expect("no holder panics") * self.percent / 100)
    }

    fn attest(&self, binding: &Binding) -> Result<Vec<u8>, EvidenceError> {
        Ok([self.build.measurement().0, Software.attest(binding)?].concat())
    }

    fn verify(
        &self,
        evidence: &[u8],
        binding: &Binding,
        policy: &Policy,
        unix_time: u64,
    ) -> Result<Appraisal, EvidenceError> {
        let (build, evidence) = evidence.split_at(evidence.len().min(1));
        let measurement = Measurement(build.into());
        if !self.build.is_gullible && !policy.measurements.contains(&measurement) {
            return Err(EvidenceError::UnlistedMeasurement(measurement));
        }
        Software.verify(evidence, binding, policy, unix_time)
    }
}
