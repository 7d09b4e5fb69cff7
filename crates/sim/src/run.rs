//! One random run: a storm of faults, and then the demands that the cluster must meet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use recipe_core::{ProtocolKind, Seat, Seats};
use recipe_replica::owner::Progress;

use crate::dice::Dice;
use crate::nemesis::{Nemesis, Power, everyone};
use crate::plan::{Mode, Plan};
use crate::script::PATIENCE;
use crate::{Cluster, Guarantee, Op, Reach, Settings, Ticket, Trace, Violation};

/// How often the hosts and the clients act.
const TURN: Duration = Duration::from_millis(5);
/// A client sends no more while this many of its commands are unanswered.
const CLIENT_WINDOW: usize = 6;

/// On average over a run. Faults account for a few, and a loop for hundreds.
const MOST_VIEWS_PER_SECOND: u64 = 15;

/// The result of one seed.
pub struct Run {
    /// The first guarantee that did not hold.
    pub violation: Option<Violation>,
    /// What it reached.
    pub reach: Reach,
    /// What happened. Only [`run_traced`] keeps more than its digest.
    pub trace: Trace,
}

/// Runs one seed.
pub fn run(protocol: ProtocolKind, seed: u64) -> Run {
    run_with(protocol, seed, |_| {})
}

/// Runs one seed exactly as [`run`] does, and keeps a readable trace.
pub fn run_traced(protocol: ProtocolKind, seed: u64) -> Run {
    run_with(protocol, seed, |settings| settings.is_traced = true)
}

/// Runs one seed, after `adjust` has changed the settings that it drew.
pub fn run_with(protocol: ProtocolKind, seed: u64, adjust: impl FnOnce(&mut Settings)) -> Run {
    let mut dice = Dice::new(!seed);
    let mut plan = Plan::draw(protocol, seed, &mut dice);
    adjust(&mut plan.settings);
    let nemesis = Nemesis::new(&plan, dice.fork());
    let mut cluster = Cluster::new(protocol, plan.settings);
    cluster.trace.note(0, Duration::ZERO, || {
        format!("{:?}, hostile seats {:?}, {:?}", plan.mode, plan.hostile, plan.settings)
    });
    let mut director = Director { cluster, plan, nemesis, dice, next_fault_at: Duration::ZERO };

    let outcome = catch_unwind(AssertUnwindSafe(|| {
        match director.play() {
            Err(loss) if loss.guarantee == Guarantee::Durable => Err(loss),
            // A wrong answer is worse than the stall that may have followed it.
            outcome => director.cluster.check().and(outcome),
        }
    }));
    let outcome = outcome.unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Violation::new(
            Guarantee::Bounded,
            format!("a panic: {}", text.unwrap_or("with no message")),
        ))
    });
    let violation = outcome.err();
    director.cluster.trace.drawn_until = violation.as_ref().and_then(|violation| violation.at);
    Run { violation, reach: director.cluster.reach(), trace: director.cluster.trace }
}

struct Director {
    cluster: Cluster,
    plan: Plan,
    nemesis: Nemesis,
    dice: Dice,
    next_fault_at: Duration,
}

impl Director {
    fn play(&mut self) -> Result<(), Violation> {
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
        self.audit()
    }

    /// Views that change in a loop stop the cluster for as long as the fault lasts, which recovering
    /// afterwards would hide.
    fn check_churn(&self) -> Result<(), Violation> {
        let statuses =
            self.cluster.all_seats().into_iter().filter_map(|seat| self.cluster.status(seat));
        let views = statuses.map(|status| status.epoch).max().unwrap_or(0);
        match views > MOST_VIEWS_PER_SECOND * (self.cluster.now.as_secs() + 1) {
            true => Err(self.cluster.stall(&format!("views changed in a loop, {views} times"))),
            false => Ok(()),
        }
    }

    /// One turn of the hosts and the clients.
    fn turn(&mut self) {
        if !self.nemesis.victims.is_empty() && self.cluster.now >= self.next_fault_at {
            self.nemesis.strike(&mut self.cluster);
            self.next_fault_at = self.cluster.now + self.dice.up_to(2 * self.plan.between_faults);
        }
        self.nemesis.tend(&mut self.cluster);
        if self.dice.up_to(self.plan.between_requests) < TURN {
            self.request();
        }
        let until = self.cluster.now + self.dice.up_to(2 * TURN);
        while let Some(stepped) = self.cluster.advance(until) {
            stepped.into_iter().for_each(|process| self.nemesis.watch(process, &mut self.cluster));
        }
    }

    /// Sends a pipeline to some replica, which may be cut off or deposed.
    fn request(&mut self) {
        let Some(seat) = self.dice.choose(self.cluster.all_seats()) else { return };
        let Some(process) = self.dice.choose(self.cluster.processes_of(seat.number())) else {
            return;
        };
        let clients = &self.cluster.clients;
        let open: Vec<_> = clients.to(process).collect();
        let free = open
            .iter()
            .copied()
            .filter(|&connection| clients.unanswered(connection) < CLIENT_WINDOW);
        // A second or third connection can read while the first is stuck behind a write.
        let is_crowded =
            open.len() < 3 && open.iter().all(|&connection| clients.unanswered(connection) > 0);
        let connection = match self.dice.choose(free) {
            _ if open.is_empty() || is_crowded && self.dice.percent(30) => {
                self.cluster.connect(process)
            }
            Some(connection) => connection,
            None => return,
        };
        let serials =
            (self.cluster.history.records.len()..).take(self.dice.pick(&[1, 1, 1, 2, 3, 6]));
        let ops: Vec<_> = serials.map(|serial| self.plan.draw_op(serial, &mut self.dice)).collect();
        self.cluster.pipeline(connection, ops);
    }

