//! The admission handshake.

mod error;
mod exchange;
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

pub use self::error::AdmissionError;
pub use self::exchange::{Admitted, Initiator, Responder};
use self::proof::WIRE_VERSIONS;
use crate::{
    Charter, EvidenceError, Incarnation, Party, Platform, Policy, SignedCharter, SigningKey,
};

/// A change to a policy.
pub type PolicyEdit = Arc<dyn Fn(&mut Policy) + Send + Sync>;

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
}
