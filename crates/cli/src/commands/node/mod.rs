//! `recipe node`: runs one replica.

mod home;
mod transport;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use clap::{Args, ValueEnum};
use recipe_core::store::{MappedArena, StoreError};
use recipe_core::{Entropy, Seat};
use recipe_host::{DataDirectory, Node, SystemClock, file_arena};
use recipe_replica::{Failure, Limits, Replica, Setup};
use recipe_transport::net::Listener;

use self::home::{Home, Upheaval};
use crate::arguments::parse_seat;
use crate::config::SeatConfig;
use crate::directory::{ClusterDirectory, DATA};
use crate::{CommandLine, FAILURE, block_on, output};

/// What a supervised node prints once it has its ports. Any other line is its error.
pub const LAUNCHED: &str = "launched";

#[derive(Args)]
pub struct Options {
    /// The directory with cluster.toml and node-N/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The seat to fill, counted from 1
    #[arg(long, value_name = "N", value_parser = parse_seat)]
    id: Seat,
    /// Where sealed values are kept while the replica runs
    #[arg(long, default_value = "memory")]
    arena: Arena,
    /// For `up`: report the launch or an error on stdout, and exit when stdin closes
    #[arg(long, hide = true)]
    pub supervised: bool,
    #[command(flatten)]
    dpdk: transport::DpdkOptions,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Arena {
    /// Anonymous memory
    Memory,
    /// A mapped file in the data directory, which may be larger than memory
    File,
}

/// How an incarnation ended, other than by an error.
enum End {
    Removed,
    /// Another should begin, for this reason.
    Restart(String),
}

/// Runs until the seat is removed, or until an error, which a supervised node has then reported.
pub fn run(options: &Options, command_line: &CommandLine) -> Result<ExitCode> {
    // At this level the span labels every line, on a stderr that several seats may share.
    let _span = tracing::error_span!("seat", id = options.id.number()).entered();
    match serve(options, command_line) {
        Ok(()) if options.supervised => {}
        Ok(()) => output::print_line(format_args!("Seat {}: {}.", options.id, Failure::Removed))?,
        Err(error) if options.supervised => {
            output::print_line(output::one_line(&error))?;
            return Ok(ExitCode::from(FAILURE));
        }
        Err(error) => return Err(error),
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(options: &Options, command_line: &CommandLine) -> Result<()> {
    let mut owes_report = options.supervised;
    loop {
        // Each incarnation has its own runtime, whose end frees the ports for the next.
        let end = block_on(async {
            let (node, home) = assemble(options, command_line)?;
            if std::mem::take(&mut owes_report) {
                exit_with_supervisor()?;
                output::print_line(LAUNCHED)?;
            }
            live(node, &home).await
        })?;
        match end {
            End::Removed => return Ok(()),
            End::Restart(reason) => tracing::warn!("{reason}; starting a new incarnation"),
        }
    }
}

async fn live(node: Node, home: &Home) -> Result<End> {
    let failure = tokio::select! {
        failure = node.run() => failure.context("cannot start a thread")?,
        upheaval = home.upheaval() => match upheaval {
            Upheaval::NewOwnerKey => return Ok(End::Restart("the owner has new keys".into())),
            Upheaval::NewTicket => Failure::Replaced,
        },
    };
    match failure {
        Failure::Removed => Ok(End::Removed),
        Failure::Store(error @ StoreError::Tampered) => Ok(End::Restart(error.to_string())),
        failure => Err(anyhow!("{failure}")),
    }
}

fn assemble(options: &Options, command_line: &CommandLine) -> Result<(Node, Home)> {
    let (directory, id) = (ClusterDirectory::new(&options.directory), options.id);
    let config = directory.read_config()?;
    let seat = config.seat(id)?;
    let home = Home::read(directory.node(id), id, &config)?;
    let (protocol, platform) =
        (config.find_protocol(command_line.protocols())?, config.find_platform()?);

    let data_path = home.path.join(DATA);
    let data = lock_data(&data_path)?;
    let arena = match options.arena {
        Arena::Memory => MappedArena::anonymous(),
        Arena::File => file_arena(&data_path).map_err(|error| {
            anyhow!(
                "cannot make an arena in {}: {error}; check its permissions",
                data_path.display()
            )
        })?,
    };
    let advice = format!("change it in {}", directory.config().display());
    let [clients, peers, metrics] = listen(seat, &advice)?;
    let transport = transport::open(&config, seat, &home.charter, peers, &options.dpdk)?;

    let setup = Setup {
        charter: home.charter.clone(),
        seat: id,
        ticket: home.ticket.clone(),
        server_names: seat.server_names(),
        platform,
        protocol,
        service: command_line.chosen_service(),
        entropy: Entropy::from_system(),
        arena: Box::new(arena),
        max_frame_bytes: transport.max_frame_bytes(),
        limits: Limits::default(),
    };
    let clock = SystemClock::start();
    let replica = Replica::new(setup, clock.now()).map_err(|error| {
        anyhow!("{error}; restore {} from the owner's copy of the directory", home.path.display())
    })?;
    tracing::info!(
        clients = %seat.client_address(),
        "listening; it will join a live cluster, or wait for `{} start`",
        output::name()
    );
    let keeper = home.clone();
    let node = Node {
        replica,
        clock,
        cluster: config.cluster.clone(),
        data: Arc::new(data),
        keep_charter: Box::new(move |charter| keeper.keep(&charter)),
        transport,
        clients,
        metrics,
    };
    Ok((node, home))
}

fn lock_data(path: &Path) -> Result<DataDirectory> {
    let shown = path.display();
    DataDirectory::try_lock(path)
        .map_err(|error| anyhow!("cannot open {shown}: {error}; check its permissions"))?
        .with_context(|| format!("{shown} is in use by another process; stop that one first"))
}

/// Binds a seat's client, peer and metrics ports. `advice` says how to choose another port.
pub fn listen(seat: &SeatConfig, advice: &str) -> Result<[Listener; 3]> {
    let bind = |role, port| {
        let address = SocketAddr::new(seat.listen_address(), port);
        Listener::bind(address).map_err(|error| match error.kind() {
            io::ErrorKind::AddrInUse => {
                anyhow!("{role} port {port} is already in use; stop what has it, or {advice}")
            }
            _ => anyhow!("cannot listen on {role} address {address}: {error}; {advice}"),
        })
    };
    Ok([
        bind("client", seat.ports.client)?,
        bind("peer", seat.ports.peer)?,
        bind("metrics", seat.ports.metrics)?,
    ])
}

/// The supervisor holds the other end of stdin, which closes however that process ends.
fn exit_with_supervisor() -> Result<()> {
    let watch = || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0);
    };
    std::thread::Builder::new().spawn(watch).context("cannot start a thread")?;
    Ok(())
}
