//! A cluster whose seats reach each other only through proxies.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use itertools::iproduct;
use recipe_core::ProtocolKind;
use recipe_replica::{SeatState, Status};
use recipe_transport::net::Address;
use tokio::runtime::Runtime;

use crate::harness::{Cluster, Endpoint, Process, Proxy, SEATS, Way, recipe, run, wait_for};

const SURVEY_PERIOD: Duration = Duration::from_millis(50);

pub struct Site {
    cluster: Cluster,
    /// By the seat that dials, and the seat that it reaches.
    proxies: BTreeMap<(u16, u16), Proxy>,
    homes: BTreeMap<u16, PathBuf>,
    /// Those of the processes that have been killed.
    checkpoints: u64,
    /// What each seat said when all were last active.
    statuses: [Option<Status>; SEATS.len()],
    runtime: Runtime,
}

/// Each seat with each other one, both ways round.
pub fn pairs() -> impl Iterator<Item = (u16, u16)> {
    iproduct!(SEATS, SEATS).filter(|(from, to)| from != to)
}

impl Site {
    pub fn serving(protocol: ProtocolKind) -> Self {
        let cluster = Cluster::initialised_with(protocol);
        let proxies: BTreeMap<_, _> =
            pairs().map(|(from, to)| ((from, to), Proxy::to(cluster.peer_port(to)))).collect();
        let home = |seat| {
            let own = proxies.iter().filter(|((from, _), _)| *from == seat);
            let detours = own.map(|(&(_, to), proxy)| (to, proxy.port));
            (seat, cluster.provision(&format!("node-{seat}"), detours))
        };
        let homes = SEATS.map(home).into();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let statuses = Default::default();
        let mut site = Site { cluster, proxies, homes, checkpoints: 0, statuses, runtime };
        SEATS.into_iter().for_each(|seat| site.launch(seat));
        site.cold_start();
        site.wait_until_active();
        site
    }

    pub fn endpoints(&self) -> Vec<Endpoint> {
        self.cluster.endpoints()
    }

    pub fn node(&self, seat: u16) -> &Process {
        &self.cluster.nodes[&seat]
    }

    pub fn data(&self, seat: u16) -> PathBuf {
        self.homes[&seat].join(format!("node-{seat}/data"))
    }

    pub fn launch(&mut self, seat: u16) {
        let mut node = recipe();
        node.arg("node").arg(&self.homes[&seat]).args(["--id", &seat.to_string()]);
        self.cluster.launch_as(seat, &mut node);
    }

    /// `kill -9`, of processes that must have had no trouble of their own.
    pub fn kill(&mut self, seats: &[u16]) {
        self.assert_running();
        seats.iter().for_each(|&seat| self.node(seat).signal(rustix::process::Signal::KILL));
        for &seat in seats {
            assert!(!self.node(seat).stderr().contains("panicked"), "seat {seat} has panicked");
            let status = self.statuses[usize::from(seat) - 1].take();
            self.checkpoints += status.map_or(0, |status| status.counters.checkpoints);
            self.cluster.kill(seat);
        }
    }

    pub fn cold_start(&self) {
        run(&mut self.cluster.command("start")).succeeds();
    }

    /// Loses all that one seat sends to another, whichever has dialled.
    pub fn cut(&self, from: u16, to: u16) {
        self.proxies[&(from, to)].cut(Way::ToTarget);
        self.proxies[&(to, from)].cut(Way::ToCaller);
    }

    pub fn mend(&self) {
        self.proxies.values().for_each(Proxy::mend);
    }

    pub fn lost_bytes(&self) -> usize {
        self.proxies.values().map(Proxy::lost_bytes).sum()
    }

    /// Waits for all seats to be active in one view.
    #[track_caller]
    pub fn wait_until_active(&mut self) {
        self.statuses = wait_for("the seats to be active", || {
            sleep(SURVEY_PERIOD);
            self.assert_running();
            let statuses = SEATS.map(|seat| self.ask(seat));
            let view = |status: &Option<Status>| {
                let active = status.as_ref().filter(|it| it.state == SeatState::Active)?;
                Some((active.generation, active.epoch))
            };
            let first = view(&statuses[0])?;
            statuses.iter().all(|status| view(status) == Some(first)).then_some(statuses)
        });
    }

    pub fn generation(&self) -> u64 {
        self.statuses.iter().flatten().map(|status| status.generation).max().unwrap()
    }

    pub fn coordinators(&self) -> Vec<u16> {
        let statuses = self.statuses.iter().flatten().filter(|status| status.coordinator);
        statuses.map(|status| status.seat.number().into()).collect()
    }

    /// Ends the processes, and returns how many checkpoints they and the earlier ones completed.
    pub fn finish(mut self) -> u64 {
        self.kill(&SEATS);
        self.checkpoints
    }

    /// Asks in this process, since `recipe status` would cost more than the load does.
    fn ask(&self, seat: u16) -> Option<Status> {
        let address = Address { host: "127.0.0.1".into(), port: self.cluster.metrics_port(seat) };
        Some(self.runtime.block_on(recipe_host::status::fetch(&address)).ok()?.replica)
    }

    fn assert_running(&mut self) {
        for (seat, node) in &mut self.cluster.nodes {
            assert!(node.is_running(), "seat {seat} has stopped");
        }
    }
}
