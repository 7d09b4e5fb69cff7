//! The flags that describe a new cluster, and their defaults.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use recipe_attestation::{Measurement, Platform, Policy};
use recipe_core::{Entropy, Seat};
use recipe_host::SystemClock;
use recipe_replica::Charter;
use recipe_replica::owner::{self, OwnerKeys};

use super::Founded;
use crate::CommandLine;
use crate::config::{Config, Durability, Host, Ports, SeatConfig, TransportOptions};
use crate::options::PolicyOptions;

const DEFAULT_NODES: usize = 3;
const DEFAULT_BASE_PORT: u16 = 7400;
const LOOPBACK_PLATFORM: &str = "software";

// Defaults are applied late, so that `up` can tell what the user asked for.
#[derive(Args)]
pub struct Options {
    /// The cluster's directory
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    /// The replication protocol [default: the first that is built in]
    #[arg(long)]
    protocol: Option<String>,
    /// How many seats, an odd number [default: 3, or one for each host]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    nodes: Option<usize>,
    /// Seat N serves clients on P+N, peers on P+100+N and metrics on P+200+N [default: 7400]
    #[arg(long, value_name = "P")]
    base_port: Option<u16>,
    /// Each seat's host name or address [default: all on 127.0.0.1]
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    hosts: Option<Vec<Host>>,
    /// Where an acknowledged write is kept [default: disk]
    #[arg(long)]
    durability: Option<Durability>,
    #[command(flatten)]
    transport: TransportOptions,
    /// What attests the replicas: sgx, tdx, snp or software [default, on loopback only: software]
    #[arg(long)]
    platform: Option<String>,
    /// A build that may be a replica. A platform with hardware needs at least one
    #[arg(long, value_name = "HEX", value_delimiter = ',')]
    measurement: Vec<Measurement>,
    #[command(flatten)]
    policy: PolicyOptions,
    /// What `restore` takes over.
    #[arg(skip)]
    inherited_policy: Policy,
    /// Trust the platform's clock, so that the holder of a lease reads without asking its peers
    #[arg(long)]
    trusted_clock: bool,
}

impl Options {
    /// Takes the protocol, the platform and its policy from another cluster, unless they were named.
    pub fn default_to(&mut self, charter: &Charter) {
        self.protocol.get_or_insert_with(|| charter.protocol.clone());
        if *self.platform.get_or_insert_with(|| charter.platform.clone()) == charter.platform {
            self.inherited_policy = charter.policy().clone();
        }
    }

    /// Checks the options and makes the keys.
    pub fn found(
        &self,
        command_line: &CommandLine,
        heir_to: Option<&OwnerKeys>,
    ) -> Result<Founded> {
        let protocols = command_line.protocols();
        let protocol = match &self.protocol {
            Some(name) => protocols.find(name)?,
            None => protocols.default_kind()?,
        };
        let platform = recipe_attestation::platform(self.platform_name()?)?;
        if self.trusted_clock {
            ensure!(
                protocol.leases(),
                "{} has no leases, so a trusted clock would change nothing; leave out --trusted-clock",
                protocol.name()
            );
            platform
                .require_clock()
                .map_err(|error| anyhow!("{error}; leave out --trusted-clock"))?;
        }
        let (count, entropy) = (self.seat_count()?, &mut Entropy::from_system());
        let (durability, today) =
            (self.durability.unwrap_or_default(), SystemClock::start().now().unix);
        let policy = self.policy(&*platform, today.as_secs())?;
        let secrets = owner::Founding {
            protocol: protocol.name(),
            service: command_line.chosen_service().name(),
            platform: platform.name(),
            seats: count,
            durability: durability.into(),
            trusts_clock: self.trusted_clock,
            policy: policy.clone(),
            today,
            heir_to,
            service_version: Some(command_line.chosen_service().version()),
            ..Default::default()
        }
        .found(entropy)?;
        let seat = |id: Seat| {
            let host = self.hosts.as_ref().map(|hosts| hosts[id.index()].clone());
            let host = host.unwrap_or_else(Host::loopback);
            let ports = Ports::from_base(self.base_port.unwrap_or(DEFAULT_BASE_PORT), id)?;
            Ok(SeatConfig { id, host, ports })
        };
        let seats = Seat::all(count).map(seat).collect::<Result<Vec<_>>>()?;
        let config = Config {
            cluster: secrets.charter.charter().cluster.to_string(),
            protocol: protocol.name().into(),
            platform: platform.name().into(),
            durability,
            trusted_clock: self.trusted_clock,
            owner: policy.is_some().then_some(secrets.charter.charter().owner),
            policy,
            charter_version: secrets.charter.charter().version,
            transport: self.transport.choose(&seats)?,
            seats,
        };
        Ok(Founded { config, secrets })
    }

