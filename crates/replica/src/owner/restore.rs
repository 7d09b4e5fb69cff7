//! New clusters that are made from a backup.

use recipe_attestation::{Charter, Durability};
use recipe_core::{Entropy, Position};

use super::backup::BACKUP;
use super::{BackupError, NewCluster, OwnerKeys};
use crate::journal::{FileReader, FileWriter, Vault};
use crate::state::{head_regime, is_last_part, restored_head};
use crate::{Failure, FileKind, FileName, wire};

/// What the start of a backup tells.
pub struct Provenance {
    /// The later of its own charter and the owner's. An old copy of the owner's directory has a
    /// policy that may allow builds which were revoked before the backup was made.
    pub charter: Charter,
    /// Its key has been replaced since, so whoever was locked out then could have forged it.
    pub has_retired_key: bool,
}

impl Provenance {
    /// `None` if `start` does not hold a whole first record that these keys open.
    pub fn read(
        keys: &OwnerKeys,
        charter: &Charter,
        start: &[u8],
    ) -> Result<Option<Self>, BackupError> {
        let mut vault = keys.restore_vault(charter);
        for has_retired_key in [false, true] {
            if has_retired_key {
                vault.former = keys.retired_secrets(charter).collect();
            }
            let mut reader = FileReader::new(BACKUP);
            reader.feed(start, false);
            let Some((_, head)) = reader.next_record(&vault).map_err(explain)? else { continue };
            let signed = head_regime(&head).and_then(|regime| regime.signed_charter());
            let own = signed.as_ref().map(|signed| signed.charter());
            let later = own.filter(|own| keys.signs(own) && own.version > charter.version);
            return Ok(Some(Provenance {
                charter: later.unwrap_or(charter).clone(),
                has_retired_key,
            }));
        }
        Ok(None)
    }
}

/// Turns a backup into the first checkpoint of a new cluster, of which every seat gets a copy.
pub struct Restorer {
    old: Vault,
    reader: FileReader,
    writer: FileWriter,
    cluster: NewCluster,
    position: Option<Position>,
    is_whole: bool,
}

impl Restorer {
    /// The name of that checkpoint in each data directory.
    pub const FILE: FileName = FileName { number: 1, kind: FileKind::Checkpoint };

    /// Restores a backup of the cluster with these keys and this charter into `cluster`, which was
    /// founded as [heir](super::Founding::heir_to) to them.
    pub fn new(
        keys: &OwnerKeys,
        charter: &Charter,
        cluster: NewCluster,
        trusts_retired_keys: bool,
        entropy: &mut Entropy,
    ) -> Result<Self, BackupError> {
        if cluster.charter.charter().durability == Durability::Memory {
            return Err(BackupError::NoDisk);
        }
        let [ours, theirs] = [&cluster.keys, keys].map(|keys| wire::encode(&keys.secrets.pages));
        assert!(ours == theirs, "the backup's pages would be divided by another secret");
        let mut old = keys.restore_vault(charter);
        if trusts_retired_keys {
            old.former.extend(keys.retired_secrets(charter));
        }
        let writer = FileWriter::new(
            Self::FILE,
            &cluster.keys.secrets.vault(cluster.charter.charter().cluster),
            entropy,
        );
        Ok(Restorer {
            old,
            reader: FileReader::new(BACKUP),
            writer,
            cluster,
            position: None,
            is_whole: false,
        })
    }

    /// Takes the backup's next bytes, and returns the checkpoint's.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Vec<u8>, BackupError> {
        self.reader.feed(bytes, false);
        while let Some((offset, part)) = self.reader.next_record(&self.old).map_err(explain)? {
            if self.position.is_some() {
                self.writer.record(|out| out.extend_from_slice(&part));
            } else {
                let (head, position) = restored_head(&part).ok_or(BackupError::Damaged(offset))?;
                self.writer.record(|out| out.extend(head));
                self.position = Some(position);
            }
            self.is_whole = is_last_part(&part);
        }
        if self.reader.has_unknown_key {
            Err(BackupError::UnknownKey)
        } else {
            Ok(self.writer.take().1)
        }
    }

    /// Returns the new cluster's keys, if the backup was whole.
    pub fn finish(mut self) -> Result<NewCluster, BackupError> {
        self.cluster.record.seen = self.position;
        self.is_whole.then_some(self.cluster).ok_or(BackupError::Damaged(self.reader.stopped_at()))
    }
}

fn explain(failure: Failure) -> BackupError {
    match failure {
        Failure::UnknownFormat { version, .. } => BackupError::UnknownFormat(version),
        Failure::ForeignFile { cluster, .. } => BackupError::OtherCluster(cluster),
        _ => BackupError::Damaged(0),
    }
}
