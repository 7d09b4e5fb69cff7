//! What the owner does in the middle of the faults, apart from changing seats.

use std::time::Duration;

use recipe_replica::owner::TermsChange;

use super::Nemesis;
use crate::checks::Witness;
use crate::{Cluster, Event};

/// A backup, as far as it has arrived.
pub(crate) struct Backup {
    pub begun_at: Duration,
    pub bytes: Vec<u8>,
    pub is_whole: bool,
    /// The owner's command that makes it, and whether that has asked a seat yet.
    command: (Option<crate::Process>, bool),
}

impl Nemesis {
    /// Signs a new policy, a rotation of the storage key or its end, or the other version of the service.
    pub(super) fn change_terms(&mut self, cluster: &mut Cluster) {
        let charter = cluster.directory.latest.charter();
        let change = match self.dice.below(3) {
            _ if cluster.directory.owner.charter != cluster.directory.latest => return,
            _ if charter.rotation().is_under_way() => TermsChange::RetireKeys,
            0 => {
                TermsChange::ServiceVersion(Witness::LATEST_VERSION + 1 - charter.service_version())
            }
            // Clients know the authority of only one rotation ahead.
            choice => {
                TermsChange::Policy { rotates_keys: choice == 1 && charter.rotation().number == 0 }
            }
        };
        let is_signed = cluster.change_terms(change).is_ok();
        cluster.reach.add(Event::NewTerms, is_signed.into());
    }

    /// Runs `recipe backup`, unless one has been made.
    pub(super) fn begin_backup(&mut self, cluster: &mut Cluster) {
        if self.backup.as_ref().is_none_or(|backup| !backup.is_whole) {
            cluster.start_owner(&[]);
            let command = (cluster.processes_of(0).pop(), false);
            self.backup =
                Some(Backup { begun_at: cluster.now, bytes: Vec::new(), is_whole: false, command });
        }
    }

    pub(super) fn tend_backup(&mut self, cluster: &mut Cluster) {
        let is_running =
            |it: &&mut Backup| !it.is_whole && it.command.0 == cluster.processes_of(0).pop();
        let Some((backup, owner)) = self.backup.as_mut().filter(is_running).zip(cluster.steward())
        else {
            return;
        };
        backup.command.1 = backup.command.1 || owner.begin_backup().is_ok();
        match owner.poll_backup() {
            Ok(chunk) => chunk.into_iter().for_each(|chunk| {
                cluster.inspect(&chunk.bytes, "in a backup");
                backup.bytes.extend(chunk.bytes);
                backup.is_whole = chunk.is_last;
            }),
            Err(_) => self.backup = None,
        }
    }
}
