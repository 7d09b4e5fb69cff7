//! The interface to a trusted execution environment.

use std::time::Duration;

use crate::{Appraisal, EvidenceError, Machine, Policy};

/// The 64 bytes that evidence vouches for, as SGX, TDX and SEV-SNP reports all carry.
pub type Binding = [u8; 64];

/// Makes and checks evidence that genuine replica code chose a [`Binding`].
///
/// ```
/// let platform = recipe_attestation::platform("software")?;
/// let evidence = platform.attest(&[1; 64])?;
/// let policy = recipe_attestation::Policy::default();
/// assert!(platform.verify(&evidence, &[1; 64], &policy, 0).is_ok());
/// assert!(platform.verify(&evidence, &[2; 64], &policy, 0).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Platform: Send + Sync {
    /// The name that selects it.
    fn name(&self) -> &'static str;

    /// Whether hardware stands behind its evidence. Without that, every host is trusted.
    fn has_hardware(&self) -> bool;

    /// The time since some fixed moment, if the platform has a clock that no host can stop or bend.
    /// It then always has, and the clock runs on while the replica is paused.
    fn clock(&self) -> Option<Duration> {
        None
    }

    /// Refuses to trust the [clock](Self::clock) of a platform that has none.
    fn require_clock(&self) -> Result<Duration, EvidenceError> {
        self.clock().ok_or_else(|| {
            let name = self.name();
            EvidenceError::Other(format!(
                "a host can bend the clock on platform {name:?}, so it cannot be trusted for leases"
            ))
        })
    }

    /// The hardware that makes its evidence, if it came from [`local_platform`](crate::local_platform) and
    /// has any.
    fn machine(&self) -> Option<&Machine> {
        None
    }

    /// Refuses a policy with a TCB part that this platform lacks, or a measurement of the wrong
    /// length.
    fn check_policy(&self, policy: &Policy) -> Result<(), EvidenceError> {
        if policy.measurements.is_empty() && policy.minimum_tcb.is_empty() {
            return Ok(());
        }
        let name = self.name();
        Err(EvidenceError::BadPolicy(format!("platform {name:?} has no measurement and no TCB")))
    }

    /// Evidence that the code running here chose `binding`.
    fn attest(&self, binding: &Binding) -> Result<Vec<u8>, EvidenceError>;

    /// Checks that `evidence` comes from code that `policy` accepts, which chose `binding`. It does
    /// no I/O.
    fn verify(
        &self,
        evidence: &[u8],
        binding: &Binding,
        policy: &Policy,
        unix_time: u64,
    ) -> Result<Appraisal, EvidenceError>;
}
