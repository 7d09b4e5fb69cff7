//! The API for scripted schedules. Random runs use the same one.

use std::time::Duration;

use recipe_core::{ProtocolKind, Seat, Seats};
use recipe_replica::owner::Progress;
use recipe_replica::{SeatState, Status};

use crate::cluster::{Machine, Running};
use crate::{
    ClockRate, Cluster, Disk, Frame, Guarantee, Op, Outcome, Process, Settings, Ticket, Violation,
    Weather,
};

/// How long the methods that wait do so, in simulated time.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// How often [`Cluster::run_until`] looks.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Time, and waiting.
impl Cluster {
    /// A cluster that has had its first cold start, with all seats active and the owner gone.
    ///
    /// # Panics
    /// If it does not start.
    pub fn start(protocol: ProtocolKind, settings: Settings) -> Cluster {
        let mut cluster = Cluster::new(protocol, settings);
        cluster.start_owner(&[]);
        cluster.await_all_active();
        cluster.run_for(Duration::from_millis(200));
        cluster.stop_owner();
        cluster
    }

    /// The first `N` seats.
    pub fn seats<const N: usize>(&self) -> [Seat; N] {
        std::array::from_fn(|place| {
            Seat::try_from(place as u8 + 1).expect("a cluster has that many seats")
        })
    }

    /// The seats that have hosts, including any that are being removed.
    pub(crate) fn all_seats(&self) -> Vec<Seat> {
        self.directory.hosts.keys().copied().collect()
    }

    /// The seats of the owner's latest charter.
    pub fn chartered_seats(&self) -> Seats {
        self.directory.latest.charter().seats
    }

    /// The simulated time.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Lets time pass.
    pub fn run_for(&mut self, time: Duration) {
        let until = self.now + time;
        while self.advance(until).is_some() {}
    }

    /// Lets time pass until `condition` holds, for at most a minute. Returns whether it does.
    #[must_use]
    pub fn run_until(&mut self, mut condition: impl FnMut(&mut Cluster) -> bool) -> bool {
        let deadline = self.now + PATIENCE;
        while !condition(self) {
            if self.now >= deadline || self.violation.is_some() {
                return false;
            }
            self.run_for(POLL_INTERVAL);
        }
        true
    }

    /// Whether every seat is active, in one view.
    pub fn is_all_active(&self) -> bool {
        let view = |seat| {
            self.status(seat)
                .filter(|status| status.state == SeatState::Active)
                .map(|status| (status.generation, status.epoch))
        };
        let views: Vec<_> = self.chartered_seats().iter().map(view).collect();
        views.iter().all(|view| view.is_some() && *view == views[0])
    }

    /// Waits until every seat is active.
    ///
    /// # Panics
    /// If that does not happen.
    #[track_caller]
    pub fn await_all_active(&mut self) {
        let is_reached = self.run_until(|cluster| cluster.is_all_active());
        self.assert_guarantees();
        assert!(is_reached, "{}", self.stall("not all seats became active"));
    }

    pub(crate) fn stall(&self, summary: &str) -> Violation {
        let describe = |running: &Running| match &running.machine {
            Machine::Owner(owner) => format!("the owner: {:?}", owner.progress()),
            Machine::Replica(replica) => {
                let Status { seat, state, epoch, applied, .. } = replica.status();
                format!("seat {seat}: {state:?} in epoch {epoch}, applied {applied}")
            }
        };
        let is_refused = matches!(self.owner_progress(), Some(Progress::Refused(_)));
        let guarantee = if is_refused { Guarantee::ColdStart } else { Guarantee::Live };
        Violation {
            guarantee,
            summary: summary.to_owned(),
            evidence: self.processes.values().map(describe).collect(),
        }
    }

    /// Checks the guarantees.
    ///
    /// # Panics
    /// If one has been violated.
    #[track_caller]
    pub fn assert_guarantees(&self) {
        if let Err(violation) = self.check() {
            panic!("{violation}");
        }
    }

