//! Clients' requests, from the front until they are answered.

mod answers;
mod reads;
mod registers;
mod watch;
mod writes;

use std::collections::VecDeque;
use std::time::Duration;

use recipe_core::registers::Outcome;
use recipe_core::store::StoreError;
use recipe_core::{Access, Batch, ProtocolKind, Seat, Service, ViewId};

use self::answers::{Answers, Setback, Source};
pub(crate) use self::reads::Reads;
use self::registers::Registers;
use self::watch::Watch;
use self::writes::Writes;

use crate::front::{Front, Unit};
use crate::state::{ClientId, Marks, Origin, State};
use crate::{Capacity, Limits};

pub(crate) struct Requests {
    /// Units that wait for room for their replies, oldest first.
    crowded_out: VecDeque<Unit>,
    pub reads: Reads,
    writes: Writes,
    registers: Registers,
    answers: Answers,
    limits: Limits,
    protocol: ProtocolKind,
    /// How much more the store may take. `None` until a quorum has said.
    room_bytes: Option<u64>,
    /// How often writes were offered again for lack of progress.
    pub retries: usize,
}

impl Requests {
    pub fn new(limits: Limits, protocol: ProtocolKind) -> Self {
        Requests {
            crowded_out: VecDeque::new(),
            reads: Reads::default(),
            writes: Writes::default(),
            answers: Answers::new(&limits),
            registers: Registers::default(),
            limits,
            protocol,
            room_bytes: None,
            retries: 0,
        }
    }

    pub fn begin_step(&mut self) {
        self.answers.begin_step();
    }

    /// Takes the units that have arrived. The cluster can store `capacity`, if that is known.
    pub fn collect(
        &mut self,
        capacity: Option<Capacity>,
        front: &mut Front,
        state: &State,
    ) -> Result<(), StoreError> {
        self.room_bytes = capacity.map(|it| it.room_beside(&state.store));
        let is_store_full = self.room_bytes == Some(0);
        while self.crowded_out.front().is_some_and(|unit| front.pool.reserve(unit))
            && let Some(unit) = self.crowded_out.pop_front()
        {
            self.admit(unit, front, state)?;
        }
        // The rest waits for the next step, so that heartbeats go on.
        let mut taken_bytes = 0;
        while taken_bytes < 4 * self.limits.unit_bytes
            && let Some(unit) = front.next_unit(state, is_store_full)
        {
            taken_bytes += unit.commands.len();
            let has_turn = self.crowded_out.is_empty() || unit.has_modest_replies();
            match has_turn && front.pool.reserve(&unit) {
                true => self.admit(unit, front, state)?,
                false => self.crowded_out.push_back(unit),
            }
        }
        // These were taken while there was room.
        if is_store_full {
            let waiting = self.writes.waiting_mut().chain(self.registers.waiting_mut());
            waiting.for_each(|unit| unit.refuse_growth(&*state.service));
        }
        Ok(())
    }

    fn admit(&mut self, unit: Unit, front: &mut Front, state: &State) -> Result<(), StoreError> {
        match (unit.has(Access::Write), unit.has(Access::Read)) {
            (false, false) => self.answers.run(&unit, Source::Store(state), front)?,
            _ if self.protocol.registers() => {
                if unit.registers(&*state.service).any(|(_, operation)| operation.is_some()) {
                    self.registers.push(unit);
                } else {
                    self.answers
                        .run_on_registers(&unit, state, front, || None)?
                        .deliver(&unit, front);
                }
            }
            (false, true) if self.protocol.leases() => self.reads.push(unit),
            _ => self.writes.push(unit),
        }
        Ok(())
    }

    pub fn enter_view(&mut self, client: Option<ClientId>, now: Duration, front: &mut Front) {
        self.writes.set_client(client, &mut self.answers, front);
        for watch in [&mut self.writes.watch, &mut self.reads.watch, &mut self.registers.watch] {
            watch.enter_view(self.limits.suspect_after, now);
        }
    }

    /// The protocol has started in a new view.
    pub fn resume(&mut self, state: &State, front: &mut Front) {
        self.registers.resume(&mut self.answers, front);
        // Clients leave the log's charter only when a view opens, and a write to registers names no client.
        for queue in self.registers.queues().into_iter().chain([&mut self.crowded_out]) {
            queue.retain(|unit| self.answers.lets_in(unit, state, front));
        }
    }

    /// Sends the waiting reads through the log.
    pub fn forgo_lease(&mut self) {
        self.reads.take_all().for_each(|unit| self.writes.push(unit));
    }

    /// The coordinator has changed, and may have lost what it was given.
    pub fn start_over(&mut self) {
        self.writes.offer_again();
        self.reads.ask_again();
    }

    /// Whether units wait that have not been offered to the protocol.
    pub fn has_waiting(&self) -> bool {
        self.writes.has_waiting() || self.registers.has_waiting()
    }

    /// `unsettled_bytes` of writes have yet to reach the store.
    pub fn next_for_registers(
        &mut self,
        may_write: bool,
        unsettled_bytes: u64,
        service: &dyn Service,
    ) -> Option<Batch> {
        let under_way = unsettled_bytes + self.registers.growth_bytes();
        let may_write = may_write && has_room(self.room_bytes, under_way);
        self.registers.next_request(may_write, service, &self.limits)
    }

