//! The owner's side: founding a cluster, starting it when it has no live majority, changing its
//! charter, and backing it up.

mod amendment;
mod backup;
mod clients;
mod cold_start;
mod founding;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod headway;
mod keys;
#[cfg(test)]
pub(crate) mod probe;
mod restore;
mod roll;
mod steward;
mod terms;
mod verdict;

use recipe_attestation::PublicKey;
use recipe_core::Position;
use serde::{Deserialize, Serialize};

pub use self::amendment::{Amended, Amendment, AmendmentError};
pub use self::backup::{BackupChunk, BackupError};
pub use self::clients::{ClientFiles, DEFAULT_CLIENT, DEFAULT_CLIENT_DAYS};
pub use self::cold_start::Progress;
pub use self::founding::{Founding, FoundingError, NewCluster};
pub use self::headway::Headway;
pub use self::keys::OwnerKeys;
pub use self::restore::{Provenance, Restorer};
pub use self::steward::{OwnerSetup, Steward};
pub use self::terms::TermsChange;
pub use self::verdict::Refusal;
pub use crate::certificates::CertificateKeys;
use crate::state::Marks;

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
    /// The latest generation that this owner has told seats to begin.
    begun: u64,
    /// How far it has seen each seat's writes acknowledged.
    marks: Marks,
}
