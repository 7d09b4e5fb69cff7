//! The course of a random run: a storm of faults, and then the demands that the cluster must meet.

mod demands;
mod lists;
mod load;
mod plots;
mod slowness;

use std::time::Duration;

use recipe_core::{ProtocolKind, Seats};

use self::lists::Lists;
use self::load::Watchers;
pub(crate) use self::plots::Plot;
use crate::dice::Dice;
use crate::nemesis::{Nemesis, Power, everyone};
use crate::plan::{Mode, Plan};
use crate::{Cluster, Event, Op, Violation};

/// How often the hosts and the clients act.
const TURN: Duration = Duration::from_millis(5);

pub(crate) struct Director {
    pub cluster: Cluster,
    plan: Plan,
    pub nemesis: Nemesis,
    dice: Dice,
    next_fault_at: Duration,
    watchers: Watchers,
    lists: Lists,
}

impl Director {
    pub fn new(protocol: ProtocolKind, plan: Plan, mut dice: Dice) -> Self {
        let nemesis = Nemesis::new(&plan, dice.fork());
        let mut cluster = Cluster::new(protocol, plan.settings);
        cluster.trace.note(0, Duration::ZERO, || {
            format!("{:?}, hostile seats {:?}, {:?}", plan.mode, plan.hostile, plan.settings)
        });
        let (next_fault_at, watchers, lists) = Default::default();
        Director { cluster, plan, nemesis, dice, next_fault_at, watchers, lists }
    }

    pub fn play(&mut self) -> Result<(), Violation> {
        if self.plan.mode == Mode::Slow {
            return self.play_slowly();
        }
        self.cluster.start_owner(&[]);
        if self.plan.starts_in_storm {
            // Nobody lies yet: until the first start is over, honest disks may be empty too.
            self.storm(everyone(), Seats::default(), self.plan.storm / 2);
        }
        self.recover("the cluster did not start")?;
        let is_filled = self.plan.fillers > 0 && self.plan.settings.service.is_none();
        if let Some(seat) = self.cluster.chartered_seats().iter().next().filter(|_| is_filled) {
            self.cluster.call(seat, Op::Fill(self.plan.fillers));
        }
        if self.plan.mode == Mode::Anarchy {
            self.cluster.stop_owner();
        }

        self.storm(everyone(), self.plan.hostile, self.plan.storm);
        if self.plan.mode == Mode::Anarchy {
            self.nemesis.relent(&mut self.cluster);
            self.storm(Seats::default(), Seats::default(), Duration::from_secs(1));
            return Ok(());
        }
        self.recover("requests did not succeed after the faults had stopped")?;
        if let Some(plot) = self.plan.plot
            && self.nemesis.may_use(plot.name(), 0, &mut self.cluster)
        {
            self.carry_out(plot)?;
            self.recover("requests did not succeed after a series of faults")?;
        }
        if self.plan.has_siege {
            self.siege()?;
        }
        if let Some(seat) = self.plan.hostile.iter().next().filter(|_| self.plan.has_blackout) {
            let time = self.dice.millis(20..200);
            self.storm(Seats::default(), self.plan.hostile, time);
            // A write is most at risk just as it is acknowledged.
            if let Some(coordinator) = self.cluster.coordinator() {
                self.cluster.call(coordinator, Op::set("last", "words"));
            }
            self.nemesis.use_power(Power::Blackout, seat, &mut self.cluster);
            self.recover("requests did not succeed after a cold start")?;
        }
        self.check_churn()?;
        if self.plan.has_twins && self.nemesis.may_use("show the owner twins", 0, &mut self.cluster)
        {
            if !self.show_twins() {
                return Ok(());
            }
            self.recover("requests did not succeed after the owner was shown twins")?;
        }
        self.audit()?;
        self.check()?;
        self.check_backup()
    }

    /// Judges what the clients were told.
    pub fn check(&mut self) -> Result<(), Violation> {
        self.cluster.check()?;
        std::mem::take(&mut self.lists).check(&mut self.cluster)
    }

    /// Restores the backup, if one was made. That ends the audit of this cluster's seals.
    fn check_backup(&mut self) -> Result<(), Violation> {
        let backup = self
            .nemesis
            .backup
            .take()
            .filter(|it| it.is_whole && self.plan.settings.service.is_none());
        let Some(backup) = backup else { return Ok(()) };
        self.cluster.reach.add(Event::Seal, self.cluster.audit.seals());
        let (protocol, owner) = (self.cluster.protocol, &self.cluster.directory.owner);
        let digest =
            Cluster::restore(protocol, self.plan.settings, owner, &backup.bytes)?.digest()?;
        self.cluster.reach.add(Event::Restore, 1);
        self.cluster.history.check_backup(backup.begun_at, digest)
    }

    /// One turn of the hosts and the clients.
    fn turn(&mut self) {
        if !self.nemesis.victims.is_empty() && self.cluster.now >= self.next_fault_at {
            self.nemesis.strike(&mut self.cluster);
            self.next_fault_at = self.cluster.now + self.dice.up_to(2 * self.plan.between_faults);
        }
        self.nemesis.tend(&mut self.cluster);
        if self.dice.up_to(self.plan.between_requests) < TURN {
            match self.some_process() {
                Some(process) if self.plan.has_lists && self.dice.percent(40) => {
                    self.lists.act(process, &mut self.cluster, &mut self.dice)
                }
                Some(process) => self.request(process),
                None => {}
            }
        }
        self.read_after_others();
        let until = self.cluster.now + self.dice.up_to(2 * TURN);
        while let Some(stepped) = self.cluster.advance(until) {
            stepped.into_iter().for_each(|process| self.nemesis.watch(process, &mut self.cluster));
        }
    }

    fn storm(&mut self, victims: Seats, liars: Seats, time: Duration) {
        (self.nemesis.victims, self.nemesis.liars) = (victims, liars);
        self.nemesis.remember(&mut self.cluster);
        self.next_fault_at = self.cluster.now + self.dice.up_to(self.plan.between_faults);
        self.pass(time);
    }

    /// Plays turns for this long.
    fn pass(&mut self, time: Duration) {
        let until = self.cluster.now + time;
        while self.cluster.now < until && self.cluster.violation.is_none() {
            self.turn();
        }
    }

    /// The hostile hosts alone misbehave, and the others must go on serving without the owner.
    fn siege(&mut self) -> Result<(), Violation> {
        let hostile = self.plan.hostile;
        let honest = self.cluster.chartered_seats() - hostile;
        self.cluster.stop_owner();
        let time = self.dice.millis(300..1500);
        self.storm(hostile, hostile, time);
        self.demand(
            honest,
            &self.probes(),
            true,
            "honest seats stopped serving while only f hosts misbehaved",
        )?;
        self.recover("requests did not succeed after f hosts had misbehaved")?;
        self.cluster.start_owner(&[]);
        Ok(())
    }
}
