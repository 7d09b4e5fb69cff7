//! Making a new cluster's keys.

use rcgen::ExtendedKeyUsagePurpose::ClientAuth;
use recipe_attestation::{BadSignature, Charter, ClusterId, SignedCharter, SigningKey};
use recipe_core::cipher::Secret;
use recipe_core::{Entropy, MAX_SEATS, Seat};

use super::OwnerKeys;
use crate::secrets::{Authority, CertificateKeys, Secrets};

/// Why no cluster was made.
#[derive(Debug, thiserror::Error)]
pub enum FoundingError {
    /// The number of seats is even, or out of range.
    #[error(
        "a cluster cannot have {0} nodes; choose an odd number from 1 to {MAX_SEATS}, usually 3 or 5"
    )]
    Seats(usize),
    /// A certificate could not be made.
    #[error("cannot make certificates: {0}")]
    Certificate(#[from] rcgen::Error),
    /// The charter could not be signed.
    #[error("cannot sign the charter: {0}")]
    Signature(#[from] BadSignature),
}

/// What a client needs for mutual TLS, in PEM.
#[derive(Clone)]
pub struct ClientFiles {
    /// The authority under which attested replicas hold their certificates.
    pub ca_pem: String,
    /// The client's certificate.
    pub cert_pem: String,
    /// The client's key.
    pub key_pem: String,
}

/// All the keys of a cluster that has never run.
#[derive(Clone)]
pub struct NewCluster {
    /// For the owner alone.
    pub keys: OwnerKeys,
    /// For everyone.
    pub charter: SignedCharter,
    /// One for each seat's host, in order.
    pub tickets: Vec<SigningKey>,
    /// For clients.
    pub client: ClientFiles,
}

/// Makes the keys of a cluster with this many seats.
pub fn found(
    protocol: &str,
    platform: &str,
    seats: usize,
    entropy: &mut Entropy,
) -> Result<NewCluster, FoundingError> {
    found_with(CertificateKeys::P256, protocol, platform, seats, entropy)
}

/// Like [`found`], with another kind of key in the certificates.
pub fn found_with(
    kind: CertificateKeys,
    protocol: &str,
    platform: &str,
    seats: usize,
    entropy: &mut Entropy,
) -> Result<NewCluster, FoundingError> {
    if seats.is_multiple_of(2) || seats > MAX_SEATS.into() {
        return Err(FoundingError::Seats(seats));
    }
    let (cluster, signing) = (ClusterId(entropy.bytes()), SigningKey::generate(entropy));
    let tickets: Vec<_> = (0..seats).map(|_| SigningKey::generate(entropy)).collect();
    let charter = Charter {
        cluster,
        owner: signing.public(),
        protocol: protocol.to_owned(),
        platform: platform.to_owned(),
        tickets: Seat::all(seats).zip(tickets.iter().map(SigningKey::public)).collect(),
    };

    let server_authority = Authority::new(format!("Recipe {cluster} replicas"), kind, entropy)?;
    let client_authority = Authority::new(format!("Recipe {cluster} clients"), kind, entropy)?;
    let (certificate, key) = client_authority.issue("default", Vec::new(), ClientAuth, entropy)?;
    let client = ClientFiles {
        ca_pem: server_authority.root()?.pem(),
        cert_pem: certificate.pem(),
        key_pem: key.serialize_pem(),
    };
    let secrets = Secrets {
        storage: Secret::generate(entropy),
        pages: Secret::generate(entropy),
        server_authority,
        client_root: client_authority.root()?.der().to_vec(),
    };
    let charter = SignedCharter::new(charter, &signing)?;
    Ok(NewCluster {
        keys: OwnerKeys { signing, secrets, client_authority },
        charter,
        tickets,
        client,
    })
}
