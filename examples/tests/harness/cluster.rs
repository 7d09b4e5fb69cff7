//! A cluster of one example's processes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use recipe_bench::local::BasePort;
use serde_json::Value;
use tempfile::TempDir;

use super::{Process, example, run, wait_for, wait_until};

pub struct Cluster {
    // First, so that the processes end before their ports and files are released.
    nodes: BTreeMap<u16, Process>,
    example: &'static str,
    seats: u16,
    base_port: BasePort,
    directory: TempDir,
}

impl Cluster {
    pub fn initialised(example: &'static str, seats: u16) -> Self {
        let (base_port, directory) = (BasePort::reserve(seats).unwrap(), TempDir::new().unwrap());
        let options = [format!("--nodes={seats}"), format!("--base-port={}", base_port.number)];
        let cluster = Cluster { nodes: BTreeMap::new(), example, seats, base_port, directory };
        run(cluster.command("init").args(options)).succeeds();
        cluster
    }

    pub fn serving(example: &'static str, seats: u16) -> Self {
        let mut cluster = Cluster::initialised(example, seats);
        cluster.start();
        cluster
    }

    /// `EXAMPLE NAME DIR`
    pub fn command(&self, name: &str) -> Command {
        let mut command = example(self.example);
        command.arg(name).arg(self.directory.path());
        command
    }

    /// The example, as a client of this cluster.
    pub fn client(&self) -> Command {
        let mut command = example(self.example);
        command.env("RECIPE_CLUSTER", self.directory.path());
        command
    }

    /// What a client's command prints.
    #[track_caller]
    pub fn ask(&self, words: &[&str]) -> String {
        run(self.client().args(words)).succeeds()
    }

    /// Launches the seats that are down, starts the cluster, and waits until all are active.
    pub fn start(&mut self) {
        for seat in 1..=self.seats {
            if !self.nodes.contains_key(&seat) {
                let mut node = Process::spawn(self.command("node").arg(format!("--id={seat}")));
                node.wait_to_say(&format!("wait for `{} start`", self.example));
                self.nodes.insert(seat, node);
            }
        }
        run(&mut self.command("start")).succeeds();
        wait_until("all to be active", || self.rows().iter().all(|row| row["state"] == "active"));
    }

    pub fn kill(&mut self, seat: u16) {
        self.nodes.remove(&seat).unwrap();
    }

    pub fn kill_all(&mut self) {
        self.nodes.clear();
    }

    pub fn coordinator(&self) -> u16 {
        let place = || self.rows().iter().position(|row| row["coordinator"] == true);
        wait_for("a coordinator", place) as u16 + 1
    }

    fn rows(&self) -> Vec<Value> {
        let status: Value = serde_json::from_str(&self.ask(&["status", "--json"])).unwrap();
        status["nodes"].as_array().unwrap().clone()
    }

    pub fn address(&self, seat: u16) -> String {
        format!("127.0.0.1:{}", self.base_port.number + seat)
    }

    /// Something in the cluster's directory.
    pub fn path(&self, part: &str) -> PathBuf {
        self.directory.path().join(part)
    }
}
