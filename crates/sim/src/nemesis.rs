//! The hosts' side of a random run: picks faults, and later undoes them.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_core::{MAX_SEATS, Seat, Seats};
use recipe_replica::owner::Amendment;

use crate::dice::Dice;
use crate::plan::{Mode, Plan};
use crate::{ClockRate, Cluster, Disk, Lane, OwnerFiles, Process, Weather};

/// Something that hosts can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Power {
    Weather,
    Isolate,
    CutOneWay,
    CutOnePair,
    /// Cuts a coordinator off just as it takes over, or just as it first commits.
    Ambush,
    Pause,
    BendClock,
    CutClients,
    Crash,
    Unplug,
    FillDisk,
    Blackout,
    /// With an old copy of its directory.
    RestartOwner,
    /// The owner adds, removes or replaces seats.
    ChangeSeats,
    Twin,
    FakeSyncs,
    FlipFile,
    TruncateFile,
    SwapFile,
    RollBackDisk,
    AlterArena,
}

impl Power {
    pub const ALL: [Power; 21] = {
        use Power::*;
        [
            Weather,
            Isolate,
            CutOneWay,
            CutOnePair,
            Ambush,
            Pause,
            BendClock,
            CutClients,
            Crash,
            Unplug,
            FillDisk,
            Blackout,
            RestartOwner,
            ChangeSeats,
            Twin,
            FakeSyncs,
            FlipFile,
            TruncateFile,
            SwapFile,
            RollBackDisk,
            AlterArena,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Power::Weather => "meddle with frames",
            Power::Isolate => "isolate",
            Power::CutOneWay => "cut a link one way",
            Power::CutOnePair => "cut one link",
            Power::Ambush => "ambush the coordinator",
            Power::Pause => "pause",
            Power::BendClock => "bend the clock",
            Power::CutClients => "cut clients off",
            Power::Crash => "crash",
            Power::Unplug => "cut the power",
            Power::FillDisk => "fill the disk",
            Power::Blackout => "cut the power everywhere",
            Power::RestartOwner => "restart the owner",
            Power::ChangeSeats => "change the seats",
            Power::Twin => "start a second replica",
            Power::FakeSyncs => "fake syncs",
            Power::FlipFile => "flip a bit in a file",
            Power::TruncateFile => "truncate a file",
            Power::SwapFile => "swap a file",
            Power::RollBackDisk => "roll the disk back",
            Power::AlterArena => "alter the arena",
        }
    }

    fn is_lie(self) -> bool {
        self as u8 >= Power::Twin as u8
    }

    fn needs_new_view(self) -> bool {
        self as u8 >= Power::Crash as u8
    }

    fn hits_all(self) -> bool {
        matches!(self, Power::Blackout | Power::RestartOwner | Power::ChangeSeats)
    }

    pub fn suits(self, mode: Mode) -> bool {
        match mode {
            Mode::Minority => true,
            Mode::Anarchy => !self.hits_all(),
            Mode::FixedView => !self.needs_new_view(),
        }
    }
}

enum Undo {
    Calm(Seat),
    Join(Vec<(u8, u8)>),
    Resume(Seat),
    MendClock(Seat),
    MendDisk(Seat),
    Kill(Process),
}

