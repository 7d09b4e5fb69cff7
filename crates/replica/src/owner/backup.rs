//! Backups: one sealed file with a cluster's state at one position, in the format of a whole checkpoint.

use std::time::Duration;

use recipe_attestation::Party;
use recipe_core::{Index, Position};

use super::{Headway, Steward};
use crate::clock::time_unchanged;
use crate::journal::FileWriter;
use crate::state::is_last_part;
use crate::wire::{self, Bulk};
use crate::{ClusterId, FileKind, FileName};

/// How long a source may send no byte. One part can take far longer, since it may hold a large value.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the cluster may apply nothing, while no seat has applied enough to be the source.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// No data directory has a file of this number, so no backup passes for a replica's checkpoint.
pub(super) const BACKUP: FileName = FileName { number: 0, kind: FileKind::Checkpoint };

/// Why a backup could not be made or restored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BackupError {
    /// The cluster does not serve.
    #[error("the cluster is not serving; run `recipe start` first")]
    NotServing,
    /// The seat that was sending the state stopped.
    #[error("{0} stopped sending the backup; try again")]
    Interrupted(Party),
    /// The file is no backup, or not a whole one.
    #[error("it is not a backup, or is damaged or cut short at byte {0}")]
    Damaged(u64),
    /// The file was written by another release.
    #[error("it has format version {0}, which this release cannot read")]
    UnknownFormat(u32),
    /// The file is another cluster's.
    #[error("it is a backup of another cluster, {0}; use that cluster's owner directory")]
    OtherCluster(ClusterId),
    /// The owner's keys were rotated after this copy of them was made.
    #[error("it is sealed under a key that this owner directory lacks; use a later copy of it")]
    UnknownKey,
    /// A cluster without disks cannot start from a file.
    #[error(
        "a cluster that keeps its data in memory cannot be restored; restore it with durability \"disk\""
    )]
    NoDisk,
}

/// The next bytes of a backup.
pub struct BackupChunk {
    /// They are sealed.
    pub bytes: Vec<u8>,
    /// Whether the backup ends with them.
    pub is_last: bool,
}

pub(super) struct Backup {
    request: Request,
    writer: FileWriter,
    /// How far the cluster has got, and since when.
    headway: (Headway, Duration),
    /// When its source last said that it had not applied enough.
    refused_at: Option<Duration>,
}

struct Request {
    id: u64,
    source: Party,
    link: u64,
    /// How far the state has to be applied.
    least: (Index, Position),
    /// How many bytes the link has brought, and since when.
    received: (u64, Duration),
}

impl Steward {
    /// Starts a backup, which will hold every write that was acknowledged before this steward was
    /// made.
    pub fn begin_backup(&mut self) -> Result<(), BackupError> {
        let request = self.request_copy(None).ok_or(BackupError::NotServing)?;
        let vault = self.keys.backup_vault(self.links.charter());
        let writer = FileWriter::new(BACKUP, &vault, &mut self.entropy);
        let headway = (Headway::default(), self.now);
        self.backup = Some(Backup { request, writer, headway, refused_at: None });
        Ok(())
    }

    /// Such a write is in the log or the records of one seat of any quorum that has reported to us,
    /// so the state has to reach the furthest of those, or else an `earlier` such bound.
    fn request_copy(&mut self, earlier: Option<(Index, Position)>) -> Option<Request> {
        let (_, serving) = self.roll.serving()?;
        let progress =
            || serving.iter().filter_map(|seat| Some((seat, self.roll.get(seat)?.report.progress)));
        let index = progress().map(|(_, progress)| progress.end.index).max()?;
        let recorded = progress().filter_map(|(_, progress)| progress.last_recorded()).max();
        // A bound has to come whole from one set of reports: its records may be entries in the next.
        let now = (index, recorded.unwrap_or_default());
        let least @ (index, position) = earlier.filter(|earlier| earlier.0 <= index).unwrap_or(now);
        let (source, _) = progress().max_by_key(|(_, progress)| progress.applied)?;
        let (link, id) = (self.links.seat(source)?, u64::from_le_bytes(self.entropy.bytes()));
        link.send_bulk(&Bulk::Copy { id, index, position });
        let received = (link.bulk_traffic().received_bytes, self.now);
        Some(Request { id, source: link.peer, link: link.id, least, received })
    }

    /// What has arrived of the backup since the last call, if anything.
    pub fn poll_backup(&mut self) -> Result<Option<BackupChunk>, BackupError> {
        let Some(mut backup) = self.backup.take() else { return Ok(None) };
        let Request { source, .. } = backup.request;
        let headway = self.headway(backup.headway.0);
        let stalled_for = time_unchanged(&mut backup.headway, headway, self.now);
        if let Some(refused_at) = backup.refused_at {
            if stalled_for >= STALL_TIMEOUT {
                return Err(BackupError::Interrupted(source));
            } else if refused_at < self.now
                && let Some(request) = self.request_copy(Some(backup.request.least))
            {
                (backup.request, backup.refused_at) = (request, None);
            } else {
                self.backup = Some(backup);
                return Ok(None);
            }
        }
        let Request { id: ours, source, link, ref mut received, .. } = backup.request;
        let link = self.links.find(source, link).ok_or(BackupError::Interrupted(source))?;
        if time_unchanged(received, link.bulk_traffic().received_bytes, self.now) >= SILENCE_TIMEOUT
        {
            return Err(BackupError::Interrupted(source));
        }
        let mut is_last = false;
        while let Some(message) = link.next_bulk() {
            match wire::decode(&message) {
                Some(Bulk::Part { id, part }) if id == ours => {
                    backup.writer.record(|out| out.extend_from_slice(part));
                    is_last = is_last_part(part);
                }
                Some(Bulk::Unavailable { id }) if id == ours => backup.refused_at = Some(self.now),
                _ => {}
            }
        }
        let (_, bytes) = backup.writer.take();
        if !is_last {
            self.backup = Some(backup);
        }
        Ok((!bytes.is_empty()).then_some(BackupChunk { bytes, is_last }))
    }
}
