//! Acting as the cluster's owner, for `start` and `up`.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use recipe_core::transport::Transport;
use recipe_core::{Entropy, Seats};
use recipe_host::{DirectoryLock, Owner, SystemClock};
use recipe_replica::owner::{OwnerSetup, Progress, Steward};
use recipe_transport::TcpTransport;
use tokio::time::{Instant, sleep, timeout_at};

use crate::config::ConfigFile;
use crate::directory::{ClusterDirectory, OWNER_KEYS, OWNER_RECORD, read_charter, read_stored};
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
    /// The latest progress, and when it is due to be mentioned.
    unmentioned: Option<(Progress, Instant)>,
    _lock: &'a DirectoryLock,
}

impl<'a> Starter<'a> {
    pub fn new(
        directory: &'a ClusterDirectory,
        config: &ConfigFile,
        without: Seats,
        lock: &'a DirectoryLock,
    ) -> Result<Self> {
        let home = directory.owner();
        let record_path = home.join(OWNER_RECORD);
        let transport = TcpTransport::new(config.peer_addresses(), None);
        let setup = OwnerSetup {
            charter: read_charter(&home, config)?,
            keys: read_stored(&home.join(OWNER_KEYS))?,
            record: read_stored(&record_path)?,
            platform: config.find_platform()?,
            may_start: true,
            without,
            entropy: Entropy::from_system(),
            max_frame_bytes: transport.max_frame_bytes(),
        };
        let clock = SystemClock::start();
        let steward = Steward::new(setup, clock.now())
            .map_err(|error| anyhow!("{error}; restore {} from your copy of it", home.display()))?;
        Ok(Starter {
            owner: Owner::new(steward, clock, Box::new(transport), record_path),
            directory,
            without,
            unmentioned: None,
            _lock: lock,
        })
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

    async fn advance(&mut self) -> Result<Progress> {
        let progress = loop {
            let Some((progress, due)) = &self.unmentioned else {
                break self.owner.advance().await;
            };
            match timeout_at(*due, self.owner.advance()).await {
                Ok(progress) => break progress,
                Err(_) => mention(progress),
            }
            self.unmentioned = None;
        };
        let progress = progress.map_err(|error| {
            let home = self.directory.owner();
            let home = home.display();
            anyhow!("cannot store the owner's record: {error}; make sure that {home} is writable")
        })?;
        self.unmentioned = Some((progress.clone(), Instant::now() + WORTH_MENTIONING));
        Ok(progress)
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
