//! A cluster in a temporary directory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use recipe_bench::local::BasePort;
use recipe_core::ProtocolKind;
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::files::{edit, restore, snapshot};
use super::{Endpoint, Finished, Load, Process, recipe, run, wait_for, wait_until};
use crate::protocols::raft;

/// The seats of a default cluster.
pub const SEATS: [u16; 3] = [1, 2, 3];

/// Ports are kept free for this many seats that a test may add.
const SPARE_SEATS: u16 = 2;

pub struct Cluster {
    // First, so that the processes end before their ports and files are released.
    pub nodes: BTreeMap<u16, Process>,
    pub directory: PathBuf,
    pub protocol: ProtocolKind,
    /// Variables for the commands that are run on it.
    pub environment: Vec<(&'static str, OsString)>,
    seats: u16,
    base_port: BasePort,
    scratch: TempDir,
}

impl Cluster {
    /// Reserves ports and a place for a cluster that does not exist yet.
    pub fn plan(protocol: ProtocolKind, seats: u16) -> Self {
        let scratch = TempDir::new().unwrap();
        Cluster {
            nodes: BTreeMap::new(),
            // Every test then covers a name that needs quoting.
            directory: scratch.path().join("Zoë's cluster"),
            protocol,
            environment: Vec::new(),
            seats,
            base_port: BasePort::reserve(seats + SPARE_SEATS).unwrap(),
            scratch,
        }
    }

    /// A default cluster, before `init`.
    pub fn planned() -> Self {
        Cluster::planned_with(raft())
    }

    pub fn planned_with(protocol: ProtocolKind) -> Self {
        Cluster::plan(protocol, 3)
    }

    /// A default cluster, after `init`.
    pub fn initialised() -> Self {
        Cluster::initialised_with(raft())
    }

    pub fn initialised_with(protocol: ProtocolKind) -> Self {
        let cluster = Cluster::planned_with(protocol);
        cluster.init();
        cluster
    }

    /// A default cluster whose seats are all active.
    pub fn serving() -> Self {
        Cluster::serving_with(raft())
    }

    pub fn serving_with(protocol: ProtocolKind) -> Self {
        let mut cluster = Cluster::initialised_with(protocol);
        cluster.launch_all();
        cluster.start();
        cluster
    }

    fn recipe(&self) -> Command {
        let mut command = recipe();
        command.envs(self.environment.iter().cloned());
        command
    }

    /// `recipe NAME DIR`
    pub fn command(&self, name: &str) -> Command {
        let mut command = self.recipe();
        command.arg(name).arg(&self.directory);
        command
    }

    /// `recipe NAME DIR`, with the flags that make this cluster.
    pub fn founding_command(&self, name: &str) -> Command {
        self.with_founding_flags(self.command(name))
    }

    fn with_founding_flags(&self, mut command: Command) -> Command {
        command.args(["--protocol", self.protocol.name()]);
        command.args(["--nodes", &self.seats.to_string()]);
        command.args(["--base-port", &self.base_port.number.to_string()]);
        command
    }

    /// `recipe restore BACKUP DIR --from OLD`, with the flags that make this cluster.
    pub fn restore_command(&self, backup: &Path, old: &Path) -> Command {
        let mut command = self.recipe();
        command.arg("restore").arg(backup).arg(&self.directory).arg("--from").arg(old);
        self.with_founding_flags(command)
    }

    /// `recipe member VERB DIR`
    pub fn member_command(&self, verb: &str) -> Command {
        self.owner_command("member", verb)
    }

    /// `recipe NOUN VERB DIR`
    pub fn owner_command(&self, noun: &str, verb: &str) -> Command {
        let mut command = self.recipe();
        command.args([noun, verb]).arg(&self.directory);
        command
    }

    /// Runs `recipe backup`, and returns the file.
    #[track_caller]
    pub fn back_up(&self, name: &str) -> PathBuf {
        let file = self.scratch().join(name);
        run(self.command("backup").arg(&file)).succeeds();
        file
    }

    /// Copies `cluster.toml`, `owner/` and `client/` to a directory beside the cluster's.
    pub fn copy_for_owner(&self, name: &str) -> PathBuf {
        let copy = self.scratch().join(name);
        for part in ["owner", "client"] {
            restore(&copy.join(part), &snapshot(&self.directory.join(part)));
        }
        std::fs::copy(self.config(), copy.join("cluster.toml")).unwrap();
        copy
    }

    /// Gives a machine `holder`'s files and nothing else, with these seats at other peer ports.
    pub fn provision(&self, holder: &str, detours: impl Iterator<Item = (u16, u16)>) -> PathBuf {
        let home = self.scratch().join(format!("machine-{holder}"));
        restore(&home.join(holder), &snapshot(&self.directory.join(holder)));
        let config = home.join("cluster.toml");
        std::fs::copy(self.config(), &config).unwrap();
        for (seat, port) in detours {
            let line = |port| format!("peer_port = {port}\n");
            edit(&config, &line(self.peer_port(seat)), &line(port));
        }
        home
    }

    /// `recipe NAME --cluster DIR`
    pub fn client_command(&self, name: &str) -> Command {
        let mut command = self.recipe();
        command.args([name, "--cluster"]).arg(&self.directory);
        command
    }

    /// `recipe node DIR --id SEAT`
    pub fn node_command(&self, seat: u16) -> Command {
        let mut command = self.command("node");
        command.args(["--id", &seat.to_string()]);
        command
    }

    pub fn init(&self) {
        run(&mut self.founding_command("init")).succeeds();
    }

