//! What carries frames between the seats, as people write it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use recipe_core::Seat;
use recipe_transport::Addresses;
use recipe_transport::net::Address;
use serde::Deserialize;

use super::{Config, Host, SeatConfig};

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TransportKind {
    /// The kernel's sockets
    #[default]
    Tcp,
    /// Reliable connections of an RDMA card; needs a build with the `rdma` feature
    Rdma,
    /// UDP through DPDK; needs a build with the `dpdk` feature
    Dpdk,
}

/// The transport of a cluster. The owner does not sign it, since no guarantee rests on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TransportConfig {
    pub kind: TransportKind,
    /// The address of a seat's RDMA card or DPDK port, where that is not its host.
    pub direct_hosts: BTreeMap<Seat, Host>,
}

#[derive(Args)]
pub struct TransportOptions {
    /// What carries frames between the seats [default: tcp]
    #[arg(long)]
    transport: Option<TransportKind>,
    /// The address of each seat's RDMA card or DPDK port [default: its host]
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    direct_hosts: Option<Vec<Host>>,
}

impl TransportKind {
    pub fn name(self) -> &'static str {
        match self {
            TransportKind::Tcp => "tcp",
            TransportKind::Rdma => "rdma",
            TransportKind::Dpdk => "dpdk",
        }
    }

    /// Refuses a transport that this program was built without.
    pub fn check_built(self) -> Result<()> {
        let packages = match self {
            TransportKind::Rdma if !cfg!(feature = "rdma") => "cmake, libclang-dev and librdmacm1",
            TransportKind::Dpdk if !cfg!(feature = "dpdk") => "libdpdk-dev and libclang-dev",
            _ => return Ok(()),
        };
        let name = self.name();
        bail!(
            "this program was built without the {name} transport; \
             install {packages}, and build it with `--features {name}`"
        )
    }
}

impl TransportConfig {
    /// Where the other seats reach `seat`.
    pub fn host_of<'a>(&'a self, seat: &'a SeatConfig) -> &'a Host {
        let direct = self.direct_hosts.get(&seat.id).filter(|_| self.kind != TransportKind::Tcp);
        direct.unwrap_or(&seat.host)
    }

    /// Refuses a seat's address if the transport cannot have it.
    pub fn check_address(&self, seat: &SeatConfig) -> Result<()> {
        let (id, host) = (seat.id, self.host_of(seat));
        let (problem, needed) = match self.kind {
            TransportKind::Rdma if host.loopback_address().is_some() => ("loopback", "its card's"),
            TransportKind::Dpdk if host.to_string().contains(':') => ("IPv6", "an IPv4"),
            _ => return Ok(()),
        };
        bail!(
            "seat {id} is on {host}, but {} does not work over {problem}; give it {needed} address \
             with --direct-hosts, or as its direct_host in cluster.toml",
            self.kind.name()
        )
    }

    /// Its lines of the file's top level. TCP needs none, so that older builds read such a file.
    pub(super) fn lines(&self) -> String {
        match self.kind {
            TransportKind::Tcp => String::new(),
            kind => format!(
                "# Not signed, but every seat needs the same.\ntransport = {:?}\n",
                kind.name()
            ),
        }
    }

    /// Its line of a seat's table, if it needs one.
    pub(super) fn seat_line(&self, seat: Seat) -> String {
        let host = self.direct_hosts.get(&seat);
        host.map(|host| format!("direct_host = \"{host}\"\n")).unwrap_or_default()
    }
}

impl Config {
    /// Where the seats reach each other. The owner uses [`peer_addresses`](Self::peer_addresses).
    pub fn direct_addresses(&self) -> Addresses {
        let address = |seat: &SeatConfig| Address {
            host: self.transport.host_of(seat).to_string(),
            port: seat.ports.peer,
        };
        self.seats.iter().map(|seat| (seat.id, address(seat))).collect()
    }
}

impl TransportOptions {
    /// The transport of a new cluster with these seats.
    pub fn choose(&self, seats: &[SeatConfig]) -> Result<TransportConfig> {
        let kind = self.transport.unwrap_or_default();
        // The owner's machine needs no such build, unless it runs seats too.
        if seats.iter().any(|seat| seat.host.loopback_address().is_some()) {
            kind.check_built()?;
        }
        if let Some(hosts) = &self.direct_hosts {
            ensure!(
                kind != TransportKind::Tcp,
                "--direct-hosts has no use over tcp; leave it out, or choose another --transport"
            );
            let (named, count) = (hosts.len(), seats.len());
            ensure!(
                named == count,
                "--direct-hosts names {named} for {count} seats; name one for each"
            );
        }
        let hosts = self.direct_hosts.iter().flatten().cloned();
        let direct_hosts = seats.iter().map(|seat| seat.id).zip(hosts).collect();
        let config = TransportConfig { kind, direct_hosts };
        seats.iter().try_for_each(|seat| config.check_address(seat))?;
        Ok(config)
    }

    /// Whether `--transport` describes this cluster, if it was given.
    pub fn kind_agrees(&self, config: &Config) -> Option<bool> {
        self.transport.map(|kind| kind == config.transport.kind)
    }

    /// Whether `--direct-hosts` describes this cluster, if it was given.
    pub fn hosts_agree(&self, config: &Config) -> Option<bool> {
        let found = config.seats.iter().map(|seat| config.transport.host_of(seat));
        self.direct_hosts.as_ref().map(|hosts| found.eq(hosts))
    }
}
