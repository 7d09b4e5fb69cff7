//! From AMD's root down to the key that signs reports.

use ring::signature::{RSA_PSS_2048_8192_SHA384, UnparsedPublicKey};
use x509_cert::Certificate;
use x509_cert::der::asn1::BitString;

use super::Collateral;
use super::processor::Generation;
use crate::certificate::{self, public_key, signed_part};
use crate::validity::Validity;
use crate::{EvidenceError, Policy};

/// A chain that is authentic, in date and not revoked.
pub struct Chain {
    pub generation: Generation,
    pub key: Certificate,
    pub validity: Validity,
}

impl Chain {
    /// It always has three links and the last key is no RSA key, so no link can play another's part.
    pub fn verify(
        collateral: &Collateral,
        policy: &Policy,
        now: u64,
    ) -> Result<Self, EvidenceError> {
        let root = certificate::parse(&collateral.root)?;
        let generation = Generation::of_root(&root).ok_or_else(|| {
            EvidenceError::malformed("its root", "it is not the ARK of Milan, Genoa or Turin")
        })?;
        policy.check_root(&collateral.root, generation.root_fingerprint())?;
        let issuer = certificate::parse(&collateral.issuer)?;
        let key = certificate::parse(&collateral.key)?;
        check_signature("issuer's certificate", &collateral.issuer, issuer.signature(), &root)?;
        check_signature("key's certificate", &collateral.key, key.signature(), &issuer)?;

        let mut validity = Validity::ALWAYS;
        validity.narrow("root certificate", certificate::dates(&root));
        validity.narrow("issuer's certificate", certificate::dates(&issuer));
        validity.narrow("key's certificate", certificate::dates(&key));
        if let Some(der) = &collateral.revocations {
            let list = certificate::parse_list(der)?;
            check_signature("revocation list", der, &list.signature, &root)?;
            validity.narrow("revocation list", certificate::list_dates(&list)?);
            // The root lists only what it issued. A chip's key is retired by raising the TCB.
            let serial = issuer.tbs_certificate().serial_number();
            let mut revoked = list.tbs_cert_list.revoked_certificates.iter().flatten();
            if revoked.any(|entry| entry.serial_number == *serial) {
                return Err(EvidenceError::RevokedCertificate);
            }
        }
        validity.check(now)?;
        Ok(Chain { generation, key, validity })
    }
}

fn check_signature(
    what: &str,
    der: &[u8],
    signature: &BitString,
    signer: &Certificate,
) -> Result<(), EvidenceError> {
    let key = UnparsedPublicKey::new(&RSA_PSS_2048_8192_SHA384, public_key(signer));
    signed_part(der)
        .and_then(|signed| key.verify(signed, signature.as_bytes()?).ok())
        .ok_or_else(|| EvidenceError::NotAuthentic(format!("the signature on its {what} is wrong")))
}
