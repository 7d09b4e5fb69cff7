//! The owner's side: founding a cluster, and starting it when it has no live majority.

mod cold_start;
mod founding;
mod verdict;

use recipe_attestation::SigningKey;
use recipe_core::Position;
use serde::{Deserialize, Serialize};

pub use self::cold_start::{ColdStart, OwnerSetup, Progress};
pub use self::founding::{ClientFiles, FoundingError, NewCluster, found, found_with};
pub use self::verdict::Refusal;
pub use crate::secrets::CertificateKeys;
use crate::secrets::{Authority, Secrets};

/// The owner's secrets. Whoever has them can read the cluster's disks, so no host may.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnerKeys {
    signing: SigningKey,
    secrets: Secrets,
    client_authority: Authority,
}

/// What the owner remembers of the cluster, to notice when all its disks are rolled back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnerRecord {
    /// The latest generation that this owner has taken.
    generation: u64,
    /// The highest position that it has seen committed.
    seen: Option<Position>,
}