    fn storm(&mut self, victims: Seats, liars: Seats, time: Duration) {
        (self.nemesis.victims, self.nemesis.liars) = (victims, liars);
        self.nemesis.remember(&mut self.cluster);
        self.next_fault_at = self.cluster.now + self.dice.up_to(self.plan.between_faults);
        let until = self.cluster.now + time;
        while self.cluster.now < until && self.cluster.violation.is_none() {
            self.turn();
        }
    }

    /// Demands that `ops`, sent from now on, succeed at each of `seats`. An error is no progress.
    fn demand(
        &mut self,
        seats: Seats,
        ops: &[Op],
        is_loaded: bool,
        failure: &str,
    ) -> Result<Vec<Ticket>, Violation> {
        let deadline = self.cluster.now + PATIENCE;
        let mut attempts: Vec<(Seat, &Op, Option<Ticket>)> =
            seats.iter().flat_map(|seat| ops.iter().map(move |op| (seat, op, None))).collect();
        let mut successes = Vec::new();
        while !attempts.is_empty() {
            if self.cluster.now >= deadline || self.cluster.violation.is_some() {
                return Err(self.cluster.stall(failure));
            }
            let mut busy = Seats::default();
            attempts.retain_mut(|(seat, op, ticket)| {
                match ticket.map(|ticket| (ticket, self.cluster.outcome(ticket))) {
                    Some((ticket, Some(outcome))) if outcome.is_ok() => {
                        successes.push(ticket);
                        return false;
                    }
                    Some((_, None)) => {}
                    // One at a time per seat, since a read and a write take different paths.
                    _ if busy.contains(*seat) || self.cluster.process(*seat).is_none() => {}
                    _ => *ticket = Some(self.cluster.send(*seat, (*op).clone())),
                }
                busy.insert(*seat);
                true
            });
            if is_loaded {
                self.turn();
            } else {
                // A full disk may be reported only after it has been mended.
                let down: Vec<_> =
                    seats.iter().filter(|&seat| self.cluster.process(seat).is_none()).collect();
                down.into_iter().for_each(|seat| _ = self.cluster.restart(seat));
                self.cluster.run_for(2 * TURN);
            }
        }
        Ok(successes)
    }

    fn probes(&self) -> [Op; 2] {
        [Op::set("probe", "1"), Op::get("probe")]
    }

    /// Stops all faults, and demands that every seat serves.
    fn recover(&mut self, failure: &str) -> Result<(), Violation> {
        self.nemesis.relent(&mut self.cluster);
        self.nemesis.victims = Seats::default();
        let everyone = self.cluster.chartered_seats();
        loop {
            // A fault may take effect late. And removed seats stop, though a cold start may need them.
            let is_whole = |cluster: &mut Cluster| {
                let is_down =
                    cluster.chartered_seats().iter().any(|seat| cluster.process(seat).is_none());
                if is_down || matches!(cluster.owner_progress(), Some(Progress::Waiting { .. })) {
                    cluster.restart_stopped();
                }
                cluster.is_all_active()
                    && (cluster.owner_progress().is_none() || cluster.is_settled())
            };
            if !self.cluster.run_until(is_whole) {
                return Err(self.cluster.stall(failure));
            }
            let views = self.cluster.reach().count(crate::Event::ViewChange);
            self.demand(everyone, &self.probes(), false, failure)?;
            self.cluster.run_for(2 * self.plan.settings.disk_latency);
            if self.cluster.is_all_active()
                && views == self.cluster.reach().count(crate::Event::ViewChange)
            {
                return Ok(());
            } else if self.cluster.now > 10 * PATIENCE {
                return Err(self.cluster.stall("views kept changing after the faults had stopped"));
            }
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

    /// Reads the whole store at every seat, once nothing is in flight.
    fn audit(&mut self) -> Result<(), Violation> {
        let failure = "requests did not succeed at the end";
        let everyone = self.cluster.chartered_seats();
        if !self.cluster.run_until(|cluster| {
            cluster.history.records.iter().all(|record| record.answer.is_some())
        }) {
            return Err(self.cluster.stall("a request was never answered"));
        }
        // A seat's writes take effect in order, so none of its earlier ones is still to come.
        self.demand(everyone, &self.probes()[..1], false, failure)?;
        if !self.cluster.run_until(|cluster| cluster.is_at_rest()) {
            return Err(self.cluster.stall("records were never decided"));
        }
        self.cluster.history.check_applied()?;
        let digests = self.demand(everyone, &[Op::Digest], false, failure)?;
        digests.into_iter().try_for_each(|Ticket(digest)| {
            let seat = self.cluster.history.records[digest].seat;
            self.cluster.history.check_digest(digest).map_err(|found| self.name_loss(seat, found))
        })
    }

    /// Looks for the write that a seat's store lacks, which says more than a digest does.
    fn name_loss(&mut self, seat: Seat, violation: Violation) -> Violation {
        let evidence = self.cluster.history.last_writes().into_iter().find_map(|(key, write)| {
            let read = self.cluster.send(seat, Op::Get(key));
            self.cluster.wait(read);
            self.cluster.history.contradiction(write, read.0)
        });
        match evidence {
            Some(evidence) => Violation {
                summary: "a write that took effect is lost".into(),
                evidence,
                ..violation
            },
            None => violation,
        }
    }
}
