//! What each power does.

use std::time::Duration;

use recipe_core::{Seat, Seats};
use recipe_replica::owner::Amendment;

use super::undo::{Undo, around, cut};
use super::{Nemesis, Power};
use crate::{ClockRate, Cluster, Lane, Process, Weather};

impl Nemesis {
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
            Power::Throttle => {
                let round_trip = Duration::from_millis(self.dice.pick(&[0, 200, 600]));
                cluster.slow_links(seat, round_trip, self.dice.pick(&[30_000, 300_000, 3_000_000]));
                Undo::Unthrottle(seat)
            }
            Power::SlowDisk => {
                cluster.slow_disk(seat, Duration::from_millis(self.dice.pick(&[100, 500, 1500])));
                Undo::SpeedUpDisk(seat)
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
            Power::Lag => self.part_sites(cluster),
            Power::Ambush => self.lay_ambush(cluster),
            Power::CutClients => {
                let connections: Vec<_> = cluster
                    .process(seat)
                    .into_iter()
                    .flat_map(|process| cluster.clients.to(process))
                    .collect();
                connections.into_iter().for_each(|connection| cluster.hang_up(connection));
            }
            Power::Crash => cluster.crash(seat),
            Power::ShutDown => cluster.shut_down(seat),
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

    /// Moves some of the victims to a site of their own.
    fn part_sites(&mut self, cluster: &mut Cluster) {
        let lag = Duration::from_millis(self.dice.pick(&[20, 50]));
        let all: Seats = cluster.all_seats().into_iter().collect();
        let far: Seats = (all & self.victims).iter().filter(|_| self.dice.percent(50)).collect();
        let pairs =
            far.iter().flat_map(|a| (all - far).iter().map(move |b| (a.number(), b.number())));
        cluster.network.lags = pairs.flat_map(|(a, b)| [((a, b), lag), ((b, a), lag)]).collect();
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
}
