//! The owner beside a live cluster. It never cold-starts, so it can run next to a watcher.

use std::time::Duration;

use anyhow::{Result, anyhow};
use recipe_host::Owner;
use recipe_replica::owner::{Progress, Steward};
use tokio::time::timeout;

use super::{Role, attach, cannot_store};
use crate::directory::ClusterDirectory;

/// Long enough for a change of view.
const PATIENCE: Duration = Duration::from_secs(6);
/// How long the last seats are given to answer, and to pass on a later charter.
const STRAGGLER_GRACE: Duration = Duration::from_secs(1);

pub struct Onlooker<'a> {
    owner: Owner,
    directory: &'a ClusterDirectory,
}

impl<'a> Onlooker<'a> {
    pub fn new(directory: &'a ClusterDirectory) -> Result<Self> {
        Ok(Onlooker { owner: attach(directory, Role::Onlooker)?, directory })
    }

    /// Fails unless the cluster serves within seconds.
    pub async fn of_live_cluster(directory: &'a ClusterDirectory) -> Result<Self> {
        let mut onlooker = Onlooker::new(directory)?;
        onlooker.expect_service().await?;
        let has_heard_all = onlooker.wait_until(|steward| {
            steward.is_settled()
                && matches!(steward.progress(), Progress::Serving { absent } if absent.is_empty())
        });
        timeout(STRAGGLER_GRACE, has_heard_all).await.unwrap_or(Ok(()))?;
        // If a seat has just died, the view is changing about now.
        onlooker.expect_service().await?;
        Ok(onlooker)
    }

    async fn expect_service(&mut self) -> Result<()> {
        timeout(PATIENCE, self.wait_for_service()).await.map_err(|_| {
            anyhow!(
                "the cluster is not serving, or no longer accepts the keys in {}; \
                 see `recipe status`, and run `recipe start` if its seats are waiting",
                self.directory.owner().display()
            )
        })?
    }

    pub fn steward(&mut self) -> &mut Steward {
        &mut self.owner.steward
    }

    pub async fn wait_for_service(&mut self) -> Result<()> {
        self.wait_until(|steward| matches!(steward.progress(), Progress::Serving { .. })).await
    }

    pub async fn wait_until(&mut self, condition: impl Fn(&Steward) -> bool) -> Result<()> {
        self.wait_for(|steward| condition(steward).then_some(())).await
    }

    pub async fn wait_for<T>(&mut self, probe: impl FnMut(&mut Steward) -> Option<T>) -> Result<T> {
        self.owner.run_until(probe).await.map_err(|error| cannot_store(self.directory, &error))
    }
}
