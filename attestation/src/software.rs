//! The platform with no hardware behind it.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::{Appraisal, Binding, EvidenceError, Platform, Policy};

/// A platform whose evidence anyone can make.
///
/// Tickets and seals still keep out the network and whoever only has a disk. Nothing keeps out a
/// host: it can read its replica's memory, and its ticket gets it the cluster's secrets.
#[derive(Clone, Copy, Debug)]
pub struct Software;

impl Software {
    /// Its name.
    pub const NAME: &str = "software";
}

impl Platform for Software {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn has_hardware(&self) -> bool {
        false
    }

    /// The host's, since that is trusted anyway. Unlike the monotonic one, it counts a suspension.
    fn clock(&self) -> Option<Duration> {
        clock_gettime(ClockId::Boottime).try_into().ok()
    }

    fn attest(&self, binding: &Binding) -> Result<Vec<u8>, EvidenceError> {
        Ok([Self::NAME.as_bytes(), binding].concat())
    }

    fn verify(
        &self,
        evidence: &[u8],
        binding: &Binding,
        _: &Policy,
        _: u64,
    ) -> Result<Appraisal, EvidenceError> {
        match evidence.strip_prefix(Self::NAME.as_bytes()) {
            Some(bound) if bound == binding => Ok(Appraisal::default()),
            Some(_) => Err(EvidenceError::WrongBinding),
            None => Err(EvidenceError::WrongPlatform(Self::NAME)),
        }
    }
}
