//! The checks of backups.

use std::sync::LazyLock;

use recipe_core::Entropy;
use recipe_core::fuzzing::{Target, join, reads, records};

use super::backup::BACKUP;
use super::{BackupError, NewCluster, Provenance, Restorer};
use crate::fuzzing::history::checkpoints;
use crate::fuzzing::{CLUSTER, found, open, seal};
use crate::journal::Vault;
use crate::state::is_last_part;

/// However it is read, only the genuine backup is restored.
pub const BACKUP_FILE: Target =
    Target { name: "backup", seeds: || vec![GENUINE.clone()], check: check_file };

/// The input is a backup's parts, and is sealed. If it is restored, it has an end, and all but its
/// head is carried over. It never puts another charter in place of the owner's.
pub const BACKUP_PARTS: Target =
    Target { name: "backup-parts", seeds: || checkpoints().map(join).into(), check: check_parts };

static HEIR: LazyLock<NewCluster> = LazyLock::new(|| found(Some(&CLUSTER.keys)));
static VAULT: LazyLock<Vault> =
    LazyLock::new(|| CLUSTER.keys.backup_vault(CLUSTER.charter.charter()));
static GENUINE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let [parts, ..] = checkpoints();
    seal(BACKUP, &VAULT, &parts.iter().map(Vec::as_slice).collect::<Vec<_>>())
});
static RESTORED: LazyLock<Vec<u8>> = LazyLock::new(|| restore([&GENUINE[..]]).unwrap());

/// The new cluster's first checkpoint.
fn restore<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<u8>, BackupError> {
    let (keys, charter) = (&CLUSTER.keys, CLUSTER.charter.charter());
    let entropy = &mut Entropy::dangerous_from_seed(0);
    let mut restorer = Restorer::new(keys, charter, HEIR.clone(), false, entropy)?;
    let parts: Result<Vec<_>, _> = reads.into_iter().map(|read| restorer.feed(read)).collect();
    let checkpoint = parts?.concat();
    restorer.finish().map(|_| checkpoint)
}

fn check_file(input: &[u8]) -> bool {
    let restored = restore(reads(input)).ok();
    assert_eq!(restored.as_ref(), input.starts_with(&GENUINE).then_some(&*RESTORED));
    restored.is_some()
}

fn check_parts(input: &[u8]) -> bool {
    let parts: Vec<_> = records(input).filter(|part| !part.is_empty()).collect();
    let (backup, charter) = (seal(BACKUP, &VAULT, &parts), CLUSTER.charter.charter());
    let provenance = Provenance::read(&CLUSTER.keys, charter, &backup).unwrap();
    assert_eq!(provenance.map(|it| it.charter).as_ref(), parts.first().map(|_| charter));
    let Ok(checkpoint) = restore([&backup[..]]) else { return false };
    let vault = HEIR.keys.secrets.vault(HEIR.charter.charter().cluster);
    assert_eq!(open(Restorer::FILE, &vault, [&checkpoint[..]]).0[1..], parts[1..]);
    assert!(parts.last().is_some_and(|last| is_last_part(last)));
    true
}
