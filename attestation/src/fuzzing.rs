//! The checks of the parsers of charters and handshakes.

use recipe_core::fuzzing::{Target, choice, choose};
use recipe_core::{Entropy, Seat};

pub use crate::handshake::fuzzing::{HANDSHAKE, PROOF};
use crate::signing::Purpose;
use crate::{
    Charter, Clause, Client, ClusterId, ListedCertificate, Measurement, Policy, Rotation,
    SignedCharter, SigningKey, Software,
};

/// No altered charter is accepted. Anyone can sign one of their own, though, so the input may also be
/// a charter and its clauses that are then signed. Those read back as they were.
pub const CHARTER: Target = Target { name: "charter", seeds, check };

/// The owner's key, or a seat's ticket.
pub(crate) fn key(party: u8) -> SigningKey {
    SigningKey::generate(&mut Entropy::dangerous_from_seed(party.into()))
}

/// A charter with a clause of each kind.
pub(crate) fn charter() -> Charter {
    let policy = Policy {
        measurements: [Measurement(vec![1; 4])].into(),
        minimum_tcb: [("part".into(), 7)].into(),
        accepted_advisories: ["advisory".into()].into(),
        ..Policy::default()
    };
    let certificates = vec![ListedCertificate { fingerprint: [2; 32], expires_at: 5 }];
    Charter {
        cluster: ClusterId([1; 16]),
        version: 1,
        owner: key(0).public(),
        protocol: "raft".into(),
        platform: Software::NAME.into(),
        durability: Default::default(),
        seats: Seat::all(2).collect(),
        earlier: Vec::new(),
        tickets: Seat::all(2).map(|seat| (seat, key(seat.number()).public())).collect(),
        clauses: vec![
            Clause::TrustedClock,
            Clause::Service("service".into()),
            Clause::Policy(policy),
            Clause::Rotation(Rotation { number: 1, ..Rotation::default() }),
            Clause::Clients([("c".into(), Client { certificates, sealed_rights: vec![3] })].into()),
            Clause::ServiceVersion(1),
        ],
    }
}

fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_vec(value).unwrap()
}

fn seeds() -> Vec<Vec<u8>> {
    let unsigned = [encode(&charter()), charter().clauses.iter().flat_map(encode).collect()];
    let signed = encode(&SignedCharter::new(charter(), &key(0)).unwrap());
    vec![choose(0, &signed), choose(1, &unsigned.concat())]
}

fn sign(unsigned: &[u8]) -> Option<Vec<u8>> {
    let (charter, clauses): (Charter, _) = postcard::take_from_bytes(unsigned).ok()?;
    let signature = key(0).sign(Purpose::Charter, &[&encode(&charter), clauses].concat());
    Some(encode(&(charter, [&signature, clauses].concat())))
}

fn check(input: &[u8]) -> bool {
    let (case, bytes) = choice(input, 2);
    let bytes = if case == 0 { bytes.to_vec() } else { sign(bytes).unwrap_or_default() };
    let Ok(signed) = postcard::from_bytes::<SignedCharter>(&bytes) else { return false };
    let read = signed.charter();
    // Some weak keys verify anything, so only the owner's own charter is known.
    assert!(case == 1 || read.owner != key(0).public() || *read == charter());
    assert_eq!(postcard::from_bytes(&encode(&signed)).as_ref(), Ok(&signed));
    if read.owner == key(0).public() {
        assert_eq!(SignedCharter::new(read.clone(), &key(0)).unwrap().charter(), read);
    }
    true
}
