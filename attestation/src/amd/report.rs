//! An attestation report, as AMD's SEV-SNP firmware ABI (publication 56860) lays it out.

use std::ops::RangeInclusive;

use ring::signature::{ECDSA_P384_SHA384_FIXED, UnparsedPublicKey};

use super::processor::{Generation, Part, Processor};
use crate::findings::Claims;
use crate::{EvidenceError, Measurement};

pub const REPORT_BYTES: usize = 0x4a0;
const VERSIONS: RangeInclusive<u32> = 2..=6;

const VERSION: usize = 0x00;
const POLICY: usize = 0x08;
const VMPL: usize = 0x30;
const SIGNATURE_ALGORITHM: usize = 0x34;
const CURRENT_TCB: usize = 0x38;
const PLATFORM_INFO: usize = 0x40;
const KEY_INFO: usize = 0x48;
const REPORT_DATA: usize = 0x50;
const MEASUREMENT: usize = 0x90;
const HOST_DATA: usize = 0xc0;
const REPORTED_TCB: usize = 0x180;
const CPUID: usize = 0x188;
const CHIP_ID: usize = 0x1a0;
const COMMITTED_TCB: usize = 0x1e0;
const LAUNCH_TCB: usize = 0x1f0;
const SIGNATURE: usize = 0x2a0;

const POLICY_MIGRATION_AGENT: u32 = 1 << 18;
const POLICY_DEBUG: u32 = 1 << 19;
const PLATFORM_ALIAS_CHECK_COMPLETE: u32 = 1 << 5;
const ECDSA_P384: u32 = 1;

/// Whose key signed a report.
pub enum Signer {
    /// The chip's own: a VCEK.
    Chip,
    /// One that AMD made for a cloud provider's chips: a VLEK.
    Cloud,
}

pub struct Report<'a>(&'a [u8; REPORT_BYTES]);

impl<'a> Report<'a> {
    /// Ignores whatever follows the report.
    pub fn parse(quote: &'a [u8]) -> Result<Self, EvidenceError> {
        let malformed = |cause: &str| EvidenceError::malformed("the SEV-SNP report", cause);
        let report = Report(quote.first_chunk().ok_or_else(|| malformed("it is too short"))?);
        if !VERSIONS.contains(&report.word(VERSION)) {
            return Err(malformed("its version is unknown"));
        }
        Ok(report)
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.0
    }

    /// HOST_DATA counts if it is set, since a confidential container runtime takes from it what it
    /// may start.
    pub fn claims(&self) -> Claims {
        let (digest, host_data) = (self.field::<48>(MEASUREMENT), self.field::<32>(HOST_DATA));
        let extra: &[u8] = if host_data == [0; 32] { &[] } else { &host_data };
        Claims {
            measurement: Measurement([&digest, extra].concat()),
            registers: vec![("launch_digest", digest.into()), ("host_data", host_data.into())],
            report_data: self.field(REPORT_DATA),
            debug: self.word(POLICY) & POLICY_DEBUG != 0,
        }
    }

    pub fn verify_signature(&self, key: &[u8]) -> Result<(), EvidenceError> {
        // Each half is 72 little-endian bytes, of which P-384 fills 48.
        let halves = [self.field::<72>(SIGNATURE), self.field(SIGNATURE + 72)];
        let signature: Vec<u8> =
            halves.iter().flat_map(|half| half[..48].iter().rev()).copied().collect();
        let key = UnparsedPublicKey::new(&ECDSA_P384_SHA384_FIXED, key);
        let is_right = self.word(SIGNATURE_ALGORITHM) == ECDSA_P384
            && halves.iter().all(|half| half[48..] == [0; 24])
            && self.0[SIGNATURE + 2 * 72..].iter().all(|&reserved| reserved == 0)
            && key.verify(&self.0[..SIGNATURE], &signature).is_ok();
        let wrong = || EvidenceError::NotAuthentic("the signature on its report is wrong".into());
        is_right.then_some(()).ok_or_else(wrong)
    }

    pub fn check_settings(&self) -> Result<(), EvidenceError> {
        // Any other level is less privileged code, or the host itself, asking for the report.
        if self.word(VMPL) != 0 {
            return Err(EvidenceError::UnsafeSetting("the report was not requested at VMPL 0"));
        }
        if self.word(POLICY) & POLICY_MIGRATION_AGENT != 0 {
            return Err(EvidenceError::UnsafeSetting("it allows a migration agent"));
        }
        Ok(())
    }

    pub fn signer(&self) -> Result<Signer, EvidenceError> {
        match self.word(KEY_INFO) >> 2 & 0b111 {
            0 => Ok(Signer::Chip),
            1 => Ok(Signer::Cloud),
            _ => Err(EvidenceError::malformed("the report", "neither a VCEK nor a VLEK signed it")),
        }
    }

    /// Version 2 does not say.
    pub fn processor(&self) -> Option<Processor> {
        let [family, model, stepping] = self.field(CPUID);
        (self.word(VERSION) > 2).then_some(Processor { family, model, stepping })
    }

    pub fn chip_id(&self, generation: Generation) -> &[u8] {
        &self.0[CHIP_ID..][..if generation == Generation::Turin { 8 } else { 64 }]
    }

    pub fn has_checked_aliases(&self) -> bool {
        self.word(PLATFORM_INFO) & PLATFORM_ALIAS_CHECK_COMPLETE != 0
    }

    /// The version from which the signing key is derived.
    pub fn reported_version(&self, part: &Part) -> u8 {
        self.0[REPORTED_TCB + part.byte]
    }

    /// The oldest version that the guest was launched on, runs on, or can be rolled back to.
    pub fn lowest_version(&self, part: &Part) -> u8 {
        let others = [LAUNCH_TCB, CURRENT_TCB, COMMITTED_TCB].map(|tcb| self.0[tcb + part.byte]);
        others.into_iter().fold(self.reported_version(part), u8::min)
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.field(offset))
    }

    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[offset + index])
    }
}
