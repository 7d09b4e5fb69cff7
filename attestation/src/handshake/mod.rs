//! The admission handshake.

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod noise;
mod proof;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::Arc;

use recipe_core::Entropy;
use recipe_core::planted::Fault;
use serde::{Deserialize, Serialize};
use snow::HandshakeState;

use self::noise::{KEY_BYTES, TAG_BYTES};
use self::proof::{Proof, Session, WIRE_VERSIONS};
use crate::signing::Purpose;
use crate::{Charter, EvidenceError, Party, Platform, Policy, SignedCharter, SigningKey};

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
    /// The two releases are too far apart.
    #[error(
        "it speaks wire versions {theirs:?}, and this release {ours:?}; upgrade by way of a release between them"
    )]
    WireVersion {
        /// What this release speaks.
        ours: RangeInclusive<u32>,
        /// What the other party speaks.
        theirs: RangeInclusive<u32>,
    },
    /// A build lacks the version of the service that the charter names.
    #[error("its build runs versions {has:?} of the service, and the cluster runs version {needs}")]
    ServiceVersion {
        /// What the build has.
        has: RangeInclusive<u32>,
        /// What the charter says.
        needs: u32,
    },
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
    /// The highest version of the messages between replicas that both speak.
    pub wire_version: u32,
    /// The versions of the service that its build can run.
    pub service_versions: RangeInclusive<u32>,
    /// The charter that it holds.
    pub charter: SignedCharter,
    /// The later of that and ours, which it has passed.
    pub judged_by: SignedCharter,
}

/// A change to a policy.
pub type PolicyEdit = Arc<dyn Fn(&mut Policy) + Send + Sync>;

/// A handshake that waits for its answer.
pub struct Initiator {
    peer: Party,
    noise: HandshakeState,
}

/// A key exchange that is done, with a party that has yet to prove itself.
pub struct Responder(Session);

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
/// that binds it. It also carries the party's charter, so that a seat which missed a change of
/// policy can still meet the builds that the change allowed.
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
    wire_versions: RangeInclusive<u32>,
    service_versions: RangeInclusive<u32>,
    unix_time: u64,
    trial: Option<PolicyEdit>,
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
        Ok(Admission {
            charter,
            platform,
            me,
            key,
            incarnation,
            wire_versions: WIRE_VERSIONS,
            service_versions: 1..=1,
            unix_time: 0,
            trial: None,
        })
    }

    /// Says which versions of the service this build can run, if not version 1 alone.
    pub fn with_service_versions(self, service_versions: RangeInclusive<u32>) -> Self {
        Admission { service_versions, ..self }
    }

    /// Judges evidence by the charter's policy as `edit` would change it. That lets an owner reach
    /// the seats that a new policy would admit, and only those, before signing it.
    pub fn on_trial(self, edit: Option<PolicyEdit>) -> Self {
        Admission { trial: edit, ..self }
    }

    /// Tells the date, for evidence's collateral. The policy bounds how far back a host can set it.
    pub fn set_date(&mut self, unix_time: u64) {
        self.unix_time = unix_time;
    }

    /// The platform that makes and checks evidence.
    pub fn platform(&self) -> &dyn Platform {
        &*self.platform
    }

    /// The policy that evidence is judged by under `charter`.
    pub fn policy_under(&self, charter: &Charter) -> Policy {
        let mut policy = charter.policy().clone();
        self.trial.iter().for_each(|edit| edit(&mut policy));
        policy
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
        let fits = self.is_ours(charter.charter());
        if fits {
            self.charter = charter;
        }
        fits
    }

    fn is_ours(&self, charter: &Charter) -> bool {
        (charter.cluster, charter.owner) == (self.charter().cluster, self.charter().owner)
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

    fn prologue(&self, initiator: Party, responder: Party, context: &[u8]) -> Vec<u8> {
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
