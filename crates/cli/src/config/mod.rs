//! `cluster.toml`: the public description of a cluster.

mod file;
mod host;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Context, Result};
use recipe_core::Seat;
use recipe_transport::net::Address;

pub use self::file::ConfigFile;
pub use self::host::Host;

/// A cluster as `cluster.toml` describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The cluster's id, in hex.
    pub cluster: String,
    pub protocol: String,
    pub platform: String,
    /// In order, from seat 1.
    pub seats: Vec<SeatConfig>,
}

/// Where a seat is.
#[derive(Clone, Debug, PartialEq)]
pub struct SeatConfig {
    pub id: Seat,
    pub host: Host,
    pub ports: Ports,
}

/// The three ports of a seat.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ports {
    pub client: u16,
    pub peer: u16,
    pub metrics: u16,
}

impl Config {
    pub fn seat(&self, id: Seat) -> Result<&SeatConfig> {
        let count = self.seats.len();
        let seat = self.seats.get(id.index());
        seat.with_context(|| format!("this cluster has no seat {id}; name one from 1 to {count}"))
    }

    pub fn peer_addresses(&self) -> impl Iterator<Item = (Seat, Address)> {
        let seats = self.seats.iter();
        seats.map(|seat| (seat.id, seat.address(seat.ports.peer)))
    }
}

impl SeatConfig {
    pub fn address(&self, port: u16) -> Address {
        let host = self.host.to_string();
        Address { host, port }
    }

    pub fn client_address(&self) -> String {
        self.address(self.ports.client).to_string()
    }

    /// A seat on loopback stays there. Any other listens everywhere, because the address that
    /// others reach it by may belong to a load balancer or not resolve yet.
    pub fn listen_address(&self) -> IpAddr {
        let everywhere = Ipv6Addr::UNSPECIFIED.into();
        self.host.loopback_address().unwrap_or(everywhere)
    }

    /// The names in its server certificate.
    pub fn server_names(&self) -> Vec<String> {
        let host = self.host.to_string();
        let mut names = Vec::new();
        if self.host.loopback_address().is_some() {
            names.extend(["localhost", "127.0.0.1"].map(String::from));
        }
        if !names.contains(&host) {
            names.push(host);
        }
        names
    }
}

impl Ports {
    /// The ports that `--base-port` gives a seat.
    pub fn from_base(base: u16, seat: Seat) -> Result<Self> {
        let port = |block: u16| {
            base.checked_add(block + u16::from(seat.number()))
                .with_context(|| format!("--base-port {base} puts ports above 65535; lower it"))
        };
        Ok(Ports { client: port(0)?, peer: port(100)?, metrics: port(200)? })
    }
}
