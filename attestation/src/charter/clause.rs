//! The settings that a charter may add to the usual ones.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::{Charter, Incarnation, Policy};

/// One such setting. Clauses are stored after the signature, which covers them, so a new kind leaves
/// the encoding of earlier charters as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Clause {
    /// The platform's clock is trusted, so leases have a real term.
    TrustedClock,
    /// The name of the service that every replica has to run.
    Service(String),
    /// What the replicas' evidence has to show.
    Policy(Policy),
    /// Which storage key and server authority are in use.
    Rotation(Rotation),
    /// The only clients that are served, by name.
    Clients(BTreeMap<String, Client>),
    /// The version of the service that runs the log's entries, from the view that announces it.
    ServiceVersion(u32),
}

/// Where the secrets stand that are replaced when a build is revoked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rotation {
    /// How many times they have been replaced under this owner's key.
    pub number: u64,
    /// The earliest number whose storage key may still open a disk.
    pub oldest_on_disk: u64,
    /// The replicas that the owner attested as it signed this. Any other that has met anyone before
    /// it learns of this must restart, since its host may have fed it from a revoked build.
    pub survivors: Vec<Incarnation>,
}

impl Rotation {
    /// Whether an earlier storage key has yet to be retired.
    pub fn is_under_way(&self) -> bool {
        self.oldest_on_disk < self.number
    }
}

/// A client, and what it may do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    /// Its certificates, oldest first.
    pub certificates: Vec<ListedCertificate>,
    /// Its rights. They are sealed, because they name keys and hosts can read a charter.
    pub sealed_rights: Vec<u8>,
}

/// A certificate that the owner has issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedCertificate {
    /// The SHA-256 of its DER.
    pub fingerprint: [u8; 32],
    /// Its last moment, in Unix time.
    pub expires_at: u64,
}

macro_rules! find_clause {
    ($charter:expr, $kind:ident) => {
        $charter.clauses.iter().find_map(|clause| match clause {
            Clause::$kind(value) => Some(value),
            _ => None,
        })
    };
}

impl Charter {
    /// Adds a clause, in place of any of its kind.
    pub fn set(&mut self, clause: Clause) {
        self.clauses.retain(|other| discriminant(other) != discriminant(&clause));
        self.clauses.push(clause);
    }

    /// See [`Clause::TrustedClock`].
    pub fn trusts_clock(&self) -> bool {
        self.clauses.contains(&Clause::TrustedClock)
    }

    /// See [`Clause::Service`]. Without it, no replica runs.
    pub fn service(&self) -> Option<&str> {
        find_clause!(self, Service).map(String::as_str)
    }

    /// See [`Clause::Policy`].
    pub fn policy(&self) -> &Policy {
        static DEFAULT: LazyLock<Policy> = LazyLock::new(Policy::default);
        find_clause!(self, Policy).unwrap_or(&DEFAULT)
    }

    /// See [`Clause::Rotation`].
    pub fn rotation(&self) -> &Rotation {
        static NONE: Rotation = Rotation { number: 0, oldest_on_disk: 0, survivors: Vec::new() };
        find_clause!(self, Rotation).unwrap_or(&NONE)
    }

    /// See [`Clause::Clients`]. Without it, no client is served.
    pub fn clients(&self) -> Option<&BTreeMap<String, Client>> {
        find_clause!(self, Clients)
    }

    /// See [`Clause::ServiceVersion`].
    pub fn service_version(&self) -> u32 {
        find_clause!(self, ServiceVersion).copied().unwrap_or(1)
    }

    /// Whether an admission under one of two charters is as good as under the other.
    pub fn admits_like(&self, other: &Charter) -> bool {
        (self.policy(), self.rotation(), self.service_version())
            == (other.policy(), other.rotation(), other.service_version())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Measurement;

    /// Stored charters hold these bytes, under a signature.
    #[test]
    fn the_encoding_of_each_clause_never_changes() {
        let policy = Policy {
            measurements: [Measurement(vec![0xab, 0xcd])].into(),
            minimum_tcb: [("t".into(), 7)].into(),
            accepted_advisories: ["A".into()].into(),
            date_floor: 300,
            dangerous_allow_debug: true,
            dangerous_root: None,
        };
        let survivors = vec![postcard::from_bytes(&[0x11; 16]).unwrap()];
        let certificates = vec![ListedCertificate { fingerprint: [0x22; 32], expires_at: 5 }];
        let client = Client { certificates, sealed_rights: vec![0xee] };
        for (clause, expected) in [
            (Clause::TrustedClock, "00".into()),
            (Clause::Service("s".into()), "01 0173".into()),
            (Clause::Policy(policy), "02 0102abcd 01017407 010141 ac02 01 00".into()),
            (
                Clause::Rotation(Rotation { number: 2, oldest_on_disk: 1, survivors }),
                format!("03 02 01 01{}", "11".repeat(16)),
            ),
            (
                Clause::Clients([("c".into(), client)].into()),
                format!("04 010163 01{}05 01ee", "22".repeat(32)),
            ),
            (Clause::ServiceVersion(9), "05 09".into()),
        ] {
            let encoded = hex::encode(postcard::to_vec(&clause).unwrap());
            assert_eq!(encoded, expected.replace(' ', ""));
        }
    }
}
