//! Making a new cluster's keys.

use std::time::Duration;

use recipe_attestation::{
    BadSignature, Charter, Clause, ClusterId, Durability, Policy, SignedCharter, SigningKey,
};
use recipe_core::{Entropy, MAX_SEATS, Seat};

use super::{CertificateKeys, ClientFiles, OwnerKeys, OwnerRecord};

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
#[derive(Clone, Default)]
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
    /// What its replicas' evidence has to show, on a platform that has hardware.
    pub policy: Option<Policy>,
    /// The version of its service. `None` is the first.
    pub service_version: Option<u32>,
    /// The time since 1970, from which its client's certificate is valid.
    pub today: Duration,
    /// The keys of a cluster whose backup it will be restored from.
    pub heir_to: Option<&'a OwnerKeys>,
}

impl Founding<'_> {
    /// Makes the cluster's keys.
    pub fn found(self, entropy: &mut Entropy) -> Result<NewCluster, FoundingError> {
        if self.seats.is_multiple_of(2) || self.seats > MAX_SEATS.into() {
            return Err(FoundingError::Seats(self.seats));
        }
        let cluster = ClusterId(entropy.bytes());
        let mut keys = OwnerKeys::generate(cluster, self.certificate_keys, entropy)?;
        if let Some(old) = self.heir_to {
            keys.secrets.pages = old.secrets.pages.clone();
        }
        let tickets: Vec<_> = (0..self.seats).map(|_| SigningKey::generate(entropy)).collect();
        let mut charter = Charter {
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
                .chain(self.policy.map(Clause::Policy))
                .chain(self.service_version.map(Clause::ServiceVersion))
                .collect(),
        };
        let client = keys.first_client(&mut charter, self.today, entropy)?;
        let charter = SignedCharter::new(charter, &keys.signing)?;
        Ok(NewCluster { keys, record: OwnerRecord::default(), charter, tickets, client })
    }
}
