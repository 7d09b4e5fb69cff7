//! `recipe member`: changes the seats of a live cluster.

mod plan;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Subcommand;
use recipe_core::Seat;
use recipe_replica::owner::{Amendment, Steward};
use tokio::time::timeout;

use crate::config::{Host, Revision};
use crate::directory::ClusterDirectory;
use crate::options::parse_seat;
use crate::output::{self, note, shell_word};
use crate::owner::{Change, Onlooker, Request, is_steady, lock_for_change, name_seats};

/// By then the seats have the charter, and complete the change even if this command is stopped.
const TIME_TO_SPREAD: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
pub enum Command {
    /// Add a pair of seats, and wait for them to run
    Add {
        /// The directory with cluster.toml and owner/
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// Each new seat's host name or address [default, on loopback only: two on 127.0.0.1]
        #[arg(long, value_name = "D,E", value_delimiter = ',')]
        hosts: Option<Vec<Host>>,
        /// Gives the new seats their ports as `init` does [default: that of the first seat]
        #[arg(long, value_name = "P")]
        base_port: Option<u16>,
    },
    /// Remove a pair of seats
    Remove {
        /// The directory with cluster.toml and owner/
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// The seats, an even number of them
        #[arg(value_name = "N", required = true, value_parser = parse_seat, value_delimiter = ',')]
        seats: Vec<Seat>,
    },
    /// Give a seat a new ticket and an empty directory, which locks its present host out
    Replace {
        /// The directory with cluster.toml and owner/
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// The seat
        #[arg(value_name = "N", value_parser = parse_seat)]
        seat: Seat,
        /// Its new host name or address [default: the one that it has]
        #[arg(long, value_name = "H")]
        host: Option<Host>,
    },
}

pub async fn run(command: Command) -> Result<()> {
    let (root, request, base_port) = match command {
        Command::Add { directory, hosts, base_port } => (directory, Request::Add(hosts), base_port),
        Command::Remove { directory, seats } => {
            (directory, Request::Remove(seats.into_iter().collect()), None)
        }
        Command::Replace { directory, seat, host } => {
            (directory, Request::Replace(seat, host), None)
        }
    };
    let directory = ClusterDirectory::new(&root);
    let is_replacement = matches!(request, Request::Replace(..));
    let _changing = (!is_replacement).then(|| lock_for_change(&directory)).transpose()?;
    let mut onlooker = Onlooker::of_live_cluster(&directory).await?;
    let steward = onlooker.steward();
    let latest = steward.charter().charter();
    // One that lost to a rival of its version is resumed too, so that the user is told of that.
    let mut earlier = Change::unfinished(&directory)?
        .filter(|it| it.is_part_of(latest) || it.charter.charter().version >= latest.version);
    let mut change = match earlier.take_if(|earlier| repeats(&request, &earlier.request)) {
        Some(earlier) => {
            note("Resuming the change that was begun before; this makes no further one.");
            earlier
        }
        None => {
            let (amendment, placed) =
                plan::plan(&request, base_port, &*directory.read_config()?, steward)?;
            let change = Change::begin(&directory, request, steward.amend(amendment)?, placed)?;
            steward.issue(change.charter.clone());
            change
        }
    };
    explain_next_steps(&directory, &change);
    await_change(&change, &mut onlooker).await?;
    // Seats keep their tickets while they are needed to hand over, and no longer.
    let steward = onlooker.steward();
    let latest = steward.charter().charter();
    if latest.tickets.len() > latest.seats.len()
        && change.is_part_of(latest)
        && steward.is_settled()
    {
        let tidied = steward.amend(Amendment::Tidy)?;
        change = Change::begin(&directory, change.request, tidied, change.placed)?;
        steward.issue(change.charter.clone());
        await_change(&change, &mut onlooker).await?;
    }
    conclude(&directory, &change, earlier, onlooker.steward())
}

async fn await_change(change: &Change, onlooker: &mut Onlooker<'_>) -> Result<()> {
    // A ticket is void once its charter is in force, whatever seats the cluster still waits for.
    let is_replacement = matches!(change.request, Request::Replace(..));
    let is_over = |steward: &Steward| {
        let is_made = is_steady(steward) && (is_replacement || steward.is_settled());
        is_made || !change.is_part_of(steward.charter().charter())
    };
    if let Ok(outcome) = timeout(TIME_TO_SPREAD, onlooker.wait_until(is_over)).await {
        return outcome;
    }
    mention_wait(change);
    onlooker.wait_until(is_over).await
}

fn repeats(request: &Request, earlier: &Request) -> bool {
    request == earlier || matches!((request, earlier), (Request::Add(None), Request::Add(_)))
}

fn explain_next_steps(directory: &ClusterDirectory, change: &Change) {
    let (recipe, root) = (output::program(), shell_word(directory.root()));
    if !change.placed.is_empty() {
        note("Hosts and clients elsewhere need the new cluster.toml; running nodes pick it up.");
    }
    for seat in change.ticketed().iter() {
        note(format_args!(
            "On host {seat}, with cluster.toml and node-{seat}/:  {recipe} node {root} --id {seat}"
        ));
    }
}

fn mention_wait(change: &Change) {
    let awaited = match change.request {
        Request::Add(_) => format!("{} to run and catch up", name_seats(change.ticketed())),
        _ => "the cluster to make the change".into(),
    };
    note(format_args!("Waiting for {awaited}. Ctrl-C is safe: run this again to resume."));
}

/// Brings `cluster.toml` in line with the charter that the cluster has ended up with. `earlier` is
/// the change that was unfinished when this one began.
fn conclude(
    directory: &ClusterDirectory,
    change: &Change,
    earlier: Option<Change>,
    steward: &Steward,
) -> Result<()> {
    let charter = steward.charter().charter();
    let is_ours = change.is_part_of(charter);
    // Seats that an unfinished change removes are still needed, and that change can still be resumed.
    let is_earlier_over = steward.is_settled();
    let candidates = match is_ours && is_earlier_over {
        true => directory.read_config()?.seat_ids(),
        false => change.ticketed(),
    };
    let dropped = candidates - charter.seats;
    Revision { charter, placed: &[], dropped }.write(&directory.config())?;
    change.finish(directory, earlier.filter(|it| !is_earlier_over && it.is_part_of(charter)))?;
    let seats = name_seats(charter.seats);
    if !is_ours {
        bail!(
            "another command, or another copy of the owner's directory, got its change in first, \
             which leaves {seats}; take any such copy's cluster.toml, and run this again if it is still needed"
        );
    }
    output::print_line(match change.request {
        Request::Replace(seat, _) => format!("Seat {seat} has a new ticket; the old one is void."),
        _ if dropped.is_empty() => format!("The cluster has {seats}."),
        _ => format!(
            "The cluster has {seats}. The directories of {} can be deleted.",
            name_seats(dropped)
        ),
    })
}
