//! What authentic evidence says, and a policy's verdict on it.

use std::collections::BTreeMap;

use crate::validity::Validity;
use crate::{Appraisal, Binding, EvidenceError, Measurement, Policy};

pub(crate) const UP_TO_DATE: &str = "UpToDate";

/// What a quote says of its TEE, whoever signed it.
pub(crate) struct Claims {
    pub measurement: Measurement,
    pub registers: Vec<(&'static str, Vec<u8>)>,
    pub report_data: Binding,
    pub debug: bool,
}

/// What a quote's collateral says of the firmware.
pub(crate) struct Tcb {
    pub status: String,
    /// A status and its advisories for each piece that has its own, such as the quoting enclave.
    pub verdicts: Vec<(String, Vec<String>)>,
    pub parts: BTreeMap<String, u32>,
    pub default_minimums: BTreeMap<String, u32>,
    pub validity: Validity,
}

/// A quote that is authentic and in date, but that no policy has accepted yet.
pub struct Findings {
    pub(crate) claims: Claims,
    pub(crate) tcb: Tcb,
}

impl Findings {
    /// The build.
    pub fn measurement(&self) -> &Measurement {
        &self.claims.measurement
    }

    /// The values that the measurement is made of, by the vendor's names.
    pub fn registers(&self) -> &[(&'static str, Vec<u8>)] {
        &self.claims.registers
    }

    /// The binding that the code in the TEE chose.
    pub fn report_data(&self) -> &Binding {
        &self.claims.report_data
    }

    /// The Unix time at which the first of its certificates and collateral expires.
    pub fn expires_at(&self) -> u64 {
        self.tcb.validity.end()
    }

    /// The Unix time at which the last of them was issued.
    pub fn issued_at(&self) -> u64 {
        self.tcb.validity.start()
    }

    /// What it shows, without a verdict.
    pub fn summary(&self) -> Appraisal {
        Appraisal {
            measurement: Some(self.measurement().clone()),
            expires_at: Some(self.expires_at()),
            issued_at: Some(self.issued_at()),
            tcb_status: Some(self.tcb.status.clone()),
            advisories: self.tcb.verdicts.iter().flat_map(|(_, ids)| ids).cloned().collect(),
            tcb: self.tcb.parts.clone(),
        }
    }

    /// Accepts it only if it vouches for `binding` and meets `policy`.
    pub fn judge(&self, binding: &Binding, policy: &Policy) -> Result<Appraisal, EvidenceError> {
        if self.report_data() != binding {
            return Err(EvidenceError::WrongBinding);
        }
        if self.claims.debug && !policy.dangerous_allow_debug {
            return Err(EvidenceError::Debug);
        }
        if !policy.measurements.contains(self.measurement()) {
            return Err(EvidenceError::UnlistedMeasurement(self.measurement().clone()));
        }
        self.tcb.check_minimums(policy)?;
        self.tcb.check_verdicts(policy)?;
        Ok(self.summary())
    }
}

impl Tcb {
    fn check_minimums(&self, policy: &Policy) -> Result<(), EvidenceError> {
        for (part, &found) in &self.parts {
            let minimum = policy.minimum_tcb.get(part).or(self.default_minimums.get(part));
            if let Some(&minimum) = minimum.filter(|&&minimum| found < minimum) {
                return Err(EvidenceError::BelowMinimumTcb { part: part.clone(), found, minimum });
            }
        }
        Ok(())
    }

    /// Each piece is judged alone, so that one's accepted advisories cannot excuse another.
    fn check_verdicts(&self, policy: &Policy) -> Result<(), EvidenceError> {
        for (status, all) in self.verdicts.iter().filter(|(status, _)| status != UP_TO_DATE) {
            let open = all.iter().filter(|id| !policy.accepted_advisories.contains(*id));
            let advisories: Vec<_> = open.cloned().collect();
            if all.is_empty() || !advisories.is_empty() {
                return Err(EvidenceError::DegradedTcb { status: status.clone(), advisories });
            }
        }
        Ok(())
    }
}
