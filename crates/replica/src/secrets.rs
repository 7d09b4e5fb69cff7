//! What the owner entrusts to attested replicas, and the certificates that come of it.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PKCS_ED25519,
};
use recipe_attestation::ClusterId;
use recipe_core::Entropy;
use recipe_core::cipher::Secret;
use serde::{Deserialize, Serialize};

use crate::journal::Vault;

/// A cluster's secrets. No host stores them: a replica gets them in each incarnation, from a peer
/// or from the owner.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Secrets {
    /// Each file's key comes from this and the file's own salt.
    pub storage: Secret,
    /// Earlier storage secrets, from when the owner rotates its keys until a view has opened.
    pub former_storage: Vec<Secret>,
    /// Divides keys into pages.
    pub pages: Secret,
    /// Replicas issue their own server certificates under it.
    pub server_authority: Authority,
    /// The certificate that clients' certificates chain to. Its key stays with the owner.
    pub client_root: Vec<u8>,
}

impl Secrets {
    pub fn vault(&self, cluster: ClusterId) -> Vault {
        Vault { cluster, secret: self.storage.clone(), former: self.former_storage.clone() }
    }
}

/// The kind of key in a cluster's certificates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CertificateKeys {
    /// ECDSA on P-256, which every TLS library accepts. Its randomness is the system's.
    #[default]
    P256,
    /// Ed25519, whose keys and signatures follow from the given entropy, as a simulation needs.
    Ed25519,
}

impl CertificateKeys {
    fn generate(self, entropy: &mut Entropy) -> Result<KeyPair, rcgen::Error> {
        /// PKCS #8 up to the 32 bytes of an Ed25519 key (RFC 8410, section 7).
        const ED25519_PKCS8: &[u8] =
            b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
        match self {
            CertificateKeys::P256 => KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256),
            CertificateKeys::Ed25519 => {
                let pkcs8 = [ED25519_PKCS8, &entropy.bytes::<32>()].concat();
                KeyPair::from_pkcs8_der_and_sign_algo(&pkcs8.into(), &PKCS_ED25519)
            }
        }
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

impl Authority {
    pub fn new(
        name: String,
        kind: CertificateKeys,
        entropy: &mut Entropy,
    ) -> Result<Self, rcgen::Error> {
        Ok(Authority { name, kind, key: kind.generate(entropy)?.serialize_der() })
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
        entropy: &mut Entropy,
    ) -> Result<(rcgen::Certificate, KeyPair), rcgen::Error> {
        let mut params = named(name, hosts)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let (key, (root, root_key)) = (self.kind.generate(entropy)?, self.parts()?);
        Ok((params.signed_by(&key, &Issuer::new(root, root_key))?, key))
    }
}
