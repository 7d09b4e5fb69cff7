//! This replica's units on their way through the log.

use std::collections::VecDeque;
use std::time::Duration;

use recipe_core::store::StoreError;
use recipe_core::{Batch, Command, Internal};

use super::Watch;
use super::answers::{Answers, Setback, Source};
use crate::Limits;
use crate::front::{Front, Unit, take_batch};
use crate::state::{ClientId, Clients, Run, Stamp};

struct Pending {
    batch: Batch,
    units: Vec<Unit>,
    /// Its clients have been told that the outcome is unknown. It is still offered, because later
    /// batches may not pass it.
    has_expired: bool,
}

impl Pending {
    fn weight(&self) -> usize {
        self.batch.bytes().len() + self.units.iter().map(Unit::weight).sum::<usize>()
    }

    fn growth_bytes(&self) -> usize {
        self.units.iter().map(Unit::growth_bytes).sum()
    }
}

/// What goes before each unit's writes in a batch. The first heading says how long all the replies may get,
/// and a unit has none if its client is that of the unit before.
fn headings(units: &[Unit], limits: &Limits) -> Vec<Vec<u8>> {
    let foreseen: usize = units.iter().map(|unit| unit.reply_bytes).sum();
    let mut reply_bytes = u32::try_from(foreseen + limits.step_reply_bytes()).unwrap_or(u32::MAX);
    let mut last = None;
    let heading = |Unit { holder, .. }: &Unit| {
        let mut heading = Vec::new();
        if last.replace(*holder) != Some(*holder) {
            let reply_bytes = std::mem::take(&mut reply_bytes);
            Internal::From { holder, reply_bytes }.append_to(&mut heading);
        }
        heading
    };
    units.iter().map(heading).collect()
}

#[derive(Default)]
pub(super) struct Writes {
    client: Option<ClientId>,
    /// Units that have never left this replica.
    waiting: VecDeque<Unit>,
    pending: VecDeque<Pending>,
    pending_weight: usize,
    /// At most how much the pending batches add to the store.
    growth_bytes: usize,
    first_sequence: u64,
    /// How many pending batches the present coordinator has been offered.
    offered: usize,
    pub watch: Watch,
}

impl Writes {
    pub fn push(&mut self, unit: Unit) {
        self.waiting.push_back(unit);
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn waiting_mut(&mut self) -> impl Iterator<Item = &mut Unit> {
        self.waiting.iter_mut()
    }

    pub fn growth_bytes(&self) -> u64 {
        self.growth_bytes as u64
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.pending.is_empty()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.pending_weight + self.waiting.iter().map(|unit| unit.commands.len()).sum::<usize>()
    }

    /// Batches under an earlier id can no longer be offered, and may or may not be in the log.
    pub fn set_client(
        &mut self,
        client: Option<ClientId>,
        answers: &mut Answers,
        front: &mut Front,
    ) {
        if client != self.client {
            for unit in self.pending.drain(..).flat_map(|pending| pending.units) {
                answers.fail(&unit, Setback::PlaceLost, true, front);
            }
            (self.client, self.first_sequence, self.offered) = (client, 0, 0);
            (self.pending_weight, self.growth_bytes) = (0, 0);
        }
    }

    pub fn offer_again(&mut self) {
        self.offered = 0;
    }

    /// The next batch for the coordinator.
    pub fn next_batch(&mut self, may_form: bool, limits: &Limits) -> Option<Batch> {
        if self.offered == self.pending.len() {
            may_form.then(|| self.form_batch(limits))??;
        }
        self.offered += 1;
        Some(self.pending[self.offered - 1].batch.clone())
    }

    fn form_batch(&mut self, limits: &Limits) -> Option<()> {
        let client = self
            .client
            .filter(|_| !self.waiting.is_empty() && self.pending_weight < limits.pending_bytes)?;
        let units = take_batch(&mut self.waiting, limits);
        let sequence = self.first_sequence + self.pending.len() as u64;
        let headings = headings(&units, limits);
        let commands = units
            .iter()
            .zip(&headings)
            .flat_map(|(unit, heading)| Command::all_in(heading).chain(unit.writes()));
        let batch = Stamp { client, sequence, answered: self.first_sequence }.on(commands);
        let pending = Pending { batch, units, has_expired: false };
        self.pending_weight += pending.weight();
        self.growth_bytes += pending.growth_bytes();
        self.pending.push_back(pending);
        Some(())
    }

    fn finish_first(&mut self) -> Option<Vec<Unit>> {
        let pending = self.pending.pop_front()?;
        self.pending_weight -= pending.weight();
        self.growth_bytes -= pending.growth_bytes();
        self.first_sequence += 1;
        self.offered = self.offered.saturating_sub(1);
        self.watch.note_progress();
        Some(pending.units)
    }

    /// Answers the units of a batch that is being applied, if it is ours.
    pub fn watch_run(
        &mut self,
        stamp: Stamp,
        run: &mut Run,
        answers: &mut Answers,
        front: &mut Front,
    ) -> Result<(), StoreError> {
        if (Some(stamp.client), stamp.sequence) == (self.client, self.first_sequence) {
            for unit in self.finish_first().unwrap_or_default() {
                answers.run(&unit, Source::Run(run), front)?;
            }
        }
        Ok(())
    }

    /// Answers the batches that a state from elsewhere has applied already.
    pub fn recall(&mut self, clients: &Clients, answers: &mut Answers, front: &mut Front) {
        let Some(client) = self.client else { return };
        for sequence in self.first_sequence..clients.next_sequence(client).unwrap_or(0) {
            let Some(units) = self.finish_first() else { break };
            answers.recall(&units, clients.replies(client, sequence), front);
        }
    }

    pub fn expire(&mut self, now: Duration, answers: &mut Answers, front: &mut Front) {
        for pending in self.pending.iter_mut().filter(|pending| !pending.has_expired) {
            if pending.units.iter().all(|unit| now < unit.deadline) {
                continue;
            }
            pending.has_expired = true;
            pending
                .units
                .iter()
                .for_each(|unit| answers.fail(unit, Setback::TimedOut, true, front));
        }
        self.waiting.retain(|unit| answers.lets_wait(unit, now, front));
    }
}
