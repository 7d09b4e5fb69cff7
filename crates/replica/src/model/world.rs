//! One state of the whole cluster, and what happens in it at once.

use recipe_core::Seat;

use super::cast::{FIRST_EDITION, FIRST_SEATS, GROWN_SEATS};
use super::machines::{Id, Input, Machines, Owner, Verdict};
use super::replica::{Entry, Replica};
use crate::owner::OwnerRecord;
use crate::owner::probe::Mind;

/// What has been used of the bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Used {
    pub writes: u8,
    pub delays: u8,
    pub restarts: u8,
    pub blackouts: u8,
    pub owner_restarts: u8,
    pub generations: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    /// One for each seat in order, and then any twins.
    pub replicas: Vec<Id>,
    pub owner: Id,
    pub used: Used,
    /// The reports that hosts have kept.
    pub delayed: Vec<Id>,
    /// A disk that the first seat has put aside.
    pub hidden: Vec<Entry>,
    pub history: History,
}

/// What the properties remember. No replica sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct History {
    /// Every view that a replica has entered.
    pub views: Vec<Id>,
    /// All that any replica has committed, and whether another has committed something else there.
    pub committed: Vec<Entry>,
    pub has_diverged: bool,
    /// How much of that the owner has seen, since its files were last replaced.
    pub seen: usize,
}

impl World {
    /// A cluster that the owner has started for the first time, and seen serving.
    pub fn new(machines: &mut Machines) -> Self {
        let (mind, verdict) = (Mind::new(OwnerRecord::default()), Verdict::Pending);
        let owner = machines.owners.add(Owner { run: 0, edition: FIRST_EDITION, mind, verdict });
        let (replicas, used, delayed, hidden, history) = Default::default();
        let mut world = World { replicas, owner, used, delayed, hidden, history };
        world.add_seats(FIRST_SEATS, machines);
        // It halts them, begins, and sees them serve.
        for _ in 0..3 {
            world.consult(world.replicas.clone(), machines);
            world.order_all(machines);
            world.settle(true, machines);
        }
        assert!(machines.owners[world.owner].verdict == Verdict::Serving, "it did not start");
        if machines.cast.bounds.grows {
            world.add_seats(GROWN_SEATS, machines);
            world.settle(true, machines);
        }
        world
    }

    fn add_seats(&mut self, count: usize, machines: &mut Machines) {
        let new = Seat::all(count).skip(self.replicas.len());
        self.replicas.extend(new.map(|seat| machines.start(seat, 0, Vec::new())));
    }

    pub fn members<'a>(&self, machines: &'a Machines) -> impl Iterator<Item = &'a Replica> {
        self.replicas.iter().map(|&id| &machines.replicas[id])
    }

    pub fn give(&mut self, at: usize, input: Input, machines: &mut Machines) {
        self.replicas[at] = machines.step(self.replicas[at], input);
    }

    pub fn order_all(&mut self, machines: &mut Machines) {
        (0..self.replicas.len()).for_each(|at| self.give(at, Input::Order(self.owner), machines));
    }

    pub fn consult(&mut self, replicas: Vec<Id>, machines: &mut Machines) {
        let reports = replicas.iter().map(|&id| machines.report_of(id)).collect();
        self.owner = machines.consult(self.owner, reports);
        if machines.owners[self.owner].verdict == Verdict::Serving {
            let running =
                replicas.iter().map(|&id| &machines.replicas[id]).filter(|it| it.is_running);
            self.history.seen = running.map(|it| it.committed).fold(self.history.seen, usize::max);
        }
    }

    pub fn fetch(&mut self, at: usize, machines: &mut Machines) {
        let Some(goal) = machines.replicas[self.replicas[at]].goal else { return };
        let is_withheld = machines.cast.bounds.withholds && goal.source.index() == 0;
        let is_source = |&id: &Id| machines.replicas[id].incarnation == goal.incarnation;
        let source = self.replicas.iter().copied().find(is_source).filter(|_| !is_withheld);
        self.give(at, Input::Fetched(source), machines);
    }

    pub fn is_contested(&self, at: usize, machines: &Machines) -> bool {
        let replica = &machines.replicas[self.replicas[at]];
        replica.views.voter().is_some() && replica.epoch() <= machines.cast.bounds.contested
    }

    /// With no blackout to come, it makes no difference to safety when a disk syncs.
    pub fn syncs_slowly(&self, machines: &Machines) -> bool {
        self.used.blackouts < machines.cast.bounds.blackouts
    }

    /// Has all that is not a step of its own happen; if `is_healed`, the rest too.
    pub fn settle(&mut self, is_healed: bool, machines: &mut Machines) {
        for _ in 0..100 {
            let before = self.replicas.clone();
            for at in 0..self.replicas.len() {
                let is_unsynced = |it: &Replica| it.synced() < it.log.len();
                while (is_healed || !self.syncs_slowly(machines))
                    && is_unsynced(&machines.replicas[self.replicas[at]])
                {
                    self.give(at, Input::Synced, machines);
                }
                if is_healed || !self.is_contested(at, machines) {
                    self.hear_all(at, machines);
                    self.fetch(at, machines);
                }
                self.history.note(self.replicas[at], machines);
            }
            if self.replicas == before {
                return;
            }
        }
        // After a mistake, a fetch may fail at each source in turn for ever.
        assert!(machines.cast.bounds.mistake.is_some(), "the replicas do not come to rest");
    }

    /// Of two replicas on a seat, it hears the later.
    fn hear_all(&mut self, at: usize, machines: &mut Machines) {
        for from in 0..self.replicas.len() {
            let seat = |at: usize| machines.replicas[self.replicas[at]].seat;
            let has_twin = (from + 1..self.replicas.len()).any(|later| seat(later) == seat(from));
            if seat(from) != seat(at) && !has_twin {
                self.give(at, Input::Report(machines.report_of(self.replicas[from])), machines);
                self.history.note(self.replicas[at], machines);
            }
        }
    }
}

impl History {
    fn note(&mut self, id: Id, machines: &Machines) {
        let (replica, view) = (&machines.replicas[id], machines.view_of(id));
        if let (Some(_), Err(place)) = (&machines.views[view], self.views.binary_search(&view)) {
            self.views.insert(place, view);
        }
        let committed = &replica.log[..replica.committed];
        if !self.committed.starts_with(committed) {
            self.has_diverged |= !committed.starts_with(&self.committed);
            self.committed = committed.to_vec();
        }
    }
}
