//! Where the seats are, and what they have to show.

use std::sync::{Arc, atomic::AtomicU64};

use recipe_attestation::{ClusterId, EvidenceError, Platform, Policy, PublicKey, server_binding};
use rustls::pki_types::UnixTime;

use crate::{
    Connection, Credentials, Error, Options, Reply,
    config::{ClusterFile, ListedSeat, Source},
};

/// What a client's files say.
pub(super) struct Files {
    pub seats: Vec<ListedSeat>,
    pub credentials: Credentials,
    cluster: ClusterId,
    /// The latest generation of this cluster that the client has met.
    pub latest_generation: Arc<AtomicU64>,
    /// `None` if evidence is not checked, or there is no hardware to make any.
    expected: Option<Expected>,
}

/// What a seat's evidence has to show.
struct Expected {
    platform: Arc<dyn Platform>,
    policy: Policy,
    owner: PublicKey,
}

impl Files {
    /// What the client has learnt under `earlier` files still holds, if those were the same cluster's.
    pub fn read(options: &Options, earlier: Option<&Files>) -> Result<Self, Error> {
        let ClusterFile { source, cluster, platform, owner, policy, seats, .. } =
            ClusterFile::parse(Source::read(&options.config)?)?;
        let expected = match (options.checks_evidence && platform.has_hardware(), owner, policy) {
            (false, ..) => None,
            (true, Some(owner), Some(policy)) => Some(Expected { platform, policy, owner }),
            (true, owner, _) => {
                let missing = if owner.is_none() { "`owner`" } else { "[policy]" };
                let problem = format_args!("it has no {missing}; copy the owner's file again");
                return Err(source.error(None, problem));
            }
        };
        let credentials = Credentials::load(&options.credentials)?;
        let earlier = earlier.filter(|files| files.cluster == cluster);
        let latest_generation = earlier.map(|it| it.latest_generation.clone()).unwrap_or_default();
        Ok(Files { seats, credentials, cluster, latest_generation, expected })
    }

    pub async fn check_evidence(&self, connection: &mut Connection) -> Result<(), Error> {
        let Some(Expected { platform, policy, owner }) = &self.expected else {
            return Ok(());
        };
        let binding = server_binding(self.cluster, *owner, &connection.certificate);
        let verdict = match connection.call(&[b"RECIPE.EVIDENCE"]).await? {
            Reply::Bulk(evidence) => {
                platform.verify(&evidence, &binding, policy, UnixTime::now().as_secs()).map(drop)
            }
            Reply::Error(message) => Err(EvidenceError::Unavailable(message)),
            _ => Err(EvidenceError::WrongPlatform(platform.name())),
        };
        verdict.map_err(|cause| Error::Evidence { address: connection.address.clone(), cause })
    }
}
