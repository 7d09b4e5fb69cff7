//! The configuration that the owner signs.

mod clause;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use recipe_core::{Seat, Seats};
use serde::{Deserialize, Serialize};

pub use self::clause::{Clause, Client, ListedCertificate, Rotation};
use crate::signing::{Purpose, SIGNATURE_BYTES};
use crate::{BadSignature, Party, PublicKey, SigningKey};

/// Names a cluster for all its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub [u8; 16]);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Where a cluster keeps its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Durability {
    /// A write is acknowledged once a quorum has synced it.
    #[default]
    Disk,
    /// Nothing is written to disk, and the data is gone once a majority has stopped.
    Memory,
}

/// The seats of one version of a charter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seating {
    /// That version.
    pub version: u64,
    /// Its seats.
    pub seats: Seats,
}

/// All of a cluster's configuration that safety rests on. Addresses are not part of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    /// The cluster.
    pub cluster: ClusterId,
    /// Rises with each change, from 1.
    pub version: u64,
    /// The owner's key, which signs this charter.
    pub owner: PublicKey,
    /// The name of the replication protocol.
    pub protocol: String,
    /// The name of the platform whose evidence is required.
    pub platform: String,
    /// Where the data is kept.
    pub durability: Durability,
    /// The seats that the cluster should have.
    pub seats: Seats,
    /// The seats that it may still have, oldest first, until it has changed to these.
    pub earlier: Vec<Seating>,
    /// The ticket of each seat in either, which keeps one host from filling several.
    pub tickets: BTreeMap<Seat, PublicKey>,
    /// Any further settings.
    #[serde(skip)]
    pub clauses: Vec<Clause>,
}

impl Charter {
    /// The earlier seatings, and then this version's.
    pub fn seatings(&self) -> impl DoubleEndedIterator<Item = Seating> + Clone + '_ {
        self.earlier.iter().copied().chain([Seating { version: self.version, seats: self.seats }])
    }

    /// The seats that have tickets, including those that are on their way out.
    pub fn listed_seats(&self) -> Seats {
        self.tickets.keys().copied().collect()
    }

    /// The key that a party must sign with.
    pub fn key_of(&self, party: Party) -> Option<PublicKey> {
        match party {
            Party::Owner => Some(self.owner),
            Party::Seat(seat) => self.tickets.get(&seat).copied(),
        }
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("a charter is plain data")
}

/// A charter, and then its signature followed by its clauses.
#[derive(Serialize, Deserialize)]
struct Unchecked(Charter, Vec<u8>);

/// A charter that the owner named in it has signed. Decoding one checks the signature.
///
/// Anyone can sign a charter of their own, but evidence binds the owner's key, so a replica that
/// was given one can join only that person's cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct SignedCharter(Charter, Vec<u8>);

impl SignedCharter {
    /// Signs a charter, with the owner's key that it names.
    pub fn new(charter: Charter, owner: &SigningKey) -> Result<Self, BadSignature> {
        let clauses: Vec<u8> = charter.clauses.iter().flat_map(encode).collect();
        let signature = owner.sign(Purpose::Charter, &[&encode(&charter)[..], &clauses].concat());
        Unchecked(charter, [signature, clauses].concat()).try_into()
    }

    /// The charter.
    pub fn charter(&self) -> &Charter {
        &self.0
    }
}

/// Nearly every handshake and view brings the same charter again, so the last good one is kept.
fn verify_once(owner: &PublicKey, signed: Vec<u8>, signature: &[u8]) -> Result<(), BadSignature> {
    type Claim = (PublicKey, Vec<u8>, Vec<u8>);
    thread_local! {
        static VERIFIED: RefCell<Option<Claim>> = RefCell::default();
    }
    let claim = (*owner, signed, signature.to_vec());
    if VERIFIED.with_borrow(|verified| verified.as_ref() != Some(&claim)) {
        owner.verify(Purpose::Charter, &claim.1, signature)?;
        VERIFIED.set(Some(claim));
    }
    Ok(())
}

impl TryFrom<Unchecked> for SignedCharter {
    type Error = BadSignature;

    fn try_from(Unchecked(mut charter, seal): Unchecked) -> Result<Self, BadSignature> {
        let (signature, mut clauses) =
            seal.split_at_checked(SIGNATURE_BYTES).ok_or(BadSignature)?;
        verify_once(&charter.owner, [&encode(&charter), clauses].concat(), signature)?;
        charter.clauses.clear();
        // A clause of a later release is refused, never ignored.
        while !clauses.is_empty() {
            let (clause, rest) = postcard::take_from_bytes(clauses).map_err(|_| BadSignature)?;
            charter.clauses.push(clause);
            clauses = rest;
        }
        Ok(SignedCharter(charter, seal))
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::Entropy;

    use super::*;

    #[test]
    fn clauses_are_stored_and_cannot_be_added_or_dropped() {
        let key = SigningKey::generate(&mut Entropy::from_system());
        let (protocol, platform, durability, seats, earlier, tickets, clauses) = Default::default();
        let (cluster, version, owner) = (ClusterId([0; 16]), 1, key.public());
        let plain = Charter {
            cluster,
            version,
            owner,
            protocol,
            platform,
            durability,
            seats,
            earlier,
            tickets,
            clauses,
        };
        let clauses = vec![Clause::Service("vault".into()), Clause::TrustedClock];
        let signed =
            SignedCharter::new(Charter { clauses: clauses.clone(), ..plain.clone() }, &key)
                .unwrap();
        let read: SignedCharter = postcard::from_bytes(&encode(&signed)).unwrap();
        assert_eq!(read.charter().clauses, clauses);

        let dropped = signed.1[..signed.1.len() - 1].to_vec();
        let added =
            [SignedCharter::new(plain.clone(), &key).unwrap().1, encode(&Clause::TrustedClock)]
                .concat();
        // The good charter has just been verified, which must not vouch for these.
        let good = SignedCharter::new(plain.clone(), &key).unwrap();
        let mut forged = good.1.clone();
        forged[0] ^= 1;
        let later = Charter { version: 2, ..plain.clone() };
        assert_eq!(SignedCharter::try_from(Unchecked(later, good.1)), Err(BadSignature));
        for seal in [dropped, added, forged] {
            assert_eq!(SignedCharter::try_from(Unchecked(plain.clone(), seal)), Err(BadSignature));
        }
    }
}
