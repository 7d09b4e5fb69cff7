//! What hosts, clients and the owner can do next.

use recipe_core::Seats;

use super::bounds::Mistake;
use super::cast::{FIRST_EDITION, FIRST_SEATS};
use super::machines::{Id, Input, Machines, Owner, Verdict};
use super::world::World;
use crate::links::Edition;
use crate::owner::OwnerRecord;
use crate::owner::probe::Mind;

/// Some of a world's replicas, a bit for each.
type Group = u8;

/// A `usize` is a replica's place in the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The coordinator's next write reaches these members, and commits if they are a quorum.
    Write(Group),
    JoinRound(usize),
    Hear {
        at: usize,
        from: usize,
    },
    Delay {
        from: usize,
    },
    HearDelayed {
        at: usize,
        report: usize,
    },
    Fetch(usize),
    Sync(usize),
    Restart(usize),
    StartTwin,
    Blackout {
        lie: Lie,
        is_owner_stale: bool,
        all_return: bool,
    },
    RestartOwner {
        is_stale: bool,
    },
    /// The owner hears all the replicas, or all but one.
    Consult {
        without: Option<usize>,
    },
    Order(usize),
    /// With no restart to come, an order that reaches only some is as good as none.
    OrderAll,
}

/// What becomes of the disks in a blackout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lie {
    None,
    /// The first seat shows only this many entries, and puts the whole aside.
    RollBack(usize),
    /// It swaps its disk for the one that it put aside.
    Reveal,
    RollAllBack(usize),
}

impl World {
    fn has_owner(&self, machines: &Machines) -> bool {
        let bounds = &machines.cast.bounds;
        bounds.blackouts + bounds.owner_restarts > 0
            && (self.used.blackouts > 0 || !bounds.is_owner_away)
    }

    pub fn actions(&self, machines: &Machines, actions: &mut Vec<Action>) {
        let bounds = machines.cast.bounds;
        let owner = &machines.owners[self.owner];
        let has_order = self.has_owner(machines)
            && owner.verdict != Verdict::Serving
            && owner.mind.order().is_some();
        let is_calm = (self.used.restarts, self.used.blackouts, self.used.owner_restarts)
            == (bounds.restarts, bounds.blackouts, bounds.owner_restarts);
        actions.extend((has_order && is_calm).then_some(Action::OrderAll));
        for (at, replica) in self.members(machines).enumerate() {
            let mut add = |action, is_possible: bool| actions.extend(is_possible.then_some(action));
            let may_join = replica.views.voter().is_some()
                && replica.epoch() <= bounds.changes
                && replica.views.own().ballot.promised < bounds.rounds;
            add(Action::JoinRound(at), may_join);
            add(Action::Sync(at), replica.synced() < replica.log.len());
            add(Action::Restart(at), self.used.restarts < bounds.restarts);
            add(Action::Order(at), has_order && !is_calm);
            add(Action::Delay { from: at }, self.used.delays < bounds.delays);
            if self.is_contested(at, machines) {
                add(Action::Fetch(at), replica.goal.is_some());
                for (from, other) in self.members(machines).enumerate() {
                    add(Action::Hear { at, from }, other.seat != replica.seat);
                }
                for (report, &id) in self.delayed.iter().enumerate() {
                    add(Action::HearDelayed { at, report }, machines.reports[id].0 != replica.seat);
                }
            }
        }
        if self.used.writes < bounds.writes {
            actions.extend((1..1 << self.replicas.len()).map(Action::Write));
        }
        if bounds.has_twins && self.used.restarts < bounds.restarts {
            actions.push(Action::StartTwin);
        }
        if self.has_owner(machines) {
            let silent = (0..self.replicas.len()).map(Some).chain([None]);
            actions.extend(silent.map(|without| Action::Consult { without }));
        }
        if self.used.owner_restarts < bounds.owner_restarts {
            let restart = |is_stale| Action::RestartOwner { is_stale };
            actions.extend(choices(bounds.has_stale_owner).map(restart));
        }
        if self.used.blackouts < bounds.blackouts {
            self.add_blackouts(machines, actions);
        }
    }

    fn add_blackouts(&self, machines: &Machines, actions: &mut Vec<Action>) {
        let bounds = machines.cast.bounds;
        let lengths = 0..machines.replicas[self.replicas[0]].disk.len();
        let lies = (lengths.clone().map(Lie::RollBack))
            .chain(lengths.filter(|_| bounds.all_lie).map(Lie::RollAllBack))
            .chain((!self.hidden.is_empty()).then_some(Lie::Reveal));
        for lie in lies.chain([Lie::None]) {
            for is_owner_stale in choices(bounds.has_stale_owner) {
                let blackout = |all_return| Action::Blackout { lie, is_owner_stale, all_return };
                actions.extend(choices(bounds.new_seats_return).map(blackout));
            }
        }
    }

