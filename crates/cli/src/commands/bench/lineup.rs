//! Which systems a sweep compares.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use itertools::{Itertools, iproduct};
use recipe_bench::listed_or;
use recipe_bench::peers::{self, Peer, Remote};
use recipe_bench::sweep::System;
use recipe_core::MAX_SEATS;

use super::unsealed;
use super::variant::{USUAL_SEATS, Variant};
use crate::config::Durability;
use crate::protocols::Protocols;

#[derive(Args)]
#[command(next_help_heading = "Systems to compare (a,b,c runs each)")]
pub struct Lineup {
    /// The headline: every protocol, durability and peer, at five mixes and three concurrencies
    #[arg(long)]
    pub compare: bool,
    /// Start a cluster of this protocol, or of `all` [default: the first that is built in]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    protocol: Vec<String>,
    /// The clusters' seats [default: 3]
    #[arg(long, visible_alias = "seats", value_name = "COUNT", value_delimiter = ',')]
    nodes: Vec<u16>,
    /// The clusters' durability [default: disk]
    #[arg(long, value_delimiter = ',')]
    durability: Vec<Durability>,
    /// Also run each protocol that has leases with a trusted clock
    #[arg(long)]
    trusted_clock: bool,
    /// Also run each cluster with this build of the feature dangerous-no-sealing
    #[arg(long, value_name = "PROGRAM")]
    unsealed: Option<PathBuf>,
    /// Start these from the PATH; `--compare --peers` starts none
    #[arg(long, value_name = "NAME", value_delimiter = ',', num_args = 0..)]
    peers: Option<Vec<Peer>>,
    /// Start four replicas from this install of BFT-SMaRt 2.0
    #[arg(long, value_name = "DIR")]
    bft_smart: Option<PathBuf>,
    /// A running peer: etcd=HOST:PORT,...[@TLS_DIR], the same for valkey, or bft-smart=DIR
    #[arg(long, value_name = "SYSTEM=WHERE")]
    remote: Vec<Remote>,
}

impl Lineup {
    /// The Recipe clusters to start: none, unless an option describes one.
    pub fn clusters(&self, protocols: Protocols<'_>) -> Result<Vec<System>> {
        let is_listed = self.protocol.len() + self.nodes.len() + self.durability.len() > 0;
        if !(is_listed || self.compare || self.trusted_clock || self.unsealed.is_some()) {
            return Ok(Vec::new());
        }
        let kinds = match &self.protocol[..] {
            [] if !self.compare => vec![protocols.default_kind()?],
            [] => protocols.0.to_vec(),
            [all] if all == "all" => protocols.0.to_vec(),
            names => names.iter().unique().map(|name| protocols.find(name)).try_collect()?,
        };
        ensure!(
            self.nodes.iter().all(|&seats| seats % 2 == 1 && seats <= MAX_SEATS.into()),
            "--nodes is out of range; give odd numbers up to {MAX_SEATS}"
        );
        let durabilities =
            if self.compare { Durability::value_variants() } else { &[Durability::Disk] };
        let program = std::env::current_exe().context("cannot find this program's file")?;
        let unsealed = self.unsealed.as_deref().map(unsealed::check).transpose()?;

        let mut systems = Vec::new();
        for (kind, durability, seats) in iproduct!(
            kinds,
            listed_or(&self.durability, durabilities),
            listed_or(&self.nodes, &[USUAL_SEATS])
        ) {
            let program = program.clone();
            let usual = Variant {
                program,
                protocol: kind.name(),
                durability,
                seats,
                is_sealed: true,
                trusts_clock: false,
            };
            let bare = unsealed.clone().map(|program| Variant {
                program,
                is_sealed: false,
                ..usual.clone()
            });
            let timed = (self.trusted_clock && kind.leases())
                .then(|| Variant { trusts_clock: true, ..usual.clone() });
            systems.push(usual.system(bare.as_ref()));
            systems.extend(bare.map(|bare| bare.system(None)));
            systems.extend(timed.map(|timed| timed.system(Some(&usual))));
        }
        Ok(systems)
    }

    /// The slow starter comes last, so that the other rows are not kept waiting.
    pub fn peers(&self) -> Result<Vec<System>> {
        let usual = if self.compare { Peer::value_variants() } else { &[] };
        let local = listed_or(self.peers.as_deref().unwrap_or(usual), &[]);
        let mut systems = local.into_iter().map(Peer::system).collect_vec();
        for remote in &self.remote {
            systems.push(remote.system()?);
        }
        if self.compare || self.bft_smart.is_some() {
            systems.push(peers::bft_smart(self.bft_smart.as_deref())?);
        }
        let is_unique = systems.iter().map(|system| &system.name).all_unique();
        ensure!(is_unique, "--remote names a system twice; measure one cluster of each at a time");
        Ok(systems)
    }
}