    pub fn launch(&mut self, seat: u16) {
        self.launch_as(seat, &mut self.node_command(seat));
    }

    /// Fills a seat by running `command`.
    pub fn launch_as(&mut self, seat: u16, command: &mut Command) {
        let mut node = Process::spawn(command);
        node.wait_to_say("listening");
        assert!(self.nodes.insert(seat, node).is_none());
    }

    pub fn launch_all(&mut self) {
        (1..=self.seats).for_each(|seat| self.launch(seat));
    }

    /// Runs `recipe start`, and waits for the running seats to be active.
    #[track_caller]
    pub fn start(&mut self) {
        run(&mut self.command("start")).succeeds();
        self.wait_until_active();
    }

    /// `kill -9`
    pub fn kill(&mut self, seat: u16) {
        self.nodes.remove(&seat).unwrap();
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn terminate(&mut self, seat: u16) -> Finished {
        let node = self.nodes.remove(&seat).unwrap();
        node.signal(Signal::TERM);
        let finished = node.finish();
        assert_eq!(finished.code, Some(0), "{}", finished.stderr);
        finished
    }

    pub fn kill_all(&mut self) {
        self.nodes.values().for_each(|node| node.signal(Signal::KILL));
        self.nodes.clear();
    }

    /// Kills every seat, launches the founding ones, and cold-starts them.
    #[track_caller]
    pub fn power_cycle(&mut self) {
        self.kill_all();
        self.launch_all();
        self.start();
    }

    /// Launches the seats on the disks as they now are, and expects a refusal that changes none.
    #[track_caller]
    pub fn assert_start_is_refused(&mut self, cause: &str) {
        self.launch_all();
        let before = SEATS.map(|seat| snapshot(&self.data(seat)));
        run(&mut self.command("start")).ends_with_error(cause);
        assert_eq!(self.states(), ["waiting"; 3]);
        assert!(before == SEATS.map(|seat| snapshot(&self.data(seat))));
    }

    /// A seat's row of the status.
    #[track_caller]
    pub fn status_of(&self, seat: u16) -> Value {
        row(&self.status(), seat).clone()
    }

    pub fn status(&self) -> Value {
        let json = run(self.client_command("status").arg("--json")).succeeds();
        serde_json::from_str(&json).unwrap()
    }

    /// The state of each seat, in order.
    pub fn states(&self) -> Vec<String> {
        let status = self.status();
        let nodes = status["nodes"].as_array().unwrap().iter();
        nodes.map(|node| node["state"].as_str().unwrap().into()).collect()
    }

    /// Waits for every seat that was launched to be active.
    #[track_caller]
    pub fn wait_until_active(&mut self) {
        wait_until("the seats to be active", || {
            let status = self.status();
            self.nodes.iter_mut().all(|(&seat, node)| {
                assert!(node.is_running(), "seat {seat} has stopped");
                row(&status, seat)["state"] == "active"
            })
        });
    }

    #[track_caller]
    pub fn coordinator(&self) -> u16 {
        wait_for("a coordinator", || {
            let status = self.status();
            let mut nodes = status["nodes"].as_array()?.iter();
            let node = nodes.find(|node| node["coordinator"] == true)?;
            node["id"].as_u64()?.try_into().ok()
        })
    }

    pub fn client_port(&self, seat: u16) -> u16 {
        self.base_port.number + seat
    }

    pub fn peer_port(&self, seat: u16) -> u16 {
        self.base_port.number + 100 + seat
    }

    pub fn metrics_port(&self, seat: u16) -> u16 {
        self.base_port.number + 200 + seat
    }

    pub fn base_port(&self) -> u16 {
        self.base_port.number
    }

    pub fn endpoint(&self, seat: u16) -> Endpoint {
        Endpoint { port: self.client_port(seat), credentials: self.directory.join("client") }
    }

    pub fn endpoints(&self) -> Vec<Endpoint> {
        (1..=self.seats).map(|seat| self.endpoint(seat)).collect()
    }

    /// Starts a writer at each founding seat.
    pub fn load(&self) -> Load {
        Load::start(self.protocol, self.endpoints())
    }

    pub fn config(&self) -> PathBuf {
        self.directory.join("cluster.toml")
    }

    pub fn data(&self, seat: u16) -> PathBuf {
        self.directory.join(format!("node-{seat}/data"))
    }

    /// The temporary directory around the cluster's.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Sets the keys `filler:N` to values of this size, through seat 1.
    pub fn fill(&self, numbers: Range<usize>, value_bytes: usize) {
        let (value, mut connection) = ("x".repeat(value_bytes), None);
        for first in numbers.clone().step_by(1000) {
            let mut writes = redis::pipe();
            for number in first..numbers.end.min(first + 1000) {
                writes.set(format!("filler:{number}"), &value).ignore();
            }
            wait_for("writes to succeed", || {
                let mut open = connection.take().or_else(|| self.endpoint(1).try_connect().ok())?;
                writes.exec(&mut open).ok().map(|()| connection = Some(open))
            });
        }
    }

    /// `recipe set`
    #[track_caller]
    pub fn set(&self, key: &str, value: &str) {
        assert_eq!(run(self.client_command("set").args([key, value])).succeeds(), "OK\n");
    }

    /// `recipe get`, of a key that must be there.
    #[track_caller]
    pub fn get(&self, key: &str) -> String {
        let printed = run(self.client_command("get").arg(key)).succeeds();
        printed.strip_suffix('\n').unwrap().into()
    }
}

#[track_caller]
fn row(status: &Value, seat: u16) -> &Value {
    status["nodes"].as_array().unwrap().iter().find(|node| node["id"] == seat).unwrap()
}
