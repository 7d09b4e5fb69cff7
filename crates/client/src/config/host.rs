//! The machine that a seat is on.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A host name or an IP address. A name keeps its final dot, which tells a resolver to try no search
/// domain, and an IPv6 address loses its brackets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Host(String);

impl Host {
    /// Whether one of its addresses is this machine's, which is when it can be bound to.
    pub fn is_this_machine(&self) -> bool {
        std::net::UdpSocket::bind((self.to_string(), 0)).is_ok()
    }

    /// The address of one of its ports, as [`Connection::open`](crate::Connection::open) takes it.
    pub(crate) fn at(&self, port: u16) -> String {
        let ip = self.0.parse::<IpAddr>();
        ip.map_or_else(|_| format!("{self}:{port}"), |ip| SocketAddr::new(ip, port).to_string())
    }

    /// What a certificate calls it. A name there never ends in a dot.
    pub fn certified_name(&self) -> &str {
        self.0.trim_end_matches('.')
    }

    /// `127.0.0.1`
    pub fn loopback() -> Self {
        Host(Ipv4Addr::LOCALHOST.to_string())
    }

    /// The loopback address that it stands for, if any. Names are not looked up: what they point
    /// to can change.
    pub fn loopback_address(&self) -> Option<IpAddr> {
        match self.0.as_str() {
            "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            other => other.parse().ok().filter(IpAddr::is_loopback),
        }
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let address = match bracketed {
            Some(inner) => inner.parse::<Ipv6Addr>().map(IpAddr::V6),
            None => text.parse(),
        };
        match address {
            Ok(address) if address.is_unspecified() => {
                Err(format!("{text:?} names no machine; give the address that others reach it by"))
            }
            Ok(address) => Ok(Host(address.to_string())),
            // Resolvers find this name in a hosts file, and only without the dot.
            Err(_) if text.eq_ignore_ascii_case("localhost.") => Ok(Host("localhost".into())),
            Err(_) if is_host_name(text.strip_suffix('.').unwrap_or(text)) => {
                Ok(Host(text.to_ascii_lowercase()))
            }
            Err(_) => {
                Err(format!("{text:?} is not a host; give a name or an IP address, without a port"))
            }
        }
    }
}

fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    // A numeric last label means a mistyped IPv4 address.
    let last_label = text.rsplit('.').next().unwrap_or_default();
    text.len() <= 253 && text.split('.').all(is_label) && last_label.parse::<u64>().is_err()
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
