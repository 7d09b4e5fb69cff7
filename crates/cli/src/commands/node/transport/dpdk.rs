//! What a host chooses about its DPDK port.

use anyhow::{Result, ensure};
use clap::Args;

use crate::config::TransportKind;

// Every build takes them, so that one without DPDK can say what it lacks.
#[derive(Args, Default, PartialEq)]
pub struct DpdkOptions {
    /// A card's PCI address, a network interface, or a virtual device as DPDK's --vdev takes it
    /// [default, on loopback only: lo]
    #[arg(long, value_name = "DEVICE", help_heading = "DPDK")]
    dpdk_device: Option<String>,
    /// The router to seats on other networks, with this network's prefix length
    #[arg(long, value_name = "ADDRESS/BITS", help_heading = "DPDK")]
    dpdk_gateway: Option<String>,
    /// The longest IP packet, the same for every seat [default: 1500]
    #[arg(long, value_name = "BYTES", help_heading = "DPDK")]
    dpdk_mtu: Option<u16>,
    /// How long to poll without pause after a packet [default: 500]
    #[arg(long, value_name = "MICROSECONDS", help_heading = "DPDK")]
    dpdk_spin: Option<u64>,
    /// More arguments for DPDK's EAL, in one quoted word
    #[arg(long, value_name = "ARGUMENTS", help_heading = "DPDK", allow_hyphen_values = true)]
    dpdk_eal: Option<String>,
}

impl DpdkOptions {
    /// Refuses options that would be ignored, because their user believes that DPDK is in use.
    pub fn check_needed(&self, kind: TransportKind) -> Result<()> {
        ensure!(
            kind == TransportKind::Dpdk || *self == DpdkOptions::default(),
            "this cluster's transport is {}; leave out the --dpdk options, \
             or set transport = \"dpdk\" in every cluster.toml",
            kind.name()
        );
        Ok(())
    }

    /// The settings of a port whose address is `host`.
    #[cfg(feature = "dpdk")]
    pub fn settings(&self, host: &crate::config::Host) -> Result<recipe_transport::dpdk::Settings> {
        use anyhow::{Context, Error};
        use recipe_transport::dpdk::{Device, Settings};

        let device = self.dpdk_device.as_deref().or(host.loopback_address().map(|_| "lo"));
        let device = Device::from(device.with_context(|| {
            format!("DPDK needs a device for {host}; run `recipe node` with --dpdk-device")
        })?);
        // Two cards would answer ARP for one address.
        ensure!(
            !(matches!(device, Device::Card(_)) && host.is_this_machine()),
            "the kernel has the address {host}, so card {device} needs another; \
             give the seat a direct_host in every cluster.toml"
        );
        let defaults = Settings::new(device);
        let eal_arguments = shlex::split(self.dpdk_eal.as_deref().unwrap_or_default());
        Ok(Settings {
            mtu: self.dpdk_mtu.unwrap_or(defaults.mtu),
            gateway: self
                .dpdk_gateway
                .as_deref()
                .map(str::parse)
                .transpose()
                .map_err(Error::msg)?,
            spin: self.dpdk_spin.map_or(defaults.spin, std::time::Duration::from_micros),
            eal_arguments: eal_arguments.context("--dpdk-eal has an open quote; close it")?,
            ..defaults
        })
    }
}
