//! The faults. None goes past what the guarantees cover, and the cluster has to recover from each.

use std::thread::sleep;
use std::time::{Duration, Instant};

use recipe_core::Entropy;
use rustix::process::Signal;

use super::clients::Clients;
use super::site::{Site, pairs};
use crate::harness::files::{Snapshot, restore, snapshot};
use crate::harness::{SEATS, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Pause,
    Partition,
    OneWayPartition,
    Rollback,
    ColdStart,
}

/// In the order of the first round, whose kill makes the copy that its rollback needs.
pub const FAULTS: [Fault; 6] = [
    Fault::Kill,
    Fault::Pause,
    Fault::Partition,
    Fault::OneWayPartition,
    Fault::Rollback,
    Fault::ColdStart,
];

/// From well within the time that a seat may be silent to past that which a request may take.
const HOLD_MS: std::ops::Range<u64> = 0..5000;

pub struct Nemesis {
    origin: Instant,
    dice: Entropy,
    struck: Vec<(Duration, Fault, u16)>,
    /// An earlier state of one seat's disk.
    copy: Option<(u16, Snapshot)>,
    /// A seat whose process is no longer killed.
    pub spared: Option<u16>,
    pub slowest_recovery: Duration,
}

impl Nemesis {
    pub fn new(origin: Instant, dice: Entropy) -> Self {
        let slowest_recovery = Duration::ZERO;
        Nemesis { origin, dice, struck: Vec::new(), copy: None, spared: None, slowest_recovery }
    }

    pub fn count(&self, fault: Fault) -> usize {
        self.struck.iter().filter(|&&(_, struck, _)| struck == fault).count()
    }

    pub fn spare_a_seat(&mut self) {
        if let Some((copied, _)) = self.copy.as_ref().filter(|_| self.spared.is_none()) {
            self.spared = Some(self.pick(&others(*copied)));
        }
    }

    /// Causes a fault, ends it, and waits until every seat serves again.
    pub fn strike(&mut self, site: &mut Site, clients: &Clients) {
        let fault = FAULTS.get(self.struck.len()).copied().unwrap_or_else(|| self.pick(&FAULTS));
        let victim = self.choose_victim(fault, site);
        self.struck.push((self.origin.elapsed(), fault, victim));
        match fault {
            Fault::Kill | Fault::Rollback => {
                site.kill(&[victim]);
                self.hold(site, clients, victim);
                match fault {
                    Fault::Rollback => self.roll_back(site),
                    _ if self.copy.is_none() || self.one_in(3) => {
                        self.copy = Some((victim, snapshot(&site.data(victim))));
                    }
                    _ => {}
                }
                site.launch(victim);
            }
            Fault::Pause => {
                site.node(victim).signal(Signal::STOP);
                self.hold(site, clients, victim);
                site.node(victim).signal(Signal::CONT);
            }
            Fault::Partition | Fault::OneWayPartition => {
                self.partition(site, victim, fault == Fault::OneWayPartition);
                self.hold(site, clients, victim);
                site.mend();
            }
            Fault::ColdStart => self.cut_power(site),
        }
        let healed_at = Instant::now();
        site.wait_until_active();
        clients.wait_for_progress(SEATS);
        self.slowest_recovery = self.slowest_recovery.max(healed_at.elapsed());
    }

    fn choose_victim(&mut self, fault: Fault, site: &Site) -> u16 {
        // The dice are thrown alike whoever coordinates, so that a seed keeps its faults.
        let (any, aims_high) = (self.pick(&SEATS), self.one_in(2));
        let coordinators = site.coordinators();
        let seat = match coordinators[..] {
            [coordinator] if aims_high => coordinator,
            _ => any,
        };
        match (fault, &self.copy) {
            (Fault::Rollback, Some((copied, _))) => *copied,
            (Fault::Kill, _) if self.spared == Some(seat) => others(seat)[usize::from(aims_high)],
            _ => seat,
        }
    }

    /// Lets a fault of one seat last. Either the other two have to serve meanwhile, or it ends at
    /// any moment, perhaps after a second fault has left no majority.
    fn hold(&mut self, site: &Site, clients: &Clients, victim: u16) {
        if self.struck.len() <= FAULTS.len() || self.one_in(3) {
            return clients.wait_for_progress(others(victim));
        }
        let (second, length) = (self.pick(&others(victim)), self.dice.within(HOLD_MS));
        let length = Duration::from_millis(length);
        match self.dice.within(0..4) {
            0 => {
                site.node(second).signal(Signal::STOP);
                sleep(length);
                site.node(second).signal(Signal::CONT);
            }
            1 => {
                let (from, to) = self.pick(&pairs().collect::<Vec<_>>());
                site.cut(from, to);
                sleep(length);
                site.mend();
            }
            _ => sleep(length),
        }
    }

    /// Cuts a seat off from both others, or leaves it only deaf or only mute.
    fn partition(&mut self, site: &Site, victim: u16, is_one_way: bool) {
        let (is_mute, lost_before) = (self.one_in(2), site.lost_bytes());
        for other in others(victim) {
            if is_mute || !is_one_way {
                site.cut(victim, other);
            }
            if !is_mute || !is_one_way {
                site.cut(other, victim);
            }
        }
        wait_until("the partition to lose bytes", || site.lost_bytes() > lost_before);
    }

    /// A spared seat lives on alone, which takes a cold start too.
    fn cut_power(&mut self, site: &mut Site) {
        let generation = site.generation();
        let seats = self.spared.map_or(SEATS.into(), |spared| others(spared).to_vec());
        site.kill(&seats);
        if self.one_in(2) {
            self.roll_back(site);
        }
        seats.into_iter().for_each(|seat| site.launch(seat));
        site.cold_start();
        site.wait_until_active();
        assert!(site.generation() > generation, "there was no cold start");
    }

    fn roll_back(&self, site: &Site) {
        let (seat, copy) = self.copy.as_ref().unwrap();
        assert!(snapshot(&site.data(*seat)) != *copy, "the disk has not changed since its copy");
        restore(&site.data(*seat), copy);
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.dice.within(0..choices.len() as u64) as usize]
    }

    fn one_in(&mut self, times: u64) -> bool {
        self.dice.within(0..times) == 0
    }
}

impl Drop for Nemesis {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- each fault's time, kind and seat\n{:.3?}", self.struck);
        }
    }
}

fn others(seat: u16) -> [u16; 2] {
    [seat % 3 + 1, (seat + 1) % 3 + 1]
}