    /// `None` if it cannot happen, or changes nothing.
    pub fn after(&self, action: Action, machines: &mut Machines) -> Option<World> {
        let mut next = self.clone();
        match action {
            Action::Write(group) => next.write(group, machines)?,
            Action::JoinRound(at) => next.give(at, Input::JoinRound, machines),
            Action::Hear { at, from } => {
                next.give(at, Input::Report(machines.report_of(self.replicas[from])), machines)
            }
            Action::Delay { from } => {
                next.used.delays += 1;
                next.delayed.push(machines.report_of(self.replicas[from]));
            }
            Action::HearDelayed { at, report } => {
                next.give(at, Input::Report(self.delayed[report]), machines)
            }
            Action::Fetch(at) => next.fetch(at, machines),
            Action::Sync(at) => next.give(at, Input::Synced, machines),
            Action::Restart(at) => next.replicas[at] = next.restarted(at, machines),
            Action::StartTwin => {
                let twin = next.restarted(0, machines);
                next.replicas.push(twin);
            }
            Action::Blackout { lie, is_owner_stale, all_return } => {
                next.used.blackouts += 1;
                next.restart_owner(is_owner_stale, machines);
                next.restart_all(lie, all_return, machines);
            }
            Action::RestartOwner { is_stale } => {
                next.used.owner_restarts += 1;
                next.restart_owner(is_stale, machines);
            }
            Action::Consult { without } => {
                let mut heard = self.replicas.clone();
                without.into_iter().for_each(|at| _ = heard.remove(at));
                next.consult(heard, machines);
                let generation = |world: &World| machines.owners[world.owner].mind.generation();
                next.used.generations += u8::from(generation(&next) != generation(self));
                // Twins could otherwise have the owner take one generation after another for ever.
                (next.used.generations <= next.life() + next.used.owner_restarts).then_some(())?;
            }
            Action::Order(at) => next.give(at, Input::Order(self.owner), machines),
            Action::OrderAll => next.order_all(machines),
        }
        if next.replicas != self.replicas {
            next.settle(false, machines);
        }
        (next != *self).then_some(next)
    }

    fn write(&mut self, group: Group, machines: &mut Machines) -> Option<()> {
        let all = self.replicas.iter().copied().enumerate();
        let places: Vec<_> = all.filter(|(at, _)| group >> at & 1 == 1).collect();
        let members = || places.iter().map(|&(_, id)| &machines.replicas[id]);
        let leader =
            members().find(|it| it.views.view().is_some_and(|view| view.coordinator == it.seat))?;
        members().all(|it| it.is_running && it.log == leader.log).then_some(())?;
        let seats: Seats = members().map(|it| it.seat).collect();
        let (leader, has_quorum) = (leader.seat, seats.len() >= leader.views.view()?.quorum());
        self.used.writes += 1;
        for (at, id) in places {
            let commits = has_quorum && machines.replicas[id].seat == leader;
            self.give(at, Input::Write { number: self.used.writes, commits }, machines);
        }
        Some(())
    }

    /// Tells the replicas that start now from all earlier ones.
    fn life(&self) -> u8 {
        self.used.restarts + self.used.blackouts
    }

    fn restarted(&mut self, at: usize, machines: &mut Machines) -> Id {
        self.used.restarts += 1;
        let old = &machines.replicas[self.replicas[at]];
        machines.start(old.seat, self.life(), old.disk.clone())
    }

    fn restart_all(&mut self, lie: Lie, all_return: bool, machines: &mut Machines) {
        let seats: Seats = self.members(machines).map(|it| it.seat).collect();
        let count = if all_return { seats.len() } else { FIRST_SEATS };
        let mut disks: Vec<_> = self.members(machines).map(|it| it.disk.clone()).collect();
        match lie {
            Lie::None => {}
            Lie::RollBack(length) => {
                self.hidden.clone_from(&disks[0]);
                disks[0].truncate(length);
            }
            Lie::Reveal => std::mem::swap(&mut self.hidden, &mut disks[0]),
            Lie::RollAllBack(length) => {
                disks.iter_mut().for_each(|disk| disk.truncate(length));
                // With more than f liars, only what the owner has seen is promised.
                self.history.committed.truncate(self.history.seen);
            }
        }
        if self.used.blackouts == machines.cast.bounds.blackouts {
            self.hidden.clear();
        }
        let started = seats.iter().zip(disks).take(count);
        self.replicas =
            started.map(|(seat, disk)| machines.start(seat, self.life(), disk)).collect();
    }

    fn restart_owner(&mut self, is_stale: bool, machines: &mut Machines) {
        let Owner { run, edition, ref mind, .. } = machines.owners[self.owner];
        let has_record = !is_stale && !machines.cast.bounds.has(Mistake::LosesRecord);
        let mind = Mind::new(if has_record { mind.record } else { OwnerRecord::default() });
        // Its files hold the charter, but not whether a view has announced it.
        let version = if is_stale { FIRST_EDITION.version } else { edition.version };
        let edition = Edition { version, ..FIRST_EDITION };
        self.owner =
            machines.owners.add(Owner { run: run + 1, edition, mind, verdict: Verdict::Pending });
        if is_stale {
            self.history.seen = 0;
        }
    }
}

fn choices(is_allowed: bool) -> impl Iterator<Item = bool> {
    [false].into_iter().chain(is_allowed.then_some(true))
}
