//! What hosts can do to their processes, disks, memory, clocks and links.

use std::time::Duration;

use recipe_core::{MAX_SEATS, Seat};
use recipe_replica::SetupError;

use crate::agenda::Input;
use crate::cluster::{Machine, Running};
use crate::{ClockRate, Cluster, Disk, Frame, HostFiles, Process, Weather};

impl Cluster {
    /// Kills every replica on a seat.
    pub fn crash(&mut self, seat: Seat) {
        self.processes_of(seat.number()).into_iter().for_each(|process| self.kill(process));
    }

    /// Asks a seat's replicas to hand over and stop, as SIGTERM does.
    pub fn shut_down(&mut self, seat: Seat) {
        self.change_processes(seat, |running| {
            if let Machine::Replica(replica) = &mut running.machine {
                replica.shut_down();
            }
        });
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

    /// Starts a further replica on a seat, from another host's files and an empty disk.
    pub fn start_stranger(&mut self, seat: Seat, files: HostFiles) -> Result<Process, SetupError> {
        self.launch_from(seat, files, Some(Disk::default()))
    }

    /// Cuts a host's power: its replicas die, and what its disk had not synced is torn or lost.
    pub fn cut_power(&mut self, seat: Seat) {
        self.unplug(seat, false);
    }

    fn unplug(&mut self, seat: Seat, loses_all: bool) {
        self.crash(seat);
        if self.disks.entry(seat.number()).or_default().lose_power(loses_all, &mut self.dice) {
            self.note_fault(seat.number(), "tear or lose a write");
        }
    }

    /// Cuts every host's power.
    pub fn cut_all_power(&mut self) {
        // Left to each disk's own luck, some copy of an unsynced write would nearly always survive.
        let loses_all = self.dice.percent(50);
        self.all_seats().into_iter().for_each(|seat| self.unplug(seat, loses_all));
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

    /// Like [`resume`](Self::resume), but the frames that arrived meanwhile are lost.
    pub fn resume_unaware(&mut self, seat: Seat) {
        self.change_processes(seat, |running| {
            running
                .backlog
                .iter_mut()
                .for_each(|it| it.retain(|input| !matches!(input, Input::Frame(..))));
        });
        self.resume(seat);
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

    /// Keeps whatever a seat's replicas now ask of their disk waiting until `time` has passed.
    pub fn stall_disk(&mut self, seat: Seat, time: Duration) {
        let until = self.now + time;
        self.change_processes(seat, |running| running.disk_idle_at = [until; 2]);
    }

    /// Makes each of a host's syncs take this much longer, for its present and future replicas.
    pub fn slow_disk(&mut self, seat: Seat, sync_time: Duration) {
        self.sync_times.insert(seat.number(), sync_time);
    }

    /// Reads or changes the arena of the latest replica on a seat.
    pub fn alter_arena(&mut self, seat: Seat, change: impl FnOnce(&mut [u8])) {
        if let Some(Process(id)) = self.process(seat) {
            self.processes[&id].memory.change(change);
        }
    }

    /// From now on, spoils what the latest replica on a seat reads from its arena, as soon as it has.
    pub fn spoil_arena_after_reads(&mut self, seat: Seat) {
        if let Some(Process(id)) = self.process(seat) {
            self.processes[&id].memory.spoil_after_reads();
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

    /// Ends any cut between two seats.
    pub fn mend(&mut self, one: Seat, other: Seat) {
        self.network.cuts.remove(&(one.number(), other.number()));
        self.network.cuts.remove(&(other.number(), one.number()));
    }

    /// Loses all frames between a seat and the other seats. Clients and the owner still reach it.
    pub fn isolate(&mut self, seat: Seat) {
        self.all_seats().into_iter().for_each(|other| self.cut(seat, other));
    }

    /// Gives the links between a seat and all other parties this round trip, and so many bytes a second
    /// each way. Frames wait their turns in a queue, and none is lost.
    pub fn slow_links(&mut self, seat: Seat, round_trip: Duration, bytes_per_second: u64) {
        let others = (0..=MAX_SEATS).filter(|&other| other != seat.number());
        for pair in others.flat_map(|other| [(seat.number(), other), (other, seat.number())]) {
            self.network.lags.insert(pair, round_trip / 2);
            self.network.rates.insert(pair, bytes_per_second);
        }
    }

    /// Sets what happens to the frames to and from a host.
    pub fn set_weather(&mut self, seat: Seat, weather: Weather) {
        self.network.weather.insert(seat.number(), weather);
    }

    /// Shows every frame to `filter`, which may change it, and loses it unless that returns `true`.
    pub fn filter_frames(&mut self, filter: impl FnMut(&mut Frame) -> bool + 'static) {
        self.network.filter = Some(Box::new(filter));
    }

    /// Ends all cuts, weather and filters, and makes all links fast.
    pub fn heal_network(&mut self) {
        self.network.cuts.clear();
        self.network.lags.clear();
        self.network.rates.clear();
        self.network.weather.clear();
        self.network.filter = None;
    }
}
