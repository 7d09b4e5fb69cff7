//! AMD's collateral, and its file.

use pem::{EncodeConfig, LineEnding, Pem};

use crate::EvidenceError;
use crate::certificate::{self, CERTIFICATE_TAG};

const LIST_TAG: &str = "X509 CRL";

/// AMD's collateral for one chip and TCB, each piece in DER.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collateral {
    /// The certificate of the key that signs reports: a VCEK or a VLEK.
    pub key: Vec<u8>,
    /// Its issuer's: the ASK or the ASVK.
    pub issuer: Vec<u8>,
    /// The ARK's.
    pub root: Vec<u8>,
    /// The root's revocation list. Without it, [an advisory](super::NO_CRL_ADVISORY) applies.
    pub revocations: Option<Vec<u8>>,
}

impl Collateral {
    /// The issuer's and the root's certificates from a `cert_chain` of AMD's service.
    pub fn split_chain(pem: &[u8]) -> Result<[Vec<u8>; 2], EvidenceError> {
        tagged(pem, CERTIFICATE_TAG)?.try_into().map_err(|_| {
            EvidenceError::malformed("AMD's chain", "it needs the issuer's and the root's PEM")
        })
    }

    pub(crate) fn from_pem(pem: &[u8]) -> Result<Self, EvidenceError> {
        let [key, issuer, root] = tagged(pem, CERTIFICATE_TAG)?.try_into().map_err(|_| {
            let needs = "it needs the VCEK, the ASK, the ARK and the CRL as PEM, in that order";
            EvidenceError::malformed("AMD collateral", needs)
        })?;
        Ok(Collateral { key, issuer, root, revocations: tagged(pem, LIST_TAG)?.pop() })
    }

    pub(crate) fn to_pem(&self) -> String {
        let certificates = [&self.key, &self.issuer, &self.root].map(|der| (CERTIFICATE_TAG, der));
        let all =
            certificates.into_iter().chain(self.revocations.iter().map(|der| (LIST_TAG, der)));
        let blocks: Vec<_> = all.map(|(tag, der)| Pem::new(tag, der.clone())).collect();
        pem::encode_many_config(&blocks, EncodeConfig::new().set_line_ending(LineEnding::LF))
    }
}

fn tagged(pem: &[u8], tag: &str) -> Result<Vec<Vec<u8>>, EvidenceError> {
    let blocks = certificate::parse_pem(pem)?.into_iter();
    Ok(blocks.filter(|block| block.tag() == tag).map(Pem::into_contents).collect())
}
