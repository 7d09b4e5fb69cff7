//! `recipe start`: the owner's cold start.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use recipe_core::{Seats, quorum};
use recipe_replica::SeatState;
use tokio::time::sleep;

use crate::config::Config;
use crate::directory::{ClusterDirectory, read_charter};
use crate::options::Without;
use crate::output;
use crate::owner::{Starter, name_seats, wait_for_lock};
use crate::survey::survey;

const SURVEY_PERIOD: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Options {
    /// The directory with cluster.toml and owner/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    without: Without,
    /// Stay, and cold-start again whenever that is needed, waiting for every seat
    #[arg(long)]
    watch: bool,
}

pub async fn run(options: &Options) -> Result<()> {
    let directory = ClusterDirectory::new(&options.directory);
    let config = directory.read_config()?;
    read_charter(&directory.owner(), &config)?;
    let without = options.without.seats(&config)?;

    let lock = if options.watch {
        wait_for_lock(&directory).await?
    } else {
        tokio::select! {
            biased;
            lock = wait_for_lock(&directory) => lock?,
            () = wait_for_service(&config) => return announce(Seats::default()),
        }
    };
    if !without.is_empty() {
        output::note(format_args!(
            "Make sure that nothing runs on {}. A seat that is left out but still runs can go on serving the old data, and counts as one of the faults that the cluster tolerates.",
            name_seats(without)
        ));
    }
    let mut starter = Starter::new(&directory, without, &lock)?;
    announce(starter.start().await?)?;
    if options.watch {
        // Doing without a seat is a judgement about this one start, and never a standing order.
        if !without.is_empty() {
            starter = Starter::new(&directory, Seats::default(), &lock)?;
        }
        crate::spool::start();
        starter.watch().await?;
    }
    Ok(())
}

pub fn announce(absent: Seats) -> Result<()> {
    match absent.is_empty() {
        true => output::print_line("The cluster is serving."),
        false => output::print_line(format_args!(
            "The cluster is serving, without {}.",
            name_seats(absent)
        )),
    }
}

/// Watches from outside while another process does the owner's work.
async fn wait_for_service(config: &Config) {
    loop {
        let statuses = survey(config).await.into_iter().flatten();
        let active = statuses.filter(|status| matches!(status.replica.state, SeatState::Active));
        if active.count() >= quorum(config.seats.len()) {
            return;
        }
        sleep(SURVEY_PERIOD).await;
    }
}
