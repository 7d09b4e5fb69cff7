//! This replica's units on their way through a protocol on registers.
//!
//! No table of clients ignores a repeat here, so a request that has written is run again only when
//! it is certain that none of it took effect.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use recipe_core::registers::{RequestWriter, Write};
use recipe_core::store::StoreError;
use recipe_core::{Access, Batch, Register, Service, Slot, ViewId};

use super::Watch;
use super::answers::{Answers, Finished, Setback};
use crate::Limits;
use crate::front::{Front, Unit, take_batch};
use crate::state::State;

#[derive(Default)]
struct Pending {
    /// Empty once its clients have been told that the outcome is unknown.
    units: Vec<Unit>,
    weight: usize,
    /// One for each unit, once it has run.
    replies: Vec<Finished>,
    written: Option<(ViewId, Slot)>,
    /// Some of its writes may be in the log, and others not.
    is_in_doubt: bool,
}

#[derive(Default)]
pub(super) struct Registers {
    /// Apart from those that write, since reading takes a round less.
    reading: VecDeque<Unit>,
    writing: VecDeque<Unit>,
    pending: BTreeMap<u64, Pending>,
    pending_weight: usize,
    by_slot: BTreeMap<(ViewId, Slot), u64>,
    next_id: u64,
    /// The latest slot whose writes were acknowledged here.
    pub last_answered: (ViewId, Slot),
    writer: RequestWriter,
    pub watch: Watch,
}

impl Registers {
    fn queue(&mut self, unit: &Unit) -> &mut VecDeque<Unit> {
        if unit.has(Access::Write) { &mut self.writing } else { &mut self.reading }
    }

    pub fn push(&mut self, unit: Unit) {
        self.queue(&unit).push_back(unit);
    }

    pub fn queues(&mut self) -> [&mut VecDeque<Unit>; 2] {
        [&mut self.reading, &mut self.writing]
    }

    pub fn has_waiting(&self) -> bool {
        !self.reading.is_empty() || !self.writing.is_empty()
    }

    pub fn waiting_mut(&mut self) -> impl Iterator<Item = &mut Unit> {
        self.writing.iter_mut()
    }

    /// At most how much the requests that have not run will add to the store.
    pub fn growth_bytes(&self) -> u64 {
        let unwritten = self.pending.values().filter(|pending| pending.replies.is_empty());
        let units =
            unwritten.flat_map(|pending| &pending.units).filter(|unit| unit.index_bytes > 0);
        units.map(|unit| unit.growth_bytes() as u64).sum()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_waiting() && self.pending.is_empty()
    }

    pub fn buffered_bytes(&self) -> usize {
        let waiting = self.reading.iter().chain(&self.writing);
        self.pending_weight + waiting.map(Unit::weight).sum::<usize>()
    }

    pub fn next_request(
        &mut self,
        may_write: bool,
        service: &dyn Service,
        limits: &Limits,
    ) -> Option<Batch> {
        let queues = [Some(&mut self.reading), may_write.then_some(&mut self.writing)];
        let queues = queues.into_iter().flatten().filter(|queue| !queue.is_empty());
        let oldest = queues.min_by_key(|queue| queue[0].deadline);
        let units =
            take_batch(oldest.filter(|_| self.pending_weight < limits.pending_bytes)?, limits);
        for (command, operation) in units.iter().flat_map(|unit| unit.registers(service)) {
            if let Some(read) = operation.filter(|it| !matches!(it, Register::Set(..))) {
                self.writer.read(read.key());
            }
            if let Some(Register::Set(..) | Register::Del(_)) = operation {
                self.writer.write(command);
            }
        }
        self.next_id += 1;
        let weight = units.iter().map(Unit::weight).sum();
        self.pending_weight += weight;
        self.pending.insert(self.next_id, Pending { units, weight, ..Pending::default() });
        Some(self.writer.finish(self.next_id))
    }

    pub fn note_run(
        &mut self,
        id: u64,
        found: &[(usize, Write)],
        written: Option<(ViewId, Slot)>,
        state: &State,
        answers: &mut Answers,
        front: &mut Front,
    ) -> Result<(), StoreError> {
        let Some(pending) = self.pending.get_mut(&id) else { return Ok(()) };
        pending.written = written;
        self.by_slot.extend(written.map(|slot| (slot, id)));
        let (mut found, mut numbers) = (found.iter().peekable(), 0..);
        let mut next_read = || {
            let number = numbers.next();
            found.next_if(|(read, _)| Some(*read) == number).map(|(_, write)| write)
        };
        for unit in &pending.units {
            pending.replies.push(answers.run_on_registers(unit, state, front, &mut next_read)?);
        }
        Ok(())
    }

    fn remove(&mut self, id: u64) -> Option<Pending> {
        let pending = self.pending.remove(&id)?;
        self.pending_weight -= pending.weight;
        pending.written.and_then(|slot| self.by_slot.remove(&slot));
        Some(pending)
    }

    pub fn answer(&mut self, id: u64, front: &mut Front) {
        if let Some(Pending { units, replies, written, .. }) = self.remove(id) {
            self.last_answered = self.last_answered.max(written.unwrap_or_default());
            self.watch.note_progress();
            units.iter().zip(replies).for_each(|(unit, replies)| replies.deliver(unit, front));
        }
    }

    /// A handover may commit a request that its protocol had no time to answer.
    pub fn note_applied(&mut self, slot: (ViewId, Slot), is_whole: bool, front: &mut Front) {
        match self.by_slot.get(&slot) {
            Some(&id) if is_whole => self.answer(id, front),
            Some(id) => _ = self.pending.entry(*id).and_modify(|it| it.is_in_doubt = true),
            None => {}
        }
    }

    pub fn note_jump(&mut self) {
        self.pending
            .values_mut()
            .for_each(|pending| pending.is_in_doubt = pending.written.is_some());
    }

    /// All earlier views are applied, so what they did not commit they never will.
    pub fn resume(&mut self, answers: &mut Answers, front: &mut Front) {
        while let Some(&id) = self.pending.keys().next_back() {
            let Pending { units, is_in_doubt, .. } = self.remove(id).unwrap_or_default();
            for unit in units.into_iter().rev() {
                match is_in_doubt {
                    true => answers.fail(&unit, Setback::Interrupted, true, front),
                    false => self.queue(&unit).push_front(unit),
                }
            }
        }
    }

    pub fn expire(&mut self, now: Duration, answers: &mut Answers, front: &mut Front) {
        for pending in self.pending.values_mut() {
            if pending.units.iter().any(|unit| now >= unit.deadline) {
                pending.replies.clear();
                for unit in pending.units.drain(..) {
                    answers.fail(&unit, Setback::TimedOut, true, front);
                }
            }
        }
        self.reading.retain(|unit| answers.lets_wait(unit, now, front));
        self.writing.retain(|unit| answers.lets_wait(unit, now, front));
    }
}
