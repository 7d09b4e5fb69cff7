//! Making a new cluster's keys.

use rcgen::ExtendedKeyUsagePurpose::ClientAuth;
use recipe_attestation::{
    BadSignature, Charter, Clause, ClusterId, Durability, SignedCharter, SigningKey,
};
use recipe_core::cipher::Secret;
use recipe_core::{Entropy, MAX_SEATS, Seat};

use super::{OwnerKeys, OwnerRecord};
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
    /// For the owner too.
    pub record: OwnerRecord,
    /// For everyone.
    pub charter: SignedCharter,
    /// One for each seat's host, in order.
    pub tickets: Vec<SigningKey>,
    /// For clients.
    pub client: ClientFiles,
}

/// What a new cluster is to be like.
#[derive(Clone, Copy, Debug)]
pub struct Founding<'a> {
    /// The name of its protocol.
    pub protocol: &'a str,
    /// The name of its service.
    pub service: &'a str,
    /// The name of its platform.
    pub platform: &'a str,
    /// How many seats it has.
    pub seats: usize,
    /// Where it keeps its data.
    pub durability: Durability,
    /// Whether leases have a real term, which needs a platform whose clock no host can bend.
    pub trusts_clock: bool,
    /// The kind of key in its certificates.
    pub certificate_keys: CertificateKeys,
}

impl Founding<'_> {
    /// Makes the cluster's keys.
    pub fn found(self, entropy: &mut Entropy) -> Result<NewCluster, FoundingError> {
        if self.seats.is_multiple_of(2) || self.seats > MAX_SEATS.into() {
            return Err(FoundingError::Seats(self.seats));
        }
        let cluster = ClusterId(entropy.bytes());
        let (keys, client) = OwnerKeys::generate(cluster, self.certificate_keys, entropy)?;
        let tickets: Vec<_> = (0..self.seats).map(|_| SigningKey::generate(entropy)).collect();
        let charter = Charter {
            cluster,
            version: 1,
            owner: keys.signing.public(),
            protocol: self.protocol.to_owned(),
            platform: self.platform.to_owned(),
            durability: self.durability,
            seats: Seat::all(self.seats).collect(),
            earlier: Vec::new(),
            tickets: Seat::all(self.seats).zip(tickets.iter().map(SigningKey::public)).collect(),
            clauses: [Clause::Service(self.service.to_owned())]
                .into_iter()
                .chain(self.trusts_clock.then_some(Clause::TrustedClock))
                .collect(),
        };
        let charter = SignedCharter::new(charter, &keys.signing)?;
        Ok(NewCluster { keys, record: OwnerRecord::default(), charter, tickets, client })
    }
}

impl OwnerKeys {
    pub(super) fn generate(
        cluster: ClusterId,
        kind: CertificateKeys,
        entropy: &mut Entropy,
    ) -> Result<(OwnerKeys, ClientFiles), FoundingError> {
        let server_authority = Authority::new(format!("Recipe {cluster} replicas"), kind, entropy)?;
        let client_authority = Authority::new(format!("Recipe {cluster} clients"), kind, entropy)?;
        let (certificate, key) =
            client_authority.issue("default", Vec::new(), ClientAuth, entropy)?;
        let client = ClientFiles {
            ca_pem: server_authority.root()?.pem(),
            cert_pem: certificate.pem(),
            key_pem: key.serialize_pem(),
        };
        let secrets = Secrets {
            storage: Secret::generate(entropy),
            former_storage: Vec::new(),
            pages: Secret::generate(entropy),
            server_authority,
            client_root: client_authority.root()?.der().to_vec(),
        };
        let signing = SigningKey::generate(entropy);
        Ok((OwnerKeys { signing, secrets, client_authority, retired_storage: Vec::new() }, client))
    }
}
