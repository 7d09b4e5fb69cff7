//! `recipe up`: a whole cluster on this machine.

mod children;
mod welcome;

use std::convert::Infallible;

use anyhow::{Result, bail};
use clap::Args;
use recipe_core::Seats;
use tokio::time::sleep;
use tracing::level_filters::LevelFilter;

use self::children::Children;
use super::init;
use super::node::{self, Arena};
use crate::config::{Config, ConfigFile, Host};
use crate::directory::{ClusterDirectory, read_charter};
use crate::output::{self, note, one_line, shell_word};
use crate::owner::{Change, Starter, wait_for_lock};
use crate::signals::interruption;
use crate::{CommandLine, follow};

#[derive(Args)]
#[group(id = "up")]
pub struct Options {
    #[command(flatten)]
    cluster: init::Options,
    /// Where sealed values are kept while the replicas run
    #[arg(long, default_value = "memory")]
    arena: Arena,
}

pub async fn run(
    Options { cluster: options, arena }: &Options,
    command_line: &CommandLine,
    log: Option<LevelFilter>,
) -> Result<()> {
    let interrupted = interruption()?;
    let directory = ClusterDirectory::new(&options.directory);
    if !directory.config().exists() {
        let founded = options.found(command_line, None)?;
        check_ports(&founded.config)?;
        founded.write(&directory)?;
    }
    Change::complete(&directory)?;
    let config = directory.read_config()?;
    read_charter(&directory.owner(), &config)?;
    options.check_against(&config)?;

    let mut children = Children::new(&directory, *arena, log);
    let outcome = tokio::select! {
        Err(error) = supervise(command_line, &directory, &config, &mut children) => Err(error),
        () = interrupted => Ok(()),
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
    command_line: &CommandLine,
    directory: &ClusterDirectory,
    config: &ConfigFile,
    children: &mut Children<'_>,
) -> Result<Infallible> {
    let mut local_hosts = Vec::new();
    for seat in &config.seats {
        if seat.host.is_this_machine() {
            children.launch(seat.id).await?;
            local_hosts.push(&seat.host);
        } else {
            note(format_args!("Seat {} is on {}, and has to be run there.", seat.id, seat.host));
        }
    }
    let lock = wait_for_lock(directory).await?;
    let mut starter = Starter::new(directory, Seats::default(), &lock)?;
    let absent = tokio::select! {
        absent = starter.start() => absent?,
        Some((seat, Some(reason))) = children.next_exit() => bail!("seat {seat}: {reason}"),
    };
    output::print(welcome::text(command_line, directory, config, absent)?)?;

    tokio::select! {
        result = starter.watch() => result,
        () = tend(directory, &local_hosts, children) => {
            bail!("every seat has stopped; run `recipe up` again to resume")
        }
    }
}

/// Reports seats that die and launches new ones, until none is left.
async fn tend(directory: &ClusterDirectory, local_hosts: &[&Host], children: &mut Children<'_>) {
    let (recipe, root) = (output::program(), shell_word(directory.root()));
    loop {
        tokio::select! {
            exit = children.next_exit() => match exit {
                None => return,
                Some((seat, Some(reason))) if !children.has_new_ticket(seat) => note(format_args!(
                    "Seat {seat} stopped: {reason}. To bring it back: {recipe} node {root} --id {seat}"
                )),
                Some(_) => {}
            },
            () = sleep(follow::PERIOD) => launch_newcomers(directory, local_hosts, children).await,
        }
    }
}

/// A seat that was put on another machine is left to that machine.
async fn launch_newcomers(
    directory: &ClusterDirectory,
    local_hosts: &[&Host],
    children: &mut Children<'_>,
) {
    // The nodes and the watcher report a broken file.
    let Ok(config) = directory.read_config() else { return };
    for seat in &config.seats {
        let is_here = seat.host.loopback_address().is_some() || local_hosts.contains(&&seat.host);
        if is_here && !children.is_running(seat.id) && children.has_new_ticket(seat.id) {
            match children.launch(seat.id).await {
                Ok(()) => note(format_args!("Launched seat {}.", seat.id)),
                Err(error) => note(format_args!("Cannot launch {}.", one_line(&error))),
            }
        }
    }
}
