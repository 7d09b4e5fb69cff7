//! The hosts' side of a random run: picks faults, and later undoes them.

mod ambush;
mod faults;
mod owner;
mod power;
mod undo;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use recipe_core::{MAX_SEATS, Seat, Seats};

use self::ambush::Ambush;
pub(crate) use self::owner::Backup;
pub(crate) use self::power::Power;
use self::undo::{Undo, undo};
use crate::dice::Dice;
use crate::plan::Plan;
use crate::trace::{party_name, stamp};
use crate::{Cluster, Disk, OwnerFiles, Process};

pub(crate) struct Nemesis {
    dice: Dice,
    pub powers: Vec<Power>,
    /// The hosts that may fail, and those that may also lie.
    pub victims: Seats,
    pub liars: Seats,
    /// Whether three seats would still have only one hostile host.
    may_shrink: bool,
    undos: Vec<(Duration, Undo)>,
    restart_at: BTreeMap<Seat, Duration>,
    old_disks: Vec<(Seat, Disk)>,
    old_owners: Vec<OwnerFiles>,
    ambush: Ambush,
    pub backup: Option<Backup>,
    seed: u64,
    /// How many faults have had their turn, and the numbers of those to leave out.
    drawn: usize,
    skipped: BTreeSet<usize>,
    /// The others, each with its number.
    pub used: Vec<(usize, String)>,
}

impl Nemesis {
    pub fn new(plan: &Plan, dice: Dice) -> Self {
        let (victims, liars, undos, restart_at, old_disks, old_owners, ambush) = Default::default();
        let (powers, may_shrink) = (plan.powers.clone(), plan.hostile.len() <= 1);
        Nemesis {
            dice,
            powers,
            victims,
            liars,
            may_shrink,
            undos,
            restart_at,
            old_disks,
            old_owners,
            ambush,
            backup: None,
            seed: plan.settings.seed,
            drawn: 0,
            skipped: plan.skipped.clone(),
            used: Vec::new(),
        }
    }

    /// Gives a fault its number, and returns whether it is to happen.
    pub fn may_use(&mut self, name: &'static str, party: u8, cluster: &mut Cluster) -> bool {
        self.drawn += 1;
        // Each fault has its own luck, so that leaving one out changes the others as little as possible.
        self.dice = Dice::new(self.seed.rotate_left(16) ^ self.drawn as u64);
        let is_used = !self.skipped.contains(&self.drawn);
        if is_used {
            cluster.note_fault(party, name);
            let place =
                if party == 0 { String::new() } else { format!(", at {}", party_name(party)) };
            self.used.push((self.drawn, format!("{}: {name}{place}", stamp(cluster.now))));
        }
        is_used
    }

    /// Uses one of its powers.
    pub fn strike(&mut self, cluster: &mut Cluster) {
        self.dice = Dice::new(self.seed.rotate_left(32) ^ self.drawn as u64);
        let everyone_may_fail = self.victims == everyone();
        let powers =
            self.powers.iter().copied().filter(|power| everyone_may_fail || !power.hits_all());
        let Some(power) = self.dice.choose(powers) else { return };
        let seats = if power.is_lie() { self.liars } else { self.victims };
        let seats: Seats =
            cluster.all_seats().into_iter().filter(|&seat| seats.contains(seat)).collect();
        let coordinator =
            cluster.coordinator().filter(|&seat| seats.contains(seat) && self.dice.percent(40));
        if let Some(seat) = coordinator.or_else(|| self.dice.choose(seats.iter())) {
            self.use_power(power, seat, cluster);
        }
        self.remember(cluster);
    }

    /// Whether a fault is in force.
    pub fn is_at_work(&self, cluster: &Cluster) -> bool {
        !self.undos.is_empty() || !cluster.network.lags.is_empty() || self.ambush.strikes_left > 0
    }

    /// Takes copies to roll back to.
    pub fn remember(&mut self, cluster: &mut Cluster) {
        self.old_disks.extend(self.liars.iter().map(|seat| (seat, cluster.disk(seat).clone())));
        self.old_owners.push(cluster.owner_files().clone());
    }

    /// Undoes the faults whose time is up, and restarts replicas that are down.
    pub fn tend(&mut self, cluster: &mut Cluster) {
        self.tend_backup(cluster);
        let now = cluster.now;
        self.undos.extract_if(.., |(at, _)| *at <= now).for_each(|(_, due)| undo(due, cluster));
        for seat in cluster.all_seats() {
            let longest_ms = self.dice.pick(&[10, 300, 1500]);
            if cluster.process(seat).is_none()
                && *self
                    .restart_at
                    .entry(seat)
                    .or_insert_with(|| now + self.dice.millis(0..longest_ms))
                    <= now
            {
                self.restart_at.remove(&seat);
                cluster.restart(seat);
            }
        }
    }

    /// Ends every fault.
    pub fn relent(&mut self, cluster: &mut Cluster) {
        self.undos.drain(..).for_each(|(_, pending)| undo(pending, cluster));
        self.ambush = Ambush::default();
        cluster.heal_network();
        for seat in cluster.all_seats() {
            undo(Undo::MendDisk(seat), cluster);
            if cluster
                .process(seat)
                .is_some_and(|Process(id)| cluster.processes[&id].memory.is_altered())
            {
                cluster.crash(seat);
            }
        }
        cluster.restart_stopped();
        // The command that signed new terms gives up if no view announces them, and `start` is run instead.
        let stored = cluster.directory.owner.charter.clone();
        if cluster.steward().is_some_and(|owner| *owner.charter() != stored) {
            cluster.start_owner(&[]);
        }
        // An old copy of the owner's directory can learn of a change only from the seats that it knows.
        let directory = &cluster.directory;
        let kept_by = |seat: &Seat| {
            directory.hosts.get(seat).is_some_and(|files| files.charter == directory.latest)
        };
        let seatings = directory.latest.charter().earlier.iter().map(|seating| seating.seats);
        let mut older =
            seatings.chain([directory.owner.charter.charter().seats]).flat_map(Seats::iter);
        if directory.owner.charter != directory.latest && !older.all(|seat| kept_by(&seat)) {
            cluster.directory.owner.charter = cluster.directory.latest.clone();
            cluster.start_owner(&[]);
        }
    }
}

/// Every seat that there is, or may come to be.
pub(crate) fn everyone() -> Seats {
    Seat::all(MAX_SEATS.into()).collect()
}
