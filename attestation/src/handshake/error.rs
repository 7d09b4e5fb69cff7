//! Why a handshake fails.

use std::ops::RangeInclusive;

use crate::{EvidenceError, Party};

/// Why a party was not admitted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AdmissionError {
    /// The key exchange failed.
    #[error("its handshake is damaged, or belongs to another one")]
    Handshake,
    /// It does not hold the key that the charter lists for it.
    #[error("it does not hold the key that this cluster now lists for {0}")]
    WrongKey(Party),
    /// Its evidence was refused, or ours could not be made.
    #[error("evidence failed: {0}")]
    Evidence(#[from] EvidenceError),
    /// The two releases are too far apart.
    #[error(
        "it speaks wire versions {theirs:?}, and this release {ours:?}; these releases cannot run together, so upgrade as the changelog says"
    )]
    WireVersion {
        /// What this release speaks.
        ours: RangeInclusive<u32>,
        /// What the other party speaks.
        theirs: RangeInclusive<u32>,
    },
    /// A build lacks the version of the service that the charter names.
    #[error("its build runs versions {has:?} of the service, and the cluster runs version {needs}")]
    ServiceVersion {
        /// What the build has.
        has: RangeInclusive<u32>,
        /// What the charter says.
        needs: u32,
    },
}

impl From<snow::Error> for AdmissionError {
    fn from(_: snow::Error) -> Self {
        AdmissionError::Handshake
    }
}

impl<A, B> From<postcard::DeserializerError<A, B>> for AdmissionError {
    fn from(_: postcard::DeserializerError<A, B>) -> Self {
        AdmissionError::Handshake
    }
}
