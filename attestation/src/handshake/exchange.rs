//! The steps of one handshake.

use std::ops::RangeInclusive;

use recipe_core::Entropy;
use snow::HandshakeState;

use super::noise::{self, KEY_BYTES, TAG_BYTES};
use super::proof::{Proof, Session};
use super::{Admission, AdmissionError};
use crate::signing::Purpose;
use crate::{Charter, Incarnation, Party, SignedCharter};

/// The other party, proven.
#[non_exhaustive]
pub struct Admitted {
    /// Which start of it this is.
    pub incarnation: Incarnation,
    /// What it sent along, which nobody else has seen or changed.
    pub payload: Vec<u8>,
    /// The highest version of the messages between replicas that both speak.
    pub wire_version: u32,
    /// The versions of the service that its build can run.
    pub service_versions: RangeInclusive<u32>,
    /// The charter that it holds.
    pub charter: SignedCharter,
    /// The later of that and ours, which it has passed.
    pub judged_by: SignedCharter,
}

/// A handshake that waits for its answer.
pub struct Initiator {
    peer: Party,
    noise: HandshakeState,
}

/// A key exchange that is done, with a party that has yet to prove itself.
pub struct Responder(Session);

impl Admission {
    /// Starts a handshake, which succeeds only if both sides give the same `context`.
    pub fn hello(
        &self,
        peer: Party,
        context: &[u8],
        entropy: &mut Entropy,
    ) -> Result<(Initiator, Vec<u8>), AdmissionError> {
        let prologue = self.prologue(self.me, peer, context);
        let mut noise = noise::builder(&prologue, entropy)?.build_initiator()?;
        let mut hello = vec![0; KEY_BYTES + TAG_BYTES];
        let length = noise.write_message(&[], &mut hello)?;
        hello.truncate(length);
        hello.extend(self.key.sign(Purpose::Hello, &[&prologue[..], &hello].concat()));
        Ok((Initiator { peer, noise }, hello))
    }

    /// Answers a hello. That may be a replay, so `payload` must be worthless unless
    /// [`accept`](Self::accept) succeeds: a fresh key, say, that is used only then.
    pub fn answer(
        &self,
        peer: Party,
        context: &[u8],
        hello: &[u8],
        payload: Vec<u8>,
        entropy: &mut Entropy,
    ) -> Result<(Responder, Vec<u8>), AdmissionError> {
        let prologue = self.prologue(peer, self.me, context);
        let (hello, signature) =
            hello.split_at_checked(KEY_BYTES).ok_or(AdmissionError::Handshake)?;
        check_signature(
            self.charter(),
            peer,
            Purpose::Hello,
            &[&prologue, hello].concat(),
            signature,
        )?;
        let mut noise = noise::builder(&prologue, entropy)?.build_responder()?;
        noise.read_message(hello, &mut [])?;
        let mut answer = vec![0; KEY_BYTES + TAG_BYTES];
        noise.write_message(&[], &mut answer)?;
        let mut session = Session::new(peer, noise)?;
        answer.extend(self.prove(&mut session, payload)?);
        Ok((Responder(session), answer))
    }

    /// Checks an answer, and returns the last message.
    pub fn finish(
        &self,
        Initiator { peer, mut noise }: Initiator,
        answer: &[u8],
        payload: Vec<u8>,
    ) -> Result<(Admitted, Vec<u8>), AdmissionError> {
        let (exchange, proof) =
            answer.split_at_checked(KEY_BYTES + TAG_BYTES).ok_or(AdmissionError::Handshake)?;
        noise.read_message(exchange, &mut [])?;
        let mut session = Session::new(peer, noise)?;
        Ok((self.check(&mut session, proof)?, self.prove(&mut session, payload)?))
    }

    /// Checks the last message.
    pub fn accept(
        &self,
        mut responder: Responder,
        finish: &[u8],
    ) -> Result<Admitted, AdmissionError> {
        self.check(&mut responder.0, finish)
    }

    pub(super) fn prologue(&self, initiator: Party, responder: Party, context: &[u8]) -> Vec<u8> {
        let Charter { cluster, owner, .. } = self.charter();
        let parties = [initiator.into(), responder.into()];
        [b"recipe admission 1", &cluster.0[..], &owner.0, &parties, context].concat()
    }

    fn prove(&self, session: &mut Session, payload: Vec<u8>) -> Result<Vec<u8>, AdmissionError> {
        let binding = session.binding(self.me, self.incarnation);
        let proof = Proof {
            incarnation: self.incarnation,
            service_versions: self.service_versions.clone(),
            charter: self.charter.clone(),
            evidence: match self.me {
                Party::Owner => Vec::new(),
                Party::Seat(_) => self.platform.attest(&binding)?,
            },
            signature: self.key.sign(Purpose::Admission, &binding),
            payload,
        };
        session.seal(&self.wire_versions, &proof)
    }

    fn check(&self, session: &mut Session, sealed: &[u8]) -> Result<Admitted, AdmissionError> {
        let (wire_version, proof) = session.open(&self.wire_versions, sealed)?;
        let Proof { incarnation, service_versions, charter, evidence, signature, payload } = proof;
        let is_later =
            self.is_ours(charter.charter()) && charter.charter().version > self.charter().version;
        let judged_by = if is_later { charter.clone() } else { self.charter.clone() };
        let (peer, binding) = (session.peer, session.binding(session.peer, incarnation));
        check_signature(judged_by.charter(), peer, Purpose::Admission, &binding, &signature)?;
        if peer != Party::Owner {
            let policy = self.policy_under(judged_by.charter());
            self.platform.verify(&evidence, &binding, &policy, self.unix_time)?;
            let needs = judged_by.charter().service_version();
            if !service_versions.contains(&needs) {
                return Err(AdmissionError::ServiceVersion { has: service_versions, needs });
            }
        }
        Ok(Admitted { incarnation, payload, wire_version, service_versions, charter, judged_by })
    }
}

fn check_signature(
    charter: &Charter,
    peer: Party,
    purpose: Purpose,
    message: &[u8],
    signature: &[u8],
) -> Result<(), AdmissionError> {
    let key = charter.key_of(peer);
    key.and_then(|key| key.verify(purpose, message, signature).ok())
        .ok_or(AdmissionError::WrongKey(peer))
}
