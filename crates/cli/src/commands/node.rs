//! `recipe node`: runs one replica.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use recipe_core::store::MappedArena;
use recipe_core::transport::Transport;
use recipe_core::{Entropy, Seat};
use recipe_host::{DataDirectory, Node, SystemClock};
use recipe_replica::{KeyValue, Limits, Replica, Setup};
use recipe_transport::TcpTransport;
use recipe_transport::net::Listener;
use tracing::Instrument;

use crate::arguments::parse_seat;
use crate::config::SeatConfig;
use crate::directory::{ClusterDirectory, DATA, TICKET, read_charter, read_stored};
use crate::protocols::Protocols;
use crate::{FAILURE, output};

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
    /// For `up`: report the launch or an error on stdout, and exit when stdin closes
    #[arg(long, hide = true)]
    pub supervised: bool,
}

/// Returns only on an error, which a supervised node has then reported already.
pub async fn run(options: &Options, protocols: Protocols<'_>) -> Result<ExitCode> {
    // At this level the span labels every line, on a stderr that several seats may share.
    let span = tracing::error_span!("seat", id = options.id.number());
    let Err(error) = serve(options, protocols).instrument(span).await;
    if !options.supervised {
        return Err(error);
    }
    output::print_line(output::one_line(&error))?;
    Ok(ExitCode::from(FAILURE))
}

async fn serve(options: &Options, protocols: Protocols<'_>) -> Result<Infallible> {
    let node = assemble(&ClusterDirectory::new(&options.directory), options.id, protocols)?;
    if options.supervised {
        exit_with_supervisor()?;
        output::print_line(LAUNCHED)?;
    }
    Ok(node.run().await?)
}

fn assemble(directory: &ClusterDirectory, id: Seat, protocols: Protocols<'_>) -> Result<Node> {
    let config = directory.read_config()?;
    let seat = config.seat(id)?;
    let home = directory.node(id);
    let charter = read_charter(&home, &config)?;
    let ticket = read_stored(&home.join(TICKET))?;
    let (protocol, platform) = (config.find_protocol(protocols)?, config.find_platform()?);

    let data = lock_data(&home.join(DATA))?;
    let advice = format!("change it in {}", directory.config().display());
    let [clients, peers, metrics] = listen(seat, &advice)?;
    let transport = TcpTransport::new(config.peer_addresses(), Some(peers));

    let setup = Setup {
        charter,
        seat: id,
        ticket,
        server_names: seat.server_names(),
        platform,
        protocol,
        service: Arc::new(KeyValue),
        entropy: Entropy::from_system(),
        arena: Box::new(MappedArena::anonymous()),
        max_frame_bytes: transport.max_frame_bytes(),
        limits: Limits::default(),
    };
    let clock = SystemClock::start();
    let replica = Replica::new(setup, clock.now()).map_err(|error| {
        anyhow!("{error}; restore {} from the owner's copy of the directory", home.display())
    })?;
    tracing::info!(
        clients = %seat.client_address(),
        "listening; it will join a live cluster, or wait for `recipe start`"
    );
    Ok(Node {
        replica,
        clock,
        cluster: config.cluster.clone(),
        data,
        transport: Box::new(transport),
        clients,
        metrics,
    })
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
