//! `recipe owner`: the owner's own keys.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use recipe_core::Seats;
use recipe_replica::owner::Amendment;

use super::start::{self, Without};
use crate::directory::ClusterDirectory;
use crate::output::{self, note, shell_word};
use crate::owner::{Change, Onlooker, Request, Starter, lock_for_change, wait_for_lock};

#[derive(Subcommand)]
pub enum Command {
    /// Replace all the owner's keys and the client certificates; this costs a short outage
    Rotate(RotateOptions),
}

#[derive(Args)]
pub struct RotateOptions {
    /// The directory with cluster.toml and owner/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    without: Without,
}

pub async fn run(Command::Rotate(options): &Command) -> Result<()> {
    let directory = ClusterDirectory::new(&options.directory);
    let _changing = lock_for_change(&directory)?;
    let config = directory.read_config()?;
    let without = options.without.seats(&config)?;
    let change = match Change::complete_rotation(&directory)? {
        Some(change) => {
            note("Finishing the rotation that was begun before; this makes no further keys.");
            change
        }
        None => begin(&directory).await?,
    };
    let root = shell_word(directory.root());
    note(format_args!(
        "The keys in {root} are new. The cluster stops for a moment, to start again under them.\n\
         A host elsewhere needs its node-N/charter now; its replica then restarts by itself.\n\
         Every client needs the three files in client/."
    ));
    let absent = tokio::select! {
        biased;
        lock = wait_for_lock(&directory) => Starter::new(&directory, without, &lock?)?.start().await?,
        // A watcher that has the lock does the cold start.
        served = async { Onlooker::new(&directory)?.wait_for_service().await } => {
            served.map(|()| Seats::default())?
        }
    };
    Change::finish_rotation(&directory, change.charter.charter().owner)?;
    start::announce(absent)?;
    output::print_line(format_args!(
        "The old keys are locked out. Make a new copy of {}.",
        shell_word(&directory.owner())
    ))
}

async fn begin(directory: &ClusterDirectory) -> Result<Change> {
    let mut onlooker = Onlooker::of_live_cluster(directory).await?;
    super::member::catch_up(directory, &mut onlooker)?;
    let amended = onlooker.steward().amend(Amendment::RotateKeys)?;
    Change::begin(directory, Request::Rotate, amended, Vec::new())
}
