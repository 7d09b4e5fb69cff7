//! The admission handshake.

mod noise;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use recipe_core::Entropy;
use recipe_core::planted::Fault;
use ring::digest::{SHA512, digest};
use serde::{Deserialize, Serialize};
use snow::{HandshakeState, TransportState};

use self::noise::{KEY_BYTES, TAG_BYTES};
use crate::signing::Purpose;
use crate::{Binding, Charter, EvidenceError, Party, Platform, SignedCharter, SigningKey};

/// Names one start of a replica. It is random, and dies with the replica's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation([u8; 16]);

/// Why a party was not admitted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AdmissionError {
    /// The key exchange failed.
    #[error("its handshake is damaged, or belongs to another one")]
    Handshake,
    /// It does not hold the key that the charter lists for it.
    #[error("it does not hold the key that this cluster now lists for {0}")]
    WrongKey(Party),
    /// Its evidence was refused, or ours could not be made.
    #[error("evidence failed: {0}")]
    Evidence(#[from] EvidenceError),
}

impl From<snow::Error> for AdmissionError {
    fn from(_: snow::Error) -> Self {
        AdmissionError::Handshake
    }
}

impl From<postcard::Error> for AdmissionError {
    fn from(_: postcard::Error) -> Self {
        AdmissionError::Handshake
    }
}

/// The other party, proven.
#[non_exhaustive]
pub struct Admitted {
    /// Which start of it this is.
    pub incarnation: Incarnation,
    /// What it sent along, which nobody else has seen or changed.
    pub payload: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Proof {
    incarnation: Incarnation,
    evidence: Vec<u8>,
    signature: Vec<u8>,
    payload: Vec<u8>,
}

/// A handshake that waits for its answer.
pub struct Initiator {
    peer: Party,
    noise: HandshakeState,
}

/// A key exchange that is done, with a party that has yet to prove itself.
pub struct Responder(Session);

struct Session {
    peer: Party,
    hash: Vec<u8>,
    noise: TransportState,
}

impl Session {
    fn new(peer: Party, noise: HandshakeState) -> Result<Self, AdmissionError> {
        let hash = noise.get_handshake_hash().to_vec();
        Ok(Session { peer, hash, noise: noise.into_transport_mode()? })
    }

    fn binding(&self, prover: Party, incarnation: Incarnation) -> Binding {
        let bound = [&self.hash[..], &[prover.into()], &incarnation.0].concat();
        digest(&SHA512, &bound).as_ref().try_into().expect("SHA-512 gives 64 bytes")
    }
}

/// One party's side of any number of handshakes.
///
/// | Step | Who | Sends |
/// |---|---|---|
/// | [`hello`](Self::hello) | initiator | a fresh key, signed so that strangers cannot make the responder work |
/// | [`answer`](Self::answer) | responder | a fresh key, and its proof |
/// | [`finish`](Self::finish) | initiator | its proof |
/// | [`accept`](Self::accept) | responder | |
///
/// The key exchange is Noise NN, authenticated by channel binding (section 11.2 of the Noise
/// specification). The handshake's hash covers both fresh keys, both parties, the cluster and the
/// owner's key. A proof is a signature over it by the party's key and, from a replica, evidence
/// that binds it.
///
/// ```
/// use std::sync::Arc;
///
/// use recipe_attestation::{Admission, Charter, ClusterId, Party, SignedCharter, SigningKey, Software};
/// use recipe_core::{Entropy, Seat};
///
/// let entropy = &mut Entropy::from_system();
/// let (key, ticket) = (SigningKey::generate(entropy), SigningKey::generate(entropy));
/// let seat = Seat::try_from(1)?;
/// let charter = Charter {
///     cluster: ClusterId(entropy.bytes()),
///     version: 1,
///     owner: key.public(),
///     protocol: "raft".into(),
///     platform: Software::NAME.into(),
///     durability: Default::default(),
///     seats: [seat].into_iter().collect(),
///     earlier: Vec::new(),
///     tickets: [(seat, ticket.public())].into(),
///     clauses: Vec::new(),
/// };
/// let (charter, platform) = (SignedCharter::new(charter, &key)?, Arc::new(Software));
/// let owner = Admission::new(charter.clone(), platform.clone(), Party::Owner, key, entropy)?;
/// let replica = Admission::new(charter, platform, Party::Seat(seat), ticket, entropy)?;
///
/// let (initiator, hello) = owner.hello(replica.party(), b"", entropy)?;
/// let (responder, answer) = replica.answer(Party::Owner, b"", &hello, Vec::new(), entropy)?;
/// let (admitted, finish) = owner.finish(initiator, &answer, b"a secret".into())?;
/// assert_eq!(admitted.incarnation, replica.incarnation());
/// assert_eq!(replica.accept(responder, &finish)?.payload, b"a secret");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Admission {
    charter: SignedCharter,
    platform: Arc<dyn Platform>,
    me: Party,
    key: SigningKey,
    incarnation: Incarnation,
}

