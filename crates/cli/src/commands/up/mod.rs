//! `recipe up`: a whole cluster on this machine.

mod children;
mod welcome;

use std::convert::Infallible;

use anyhow::{Context, Result, bail};
use recipe_core::Seats;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use self::children::Children;
use super::init::Options;
use super::node;
use crate::config::{Config, ConfigFile};
use crate::directory::{ClusterDirectory, read_charter};
use crate::output::{self, note, shell_word};
use crate::protocols::Protocols;
use crate::starter::{Starter, wait_for_lock};

pub async fn run(
    options: &Options,
    protocols: Protocols<'_>,
    log: Option<LevelFilter>,
) -> Result<()> {
    let listen_for = |kind| signal(kind).context("cannot listen for signals");
    let mut interrupt = listen_for(SignalKind::interrupt())?;
    let mut terminate = listen_for(SignalKind::terminate())?;

    let directory = ClusterDirectory::new(&options.directory);
    if !directory.config().exists() {
        let founded = options.found(protocols)?;
        check_ports(&founded.config)?;
        founded.write(&directory)?;
    }
    let config = directory.read_config()?;
    read_charter(&directory.owner(), &config)?;
    options.check_against(&config)?;

    let mut children = Children::default();
    let outcome = tokio::select! {
        Err(error) = supervise(&directory, &config, &mut children, log) => Err(error),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    children.stop().await;
    outcome
}

/// Finds a busy port before the directory is written, while another `--base-port` is still an
/// answer.
fn check_ports(config: &Config) -> Result<()> {
    for seat in &config.seats {
        node::listen(seat, "choose other ports with --base-port")?;
    }
    Ok(())
}

async fn supervise(
    directory: &ClusterDirectory,
    config: &ConfigFile,
    children: &mut Children,
    log: Option<LevelFilter>,
) -> Result<Infallible> {
    for seat in &config.seats {
        children.launch(directory, seat.id, log).await?;
    }
    let lock = wait_for_lock(directory).await?;
    let mut starter = Starter::new(directory, config, Seats::default(), &lock)?;
    let absent = tokio::select! {
        absent = starter.start() => absent?,
        Some((seat, reason)) = children.next_exit() => bail!("seat {seat}: {reason}"),
    };
    output::print(welcome::text(directory, config, absent)?)?;

    tokio::select! {
        result = starter.watch() => result,
        () = report_exits(directory, children) => {
            bail!("every seat has stopped; run `recipe up` again to resume")
        }
    }
}

async fn report_exits(directory: &ClusterDirectory, children: &mut Children) {
    let (recipe, root) = (output::program(), shell_word(directory.root()));
    while let Some((seat, reason)) = children.next_exit().await {
        note(format_args!(
            "Seat {seat} stopped: {reason}. To bring it back: {recipe} node {root} --id {seat}"
        ));
    }
}
