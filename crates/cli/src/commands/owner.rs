//! `recipe owner`: the owner's own keys.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use itertools::Itertools;
use recipe_core::{Seats, quorum};
use recipe_replica::owner::{Amendment, DEFAULT_CLIENT, Progress};

use super::start;
use crate::directory::ClusterDirectory;
use crate::options::Without;
use crate::output::{self, note, shell_word};
use crate::owner::{
    Change, Onlooker, Request, Starter, lock_for_change, name_seats, wait_for_lock,
};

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
    let mut unfinished = Change::complete_rotation(&directory)?;
    // If the cluster got there by itself, the keys may have been stolen since.
    if let Some(change) = &unfinished
        && Onlooker::new(&directory)?.finds_service().await?
    {
        change.finish(&directory, None)?;
        unfinished = None;
    }
    let change = match unfinished {
        Some(change) => {
            note("Finishing the rotation that was begun before; this makes no further keys.");
            change
        }
        None => begin(&directory, without).await?,
    };
    let root = shell_word(directory.root());
    note(format_args!(
        "The keys in {root} are new. The cluster stops for a moment, to start again under them.\n\
         A host elsewhere needs its node-N/charter now; its replica then restarts by itself.\n\
         Every client needs cluster.toml and the three files in client/, or adding again with `recipe client add`."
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

/// Refuses while the cluster still serves, if it could not be started again.
async fn begin(directory: &ClusterDirectory, without: Seats) -> Result<Change> {
    let mut onlooker = Onlooker::of_live_cluster(directory).await?;
    let steward = onlooker.steward();
    let amended = steward.amend(Amendment::RotateKeys)?;
    ensure!(
        steward.is_settled(),
        "a change of seats is not complete; finish it or call it off first"
    );
    let seats = steward.charter().charter().seats.len();
    ensure!(
        seats - without.len().min(seats) >= quorum(seats),
        "--without leaves out a majority; name fewer seats"
    );
    if let Progress::Serving { absent } = steward.progress() {
        let needed = without.iter().fold(absent, Seats::without);
        ensure!(
            needed.is_empty(),
            "the cluster could not start again without {}; bring that back first, or leave it out with --without",
            name_seats(needed)
        );
    }
    let clients = steward.charter().charter().clients().into_iter().flat_map(BTreeMap::keys);
    let named = clients.filter(|&name| name != DEFAULT_CLIENT).join(", ");
    let change = Change::begin(directory, Request::Rotate, amended, Vec::new())?;
    // Whoever stole the old keys may have listed clients of their own, so none carries over.
    if !named.is_empty() {
        note(format_args!("These clients end with the old keys: {named}."));
    }
    Ok(change)
}