impl Admission {
    /// A new incarnation of `me`, if `key` is the one that the charter lists for it.
    pub fn new(
        charter: SignedCharter,
        platform: Arc<dyn Platform>,
        me: Party,
        key: SigningKey,
        entropy: &mut Entropy,
    ) -> Result<Self, AdmissionError> {
        if charter.charter().key_of(me) != Some(key.public()) {
            return Err(AdmissionError::WrongKey(me));
        }
        if charter.charter().platform != platform.name() {
            let required = &charter.charter().platform;
            return Err(EvidenceError::Other(format!(
                "the cluster requires platform {required:?}"
            ))
            .into());
        }
        if charter.charter().trusts_clock() && me != Party::Owner {
            platform.require_clock()?;
        }
        let is_reborn = Fault::VoteAfterRestart.is_planted() && me != Party::Owner;
        let incarnation = Incarnation(if is_reborn { [me.into(); 16] } else { entropy.bytes() });
        Ok(Admission { charter, platform, me, key, incarnation })
    }

    /// The charter that it admits by.
    pub fn charter(&self) -> &Charter {
        self.charter.charter()
    }

    /// The same, with its signature.
    pub fn signed_charter(&self) -> &SignedCharter {
        &self.charter
    }

    /// Admits by another charter from now on, if that is this cluster's and this owner's. A new
    /// owner's key needs a new incarnation, so that nothing crosses over from the old owner's time.
    pub fn amend(&mut self, charter: SignedCharter) -> bool {
        let identity = |charter: &Charter| (charter.cluster, charter.owner);
        let fits = identity(charter.charter()) == identity(self.charter());
        if fits {
            self.charter = charter;
        }
        fits
    }

    /// Whether the charter still lists this party's key.
    pub fn is_listed(&self) -> bool {
        self.charter().key_of(self.me) == Some(self.key.public())
    }

    /// Who this is.
    pub fn party(&self) -> Party {
        self.me
    }

    /// Which start of that party this is.
    pub fn incarnation(&self) -> Incarnation {
        self.incarnation
    }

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
        self.check_signature(peer, Purpose::Hello, &[&prologue, hello].concat(), signature)?;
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

    fn prologue(&self, initiator: Party, responder: Party, context: &[u8]) -> Vec<u8> {
        let Charter { cluster, owner, .. } = self.charter();
        let parties = [initiator.into(), responder.into()];
        [b"recipe admission 1", &cluster.0[..], &owner.0, &parties, context].concat()
    }

    fn check_signature(
        &self,
        peer: Party,
        purpose: Purpose,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), AdmissionError> {
        let key = self.charter().key_of(peer);
        key.and_then(|key| key.verify(purpose, message, signature).ok())
            .ok_or(AdmissionError::WrongKey(peer))
    }

    fn prove(&self, session: &mut Session, payload: Vec<u8>) -> Result<Vec<u8>, AdmissionError> {
        let binding = session.binding(self.me, self.incarnation);
        let evidence = match self.me {
            Party::Owner => Vec::new(),
            Party::Seat(_) => self.platform.attest(&binding)?,
        };
        let signature = self.key.sign(Purpose::Admission, &binding);
        let proof = Proof { incarnation: self.incarnation, evidence, signature, payload };
        let proof = postcard::to_stdvec(&proof)?;
        let mut sealed = vec![0; proof.len() + TAG_BYTES];
        session.noise.write_message(&proof, &mut sealed)?;
        Ok(sealed)
    }

    fn check(&self, session: &mut Session, sealed: &[u8]) -> Result<Admitted, AdmissionError> {
        let mut proof = vec![0; sealed.len()];
        let length = session.noise.read_message(sealed, &mut proof)?;
        let Proof { incarnation, evidence, signature, payload } =
            postcard::from_bytes(&proof[..length])?;
        let (peer, binding) = (session.peer, session.binding(session.peer, incarnation));
        self.check_signature(peer, Purpose::Admission, &binding, &signature)?;
        if peer != Party::Owner {
            self.platform.verify(&evidence, &binding, &Default::default(), 0)?;
        }
        Ok(Admitted { incarnation, payload })
    }
}
