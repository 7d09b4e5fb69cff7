//! Opening a seat's way to its peers.

mod dpdk;

use anyhow::Result;
use recipe_core::transport::Transport;
use recipe_host::resources::unsent_bytes;
use recipe_replica::{Limits, SignedCharter};
use recipe_transport::TcpTransport;
use recipe_transport::net::Listener;

pub use self::dpdk::DpdkOptions;
use crate::config::{Config, ConfigFile, SeatConfig, TransportKind};
use crate::follow;

/// The transport that `cluster.toml` names, and never another. `peers` is the seat's TCP peer port,
/// which serves only the owner unless that transport is TCP.
pub fn open(
    config: &ConfigFile,
    seat: &SeatConfig,
    charter: &SignedCharter,
    peers: Listener,
    dpdk: &DpdkOptions,
    limits: &Limits,
) -> Result<Box<dyn Transport>> {
    let kind = config.transport.kind;
    kind.check_built()?;
    config.transport.check_address(seat)?;
    dpdk.check_needed(kind)?;
    let addresses = follow::addresses(config, charter, Config::direct_addresses);
    match kind {
        #[cfg(feature = "rdma")]
        TransportKind::Rdma => {
            use recipe_transport::WithOwnerPort;
            use recipe_transport::rdma::{RdmaListener, RdmaTransport};

            let own = &config.direct_addresses()[&seat.id];
            let listener = RdmaListener::bind(own, config.seats.len() - 1)?;
            let direct = RdmaTransport::following(addresses, Some(listener))
                .with_unsent_bytes(unsent_bytes(limits));
            Ok(Box::new(WithOwnerPort::new(direct, peers)))
        }
        #[cfg(feature = "dpdk")]
        TransportKind::Dpdk => {
            use recipe_transport::WithOwnerPort;
            use recipe_transport::dpdk::DpdkTransport;

            let own = &config.direct_addresses()[&seat.id];
            let settings = dpdk.settings(config.transport.host_of(seat))?;
            let direct = DpdkTransport::open(&settings, own, addresses)?;
            Ok(Box::new(WithOwnerPort::new(direct, peers)))
        }
        TransportKind::Tcp => Ok(Box::new(
            TcpTransport::following(addresses, Some(peers)).with_unsent_bytes(unsent_bytes(limits)),
        )),
        #[cfg(not(all(feature = "rdma", feature = "dpdk")))]
        _ => unreachable!("the transport is built"),
    }
}
