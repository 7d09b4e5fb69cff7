//! The hardware that this process runs in.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use crate::device::Device;
use crate::{Appraisal, Binding, Collateral, EvidenceError, Platform, Policy, Tee};

/// A TEE from the inside: a [`Platform`] that also makes evidence, once it has its collateral.
///
/// It has no [clock](Platform::clock). SGX has none, and a process in a TDX or SEV-SNP guest cannot
/// be sure that its kernel will never take the time from the host.
pub struct Machine {
    tee: Tee,
    device: Mutex<Device>,
    collateral: Mutex<Option<Collateral>>,
}

impl Machine {
    /// Finds the hardware, or fails. `directory` replaces `/dev/attestation` for SGX, and
    /// `/sys/kernel/config/tsm/report` for TDX and SEV-SNP.
    pub fn open(tee: Tee, directory: Option<&Path>) -> Result<Self, EvidenceError> {
        let device = Mutex::new(Device::open(tee, directory)?);
        Ok(Machine { tee, device, collateral: Mutex::new(None) })
    }

    /// Its kind.
    pub fn tee(&self) -> Tee {
        self.tee
    }

    /// A bare quote for `binding`. An SEV-SNP report is followed by the host's table of
    /// certificates, if it has one.
    pub fn quote(&self, binding: &Binding) -> Result<Vec<u8>, EvidenceError> {
        self.device.lock().unwrap_or_else(PoisonError::into_inner).quote(binding)
    }

    /// Sets the collateral that goes with its quotes from now on.
    pub fn set_collateral(&self, collateral: Collateral) {
        *self.collateral.lock().unwrap_or_else(PoisonError::into_inner) = Some(collateral);
    }

    /// The collateral that goes with its quotes.
    pub fn collateral(&self) -> Option<Collateral> {
        self.collateral.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Platform for Machine {
    fn name(&self) -> &'static str {
        self.tee.name()
    }

    fn has_hardware(&self) -> bool {
        true
    }

    fn machine(&self) -> Option<&Machine> {
        Some(self)
    }

    fn check_policy(&self, policy: &Policy) -> Result<(), EvidenceError> {
        self.tee.check_policy(policy)
    }

    fn attest(&self, binding: &Binding) -> Result<Vec<u8>, EvidenceError> {
        let missing = || EvidenceError::Unavailable("this machine has no collateral yet".into());
        let collateral = self.collateral().ok_or_else(missing)?;
        self.tee.evidence(&self.quote(binding)?, &collateral)
    }

    fn verify(
        &self,
        evidence: &[u8],
        binding: &Binding,
        policy: &Policy,
        unix_time: u64,
    ) -> Result<Appraisal, EvidenceError> {
        self.tee.verify(evidence, binding, policy, unix_time)
    }
}
