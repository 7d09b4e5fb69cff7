//! The owner beside a live cluster. It never cold-starts, so it can run next to a watcher.

use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, bail, ensure};
use recipe_attestation::PolicyEdit;
use recipe_core::Seats;
use recipe_host::Owner;
use recipe_replica::owner::{ClientFiles, Headway, Progress, Steward, TermsChange};
use tokio::time::timeout;

use super::change::check_not_rotated;
use super::{Change, Request, Role, attach, cannot_store, refusals};
use crate::config::Revision;
use crate::directory::ClusterDirectory;

/// How long it waits for a further seat to answer. That takes three round trips, and its evidence.
const TIME_TO_ANSWER: Duration = Duration::from_secs(6);
/// How long a live majority may make no headway. A change of view may first have to move all the log
/// that is not committed yet, over a slow link.
const TIME_TO_MEND: Duration = Duration::from_secs(60);
/// How long seats that do not serve are given to answer, and to pass on a later charter.
const STRAGGLER_GRACE: Duration = Duration::from_secs(1);

fn is_serving(steward: &Steward) -> bool {
    matches!(steward.progress(), Progress::Serving { .. })
}

/// Whether the cluster serves under the latest charter, so that the next can build on that.
pub fn is_steady(steward: &Steward) -> bool {
    is_serving(steward) && steward.is_in_force()
}

/// How long to wait without headway, for a cluster that may not be there at all.
fn patience(steward: &Steward) -> Duration {
    if steward.has_live_majority() { TIME_TO_MEND } else { TIME_TO_ANSWER }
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

    /// Fails unless the cluster serves, or gets there by itself.
    pub async fn of_live_cluster(directory: &'a ClusterDirectory) -> Result<Self> {
        let mut onlooker = Onlooker::new(directory)?;
        onlooker.take_stock(is_steady).await?;
        Ok(onlooker)
    }

    /// Admits seats by the policy as `edit` would change it. Fails unless a quorum of them serves,
    /// or all but those `without` wait for a cold start.
    pub async fn with_policy_on_trial(
        directory: &'a ClusterDirectory,
        edit: PolicyEdit,
        without: Seats,
    ) -> Result<Self> {
        let role = Role::Onlooker { without, policy_edit: Some(edit) };
        let mut onlooker = Onlooker { owner: attach(directory, role)?, directory };
        let found = onlooker.take_stock(|it| is_steady(it) || it.is_all_waiting()).await;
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
        let has_heard_all = self.wait_until(
            |it| matches!(it.progress(), Progress::Serving { absent } if absent.is_empty()),
        );
        timeout(STRAGGLER_GRACE, has_heard_all).await.unwrap_or(Ok(()))?;
        // A seat that serves may be much further away than the quorum that has answered.
        let far_ones = self.wait_until(|steward| steward.stragglers().is_empty());
        timeout(TIME_TO_ANSWER, far_ones).await.unwrap_or(Ok(()))
    }

    /// Whether the cluster serves, or gets there by itself.
    pub async fn finds_service(&mut self) -> Result<bool> {
        self.wait_on_headway(|it| is_serving(it) || it.is_all_waiting(), patience).await?;
        Ok(is_serving(self.steward()))
    }

    async fn expect(&mut self, is_fit: impl Fn(&Steward) -> bool) -> Result<()> {
        let is_met = self.wait_on_headway(is_fit, patience).await?;
        if is_met { Ok(()) } else { Err(self.explain_absence()) }
    }

    fn explain_absence(&mut self) -> Error {
        if let Some(refusals) = refusals(self.steward()) {
            return anyhow!(
                "too few seats pass the policy ({refusals}); mend those, or see `recipe policy`"
            );
        }
        match Change::unfinished(self.directory) {
            Ok(Some(Change { request: Request::Rotate, .. })) => anyhow!(
                "the cluster does not serve under the owner's new keys yet; \
                 give each host its node-N/charter, and finish with `recipe owner rotate`"
            ),
            _ => anyhow!(
                "the cluster is not serving, or no longer accepts the keys in {}; \
                 see `recipe status`, and run `recipe start` if its seats are waiting",
                self.directory.owner().display()
            ),
        }
    }

    /// Waits for `condition` until the cluster has made no headway for as long as `patience` allows.
    /// Returns whether it came true. Fails if what serves is not the history that the owner has seen.
    async fn wait_on_headway(
        &mut self,
        condition: impl Fn(&Steward) -> bool,
        patience: fn(&Steward) -> Duration,
    ) -> Result<bool> {
        let (mut headway, mut deadline) = (Headway::default(), Instant::now() + TIME_TO_ANSWER);
        let mut moved_at = Instant::now();
        self.wait_for(|steward| {
            let (now, latest) = (Instant::now(), steward.headway(headway));
            if std::mem::replace(&mut headway, latest) != latest {
                moved_at = now;
            }
            // A majority that was there a moment ago may only be meeting the owner afresh.
            let earned = (moved_at + patience(steward)).min(now + TIME_TO_ANSWER);
            deadline = deadline.max(earned);
            if let Progress::Refused(refusal) = steward.progress() {
                return Some(Err(anyhow!("{refusal}")));
            }
            let is_met = condition(steward);
            (is_met || now >= deadline).then_some(Ok(is_met))
        })
        .await?
    }

    /// Signs a change, waits until the cluster has made it, and shows it in `cluster.toml`. Where
    /// the cluster serves, a quorum has then committed the view that announces the change.
    pub async fn change_terms(&mut self, change: TermsChange) -> Result<Option<ClientFiles>> {
        let is_policy = matches!(change, TermsChange::Policy { .. });
        loop {
            self.expect(|it| is_steady(it) || is_policy && it.is_all_waiting()).await?;
            let was_serving = is_serving(self.steward());
            let files = self.steward().change_terms(change.clone())?;
            let signed = self.steward().charter().charter().clone();
            let is_decided = |it: &Steward| is_steady(it) || !was_serving && it.is_all_waiting();
            ensure!(
                self.wait_on_headway(is_decided, |_| TIME_TO_MEND).await?,
                "the cluster has not confirmed the change, which may or may not take effect; \
                 see `recipe status`, and run this again"
            );
            if change.is_made(&signed, self.steward().charter().charter()) {
                check_not_rotated(self.directory, signed.owner)?;
                self.update_config()?;
                return Ok(files);
            }
            // A revocation is signed again, on top of the charter that got in first.
            ensure!(
                change.is_revocation(),
                "another command, or another copy of the owner's directory, changed the cluster at \
                 the same time; run this again"
            );
        }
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
