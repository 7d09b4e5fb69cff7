//! What a host chooses about its DPDK port.

use std::fmt;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use crate::datagram::packet;

/// A port, and how to use it.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What sends and receives the packets.
    pub device: Device,
    /// The longest IP packet, within [`MTUS`](Self::MTUS). Every seat needs the same.
    pub mtu: u16,
    /// Without one, every seat is taken to be on this link.
    pub gateway: Option<Gateway>,
    /// How long it polls without pause after a packet. Then it looks about once a millisecond.
    pub spin: Duration,
    /// More arguments for DPDK's EAL. Only those of a process's first port count.
    pub eal_arguments: Vec<String>,
}

impl Settings {
    /// The MTUs that it works with: 576 to 9000.
    pub const MTUS: RangeInclusive<u16> = packet::MTUS;

    /// The defaults: an MTU of 1500, no gateway, and a spin that outlasts a peer's sync.
    pub fn new(device: Device) -> Self {
        let spin = Duration::from_micros(500);
        Settings { device, mtu: 1500, gateway: None, spin, eal_arguments: Vec::new() }
    }
}

/// A device. The text form tells the three kinds apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Device {
    /// A card, by its PCI address and any driver arguments: `0000:3b:00.0`. It needs huge pages.
    Card(String),
    /// An interface of the kernel, through DPDK's `af_packet` driver: `eth1`.
    Interface(String),
    /// Any virtual device, as `--vdev` takes it: `net_memif0,role=server`.
    Virtual(String),
}

impl From<&str> for Device {
    fn from(text: &str) -> Self {
        // No interface has a colon in its name.
        match text {
            _ if text.starts_with("net_") => Device::Virtual(text.into()),
            _ if text.contains(':') => Device::Card(text.into()),
            _ => Device::Interface(text.into()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Device::Card(text) | Device::Interface(text) | Device::Virtual(text)) = self;
        text.fmt(f)
    }
}

/// A router, and the length of its network's prefix: `192.0.2.1/24`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gateway {
    address: Ipv4Addr,
    prefix_bits: u32,
}

impl Gateway {
    /// Whom to hand a packet for `to`.
    pub(super) fn next_hop(self, to: Ipv4Addr) -> Ipv4Addr {
        let shared_bits = (to.to_bits() ^ self.address.to_bits()).leading_zeros();
        if shared_bits >= self.prefix_bits { to } else { self.address }
    }
}

impl FromStr for Gateway {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (address, bits) = text.split_once('/')?;
            let prefix_bits = bits.parse().ok().filter(|bits| (1..=32).contains(bits))?;
            Some(Gateway { address: address.parse().ok()?, prefix_bits })
        };
        parse().ok_or_else(|| {
            format!(
                "{text:?} is not a gateway; give its IPv4 address and prefix, as in 192.0.2.1/24"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_networks_are_reached_through_the_gateway() {
        let gateway: Gateway = "192.0.2.1/25".parse().unwrap();
        for (to, hop) in [(127, 127), (128, 1), (1, 1)] {
            assert_eq!(gateway.next_hop([192, 0, 2, to].into()), Ipv4Addr::new(192, 0, 2, hop));
        }
        for wrong in ["192.0.2.1", "192.0.2.1/33", "192.0.2.1/0", "router/24", "::1/64"] {
            assert!(wrong.parse::<Gateway>().is_err());
        }
    }
}