    fn edit_policy(&self, policy: &mut Policy) {
        if !self.measurement.is_empty() {
            policy.measurements = self.measurement.iter().cloned().collect();
        }
        self.policy.apply(policy);
    }

    fn policy(&self, platform: &dyn Platform, today: u64) -> Result<Option<Policy>> {
        let (mut policy, name) = (self.inherited_policy.clone(), platform.name());
        self.edit_policy(&mut policy);
        if !platform.has_hardware() {
            ensure!(
                policy == Policy::default(),
                "the {name} platform measures nothing, so it has no policy; name another with --platform"
            );
            return Ok(None);
        }
        ensure!(
            !policy.measurements.is_empty(),
            "a cluster on {name} needs the build that may run; give its --measurement, \
             which `recipe attest measure --platform {name}` prints in a TEE that you trust"
        );
        platform.check_policy(&policy)?;
        Ok(Some(Policy { date_floor: today, ..policy }))
    }

    /// Refuses options that describe another cluster than the one that is there.
    pub fn check_against(&self, config: &Config) -> Result<()> {
        let seats = || config.seats.iter();
        let has_hosts = |hosts: &Vec<Host>| seats().map(|seat| &seat.host).eq(hosts);
        let has_base_port =
            |base| seats().all(|seat| Ports::from_base(base, seat.id).ok() == Some(seat.ports));
        let policy = config.policy.clone().unwrap_or_default();
        let mut edited = policy.clone();
        self.edit_policy(&mut edited);
        for (flag, agrees) in [
            ("a flag of the policy", Some(edited == policy)),
            ("--protocol", self.protocol.as_ref().map(|name| *name == config.protocol)),
            ("--platform", self.platform.as_ref().map(|name| *name == config.platform)),
            ("--durability", self.durability.map(|kind| kind == config.durability)),
            ("--trusted-clock", self.trusted_clock.then_some(config.trusted_clock)),
            ("--nodes", self.nodes.map(|count| count == config.seats.len())),
            ("--hosts", self.hosts.as_ref().map(has_hosts)),
            ("--base-port", self.base_port.map(has_base_port)),
            ("--transport", self.transport.kind_agrees(config)),
            ("--direct-hosts", self.transport.hosts_agree(config)),
        ] {
            ensure!(
                agrees != Some(false),
                "{flag} contradicts the cluster that is already in {}; \
                 leave the flag out, or name a new directory",
                self.directory.display()
            );
        }
        Ok(())
    }

    fn seat_count(&self) -> Result<usize> {
        match (self.nodes, self.hosts.as_ref().map(Vec::len)) {
            (Some(nodes), Some(hosts)) if nodes != hosts => {
                bail!("--nodes is {nodes} but --hosts names {hosts}; name one host for each seat")
            }
            (nodes, hosts) => Ok(nodes.or(hosts).unwrap_or(DEFAULT_NODES)),
        }
    }

    fn platform_name(&self) -> Result<&str> {
        let mut hosts = self.hosts.iter().flatten();
        match (&self.platform, hosts.find(|host| host.loopback_address().is_none())) {
            (Some(name), _) => Ok(name),
            (None, None) => Ok(LOOPBACK_PLATFORM),
            (None, Some(host)) => bail!(
                "{host} is not loopback, so there is no default platform; name one with --platform \
                 ({LOOPBACK_PLATFORM} has no hardware behind it, and trusts every host)"
            ),
        }
    }
}