/// Watches for the moment to cut the coordinator off.
#[derive(Default)]
struct Ambush {
    strikes_left: usize,
    /// For each process that is a coordinator: how far it had applied when it became one.
    reigns: BTreeMap<Process, u64>,
    cuts: Vec<(u8, u8)>,
}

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
        }
    }

    /// Uses one of its powers.
    pub fn strike(&mut self, cluster: &mut Cluster) {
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

    /// Takes copies to roll back to.
    pub fn remember(&mut self, cluster: &mut Cluster) {
        self.old_disks.extend(self.liars.iter().map(|seat| (seat, cluster.disk(seat).clone())));
        self.old_owners.push(cluster.owner_files().clone());
    }

    pub fn use_power(&mut self, power: Power, seat: Seat, cluster: &mut Cluster) {
        cluster.note_fault(seat.number(), power.name());
        let other = self
            .dice
            .choose(cluster.all_seats().into_iter().filter(|&other| other != seat))
            .unwrap_or(seat);
        let (here, there) = (seat.number(), other.number());
        let undo = match power {
            Power::Weather => {
                cluster.set_weather(seat, self.draw_weather());
                Undo::Calm(seat)
            }
            Power::Isolate => cut(cluster, around(seat, cluster)),
            Power::CutOneWay => cut(cluster, vec![self.dice.pick(&[(here, there), (there, here)])]),
            Power::CutOnePair => cut(cluster, vec![(here, there), (there, here)]),
            Power::Pause => {
                cluster.pause(seat);
                Undo::Resume(seat)
            }
            Power::BendClock => {
                cluster.set_clock(
                    seat,
                    self.dice.pick(&[
                        ClockRate::Frozen,
                        ClockRate::Backward,
                        ClockRate::Fast(3),
                        ClockRate::Fast(25),
                    ]),
                );
                Undo::MendClock(seat)
            }
            Power::FillDisk | Power::FakeSyncs => {
                let disk = cluster.disk(seat);
                *(if power == Power::FillDisk {
                    &mut disk.is_full
                } else {
                    &mut disk.fakes_syncs
                }) = true;
                Undo::MendDisk(seat)
            }
            Power::Twin => Undo::Kill(cluster.start_twin(seat)),
            _ => return self.use_lasting_power(power, seat, cluster),
        };
        let longest_ms = self.dice.pick(&[100, 700, 3000]);
        self.undos.push((cluster.now + self.dice.millis(0..longest_ms), undo));
    }

    fn use_lasting_power(&mut self, power: Power, seat: Seat, cluster: &mut Cluster) {
        let dice = &mut self.dice;
        match power {
            Power::Ambush if self.ambush.strikes_left == 0 => {
                self.ambush.strikes_left = 2 + dice.below(6);
                if let Some(coordinator) =
                    cluster.coordinator().filter(|&seat| self.victims.contains(seat))
                {
                    self.spring_ambush(coordinator, cluster);
                }
            }
            Power::CutClients => {
                let connections: Vec<_> = cluster
                    .process(seat)
                    .into_iter()
                    .flat_map(|process| cluster.clients.to(process))
                    .collect();
                connections.into_iter().for_each(|connection| cluster.hang_up(connection));
            }
            Power::Crash => cluster.crash(seat),
            Power::Unplug => cluster.cut_power(seat),
            Power::Blackout => {
                cluster.cut_all_power();
                for liar in self.liars.iter().filter(|_| self.dice.percent(70)).collect::<Vec<_>>()
                {
                    let lie = self.dice.pick(&[
                        Power::RollBackDisk,
                        Power::RollBackDisk,
                        Power::TruncateFile,
                        Power::FlipFile,
                    ]);
                    self.use_power(lie, liar, cluster);
                }
            }
            Power::RestartOwner => {
                cluster.stop_owner();
                dice.choose(&self.old_owners)
                    .into_iter()
                    .for_each(|old| *cluster.owner_files() = old.clone());
                cluster.start_owner(&[]);
            }
            Power::ChangeSeats => self.change_seats(cluster),
            Power::AlterArena => {
                if let Some(Process(id)) = cluster.process(seat) {
                    cluster.processes[&id].memory.alter(dice);
                }
            }
            Power::FlipFile | Power::TruncateFile | Power::SwapFile | Power::RollBackDisk => {
                // A replica reads its disk only when it starts.
                cluster.crash(seat);
                let of_seat = self
                    .old_disks
                    .iter()
                    .filter(|(owner, _)| power == Power::SwapFile || *owner == seat);
                let old = dice
                    .choose(of_seat)
                    .filter(|_| dice.percent(90))
                    .map(|(_, disk)| disk.clone())
                    .unwrap_or_default();
                let disk = cluster.disk(seat);
                match power {
                    Power::FlipFile => disk.flip(dice),
                    Power::TruncateFile => disk.truncate(dice),
                    Power::SwapFile => disk.swap(&old, dice),
                    _ => *disk = old,
                }
            }
            _ => {}
        }
    }

    /// Keeps the hostile hosts a minority, and replaces only those, since that loses a disk.
    fn change_seats(&mut self, cluster: &mut Cluster) {
        let seats = cluster.chartered_seats();
        let unused = Seat::all(7).filter(|seat| !cluster.all_seats().contains(seat)).take(2);
        let pair: Seats = (0..2).filter_map(|_| self.dice.choose(seats.iter())).collect();
        let amendment =
            match self.dice.choose(self.liars.iter().filter(|&seat| seats.contains(seat))) {
                Some(liar) if self.dice.percent(25) => Amendment::Replace(liar),
                _ if seats.len() == 3 => Amendment::Add(unused.collect()),
                _ => Amendment::Remove(pair),
            };
        let is_safe = !matches!(amendment, Amendment::Remove(_)) || self.may_shrink;
        let is_owner_current = cluster.directory.owner.charter == cluster.directory.latest;
        if is_safe
            && is_owner_current
            && cluster.amend(amendment).is_ok()
            && let Amendment::Replace(seat) = amendment
        {
            let old_hosts = cluster.processes_of(seat.number()).into_iter();
            self.undos.extend(
                old_hosts
                    .map(|process| (cluster.now + self.dice.millis(0..1000), Undo::Kill(process))),
            );
            cluster.launch(seat, None);
        }
    }

    fn draw_weather(&mut self) -> Weather {
        let dice = &mut self.dice;
        let [drop, delay, duplicate, corrupt, replay, reflect, misdirect] =
            [(); 7].map(|()| dice.pick(&[0, 0, 3, 10, 40]));
        let starve = Some(dice.pick(&[Lane::Protocol, Lane::Bulk, Lane::Control]))
            .filter(|_| dice.percent(25));
        let longest_delay = Duration::from_millis(dice.pick(&[3, 50, 800]));
        Weather {
            drop,
            delay,
            longest_delay,
            duplicate,
            corrupt,
            replay,
            reflect,
            misdirect,
            starve,
        }
    }

    /// Looks at a process that has just taken a step.
    pub fn watch(&mut self, process: Process, cluster: &mut Cluster) {
        if self.ambush.strikes_left == 0 {
            return;
        }
        let Some(status) = cluster
            .status_of(process)
            .filter(|status| status.coordinator && self.victims.contains(status.seat))
        else {
            self.ambush.reigns.remove(&process);
            return;
        };
        let is_due = match self.ambush.reigns.get(&process) {
            None => self.dice.percent(50),
            Some(&applied) => status.applied > applied,
        };
        self.ambush.reigns.entry(process).or_insert(status.applied);
        if is_due {
            self.spring_ambush(status.seat, cluster);
        }
    }

    /// Frees the last victim, so that a quorum remains.
    fn spring_ambush(&mut self, seat: Seat, cluster: &mut Cluster) {
        self.ambush.strikes_left -= 1;
        self.ambush.reigns.extend(cluster.process(seat).map(|process| (process, u64::MAX)));
        undo(Undo::Join(std::mem::replace(&mut self.ambush.cuts, around(seat, cluster))), cluster);
        cluster.trace.note(seat.number(), cluster.now, || "is cut off".to_owned());
        let undo = cut(cluster, self.ambush.cuts.clone());
        if self.ambush.strikes_left == 0 {
            self.undos.push((cluster.now + self.dice.millis(300..1000), undo));
        }
    }

    /// Undoes the faults whose time is up, and restarts replicas that are down.
    pub fn tend(&mut self, cluster: &mut Cluster) {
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
        // A change that was lost with the owner's directory has to be made again.
        let directory = &cluster.directory;
        let kept_by = |seat: &Seat| {
            directory.hosts.get(seat).is_some_and(|files| files.charter == directory.latest)
        };
        let mut older =
            directory.latest.charter().earlier.iter().flat_map(|seating| seating.seats.iter());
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

fn around(seat: Seat, cluster: &Cluster) -> Vec<(u8, u8)> {
    cluster
        .all_seats()
        .into_iter()
        .flat_map(|other| [(seat.number(), other.number()), (other.number(), seat.number())])
        .collect()
}

fn cut(cluster: &mut Cluster, pairs: Vec<(u8, u8)>) -> Undo {
    cluster.network.cuts.extend(&pairs);
    Undo::Join(pairs)
}

fn undo(undo: Undo, cluster: &mut Cluster) {
    match undo {
        Undo::Calm(seat) => _ = cluster.network.weather.remove(&seat.number()),
        Undo::Join(pairs) => cluster.network.cuts.retain(|pair| !pairs.contains(pair)),
        Undo::Resume(seat) => cluster.resume(seat),
        Undo::MendClock(seat) => cluster.set_clock(seat, ClockRate::True),
        Undo::MendDisk(seat) => {
            (cluster.disk(seat).is_full, cluster.disk(seat).fakes_syncs) = (false, false)
        }
        Undo::Kill(process) => cluster.kill(process),
    }
}
