//! The owner's side: founding a cluster, starting it when it has no live majority, changing its
//! charter, and backing it up.

mod amendment;
mod backup;
mod cold_start;
mod founding;
mod roll;
mod steward;
mod verdict;

use recipe_attestation::{Charter, PublicKey, SigningKey};
use recipe_core::Position;
use recipe_core::cipher::Secret;
use serde::{Deserialize, Serialize};

pub use self::amendment::{Amended, Amendment, AmendmentError};
pub use self::backup::{BackupChunk, BackupError, Restorer};
pub use self::cold_start::Progress;
pub use self::founding::{ClientFiles, Founding, FoundingError, NewCluster};
pub use self::steward::{OwnerSetup, Steward};
pub use self::verdict::Refusal;
pub use crate::secrets::CertificateKeys;
use crate::secrets::{Authority, Secrets};

/// The owner's secrets. Whoever has them can read the cluster's disks, so no host may.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnerKeys {
    signing: SigningKey,
    secrets: Secrets,
    client_authority: Authority,
    /// Every earlier storage secret, to open old backups.
    retired_storage: Vec<Secret>,
}

impl OwnerKeys {
    /// Whether these are the keys that `charter` is signed with.
    pub fn signs(&self, charter: &Charter) -> bool {
        self.signing.public() == charter.owner
    }
}

/// What the owner remembers of the cluster, to notice when all its disks are rolled back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnerRecord {
    /// The latest generation that this owner has taken.
    generation: u64,
    /// The highest position that it has seen committed.
    seen: Option<Position>,
    /// The latest version of the charter whose seats it has seen in force.
    settled: u64,
    /// The owner's key under which it last saw the cluster serve. Once that is the present one,
    /// storage secrets from before a rotation are no longer handed out.
    served_under: Option<PublicKey>,
}
