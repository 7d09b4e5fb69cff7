//! Units that only read, and wait for the lease.

use std::collections::VecDeque;
use std::time::Duration;

use recipe_core::Index;
use recipe_core::lease::Confirmation;
use recipe_core::store::StoreError;

use super::Watch;
use super::answers::{Answers, Source};
use crate::front::{Front, Unit};
use crate::state::State;

/// Each unit passes through these queues, oldest first.
#[derive(Default)]
pub(crate) struct Reads {
    /// No round has been started since these arrived.
    fresh: VecDeque<Unit>,
    /// These wait for the round of this number, or a later one.
    asked: VecDeque<(u64, Unit)>,
    /// These wait for the entry at this index to be applied.
    confirmed: VecDeque<(Index, Unit)>,
    /// These may run, but are long or have long replies, and each step runs only so many.
    large: VecDeque<Unit>,
    pub(super) watch: Watch,
}

impl Reads {
    pub(super) fn push(&mut self, unit: Unit) {
        self.fresh.push_back(unit);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.asked.is_empty() && self.confirmed.is_empty()
    }

    /// One round is under way at a time, and the reads that arrive meanwhile share the next.
    pub fn needs_round(&self) -> bool {
        !self.fresh.is_empty() && !self.awaits_round()
    }

    pub fn awaits_round(&self) -> bool {
        !self.asked.is_empty()
    }

    pub fn join_round(&mut self, round: u64) {
        self.asked.extend(self.fresh.drain(..).map(|unit| (round, unit)));
    }

    pub fn confirm(&mut self, confirmation: Confirmation) {
        let covered = self.asked.partition_point(|&(round, _)| round <= confirmation.round);
        self.confirmed
            .extend(self.asked.drain(..covered).map(|(_, unit)| (confirmation.read_index, unit)));
    }

    pub fn has_unconfirmed(&self) -> bool {
        !self.fresh.is_empty() || self.awaits_round()
    }

    pub fn confirm_all(&mut self, read_index: Index) {
        let units = self.asked.drain(..).map(|(_, unit)| unit).chain(self.fresh.drain(..));
        self.confirmed.extend(units.map(|unit| (read_index, unit)));
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Unit> {
        self.ask_again();
        self.fresh.drain(..)
    }

    /// Rounds end with their view, and a deposed holder may have named an entry that never commits.
    pub(super) fn ask_again(&mut self) {
        for (_, unit) in self.confirmed.drain(..).chain(self.asked.drain(..)).rev() {
            self.fresh.push_front(unit);
        }
    }

    /// Returns whether it has left some for the next step.
    pub(super) fn serve(
        &mut self,
        state: &State,
        answers: &mut Answers,
        front: &mut Front,
    ) -> Result<bool, StoreError> {
        let is_due = |&mut (index, _): &mut (Index, Unit)| index <= state.applied.index;
        answers.begin_share();
        // Short replies go first, and get more of a step, so that nobody waits behind another's long ones.
        while !answers.has_filled_share(4)
            && let Some((_, unit)) = self.confirmed.pop_front_if(is_due)
        {
            self.watch.note_progress();
            match unit.is_modest() {
                true => answers.run(&unit, Source::Store(state), front)?,
                false => self.large.push_back(unit),
            }
        }
        // One always runs, or a stream of short ones could starve them.
        while let Some(unit) = self.large.pop_front() {
            answers.run(&unit, Source::Store(state), front)?;
            if answers.has_filled_share(1) {
                break;
            }
        }
        Ok(!self.large.is_empty() || self.confirmed.front_mut().is_some_and(is_due))
    }

    pub(super) fn expire(&mut self, now: Duration, answers: &mut Answers, front: &mut Front) {
        let mut keep = |unit: &Unit| answers.lets_wait(unit, now, front);
        self.confirmed.retain(|(_, unit)| keep(unit));
        self.asked.retain(|(_, unit)| keep(unit));
        self.fresh.retain(keep);
    }
}
