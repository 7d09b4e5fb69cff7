//! What a cluster has to do once the faults have stopped, or while only f hosts cause them.

use recipe_core::{Seat, Seats};
use recipe_replica::Capacity;
use recipe_replica::owner::Progress;

use super::{Director, TURN};
use crate::script::PATIENCE;
use crate::{Cluster, Op, Ticket, Violation};

/// On average over a run. Faults account for a few, and a loop for hundreds.
const MOST_VIEWS_PER_SECOND: u64 = 15;

impl Director {
    /// Views that change in a loop stop the cluster for as long as the fault lasts, which recovering
    /// afterwards would hide.
    pub(super) fn check_churn(&self) -> Result<(), Violation> {
        let statuses =
            self.cluster.all_seats().into_iter().filter_map(|seat| self.cluster.status(seat));
        let views = statuses.map(|status| status.epoch).max().unwrap_or(0);
        match views > MOST_VIEWS_PER_SECOND * (self.cluster.now.as_secs() + 1) {
            true => Err(self.cluster.stall(&format!("views changed in a loop, {views} times"))),
            false => Ok(()),
        }
    }

    /// Demands that `ops`, sent from now on, succeed at each of `seats`. An error is no progress.
    pub(super) fn demand(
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

    pub(super) fn probes(&self) -> [Op; 2] {
        // A full store refuses a `SET` without the log.
        let is_small = self.plan.settings.limits.capacity != Capacity::UNLIMITED;
        [if is_small { Op::Del("probe".into()) } else { Op::set("probe", "1") }, Op::get("probe")]
    }

    /// Stops all faults, and demands that every seat serves.
    pub(super) fn recover(&mut self, failure: &str) -> Result<(), Violation> {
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

    /// Reads the whole store at every seat, once nothing is in flight.
    pub(super) fn audit(&mut self) -> Result<(), Violation> {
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
        for seat in everyone.iter().filter(|_| self.plan.has_lists) {
            let read =
                self.cluster.process(seat).map(|it| self.lists.read_at(it, &mut self.cluster));
            read.map(|read| self.cluster.wait(read));
        }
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