    /// How far this seat's writes to registers are acknowledged.
    pub fn acknowledged(&self, seat: Seat) -> Marks {
        let ((view, slot), mut marks) = (self.registers.last_answered, Marks::default());
        marks.raise(seat, (view.epoch, slot));
        marks
    }

    pub fn handle_outcome(
        &mut self,
        outcome: Outcome,
        view: ViewId,
        state: &State,
        front: &mut Front,
    ) -> Result<(), StoreError> {
        match outcome {
            Outcome::Ran { id, found, slot } => {
                let written = slot.map(|slot| (view, slot));
                self.registers.note_run(id, &found, written, state, &mut self.answers, front)?
            }
            Outcome::Answered(id) => self.registers.answer(id, front),
        }
        Ok(())
    }

    pub fn next_batch(&mut self) -> Option<Batch> {
        let may_form = has_room(self.room_bytes, self.writes.growth_bytes());
        self.writes.next_batch(may_form, &self.limits)
    }

    /// Applies what is committed and answers what waited for it. Returns whether reads remain for the
    /// next step.
    pub fn apply(&mut self, state: &mut State, front: &mut Front) -> Result<bool, StoreError> {
        while self.apply_next(state, front)?.is_some() {}
        self.reads.serve(state, &mut self.answers, front)
    }

    /// Like [`apply`](Self::apply), but leaves a long run of entries for the next steps, so that
    /// heartbeats go on. Returns whether anything remains.
    pub fn apply_step(&mut self, state: &mut State, front: &mut Front) -> Result<bool, StoreError> {
        // A long backlog takes longer steps, or it could grow faster than it shrinks.
        let step_bytes = (4 * self.limits.message_bytes).max(state.backlog_weight() as usize / 8);
        self.answers.begin_share();
        let mut bytes = 0;
        while bytes < step_bytes && !self.answers.has_filled_share(1) {
            let Some(more) = self.apply_next(state, front)? else { break };
            bytes += more;
        }
        let has_reads = self.reads.serve(state, &mut self.answers, front)?;
        Ok(has_reads || state.applied.index < state.log.committed())
    }

    fn apply_next(
        &mut self,
        state: &mut State,
        front: &mut Front,
    ) -> Result<Option<usize>, StoreError> {
        state.apply_next(|origin, run| match origin {
            Origin::Client(stamp) => self.writes.watch_run(stamp, run, &mut self.answers, front),
            Origin::Registers { view, slot, is_whole } => {
                self.registers.note_applied((view, slot), is_whole, front);
                Ok(())
            }
        })
    }

    /// The state took on pages from a peer.
    pub fn note_jump(&mut self, state: &State, front: &mut Front) {
        self.writes.recall(&state.clients, &mut self.answers, front);
        self.registers.note_jump();
    }

    /// Takes the time by the stall clock.
    pub fn tick(&mut self, now: Duration, front: &mut Front) {
        let needed_until = now + self.limits.request_timeout - self.limits.wait_for_memory();
        self.crowded_out.retain(|unit| {
            if needed_until >= unit.deadline {
                self.answers.fail(unit, Setback::CrowdedOut, false, front);
            }
            needed_until < unit.deadline
        });
        // A request does not fail for standing in a queue that moves.
        let timeout = self.limits.request_timeout;
        if self.writes.watch.is_stuck(timeout, now) {
            self.writes.expire(now, &mut self.answers, front);
        }
        if self.reads.watch.is_stuck(timeout, now) {
            self.reads.expire(now, &mut self.answers, front);
        }
        if self.registers.watch.is_stuck(timeout, now) {
            self.registers.expire(now, &mut self.answers, front);
        }
        self.registers.watch.tick(self.registers.is_empty(), now);
        if self.writes.watch.tick(self.writes.is_empty(), now) {
            tracing::debug!("offering the pending writes again, since none has completed lately");
            self.retries += 1;
            self.writes.offer_again();
        }
        if self.reads.watch.tick(self.reads.is_empty(), now) {
            // A holder that withholds its grants would be found by no probe, and may never be replaced.
            if self.protocol.needs_all() { self.forgo_lease() } else { self.reads.ask_again() }
        }
    }

    fn watches(&self) -> impl Iterator<Item = &Watch> {
        [&self.writes.watch, &self.reads.watch, &self.registers.watch].into_iter()
    }

    /// Whether the present view has had its chance.
    pub fn is_stalled(&self, now: Duration) -> bool {
        self.watches().any(|watch| watch.is_stalled(self.limits.suspect_after, now))
    }

    /// Whether requests have waited longer than one change of view takes.
    pub fn is_stuck(&self, now: Duration) -> bool {
        self.watches().any(|watch| watch.is_stuck(2 * self.limits.suspect_after, now))
    }

    pub fn assert_invariants(&self) {
        self.writes.assert_invariants();
        self.registers.assert_invariants();
    }

    pub fn buffered_bytes(&self) -> usize {
        self.crowded_out.iter().map(Unit::weight).sum::<usize>()
            + self.writes.buffered_bytes()
            + self.registers.buffered_bytes()
    }
}

/// Whether another batch may leave. Room is judged here and not only as commands arrive, or all that
/// clients had queued would land beyond it. What is under way may fill the store, so the next batch waits
/// for that; in a store that is full, the commands that would add to it have been refused.
fn has_room(room_bytes: Option<u64>, under_way_bytes: u64) -> bool {
    room_bytes.is_some_and(|room| room == 0 || under_way_bytes < room)
}
