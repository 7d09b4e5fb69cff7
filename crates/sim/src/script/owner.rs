//! Running the owner's command.

use std::sync::Arc;

use recipe_attestation::Policy;
use recipe_core::{Seat, Seats};
use recipe_replica::Rights;
use recipe_replica::owner::{
    AmendmentError, BackupError, ClientFiles, Progress, Steward, TermsChange,
};

use crate::Cluster;
use crate::cluster::Machine;

impl Cluster {
    /// Runs `recipe start --watch`, in place of any that runs, without waiting for these seats.
    pub fn start_owner(&mut self, without: &[Seat]) {
        self.stop_owner();
        self.launch_owner(without.iter().copied().collect::<Seats>(), None);
    }

    /// Runs `recipe policy` with this edit, in place of any command of the owner's, up to where it
    /// would [sign](Self::change_terms).
    pub fn try_policy(
        &mut self,
        without: &[Seat],
        edit: impl Fn(&mut Policy) + Send + Sync + 'static,
    ) {
        self.stop_owner();
        self.launch_owner(without.iter().copied().collect(), Some(Arc::new(edit)));
    }

    /// Has the owner's running command sign and issue a change.
    pub fn change_terms(&mut self, change: TermsChange) -> Result<(), AmendmentError> {
        self.sign_terms(change).map(drop)
    }

    /// Has the owner's running command list a client that may do everything, and returns its files.
    pub fn add_client(&mut self, name: &str) -> Result<ClientFiles, AmendmentError> {
        let change =
            TermsChange::AddClient { name: name.into(), rights: Rights::default(), days: 1 };
        Ok(self.sign_terms(change)?.expect("a new client gets files"))
    }

    fn sign_terms(&mut self, change: TermsChange) -> Result<Option<ClientFiles>, AmendmentError> {
        self.trace.note(0, self.now, || format!("signs {change:?}"));
        self.steward().ok_or(AmendmentError::NotServing)?.change_terms(change)
    }

    /// Runs `recipe backup`, in place of any command of the owner's, and returns the file.
    pub fn backup(&mut self) -> Result<Vec<u8>, BackupError> {
        self.start_owner(&[]);
        let (mut file, mut has_begun, mut outcome) = (Vec::new(), false, None);
        let _ = self.run_until(|cluster| {
            let Some(steward) = cluster.steward() else { return true };
            has_begun = has_begun || steward.begin_backup().is_ok();
            match steward.poll_backup() {
                Ok(Some(chunk)) => {
                    file.extend(chunk.bytes);
                    outcome = chunk.is_last.then_some(Ok(()));
                }
                Ok(None) => {}
                Err(error) => outcome = Some(Err(error)),
            }
            outcome.is_some()
        });
        self.stop_owner();
        self.inspect(&file, "in a backup");
        outcome.unwrap_or(Err(BackupError::NotServing)).map(|()| file)
    }

    pub(crate) fn steward(&mut self) -> Option<&mut Steward> {
        self.processes.values_mut().find_map(|running| match &mut running.machine {
            Machine::Owner(steward) => Some(&mut **steward),
            Machine::Replica(_) => None,
        })
    }

    /// Ends the owner's command.
    pub fn stop_owner(&mut self) {
        self.processes_of(0).into_iter().for_each(|process| self.kill(process));
    }

    /// How far the owner's command has got, if it runs.
    pub fn owner_progress(&self) -> Option<Progress> {
        self.processes.values().rev().find_map(|running| match &running.machine {
            Machine::Owner(owner) => Some(owner.progress()),
            Machine::Replica(_) => None,
        })
    }

    /// Whether the owner's command sees the cluster serve under its latest charter.
    pub fn is_settled(&self) -> bool {
        self.processes
            .values()
            .any(|running| matches!(&running.machine, Machine::Owner(owner) if owner.is_settled()))
    }
}
