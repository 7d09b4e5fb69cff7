//! Getting the cluster's secrets, passing them on, and reading the disk with them.

use std::time::Duration;

use recipe_attestation::{Durability, Party};
use recipe_core::store::Store;

use super::{Replica, Stage};
use crate::Failure;
use crate::journal::{Journal, Recovery};
use crate::links::Peer;
use crate::member::Member;
use crate::secrets::Entrusted;
use crate::state::State;
use crate::wire::Control;

const ASKING_INTERVAL: Duration = Duration::from_millis(100);

impl Replica {
    /// What a replica says for as long as it cannot report.
    pub(super) fn starting(&self) -> Control {
        Control::Starting {
            edition: self.env.links.edition(),
            needs_secrets: self.env.held.is_none(),
        }
    }

    /// Keeps saying that it is starting, or that it lacks the secrets of the charter's rotation.
    pub(super) fn keep_asking(&mut self) {
        let (links, held) = (&self.env.links, self.env.rotation());
        let message = match self.member() {
            _ if self.env.now < self.ask_at => return,
            None => self.starting(),
            // Files must not be sealed under a rotation that a rival charter could still undo.
            Some(_)
                if links.edition().is_announced
                    && held < Some(links.charter().rotation().number) =>
            {
                Control::WantSecrets
            }
            Some(_) => return,
        };
        self.ask_at = self.env.now + ASKING_INTERVAL;
        self.env.links.all().for_each(|link| link.send(&message));
    }

    pub(super) fn give_secrets(&mut self, to: Peer) {
        if let (Party::Seat(_), Some(held)) = (to.party, &self.env.held) {
            self.env.links.reply(to, &Control::Secrets(Box::new(held.clone())));
        }
    }

    /// Former secrets only let whoever stole them forge a disk for a replica that restarts. They are
    /// needed while a rotation is under way, and under a new owner's key until a view is open, in
    /// which a seat can fetch what its disk lacks.
    fn needs_former_secrets(&self) -> bool {
        let rotation = self.env.links.charter().rotation();
        rotation.is_under_way()
            || rotation.number == 0 && !self.member().is_some_and(Member::is_in_open_view)
    }

    pub(super) fn forget_former_secrets(&mut self) {
        if !self.needs_former_secrets() {
            self.env.held.iter_mut().for_each(|held| held.secrets.former_storage.clear());
        }
    }

    pub(super) fn take_secrets(&mut self, offered: Entrusted) -> Result<(), Failure> {
        let (charter, env) = (self.env.links.charter().clone(), &mut self.env);
        // With a lagging peer's, a sound disk would pass for a damaged one.
        let is_wanted = offered.rotation == charter.rotation().number
            && env.rotation() < Some(offered.rotation);
        if !is_wanted || !matches!(self.stage, Some(Stage::Unadmitted { .. } | Stage::Member(_))) {
            return Ok(());
        }
        env.front.entrust(&offered.secrets, &charter, &mut env.entropy)?;
        env.held = Some(offered);
        self.forget_former_secrets();
        self.unlock_data();
        Ok(())
    }

    /// Starts to read the disk with the secrets that are held, or to seal it afresh under them.
    fn unlock_data(&mut self) {
        let env = &mut self.env;
        let (Some(Entrusted { secrets, .. }), charter) = (&env.held, env.links.charter()) else {
            return;
        };
        let vault = secrets.vault(charter.cluster);
        match self.stage.take() {
            Some(Stage::Unadmitted { arena, service }) => {
                let store = Store::new(arena, &secrets.pages, &mut env.entropy);
                let state = State::new(store, service, env.limits.kept_reply_bytes);
                if charter.durability == Durability::Memory {
                    self.become_member(state, None);
                } else {
                    let (recovery, request) = Recovery::new(state, vault, env.limits);
                    self.stage = Some(Stage::Recovering(Box::new(recovery)));
                    self.disk_request = Some(request);
                }
            }
            mut stage => {
                if let Some(Stage::Member(member)) = &mut stage {
                    member.journal.iter_mut().for_each(|journal| journal.rotate(vault.clone()));
                }
                self.stage = stage;
            }
        }
    }

    pub(super) fn finish_recovery(&mut self) {
        let Some(Stage::Recovering(recovery)) = self.stage.take() else { return };
        let (journal, state) = Journal::resume(*recovery, self.env.entropy.fork());
        tracing::info!(
            "read {} keys from disk, up to {}",
            state.store.key_count(),
            state.log.end()
        );
        self.become_member(state, Some(journal));
    }

    fn become_member(&mut self, state: State, journal: Option<Journal>) {
        let member = Member::new(self.seat, self.protocol, state, journal, &mut self.env);
        self.stage = Some(Stage::Member(Box::new(member)));
    }
}
