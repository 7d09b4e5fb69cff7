//! The owner beside a live cluster. It never cold-starts, so it can run next to a watcher.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use recipe_attestation::PolicyEdit;
use recipe_core::Seats;
use recipe_host::Owner;
use recipe_replica::owner::{ClientFiles, Progress, Steward, TermsChange};
use tokio::time::timeout;

use super::{Change, Role, attach, cannot_store, refusals};
use crate::config::Revision;
use crate::directory::ClusterDirectory;

/// Long enough for a change of view.
const PATIENCE: Duration = Duration::from_secs(6);
/// How long the last seats are given to answer, and to pass on a later charter.
const STRAGGLER_GRACE: Duration = Duration::from_secs(1);
const TIME_TO_CHANGE: Duration = Duration::from_secs(30);

fn is_serving(steward: &Steward) -> bool {
    matches!(steward.progress(), Progress::Serving { .. })
}

pub struct Onlooker<'a> {
    owner: Owner,
    directory: &'a ClusterDirectory,
}

impl<'a> Onlooker<'a> {
    pub fn new(directory: &'a ClusterDirectory) -> Result<Self> {
        let role = Role::Onlooker { without: Seats::default(), policy_edit: None };
        Ok(Onlooker { owner: attach(directory, role)?, directory })
    }

    /// Fails unless the cluster serves within seconds.
    pub async fn of_live_cluster(directory: &'a ClusterDirectory) -> Result<Self> {
        let mut onlooker = Onlooker::new(directory)?;
        onlooker.take_stock(is_serving).await?;
        Ok(onlooker)
    }

    /// Admits seats by the policy as `edit` would change it. Fails unless a quorum of them serves
    /// within seconds, or all but those `without` wait for a cold start.
    pub async fn with_policy_on_trial(
        directory: &'a ClusterDirectory,
        edit: PolicyEdit,
        without: Seats,
    ) -> Result<Self> {
        let role = Role::Onlooker { without, policy_edit: Some(edit) };
        let mut onlooker = Onlooker { owner: attach(directory, role)?, directory };
        let found = onlooker.take_stock(|it| is_serving(it) || it.is_all_waiting()).await;
        match (found, refusals(onlooker.steward())) {
            (Err(_), Some(refusals)) => bail!(
                "that policy would leave the cluster without a quorum ({refusals}); \
                 restart those seats on a build and a machine that it accepts first"
            ),
            (found, _) => found.map(|()| onlooker),
        }
    }

    async fn take_stock(&mut self, is_fit: fn(&Steward) -> bool) -> Result<()> {
        self.expect(is_fit).await?;
        self.await_stragglers().await?;
        // If a seat has just died, the view is changing about now.
        self.expect(is_fit).await
    }

    pub async fn await_stragglers(&mut self) -> Result<()> {
        let has_heard_all = self.wait_until(|steward| {
            steward.is_settled()
                && matches!(steward.progress(), Progress::Serving { absent } if absent.is_empty())
        });
        timeout(STRAGGLER_GRACE, has_heard_all).await.unwrap_or(Ok(()))
    }

    async fn expect(&mut self, is_fit: fn(&Steward) -> bool) -> Result<()> {
        let outcome = timeout(PATIENCE, self.wait_until(is_fit)).await;
        outcome.map_err(|_| match refusals(self.steward()) {
            Some(refusals) => anyhow!(
                "too few seats pass the policy ({refusals}); mend those, or see `recipe policy`"
            ),
            None => anyhow!(
                "the cluster is not serving, or no longer accepts the keys in {}; \
                 see `recipe status`, and run `recipe start` if its seats are waiting",
                self.directory.owner().display()
            ),
        })?
    }

    /// Issues a change of seats that an earlier run left unfinished, and returns it, unless the
    /// cluster has gone past it.
    pub fn catch_up(&mut self) -> Result<Option<Change>> {
        let latest = self.steward().charter().charter().version;
        let change = Change::unfinished(self.directory)?;
        let change = change.filter(|change| change.charter.charter().version >= latest);
        if let Some(change) = &change {
            change.write_files(self.directory)?;
            self.steward().issue(change.charter.clone());
        }
        Ok(change)
    }

    /// Signs a change, waits until the cluster has made it, and shows it in `cluster.toml`.
    pub async fn change_terms(&mut self, change: TermsChange) -> Result<Option<ClientFiles>> {
        self.catch_up()?;
        let was_serving = is_serving(self.steward());
        let files = self.steward().change_terms(change)?;
        let signed = self.steward().charter().clone();
        let made = self.wait_until(|steward| {
            let has_spread = !was_serving && steward.is_all_waiting();
            steward.is_settled() || has_spread || *steward.charter() != signed
        });
        timeout(TIME_TO_CHANGE, made).await.map_err(|_| {
            anyhow!(
                "the cluster has not confirmed the change, which may or may not take effect; \
                 see `recipe status`, and run this again"
            )
        })??;
        ensure!(
            *self.steward().charter() == signed,
            "another copy of the owner's directory changed the cluster at the same time; \
             run this again"
        );
        self.update_config()?;
        Ok(files)
    }

    /// Makes `cluster.toml` show the latest charter's policy.
    fn update_config(&self) -> Result<()> {
        let charter = self.owner.steward.charter().charter();
        Revision { charter, placed: &[], dropped: Seats::default() }.write(&self.directory.config())
    }

    pub fn steward(&mut self) -> &mut Steward {
        &mut self.owner.steward
    }

    pub async fn wait_for_service(&mut self) -> Result<()> {
        self.wait_until(is_serving).await
    }

    pub async fn wait_until(&mut self, condition: impl Fn(&Steward) -> bool) -> Result<()> {
        self.wait_for(|steward| condition(steward).then_some(())).await
    }

    pub async fn wait_for<T>(&mut self, probe: impl FnMut(&mut Steward) -> Option<T>) -> Result<T> {
        self.owner.run_until(probe).await.map_err(|error| cannot_store(self.directory, &error))
    }
}
