//! What each party shows the other, once their keys are exchanged.

use std::ops::RangeInclusive;

use ring::digest::{SHA512, digest};
use serde::{Deserialize, Serialize};
use snow::{HandshakeState, TransportState};

use super::AdmissionError;
use super::noise::{MESSAGE_BYTES, TAG_BYTES};
use crate::{Binding, Incarnation, Party, SignedCharter};

/// The versions of the messages between replicas that this release speaks.
pub(super) const WIRE_VERSIONS: RangeInclusive<u32> = 2..=2;

/// The sender's wire versions go ahead of this, so that any release can read that much.
#[derive(Serialize, Deserialize)]
pub(super) struct Proof {
    pub incarnation: Incarnation,
    pub service_versions: RangeInclusive<u32>,
    pub charter: SignedCharter,
    pub evidence: Vec<u8>,
    pub signature: Vec<u8>,
    pub payload: Vec<u8>,
}

pub(super) struct Session {
    pub peer: Party,
    hash: Vec<u8>,
    noise: TransportState,
}

impl Session {
    pub fn new(peer: Party, noise: HandshakeState) -> Result<Self, AdmissionError> {
        let hash = noise.get_handshake_hash().to_vec();
        Ok(Session { peer, hash, noise: noise.into_transport_mode()? })
    }

    pub fn binding(&self, prover: Party, incarnation: Incarnation) -> Binding {
        let bound = [&self.hash[..], &[prover.into()], &incarnation.0].concat();
        digest(&SHA512, &bound).as_ref().try_into().expect("SHA-512 gives 64 bytes")
    }

    pub fn seal(
        &mut self,
        wire_versions: &RangeInclusive<u32>,
        proof: &Proof,
    ) -> Result<Vec<u8>, AdmissionError> {
        let mut sealed = Vec::new();
        let bytes = postcard::to_vec(&(wire_versions, proof)).expect("a proof is plain data");
        for part in bytes.chunks(MESSAGE_BYTES - TAG_BYTES) {
            let start = sealed.len();
            sealed.resize(start + part.len() + TAG_BYTES, 0);
            self.noise.write_message(part, &mut sealed[start..])?;
        }
        Ok(sealed)
    }

    /// Also returns the highest wire version that both parties speak.
    pub fn open(
        &mut self,
        ours: &RangeInclusive<u32>,
        sealed: &[u8],
    ) -> Result<(u32, Proof), AdmissionError> {
        let (mut bytes, mut length) = (vec![0; sealed.len()], 0);
        for message in sealed.chunks(MESSAGE_BYTES) {
            length += self.noise.read_message(message, &mut bytes[length..])?;
        }
        let (theirs, proof): (RangeInclusive<u32>, _) =
            postcard::take_from_bytes(&bytes[..length])?;
        let highest = *ours.end().min(theirs.end());
        if !ours.contains(&highest) || !theirs.contains(&highest) {
            return Err(AdmissionError::WireVersion { ours: ours.clone(), theirs });
        }
        Ok((highest, postcard::from_bytes(proof)?))
    }
}