    /// The latest replica on a seat, if one is running.
    pub fn process(&self, seat: Seat) -> Option<Process> {
        self.processes_of(seat.number()).pop()
    }

    /// What the latest replica on a seat says of itself.
    pub fn status(&self, seat: Seat) -> Option<Status> {
        self.status_of(self.process(seat)?)
    }

    /// What a replica says of itself.
    pub fn status_of(&self, Process(id): Process) -> Option<Status> {
        self.processes.get(&id)?.status()
    }

    /// How many bytes the latest replica on a seat holds in its queues and its log.
    pub fn buffered_bytes(&self, seat: Seat) -> Option<usize> {
        let Machine::Replica(replica) = &self.processes.get(&self.process(seat)?.0)?.machine else {
            return None;
        };
        Some(replica.buffered_bytes())
    }

    /// A seat that takes itself for the coordinator, in the latest view that has one.
    pub fn coordinator(&self) -> Option<Seat> {
        let claims =
            self.processes.values().filter_map(Running::status).filter(|status| status.coordinator);
        claims
            .max_by_key(|status| (status.generation, status.epoch, status.applied))
            .map(|status| status.seat)
    }
}

/// Clients.
impl Cluster {
    /// Sends a pipeline to a replica, on a connection that has nothing else to wait for.
    pub fn send_to(&mut self, process: Process, ops: impl IntoIterator<Item = Op>) -> Vec<Ticket> {
        let idle =
            self.clients.to(process).find(|&connection| self.clients.unanswered(connection) == 0);
        let connection = idle.unwrap_or_else(|| self.connect(process));
        self.pipeline(connection, ops)
    }

    /// Sends an operation to the latest replica on a seat.
    ///
    /// # Panics
    /// If none is running.
    #[track_caller]
    pub fn send(&mut self, seat: Seat, op: Op) -> Ticket {
        self.send_to(self.process(seat).expect("no replica runs on that seat"), [op])[0]
    }

    /// Sends an operation on the same connection as an earlier one, if that is still open.
    pub fn send_behind(&mut self, Ticket(earlier): Ticket, op: Op) -> Option<Ticket> {
        let connection = self.history.records[earlier].connection;
        self.clients.is_open(connection).then(|| self.pipeline(connection, [op])[0])
    }

    /// How an operation ended, if it has.
    pub fn outcome(&self, Ticket(operation): Ticket) -> Option<Outcome> {
        self.history.records[operation].answer.as_ref().map(|(_, outcome)| outcome.clone())
    }

    /// Waits for an operation to end. With no answer in a minute its outcome is unknown.
    pub fn wait(&mut self, ticket: Ticket) -> Outcome {
        let _ = self.run_until(|cluster| cluster.outcome(ticket).is_some());
        self.outcome(ticket).unwrap_or(Outcome::Unknown)
    }

    /// Sends an operation and waits for it.
    #[track_caller]
    pub fn call(&mut self, seat: Seat, op: Op) -> Outcome {
        let ticket = self.send(seat, op);
        self.wait(ticket)
    }
}

/// The owner.
impl Cluster {
    /// Runs `recipe start --watch`, in place of any that runs, without waiting for these seats.
    pub fn start_owner(&mut self, without: &[Seat]) {
        self.stop_owner();
        self.launch_owner(without.iter().copied().collect::<Seats>());
    }

    /// Ends the owner's command.
    pub fn stop_owner(&mut self) {
        self.processes_of(0).into_iter().for_each(|process| self.kill(process));
    }

    /// How far the owner's command has got, if it runs.
    pub fn owner_progress(&self) -> Option<Progress> {
        self.processes.values().rev().find_map(|running| match &running.machine {
            Machine::Owner(owner) => Some(owner.progress()),
            Machine::Replica(_) => None,
        })
    }

    /// Whether the owner's command sees the cluster serve under its latest charter.
    pub fn is_settled(&self) -> bool {
        self.processes
            .values()
            .any(|running| matches!(&running.machine, Machine::Owner(owner) if owner.is_settled()))
    }
}

