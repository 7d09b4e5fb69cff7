//! Running the owner's command.

use recipe_core::{Seat, Seats};
use recipe_replica::owner::Progress;

use crate::Cluster;
use crate::cluster::Machine;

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
