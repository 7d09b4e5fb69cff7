//! The owner that cold-starts the cluster.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use recipe_attestation::PublicKey;
use recipe_core::Seats;
use recipe_host::{DirectoryLock, Owner};
use recipe_replica::SignedCharter;
use recipe_replica::owner::Progress;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Change, Role, attach, cannot_store};
use crate::directory::{CHARTER, ClusterDirectory, read_stored};
use crate::follow::{self, Watched};
use crate::output::note;

/// Progress that passes sooner than this is not worth a line.
const WORTH_MENTIONING: Duration = Duration::from_millis(500);
/// How long a cluster that serves is given to activate its last seats, so that whoever runs next
/// can usually connect to any of them.
const STRAGGLER_GRACE: Duration = Duration::from_secs(3);
const LOCK_RETRY: Duration = Duration::from_millis(100);

/// Only one process at a time may act as the owner, or two could take the same generation.
pub async fn wait_for_lock(directory: &ClusterDirectory) -> Result<DirectoryLock> {
    let path = directory.owner();
    let shown = path.display();
    let mut mention_at = Some(Instant::now() + WORTH_MENTIONING);
    loop {
        let lock = DirectoryLock::try_acquire(&path)
            .map_err(|error| anyhow!("cannot lock {shown}: {error}; check its permissions"))?;
        if let Some(lock) = lock {
            return Ok(lock);
        }
        if mention_at.take_if(|at| *at <= Instant::now()).is_some() {
            note(format_args!(
                "Waiting for the `recipe start` or `recipe up` that has {shown}; \
                 stop it to let this one take over."
            ));
        }
        sleep(LOCK_RETRY).await;
    }
}

/// A cold start that tells the user what it is waiting for.
pub struct Starter<'a> {
    owner: Owner,
    directory: &'a ClusterDirectory,
    without: Seats,
    lock: &'a DirectoryLock,
    progress: Option<Progress>,
    /// When the progress is due to be mentioned.
    mention_at: Option<Instant>,
}

impl<'a> Starter<'a> {
    pub fn new(
        directory: &'a ClusterDirectory,
        without: Seats,
        lock: &'a DirectoryLock,
    ) -> Result<Self> {
        let owner = attach(directory, Role::Starter { without, _lock: lock })?;
        Ok(Starter { owner, directory, without, lock, progress: None, mention_at: None })
    }

    /// Runs until the cluster serves, and returns the seats that are not active yet.
    pub async fn start(&mut self) -> Result<Seats> {
        let mut serving = None;
        loop {
            let progress = match serving {
                None => self.advance().await?,
                Some((absent, deadline)) => match timeout_at(deadline, self.advance()).await {
                    Ok(progress) => progress?,
                    Err(_) => return Ok(absent),
                },
            };
            serving = match progress {
                Progress::Refused(refusal) => bail!("{refusal}"),
                Progress::Serving { absent } => {
                    if absent.iter().all(|seat| self.without.contains(seat)) {
                        return Ok(absent);
                    }
                    let deadline = serving.map(|(_, deadline)| deadline);
                    Some((absent, deadline.unwrap_or(Instant::now() + STRAGGLER_GRACE)))
                }
                Progress::Waiting { .. } | Progress::Starting => None,
            };
        }
    }

    /// Keeps the owner's record current, and cold-starts whenever that is needed.
    pub async fn watch(&mut self) -> Result<Infallible> {
        let mut serving = true;
        loop {
            let progress = self.advance().await?;
            if let Progress::Refused(refusal) = progress {
                bail!("{refusal}");
            }
            serving = match progress {
                Progress::Serving { .. } if !serving => {
                    note("The cluster is serving.");
                    true
                }
                Progress::Serving { .. } => true,
                _ => false,
            };
        }
    }

    /// Runs until the progress changes. It is safe to cancel.
    async fn advance(&mut self) -> Result<Progress> {
        loop {
            let key = self.owner.steward.charter().charter().owner;
            let news = self.owner.run_until(|steward| {
                Some(steward.progress()).filter(|now| self.progress.as_ref() != Some(now))
            });
            let mention_due = sleep_until(self.mention_at.unwrap_or_else(Instant::now));
            tokio::select! {
                progress = news => {
                    let progress = progress.map_err(|error| cannot_store(self.directory, &error))?;
                    if let Progress::Serving { .. } = progress {
                        Change::finish_rotation(self.directory, key)?;
                    }
                    self.progress = Some(progress.clone());
                    self.mention_at = Some(Instant::now() + WORTH_MENTIONING);
                    return Ok(progress);
                }
                () = mention_due, if self.mention_at.is_some() => {
                    self.progress.iter().for_each(mention);
                    self.mention_at = None;
                }
                () = wait_for_other_keys(self.directory, key) => {
                    note("The owner's keys were rotated; carrying on under the new ones.");
                    *self = Starter::new(self.directory, self.without, self.lock)?;
                }
            }
        }
    }
}

async fn wait_for_other_keys(directory: &ClusterDirectory, key: PublicKey) {
    let path = directory.owner().join(CHARTER);
    let mut file = Watched::new(path.clone());
    loop {
        sleep(follow::PERIOD).await;
        // If this fails, the command that began the rotation has said why.
        let _ = Change::complete_rotation(directory);
        if file.has_changed()
            && read_stored::<SignedCharter>(&path).is_ok_and(|held| held.charter().owner != key)
        {
            return;
        }
    }
}

fn mention(progress: &Progress) {
    match progress {
        Progress::Waiting { missing } if !missing.is_empty() => note(format_args!(
            "Waiting for {}; a seat is run with `recipe node DIR --id N`.",
            name_seats(*missing)
        )),
        Progress::Starting => note("The seats have reported; starting."),
        _ => {}
    }
}

/// "seat 1" or "seats 1, 3".
pub fn name_seats(seats: Seats) -> String {
    match seats.len() {
        1 => format!("seat {seats}"),
        _ => format!("seats {seats}"),
    }
}
