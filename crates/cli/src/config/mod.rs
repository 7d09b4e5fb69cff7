//! `cluster.toml`: the public description of a cluster.

mod durability;
mod edit;
mod file;
mod policy;
mod render;
mod revise;
mod signed;
#[cfg(test)]
mod tests;
mod transport;

use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Context, Result};
use recipe_attestation::{Policy, PublicKey};
pub use recipe_client::config::Host;
use recipe_client::config::ListedSeat;
use recipe_core::{Seat, Seats};
use recipe_transport::Addresses;
use recipe_transport::net::Address;
use serde::{Deserialize, Serialize};

pub use self::durability::Durability;
pub use self::file::ConfigFile;
pub use self::revise::Revision;
pub use self::transport::{TransportConfig, TransportKind, TransportOptions};

/// A cluster as `cluster.toml` describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The cluster's id, in hex.
    pub cluster: String,
    pub protocol: String,
    pub platform: String,
    pub durability: Durability,
    pub trusted_clock: bool,
    /// `None` on a platform without hardware.
    pub policy: Option<Policy>,
    /// Goes with a policy, for clients that check evidence.
    pub owner: Option<PublicKey>,
    /// The version of the charter whose seats and policy these are.
    pub charter_version: u64,
    /// In order. Their numbers may have gaps.
    pub seats: Vec<SeatConfig>,
    pub transport: TransportConfig,
}

/// Where a seat is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeatConfig {
    pub id: Seat,
    pub host: Host,
    pub ports: Ports,
}

/// The three ports of a seat.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ports {
    pub client: u16,
    pub peer: u16,
    pub metrics: u16,
}

impl Config {
    pub fn seat(&self, id: Seat) -> Result<&SeatConfig> {
        let seat = self.seats.iter().find(|seat| seat.id == id);
        seat.with_context(|| {
            format!("this cluster has no seat {id}; name one of {}", self.seat_ids())
        })
    }

    pub fn seat_ids(&self) -> Seats {
        self.seats.iter().map(|seat| seat.id).collect()
    }

    /// What a user has to know about a platform, or a policy, that protects nothing.
    pub fn platform_caveat(&self) -> Option<String> {
        let name = &self.platform;
        let has_hardware = recipe_attestation::platform(name).is_ok_and(|it| it.has_hardware());
        let (cause, who) = match &self.policy {
            _ if !has_hardware => {
                (format!("The {name} platform has no hardware behind it"), "a host")
            }
            Some(Policy { dangerous_allow_debug: true, .. }) => {
                ("The policy accepts a TEE in debug mode".into(), "a host")
            }
            Some(Policy { dangerous_root: Some(_), .. }) => {
                ("The policy trusts another root than the vendor's".into(), "that root and a host")
            }
            _ => return None,
        };
        Some(format!("{cause}: whoever controls {who} can read and forge the data."))
    }

    pub fn peer_addresses(&self) -> Addresses {
        self.seats.iter().map(|seat| (seat.id, seat.address(seat.ports.peer))).collect()
    }
}

impl From<ListedSeat> for SeatConfig {
    fn from(ListedSeat { id, host, client_port, peer_port, metrics_port, .. }: ListedSeat) -> Self {
        let ports = Ports { client: client_port, peer: peer_port, metrics: metrics_port };
        SeatConfig { id, host, ports }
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
        let host = self.host.certified_name().to_owned();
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
