//! Where the seats are, and what they have to show.

use std::sync::Arc;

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
    /// `None` if evidence is not checked, or there is no hardware to make any.
    expected: Option<Expected>,
}

/// What a seat's evidence has to show.
struct Expected {
    platform: Arc<dyn Platform>,
    policy: Policy,
    cluster: ClusterId,
    owner: PublicKey,
}

impl Files {
    pub fn read(options: &Options) -> Result<Self, Error> {
        let ClusterFile { source, cluster, platform, owner, policy, seats, .. } =
            ClusterFile::parse(Source::read(&options.config)?)?;
        let expected = match (options.checks_evidence && platform.has_hardware(), owner, policy) {
            (false, ..) => None,
            (true, Some(owner), Some(policy)) => {
                Some(Expected { platform, policy, cluster, owner })
            }
            (true, owner, _) => {
                let missing = if owner.is_none() { "`owner`" } else { "[policy]" };
                let problem = format_args!("it has no {missing}; copy the owner's file again");
                return Err(source.error(None, problem));
            }
        };
        Ok(Files { seats, credentials: Credentials::load(&options.credentials)?, expected })
    }

    pub async fn check_evidence(&self, connection: &mut Connection) -> Result<(), Error> {
        let Some(Expected { platform, policy, cluster, owner }) = &self.expected else {
            return Ok(());
        };
        let binding = server_binding(*cluster, *owner, &connection.certificate);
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
