//! Why evidence is refused, or cannot be made.

use std::fmt::Display;

use chrono::{DateTime, SecondsFormat};

use crate::Measurement;

/// The most that a quote and its collateral may take.
pub const MAX_EVIDENCE_BYTES: usize = 60_000;

/// A name that is no platform's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no platform {0:?}; choose sgx, tdx, snp or software")]
pub struct UnknownPlatform(pub String);

/// Evidence could not be made, or is not acceptable. The text names the reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EvidenceError {
    /// The build is not in the policy.
    #[error("its measurement {0} is not allowed by the policy")]
    UnlistedMeasurement(Measurement),
    /// The report data is not the expected binding.
    #[error("it was made for another handshake: its report data differs")]
    WrongBinding,
    /// It is not this platform's evidence.
    #[error("it is not from the {0} platform")]
    WrongPlatform(&'static str),
    /// The host can read the TEE's memory, or profile it.
    #[error("the TEE is in debug mode, which lets its host look inside")]
    Debug,
    /// Some other setting lets the host in.
    #[error("the TEE is unsafely configured: {0}")]
    UnsafeSetting(&'static str),
    /// The firmware is degraded. With no advisories, there is nothing that a policy could accept.
    #[error("its TCB is degraded ({status}); {}", remedy(advisories))]
    DegradedTcb {
        /// The verdict on the degraded part.
        status: String,
        /// The advisories that the policy has not accepted.
        advisories: Vec<String>,
    },
    /// The vendor has revoked the firmware.
    #[error("its TCB is revoked; update the firmware")]
    RevokedTcb,
    /// The vendor's collateral has no verdict on firmware this old.
    #[error("its TCB is below every level that the vendor lists; update the firmware")]
    UnknownTcb,
    /// A part of the platform is too old.
    #[error("its TCB part {part} is {found}, below the minimum of {minimum}; update the firmware")]
    BelowMinimumTcb {
        /// The part's name.
        part: String,
        /// Its security version.
        found: u32,
        /// The lowest accepted.
        minimum: u32,
    },
    /// A certificate or a piece of collateral has expired.
    #[error("its {what} expired at {}; renew the collateral, or check the clock", date(*at))]
    Expired {
        /// Which one.
        what: &'static str,
        /// The Unix time.
        at: u64,
    },
    /// A certificate or a piece of collateral is from the future.
    #[error("its {what} is not yet valid, until {}; check the clock", date(*until))]
    NotYetValid {
        /// Which one.
        what: &'static str,
        /// The Unix time.
        until: u64,
    },
    /// The vendor has revoked a certificate in its chain.
    #[error("a certificate in its chain is revoked")]
    RevokedCertificate,
    /// Its chain ends at the root with this SHA-256, which is not the trusted one.
    #[error("its root certificate, with SHA-256 {0}, is not the trusted one")]
    UntrustedRoot(String),
    /// A signature fails, or the collateral does not vouch for this quote.
    #[error("it is not authentic: {0}")]
    NotAuthentic(String),
    /// An SEV-SNP report disagrees with the certificate of the key that signed it.
    #[error("its {0} does not match its certificate")]
    CertificateMismatch(&'static str),
    /// It cannot be parsed.
    #[error("it is malformed: {0}")]
    Malformed(String),
    /// It has this many bytes, which is too many.
    #[error("it has {0} bytes, and the limit is {MAX_EVIDENCE_BYTES}")]
    TooLarge(usize),
    /// The policy does not fit the platform.
    #[error("{0}")]
    BadPolicy(String),
    /// This machine cannot make evidence.
    #[error("{0}")]
    Unavailable(String),
    /// The platform's name is unknown.
    #[error(transparent)]
    UnknownPlatform(#[from] UnknownPlatform),
    /// Any other reason.
    #[error("{0}")]
    Other(String),
}

impl EvidenceError {
    pub(crate) fn malformed(what: &str, cause: impl Display) -> Self {
        EvidenceError::Malformed(format!("{what}: {}", printable(cause)))
    }
}

/// A parser's complaint can quote its input, which a hostile peer chose.
pub(crate) fn printable(cause: impl Display) -> String {
    format!("{cause:#}").chars().filter(|c| !c.is_control()).take(240).collect()
}

fn remedy(advisories: &[String]) -> String {
    match advisories {
        [] => "it has no advisory to accept, so update the firmware".to_owned(),
        _ => format!("remedy or accept the advisories {}", advisories.join(", ")),
    }
}

/// A Unix time as RFC 3339 text.
fn date(unix_time: u64) -> String {
    let time = unix_time.try_into().ok().and_then(|time| DateTime::from_timestamp(time, 0));
    time.map_or(unix_time.to_string(), |time| time.to_rfc3339_opts(SecondsFormat::Secs, true))
}
