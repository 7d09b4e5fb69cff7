//! A Recipe cluster that a sweep starts, with the commands that its owner and hosts would use.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use recipe_bench::local::{Role, Yard};
use recipe_bench::sweep::{Deployment, System};
use recipe_replica::SeatState;
use recipe_replica::owner::DEFAULT_CLIENT;

use super::running::Found;
use super::unsealed;
use crate::block_on;
use crate::commands::node::LAUNCHED;
use crate::config::{Config, Durability};
use crate::directory::ClusterDirectory;
use crate::survey::survey;

pub const USUAL_SEATS: u16 = 3;
const DIRECTORY: &str = "cluster";

#[derive(Clone)]
pub struct Variant {
    pub program: PathBuf,
    pub protocol: &'static str,
    pub durability: Durability,
    pub seats: u16,
    pub is_sealed: bool,
    pub trusts_clock: bool,
}

impl Variant {
    pub fn system(&self, baseline: Option<&Variant>) -> System {
        let variant = self.clone();
        let mut system = System::new(self.name(), move |parent| variant.deploy(parent));
        system.baselines.extend(baseline.map(Variant::name));
        system
    }

    fn name(&self) -> String {
        let mut words = vec![self.protocol.to_owned(), self.durability.name().into()];
        words.extend((self.seats != USUAL_SEATS).then(|| format!("{}-seat", self.seats)));
        words.extend((!self.is_sealed).then(|| "unsealed".into()));
        words.extend(self.trusts_clock.then(|| "trusted-clock".into()));
        words.join(" ")
    }

    fn deploy(&self, parent: &Path) -> Result<Deployment> {
        let mut yard = Yard::open(parent, self.seats)?;
        let mut init = self.command("init");
        init.args(["--protocol", self.protocol, "--durability", self.durability.name()]);
        init.args(["--nodes", &self.seats.to_string(), "--base-port", &yard.port(0).to_string()]);
        yard.run("recipe init", init.args(self.trusts_clock.then_some("--trusted-clock")))?;
        for seat in 1..=self.seats {
            let mut node = self.command("node");
            node.args(["--supervised", "--id", &seat.to_string()]);
            yard.spawn(&format!("seat {seat}"), Role::Server, &mut node)?;
        }
        yard.wait_to_hear(LAUNCHED)?;
        yard.run("recipe start", &mut self.command("start"))?;

        let directory = ClusterDirectory::new(&yard.path().join(DIRECTORY));
        let deployment = Found::cluster(&directory, DEFAULT_CLIENT, None)?.deployment();
        // A cluster serves before its last seats do, and a row should not begin with them missing.
        let config = directory.read_config()?;
        yard.wait_for("every seat to be active", |_| is_whole(&config))?;
        let sealing = if self.is_sealed { "sealed" } else { "NOT sealed" };
        let settings = format!("{} seats, TLS, {sealing}, linearizable reads", self.seats);
        Ok(Deployment { yard: Some(yard), settings, ..deployment })
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args([name, DIRECTORY]);
        unsealed::permit(&mut command);
        command
    }
}

fn is_whole(config: &Config) -> bool {
    let statuses = block_on(async { Ok(survey(config).await) }).unwrap_or_default();
    let seats = || statuses.iter().flatten().map(|node| &node.replica);
    seats().filter(|seat| seat.state == SeatState::Active).count() == config.seats.len()
        && seats().any(|seat| seat.coordinator)
}
