//! Looking at the seats and their replicas.

use recipe_core::{Seat, Seats};
use recipe_replica::owner::Progress;
use recipe_replica::{Failure, SeatState, Status};

use crate::cluster::{Machine, Running};
use crate::{Cluster, Guarantee, Process, Violation};

impl Cluster {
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

    /// Whether every seat is active, and has no record or write to a register outside its log. Only
    /// then do [`Op::Digest`](crate::Op::Digest) and a status's counts take in all writes to registers.
    pub fn is_at_rest(&self) -> bool {
        let is_settled = |seat| self.status(seat).is_some_and(|status| status.unsettled_bytes == 0);
        self.is_all_active() && self.chartered_seats().iter().all(is_settled)
    }

    /// A line on each running process.
    pub fn describe(&self) -> Vec<String> {
        let describe = |running: &Running| match &running.machine {
            Machine::Owner(owner) => format!("the owner: {:?}", owner.progress()),
            Machine::Replica(replica) => {
                let Status { seat, state, epoch, applied, .. } = replica.status();
                format!("seat {seat}: {state:?} in epoch {epoch}, applied {applied}")
            }
        };
        self.processes.values().map(describe).collect()
    }

    pub(crate) fn stall(&self, summary: &str) -> Violation {
        let is_refused = matches!(self.owner_progress(), Some(Progress::Refused(_)));
        let guarantee = if is_refused { Guarantee::ColdStart } else { Guarantee::Live };
        Violation { evidence: self.describe(), ..Violation::new(guarantee, summary) }
    }

    /// Why a replica stopped by itself, if it did.
    pub fn failure_of(&self, process: Process) -> Option<&Failure> {
        self.failures.get(&process)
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
