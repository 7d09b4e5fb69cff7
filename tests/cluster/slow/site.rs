//! A cluster in which each seat has a disk of its own, and every link goes through a relay.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread::{self, sleep};
use std::time::Duration;

use itertools::{Itertools, iproduct};
use recipe_core::ProtocolKind;
use redis::{Commands, Connection};
use serde_json::Value;

use super::LONG_PATIENCE;
use super::disk::Disk;
use super::relay::{Line, Relay, Shape};
use crate::harness::{Cluster, Process, recipe, wait_up_to};
use crate::monitoring::http_get;

/// The owner's machine, among those of the seats.
const OWNER: u16 = 0;
const SURVEY_PERIOD: Duration = Duration::from_millis(50);

/// What the links and the disks are like. The default is this machine itself.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub links: Shape,
    pub sync_time: Duration,
}

pub struct Site {
    pub cluster: Cluster,
    /// By the machine that dials, and the seat that it means to reach.
    relays: BTreeMap<(u16, u16), Relay>,
    homes: BTreeMap<u16, PathBuf>,
    disks: BTreeMap<u16, Disk>,
}

/// Each running seat's counts of the views that it has entered and the elections that it has won.
#[derive(Debug, PartialEq)]
pub struct Upheavals(BTreeMap<u16, [u64; 2]>);

impl Upheavals {
    /// The most views that a seat has entered since `earlier`, and all the elections since then.
    pub fn since(&self, earlier: &Upheavals) -> [u64; 2] {
        let rises = |kind: usize| {
            let before = move |seat| earlier.0.get(seat).map_or(0, |counts| counts[kind]);
            self.0.iter().map(move |(seat, counts)| counts[kind] - before(seat))
        };
        [rises(0).max().unwrap(), rises(1).sum()]
    }
}

impl Site {
    /// After `init`.
    pub fn new(protocol: ProtocolKind, seats: u16, conditions: Conditions) -> Self {
        let cluster = Cluster::plan(protocol, seats);
        cluster.init();
        let pairs = iproduct!(OWNER..=seats, OWNER..=seats).filter(|(from, to)| from != to);
        let lines: BTreeMap<_, _> = pairs.map(|pair| (pair, Line::new(conditions.links))).collect();
        let relay = |&(from, to)| {
            let [there, back] = [(from, to), (to, from)].map(|way| lines[&way].clone());
            ((from, to), Relay::over(cluster.peer_port(to), there, back))
        };
        let relays: BTreeMap<_, _> =
            lines.keys().filter(|&&(_, to)| to != OWNER).map(relay).collect();
        let home = |machine| {
            let own = relays.iter().filter(|((from, _), _)| *from == machine);
            let holder = if machine == OWNER { "owner".into() } else { format!("node-{machine}") };
            (machine, cluster.provision(&holder, own.map(|(&(_, to), relay)| (to, relay.port))))
        };
        let homes: BTreeMap<_, _> = (OWNER..=seats).map(home).collect();
        let disk = |seat| (seat, Disk::new(&homes[&seat], conditions.sync_time));
        let disks = (1..=seats).map(disk).collect();
        Site { cluster, relays, homes, disks }
    }

    /// Three seats, all active.
    pub fn serving(protocol: ProtocolKind, conditions: Conditions) -> Self {
        let mut site = Site::new(protocol, 3, conditions);
        let start = site.begin_start();
        site.finish(start);
        site
    }

    pub fn launch(&mut self, seat: u16) {
        let mut node = recipe();
        node.arg("node").arg(&self.homes[&seat]).args(["--id", &seat.to_string()]);
        self.disks[&seat].attach(&mut node);
        self.cluster.launch_as(seat, &mut node);
    }

    /// Launches every seat, and then `recipe start`.
    pub fn begin_start(&mut self) -> Process {
        self.disks.keys().copied().collect_vec().into_iter().for_each(|seat| self.launch(seat));
        self.begin_as_owner("start .")
    }

    /// Runs `recipe` with these words in the owner's directory.
    pub fn begin_as_owner(&self, words: &str) -> Process {
        Process::spawn(recipe().args(words.split(' ')).current_dir(&self.homes[&OWNER]))
    }

    /// Waits for an owner's command to succeed, and then for the seats to be active.
    #[track_caller]
    pub fn finish(&self, mut command: Process) {
        wait_up_to(LONG_PATIENCE, "the owner's command", || (!command.is_running()).then_some(()));
        command.finish().succeeds();
        self.wait_until_active();
    }

    pub fn disk(&self, seat: u16) -> &Disk {
        &self.disks[&seat]
    }

    pub fn set_sync_times(&self, time: Duration) {
        self.disks.values().for_each(|disk| disk.set_sync_time(time));
    }

    /// Makes each seat's name lead to the machine this many seats further on. Zero mends the names.
    pub fn shift_names(&self, shift: u16) {
        let seats = self.disks.len() as u16;
        for (&(_, seat), relay) in &self.relays {
            relay.point_at(self.cluster.peer_port((seat - 1 + shift) % seats + 1));
        }
    }

    pub fn running(&self) -> Vec<u16> {
        self.cluster.nodes.keys().copied().collect()
    }

    /// The seat's own `/status`.
    pub fn status(&self, seat: u16) -> Value {
        serde_json::from_str(&http_get(&self.cluster, seat, "/status").1).unwrap()
    }

    /// The seats that run, with any coordinator first.
    pub fn by_rank(&self) -> Vec<u16> {
        let is_follower = |&seat: &u16| self.status(seat)["coordinator"] == false;
        self.running().into_iter().sorted_by_cached_key(is_follower).collect()
    }

    /// Waits for the seats that run to be active and ready in one view.
    #[track_caller]
    pub fn wait_until_active(&self) {
        let view = |seat| {
            let status = self.status(seat);
            let is_ready = http_get(&self.cluster, seat, "/readyz").0 == 200;
            (is_ready && status["state"] == "active").then(|| status["epoch"].as_u64())
        };
        wait_up_to(LONG_PATIENCE, "the seats to be active", || {
            sleep(SURVEY_PERIOD);
            self.running().into_iter().map(view).all_equal_value().ok()?
        });
    }

    pub fn upheavals(&self) -> Upheavals {
        let counts = |seat| {
            let counters = &self.status(seat)["counters"];
            (seat, ["views", "elections"].map(|name| counters[name].as_u64().unwrap()))
        };
        Upheavals(self.running().into_iter().map(counts).collect())
    }

    pub fn connect(&self, seat: u16) -> Connection {
        let connection = self.cluster.endpoint(seat).connect();
        connection.set_read_timeout(Some(LONG_PATIENCE)).unwrap();
        connection
    }

    /// Has a client at each running seat write a key and read it back, all at once and only once.
    pub fn serve_everywhere(&self, value: &str) {
        thread::scope(|scope| {
            for seat in self.running() {
                let (mut connection, key) = (self.connect(seat), format!("seat-{seat}"));
                scope.spawn(move || {
                    assert_eq!(connection.set(&key, value), Ok(()), "{value}, at seat {seat}");
                    assert_eq!(connection.get(&key), Ok(value.to_owned()), "at seat {seat}");
                });
            }
        });
    }
}