/// The hosts' powers.
impl Cluster {
    /// Kills every replica on a seat.
    pub fn crash(&mut self, seat: Seat) {
        self.processes_of(seat.number()).into_iter().for_each(|process| self.kill(process));
    }

    /// Starts a replica on a seat, in place of any that run there.
    pub fn restart(&mut self, seat: Seat) -> Process {
        self.crash(seat);
        self.launch(seat, None)
    }

    /// Starts a further replica on a seat, on a copy of its disk.
    pub fn start_twin(&mut self, seat: Seat) -> Process {
        let copy = self.disk(seat).clone();
        self.launch(seat, Some(copy))
    }

    /// Cuts a host's power: its replicas die, and what its disk had not synced is torn or lost.
    pub fn cut_power(&mut self, seat: Seat) {
        self.crash(seat);
        if self.disks.entry(seat.number()).or_default().lose_power(&mut self.dice) {
            self.note_fault(seat.number(), "tear or lose a write");
        }
    }

    /// Cuts every host's power.
    pub fn cut_all_power(&mut self) {
        self.all_seats().into_iter().for_each(|seat| self.cut_power(seat));
    }

    /// Starts a replica on each seat that has none.
    pub fn restart_stopped(&mut self) {
        for seat in self.all_seats() {
            if self.process(seat).is_none() {
                self.restart(seat);
            }
        }
    }

    fn change_processes(&mut self, seat: Seat, change: impl FnMut(&mut Running)) {
        self.processes
            .values_mut()
            .filter(|running| running.party == seat.number())
            .for_each(change);
    }

    /// Stops a seat's replicas where they are, as SIGSTOP does.
    pub fn pause(&mut self, seat: Seat) {
        self.change_processes(seat, |running| _ = running.backlog.get_or_insert_default());
    }

    /// Lets a seat's replicas go on, with what arrived meanwhile.
    pub fn resume(&mut self, seat: Seat) {
        for Process(id) in self.processes_of(seat.number()) {
            let backlog = self.processes.get_mut(&id).and_then(|running| running.backlog.take());
            backlog.into_iter().flatten().for_each(|input| self.deliver(id, input));
        }
    }

    /// Bends a host's clock, for its present and future replicas.
    pub fn set_clock(&mut self, seat: Seat, rate: ClockRate) {
        self.clock_rates.insert(seat.number(), rate);
        self.change_processes(seat, |running| running.clock.rate = rate);
    }

    /// A host's disk, to copy, alter or replace.
    pub fn disk(&mut self, seat: Seat) -> &mut Disk {
        self.disks.entry(seat.number()).or_default()
    }

    /// Reads or changes the arena of the latest replica on a seat.
    pub fn alter_arena(&mut self, seat: Seat, change: impl FnOnce(&mut [u8])) {
        if let Some(Process(id)) = self.process(seat) {
            self.processes[&id].memory.change(change);
        }
    }

    /// Loses all frames from one seat to another.
    pub fn cut_one_way(&mut self, from: Seat, to: Seat) {
        self.network.cuts.insert((from.number(), to.number()));
    }

    /// Loses all frames between two seats.
    pub fn cut(&mut self, one: Seat, other: Seat) {
        self.cut_one_way(one, other);
        self.cut_one_way(other, one);
    }

    /// Loses all frames between a seat and the other seats. Clients and the owner still reach it.
    pub fn isolate(&mut self, seat: Seat) {
        self.all_seats().into_iter().for_each(|other| self.cut(seat, other));
    }

    /// Sets what happens to the frames to and from a host.
    pub fn set_weather(&mut self, seat: Seat, weather: Weather) {
        self.network.weather.insert(seat.number(), weather);
    }

    /// Shows every frame to `filter`, which may change it, and loses it unless that returns `true`.
    pub fn filter_frames(&mut self, filter: impl FnMut(&mut Frame) -> bool + 'static) {
        self.network.filter = Some(Box::new(filter));
    }

    /// Ends all cuts, weather and filters.
    pub fn heal_network(&mut self) {
        self.network.cuts.clear();
        self.network.weather.clear();
        self.network.filter = None;
    }
}
