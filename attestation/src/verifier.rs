//! Verifying each kind of hardware's evidence.

use crate::{
    Appraisal, Binding, Collateral, EvidenceError, Findings, MAX_EVIDENCE_BYTES, Measurement,
    Platform, Policy, Tee, amd, intel,
};

impl Tee {
    /// The names that [`Policy::minimum_tcb`] may use.
    pub fn tcb_parts(self) -> Vec<String> {
        match self {
            Tee::Sgx | Tee::Tdx => intel::part_names(self).collect(),
            Tee::Snp => amd::part_names().collect(),
        }
    }

    /// The measurement that `quote` claims. Nothing is verified.
    pub fn claimed_measurement(self, quote: &[u8]) -> Result<Measurement, EvidenceError> {
        let claims = match self {
            Tee::Sgx | Tee::Tdx => intel::claims(self, quote)?,
            Tee::Snp => amd::Report::parse(quote)?.claims(),
        };
        Ok(claims.measurement)
    }

    /// Checks what no policy can waive: signatures up to the root, dates, revocation, and settings
    /// that let the host in. [`Findings::judge`] does the rest.
    pub fn examine(
        self,
        quote: &[u8],
        collateral: &Collateral,
        policy: &Policy,
        unix_time: u64,
    ) -> Result<Findings, EvidenceError> {
        self.check_policy(policy)?;
        let now = unix_time.max(policy.date_floor);
        match (self, collateral) {
            (Tee::Sgx | Tee::Tdx, Collateral::Intel(collateral)) => {
                intel::examine(self, quote, collateral, policy, now)
            }
            (Tee::Snp, Collateral::Amd(collateral)) => amd::examine(quote, collateral, policy, now),
            _ => Err(EvidenceError::WrongPlatform(self.name())),
        }
    }

    /// A quote and its collateral, as the evidence that [`Platform::verify`] takes.
    pub fn evidence(self, quote: &[u8], collateral: &Collateral) -> Result<Vec<u8>, EvidenceError> {
        let quote = if self == Tee::Snp { amd::Report::parse(quote)?.bytes() } else { quote };
        let evidence = postcard::to_vec(&(self.name(), quote, collateral.encode()));
        let evidence = evidence.map_err(|error| EvidenceError::malformed("evidence", error))?;
        check_size(&evidence)?;
        Ok(evidence)
    }

    fn measurement_lengths(self) -> &'static [usize] {
        match self {
            Tee::Sgx => &[32],
            Tee::Tdx => &[96],
            Tee::Snp => &[48, 80],
        }
    }
}

impl Platform for Tee {
    fn name(&self) -> &'static str {
        self.as_str()
    }

    fn has_hardware(&self) -> bool {
        true
    }

    fn check_policy(&self, policy: &Policy) -> Result<(), EvidenceError> {
        let lengths = self.measurement_lengths();
        if let Some(odd) = policy.measurements.iter().find(|m| !lengths.contains(&m.0.len())) {
            let digits: Vec<_> = lengths.iter().map(|length| (2 * length).to_string()).collect();
            return Err(EvidenceError::BadPolicy(format!(
                "a measurement on {self} has {} hexadecimal digits, not {}; \
                 `recipe attest measure` prints one",
                digits.join(" or "),
                2 * odd.0.len()
            )));
        }
        let parts = self.tcb_parts();
        match policy.minimum_tcb.keys().find(|part| !parts.contains(part)) {
            None => Ok(()),
            Some(part) => Err(EvidenceError::BadPolicy(format!(
                "{self} has no TCB part {part:?}; choose among {}",
                parts.join(", ")
            ))),
        }
    }

    fn attest(&self, _: &Binding) -> Result<Vec<u8>, EvidenceError> {
        Err(EvidenceError::Unavailable(format!("this process only verifies {self} evidence")))
    }

    fn verify(
        &self,
        evidence: &[u8],
        binding: &Binding,
        policy: &Policy,
        unix_time: u64,
    ) -> Result<Appraisal, EvidenceError> {
        check_size(evidence)?;
        let rest = match postcard::take_from_bytes::<&str>(evidence) {
            Ok((name, rest)) if name == self.name() => rest,
            _ => return Err(EvidenceError::WrongPlatform(self.name())),
        };
        let (quote, collateral): (&[u8], &[u8]) = postcard::from_bytes(rest)
            .map_err(|error| EvidenceError::malformed("evidence", error))?;
        let collateral = Collateral::decode(*self, collateral)?;
        self.examine(quote, &collateral, policy, unix_time)?.judge(binding, policy)
    }
}

fn check_size(evidence: &[u8]) -> Result<(), EvidenceError> {
    match evidence.len() {
        ..=MAX_EVIDENCE_BYTES => Ok(()),
        length => Err(EvidenceError::TooLarge(length)),
    }
}
