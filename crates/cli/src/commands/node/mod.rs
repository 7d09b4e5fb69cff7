//! `recipe node`: runs one replica.

mod home;
mod room;
mod transport;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use recipe_attestation::local_platform;
use recipe_core::store::{MappedArena, StoreError};
use recipe_core::{Entropy, Seat};
use recipe_host::collateral::{self, Source};
use recipe_host::{DataDirectory, Node, Process, SystemClock, file_arena};
use recipe_replica::{Failure, Replica, Setup};
use recipe_transport::net::Listener;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::home::{Home, Upheaval};
use self::room::Room;
use crate::config::SeatConfig;
use crate::directory::{COLLATERAL, ClusterDirectory, DATA};
use crate::options::{TeeDirectory, parse_seat};
use crate::owner::Change;
use crate::spool::{self, Stream};
use crate::{CommandLine, FAILURE, block_on, output, precautions};

/// What a supervised node prints once it has its ports. Any other line is its error.
pub const LAUNCHED: &str = "launched";

#[derive(Args)]
pub struct Options {
    /// The directory with cluster.toml and node-N/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The seat to fill, counted from 1
    #[arg(long, env = "RECIPE_SEAT", value_name = "N", value_parser = parse_seat)]
    id: Seat,
    /// Where sealed values are kept while the replica runs
    #[arg(long, default_value = "memory")]
    arena: Arena,
    /// Like --arena file, but in this directory, such as an enclave's mount of host memory
    #[arg(long, value_name = "DIR", conflicts_with = "arena")]
    arena_dir: Option<PathBuf>,
    #[command(flatten)]
    room: Room,
    /// Where node-N/collateral is renewed from: vendor, offline, or the URL of a PCCS or a mirror
    #[arg(long, env = "RECIPE_COLLATERAL_FROM", value_name = "SOURCE", default_value = "vendor")]
    collateral_from: Source,
    #[command(flatten)]
    tee: TeeDirectory,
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
    /// None should follow.
    Final(Failure),
    /// Another should begin, for this reason.
    Restart(String),
}

/// Runs until the seat is removed or told to stop, or until an error, which a supervised node has then reported.
pub fn run(options: &Options, command_line: &CommandLine) -> Result<ExitCode> {
    // At this level the span labels every line, on a stderr that several seats may share.
    let _span = tracing::error_span!("seat", id = options.id.number()).entered();
    spool::start();
    match serve(options, command_line) {
        Ok(_) if options.supervised => {}
        Ok(end) => Stream::Out.send(format!("Seat {}: {end}.\n", options.id).as_bytes()),
        Err(error) if options.supervised => {
            output::print_line(output::one_line(&error))?;
            return Ok(ExitCode::from(FAILURE));
        }
        Err(error) => return Err(error),
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(options: &Options, command_line: &CommandLine) -> Result<Failure> {
    let (mut owes_report, process) = (options.supervised, Process::default());
    // `up` ends its nodes all at once, which leaves nobody to hand over to.
    for signal in [SIGTERM, SIGINT].into_iter().filter(|_| !options.supervised) {
        signal_hook::flag::register(signal, process.should_stop.clone())
            .context("cannot listen for signals")?;
    }
    loop {
        // Each incarnation has its own runtime, whose end frees the ports for the next.
        let end = block_on(async {
            let (node, home) = assemble(options, command_line, process.clone())?;
            if std::mem::take(&mut owes_report) {
                exit_with_supervisor()?;
                output::print_line(LAUNCHED)?;
            }
            live(node, &home).await
        })?;
        match end {
            End::Final(reason) => return Ok(reason),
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
        Failure::Removed | Failure::ShutDown => Ok(End::Final(failure)),
        Failure::Store(error @ StoreError::Tampered) => Ok(End::Restart(error.to_string())),
        Failure::Superseded => Ok(End::Restart(failure.to_string())),
        failure => Err(anyhow!("{failure}")),
    }
}

fn assemble(
    options: &Options,
    command_line: &CommandLine,
    process: Process,
) -> Result<(Node, Home)> {
    let (directory, id) = (ClusterDirectory::new(&options.directory), options.id);
    // Only a machine that also has the owner's files can do this, and any other reports what it lacks.
    let _ = Change::complete_for(&directory, id);
    let config = directory.read_config()?;
    let seat = config.seat(id)?;
    directory.clear_leftovers();
    let home = Home::read(directory.node(id), id, &config)?;
    let protocol = config.find_protocol(command_line.protocols())?;
    let platform = local_platform(config.platform().name(), options.tee.tee_dir.as_deref())?;

    let data_path = home.path.join(DATA);
    let data = lock_data(&data_path)?;
    let (source, policy) = (options.collateral_from.clone(), home.charter.charter().policy());
    let collateral =
        collateral::keep(platform.clone(), &home.path.join(COLLATERAL), source, policy.clone())?;
    let in_data = matches!(options.arena, Arena::File).then_some(&*data_path);
    let arena_path = options.arena_dir.as_deref().or(in_data);
    let arena = match arena_path {
        Some(path) => file_arena(path).map_err(|error| {
            anyhow!("cannot make an arena in {}: {error}; check its permissions", path.display())
        })?,
        None => MappedArena::anonymous(),
    };
    let limits = options.room.limits(&config, seat, &directory, arena_path)?;
    let advice = format!("change it in {}", directory.config().display());
    let [clients, peers, metrics] = listen(seat, &advice)?;
    let transport = transport::open(&config, seat, &home.charter, peers, &options.dpdk, &limits)?;

    let setup = Setup {
        charter: home.charter.clone(),
        seat: id,
        ticket: home.ticket.clone(),
        server_names: seat.server_names(),
        platform: platform.clone(),
        protocol,
        service: command_line.chosen_service(),
        entropy: Entropy::from_system(),
        arena: Box::new(arena),
        max_frame_bytes: transport.max_frame_bytes(),
        limits,
    };
    let clock = SystemClock::start();
    let replica = Replica::new(setup, clock.now()).map_err(|error| {
        anyhow!("{error}; restore {} from the owner's copy of the directory", home.path.display())
    })?;
    precautions::warn_if_volatile(&data_path, config.durability);
    tracing::info!(
        clients = %seat.client_address(),
        max_store = %ByteSize(limits.capacity.store_bytes),
        "listening; it will join a live cluster, or wait for `{} start`",
        output::name()
    );
    let keeper = home.clone();
    let node = Node {
        replica,
        clock,
        platform,
        process,
        data: Arc::new(data),
        keep_charter: Box::new(move |charter| {
            collateral.set_policy(charter.charter().policy().clone());
            keeper.keep(&charter);
        }),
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
        spool::finish();
        process::exit(0);
    };
    std::thread::Builder::new().spawn(watch).context("cannot start a thread")?;
    Ok(())
}
