//! The checks of the replica's parsers. Those that need a module's private parts lie within it.

mod directory;
mod files;
pub(crate) mod history;
mod stored;

use std::sync::LazyLock;

use recipe_attestation::Software;
use recipe_core::Entropy;

pub use self::files::{FILES, JOURNAL, PAGES};
pub(crate) use self::files::{open, seal};
pub use self::stored::STORED;
pub use crate::front::fuzzing::{DIALOGUE, RESP, commands};
pub use crate::links::fuzzing::{LANE, LINKS, MESSAGES, PIECES};
pub use crate::owner::fuzzing::{BACKUP_FILE, BACKUP_PARTS};
use crate::owner::{CertificateKeys, Founding, NewCluster, OwnerKeys};

/// A cluster that is the same in every process, so that an input which failed once fails again.
pub(crate) static CLUSTER: LazyLock<NewCluster> = LazyLock::new(|| found(None));

pub(crate) fn found(heir_to: Option<&OwnerKeys>) -> NewCluster {
    let (platform, certificate_keys) = (Software::NAME, CertificateKeys::Ed25519);
    let founding =
        Founding { platform, seats: 3, certificate_keys, heir_to, ..Founding::default() };
    founding.found(&mut Entropy::dangerous_from_seed(heir_to.is_some().into())).unwrap()
}
