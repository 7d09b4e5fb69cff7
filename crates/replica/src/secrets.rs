//! What the owner entrusts to attested replicas.

use recipe_attestation::ClusterId;
use recipe_core::cipher::Secret;
use serde::{Deserialize, Serialize};

use crate::certificates::Authority;
use crate::journal::Vault;

/// A cluster's secrets. No host stores them: a replica gets them in each incarnation, from a peer
/// or from the owner.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Secrets {
    /// Each file's key comes from this and the file's own salt.
    pub storage: Secret,
    /// Earlier storage secrets, for as long as a cold start may need them.
    pub former_storage: Vec<Secret>,
    /// Divides keys into pages, and seals clients' rights. It is never replaced.
    pub pages: Secret,
    /// Replicas issue their own server certificates under it.
    pub server_authority: Authority,
    /// The certificate that clients' certificates chain to. Its key stays with the owner.
    pub client_root: Vec<u8>,
}

/// The secrets of one [rotation](recipe_attestation::Rotation).
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entrusted {
    pub rotation: u64,
    pub secrets: Secrets,
}

impl Secrets {
    pub fn vault(&self, cluster: ClusterId) -> Vault {
        Vault { cluster, secret: self.storage.clone(), former: self.former_storage.clone() }
    }
}
