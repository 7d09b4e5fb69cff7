//! Lease rounds: asking for them on behalf of reads, and granting them.

use recipe_core::lease::{Grant, Promise, Rounds, Tenure};
use recipe_core::log::Log;
use recipe_core::planted::Fault;
use recipe_core::{Seat, Seats, ViewId, quorum};

use super::Session;
use crate::requests::Reads;
use crate::surroundings::Surroundings;
use crate::wire::Control;

#[derive(Default)]
pub(super) struct Leasing {
    rounds: Rounds,
    /// The members that need not be asked, since the others made a quorum last time.
    pub spared: Seats,
    /// The round that was the latest at the last tick.
    round_at_tick: u64,
    tenure: Tenure,
}

impl Session {
    pub(super) fn tick_lease(&mut self, reads: &mut Reads, env: &mut Surroundings) {
        // A round that outlasts a tick has lost a frame or a granter.
        if reads.awaits_round() && self.leasing.rounds.started() == self.leasing.round_at_tick {
            self.leasing.spared = Seats::default();
            self.ask(reads, env);
        }
        self.leasing.round_at_tick = self.leasing.rounds.started();
    }

    pub(super) fn run_lease(&mut self, reads: &mut Reads, log: &Log, env: &mut Surroundings) {
        self.confirm(reads, log, env);
        let is_renewal_due = self.use_tenure(reads, log, env);
        if is_renewal_due || reads.needs_round() {
            env.counters.lease_rounds += 1;
            self.ask(reads, env);
            self.confirm(reads, log, env);
        }
    }

    /// Confirms the waiting reads without a round, if this member holds a lease with a real term.
    /// Returns whether it should renew that.
    fn use_tenure(&mut self, reads: &mut Reads, log: &Log, env: &mut Surroundings) -> bool {
        let tenure = &self.leasing.tenure;
        // The clock is read here, after the reads have arrived.
        if reads.has_unconfirmed()
            && let Some(now) = env.trusted_time()
            && tenure.covers(self.instance.lease().stance(), now)
            && let Some(index) = self.instance.grant(log).and_then(Grant::read_index)
        {
            env.counters.local_reads += 1;
            reads.confirm_all(index);
            return tenure.is_renewal_due(now);
        }
        false
    }

    fn confirm(&mut self, reads: &mut Reads, log: &Log, env: &Surroundings) {
        if !reads.awaits_round() && !self.leasing.tenure.awaits_round() {
            return;
        }
        let own = self.own_grant(log, env);
        let Leasing { rounds, spared, tenure, .. } = &mut self.leasing;
        if let Some(grant) = own {
            rounds.record(self.cast.me, rounds.started(), grant);
        }
        let needed = if Fault::ReadWithoutLease.is_planted() { 1 } else { quorum(self.cast.seats) };
        if let Some(confirmation) = rounds.confirmed(needed) {
            reads.confirm(confirmation);
            if own.is_some_and(|own| own.backs(self.cast.me) && own.agrees_with(confirmation.claim))
            {
                tenure.confirm(confirmation.round);
            }
            if confirmation.round == rounds.started() {
                *spared = self.cast.members - confirmation.granters;
            }
        }
    }

    fn ask(&mut self, reads: &mut Reads, env: &mut Surroundings) {
        let (view, round) = (self.cast.view, self.leasing.rounds.start());
        reads.join_round(round);
        if let Some(now) = env.trusted_time().filter(|_| self.instance.lease().is_holder()) {
            self.leasing.tenure.note_round(round, self.instance.lease().stance(), now);
        }
        for (_, way) in self.ways.iter().filter(|&(&seat, _)| !self.leasing.spared.contains(seat)) {
            if let Some(link) = way.link(&mut env.links) {
                link.send(&Control::AskLease { view, round });
            }
        }
    }

    /// Whether this member has turned from a holder that may still count on its promise.
    pub(super) fn is_silenced(&self, env: &Surroundings) -> bool {
        let stance = self.instance.lease().stance();
        env.promise_and_time().is_some_and(|(it, now)| it.silences(stance, now))
    }

    fn own_grant(&self, log: &Log, env: &Surroundings) -> Option<Grant> {
        self.instance.grant(log).filter(|_| !self.is_silenced(env))
    }

    /// Answers a member's round. With a trusted clock, backing that member is also a promise.
    pub fn grant(
        &self,
        to: Seat,
        view: ViewId,
        log: &Log,
        env: &mut Surroundings,
    ) -> Option<Grant> {
        let grant = self.own_grant(log, env).filter(|_| view == self.cast.view)?;
        if let Some(now) = env.trusted_time().filter(|_| grant.backs(to)) {
            env.promise = Some(Promise::new(self.instance.lease().stance(), now));
        }
        Some(grant)
    }

    pub fn handle_grant(&mut self, from: Seat, view: ViewId, round: u64, grant: Grant) {
        if view == self.cast.view {
            self.leasing.rounds.record(from, round, grant);
        }
    }
}
