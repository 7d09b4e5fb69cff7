//! The cluster's two certificate authorities: one for replicas, and one for clients.

use std::time::Duration;

use p256::pkcs8::EncodePrivateKey;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ED25519, date_time_ymd,
};
use recipe_core::Entropy;
use recipe_core::cipher::Secret;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// X.509 has four digits for the year, and a host may claim any date.
const LAST_DATE: Duration = Duration::from_secs(250_000_000_000);

/// The kind of key in a cluster's certificates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CertificateKeys {
    /// ECDSA on P-256, which every TLS library accepts. Its signatures draw on the system's
    /// randomness.
    #[default]
    P256,
    /// Ed25519, whose signatures follow from the key, as a simulation needs.
    Ed25519,
}

impl CertificateKeys {
    /// The key that `seed` gives, in every release.
    fn derive(self, seed: &Secret) -> Result<KeyPair, rcgen::Error> {
        /// PKCS #8 up to the 32 bytes of an Ed25519 key (RFC 8410, section 7).
        const ED25519_PKCS8: &[u8] =
            b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
        let candidate = |attempt: u8| seed.derive(&[b"certificate key", &[attempt]]);
        match self {
            CertificateKeys::P256 => {
                // One candidate in 2^32 is out of the curve's range.
                let key =
                    (0..=u8::MAX).find_map(|it| p256::SecretKey::from_slice(&candidate(it)).ok());
                let pkcs8 = key.and_then(|key| key.to_pkcs8_der().ok());
                KeyPair::try_from(pkcs8.ok_or(rcgen::Error::CouldNotParseKeyPair)?.as_bytes())
            }
            CertificateKeys::Ed25519 => {
                let pkcs8 = [ED25519_PKCS8, &candidate(0)].concat();
                KeyPair::from_pkcs8_der_and_sign_algo(&pkcs8.into(), &PKCS_ED25519)
            }
        }
    }
}

/// When a certificate holds, as times since 1970.
#[derive(Clone, Copy)]
pub(crate) struct Validity {
    pub from: Duration,
    pub until: Duration,
}

impl Validity {
    /// It starts a day early, for clocks that are behind.
    pub fn of(days: u32, today: Duration) -> Self {
        let today = today.min(LAST_DATE);
        Validity { from: today.saturating_sub(DAY), until: (today + DAY * days).min(LAST_DATE) }
    }
}

/// A certificate authority, with its key.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Authority {
    name: String,
    pub kind: CertificateKeys,
    key: Vec<u8>,
}

fn named(name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

/// What the charter knows a certificate by.
pub(crate) fn fingerprint(certificate: &[u8]) -> [u8; 32] {
    digest(&SHA256, certificate).as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

impl Authority {
    pub fn new(name: String, kind: CertificateKeys, seed: &Secret) -> Result<Self, rcgen::Error> {
        Ok(Authority { name, kind, key: kind.derive(seed)?.serialize_der() })
    }

    /// The one that takes over at rotation `number`.
    pub fn successor(&self, number: u64, seed: &Secret) -> Result<Self, rcgen::Error> {
        Authority::new(format!("{} {number}", self.name), self.kind, seed)
    }

    fn parts(&self) -> Result<(CertificateParams, KeyPair), rcgen::Error> {
        let mut params = named(&self.name, Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok((params, KeyPair::try_from(&self.key[..])?))
    }

    pub fn root(&self) -> Result<rcgen::Certificate, rcgen::Error> {
        let (params, key) = self.parts()?;
        params.self_signed(&key)
    }

    /// Makes a key, and a certificate for it that serves one purpose.
    pub fn issue(
        &self,
        name: &str,
        hosts: Vec<String>,
        purpose: ExtendedKeyUsagePurpose,
        validity: Validity,
        entropy: &mut Entropy,
    ) -> Result<(rcgen::Certificate, KeyPair), rcgen::Error> {
        let mut params = named(name, hosts)?;
        let date = |time: Duration| date_time_ymd(1970, 1, 1) + Duration::from_secs(time.as_secs());
        (params.not_before, params.not_after) = (date(validity.from), date(validity.until));
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let (key, (root, root_key)) =
            (self.kind.derive(&Secret::generate(entropy))?, self.parts()?);
        Ok((params.signed_by(&key, &Issuer::new(root, root_key))?, key))
    }
}
