//! Clients' requests, from the front until they are answered.

mod answers;
mod reads;
mod registers;
mod writes;

use std::collections::VecDeque;
use std::time::Duration;

use recipe_core::registers::Outcome;
use recipe_core::store::StoreError;
use recipe_core::{Access, Batch, ProtocolKind, Service, ViewId};

use self::answers::{Answers, Setback, Source};
pub(crate) use self::reads::Reads;
use self::registers::Registers;
use self::writes::Writes;
use crate::Limits;
use crate::front::{Front, Unit};
use crate::state::{ClientId, Origin, State};

/// A coordinator may drop requests, so they are offered again when none has completed for this long.
const RETRY_AFTER: Duration = Duration::from_millis(400);

/// Times how long a queue has gone without completing anything.
#[derive(Default)]
struct Watch {
    stalled_since: Option<Duration>,
    retry_at: Duration,
}

impl Watch {
    fn note_progress(&mut self) {
        self.stalled_since = None;
    }

    /// Returns whether it is time to try again.
    fn tick(&mut self, is_empty: bool, now: Duration) -> bool {
        let was_stalled = self.stalled_since.is_some();
        self.stalled_since = self.stalled_since.or(Some(now)).filter(|_| !is_empty);
        let is_due = was_stalled && !is_empty && now >= self.retry_at;
        if is_due || !was_stalled {
            self.retry_at = now + RETRY_AFTER;
        }
        is_due
    }
}

pub(crate) struct Requests {
    /// Units that wait for room for their replies, oldest first.
    crowded_out: VecDeque<Unit>,
    pub reads: Reads,
    writes: Writes,
    registers: Registers,
    answers: Answers,
    limits: Limits,
    protocol: ProtocolKind,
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
            retries: 0,
        }
    }

    /// Takes the units that have arrived.
    pub fn collect(&mut self, front: &mut Front, state: &State) -> Result<(), StoreError> {
        while self.crowded_out.front().is_some_and(|unit| front.pool.reserve(unit))
            && let Some(unit) = self.crowded_out.pop_front()
        {
            self.admit(unit, front, state)?;
        }
        while let Some(unit) = front.next_unit(state) {
            let has_turn = self.crowded_out.is_empty() || unit.has_modest_replies();
            match has_turn && front.pool.reserve(&unit) {
                true => self.admit(unit, front, state)?,
                false => self.crowded_out.push_back(unit),
            }
        }
        Ok(())
    }

    fn admit(&mut self, unit: Unit, front: &mut Front, state: &State) -> Result<(), StoreError> {
        match (unit.has(Access::Write), unit.has(Access::Read)) {
            (false, false) => self.answers.run(&unit, Source::Store(state.reader()), front)?,
            _ if self.protocol.registers() => {
                if unit.registers(&*state.service).any(|(_, operation)| operation.is_some()) {
                    self.registers.push(unit);
                } else {
                    self.answers.run_on_registers(&unit, state, || None)?.deliver(&unit, front);
                }
            }
            (false, true) if self.protocol.leases() => self.reads.push(unit),
            _ => self.writes.push(unit),
        }
        Ok(())
    }

    pub fn enter_view(&mut self, client: Option<ClientId>, front: &mut Front) {
        self.writes.set_client(client, &mut self.answers, front);
        self.writes.watch.note_progress();
        self.reads.watch.note_progress();
        self.registers.watch.note_progress();
    }

    /// The protocol has started in a new view.
    pub fn resume(&mut self, front: &mut Front) {
        self.registers.resume(&mut self.answers, front);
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

    pub fn next_for_registers(&mut self, may_write: bool, service: &dyn Service) -> Option<Batch> {
        self.registers.next_request(may_write, service, &self.limits)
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
                self.registers.note_run(id, &found, written, state, &mut self.answers)?
            }
            Outcome::Answered(id) => self.registers.answer(id, front),
        }
        Ok(())
    }

    pub fn next_batch(&mut self) -> Option<Batch> {
        self.writes.next_batch(&self.limits)
    }

    /// Applies what is committed and answers what waited for it.
    pub fn apply(&mut self, state: &mut State, front: &mut Front) -> Result<(), StoreError> {
        if state.applied.index < state.log.committed() {
            state.apply(|origin, run| match origin {
                Origin::Client(stamp) => {
                    self.writes.watch_run(stamp, run, &mut self.answers, front)
                }
                Origin::Registers { view, slot, is_whole } => {
                    self.registers.note_applied((view, slot), is_whole, front);
                    Ok(())
                }
            })?;
        }
        self.reads.serve(state, &mut self.answers, front)
    }

    /// The state took on pages from a peer.
    pub fn note_jump(&mut self, state: &State, front: &mut Front) {
        self.writes.recall(&state.clients, &mut self.answers, front);
        self.registers.note_jump();
    }

    pub fn tick(&mut self, now: Duration, front: &mut Front) {
        let needed_until = now + self.limits.request_timeout - self.limits.wait_for_memory();
        self.crowded_out.retain(|unit| {
            if needed_until >= unit.deadline {
                self.answers.fail(unit, Setback::CrowdedOut, false, front);
            }
            needed_until < unit.deadline
        });
        self.writes.expire(now, &mut self.answers, front);
        self.reads.expire(now, &mut self.answers, front);
        self.registers.expire(now, &mut self.answers, front);
        self.registers.watch.tick(self.registers.is_empty(), now);
        if self.writes.watch.tick(self.writes.is_empty(), now) {
            self.retries += 1;
            self.writes.offer_again();
        }
        if self.reads.watch.tick(self.reads.is_empty(), now) {
            // A holder that withholds its grants would be found by no probe, and may never be replaced.
            if self.protocol.needs_all() { self.forgo_lease() } else { self.reads.ask_again() }
        }
    }

    pub fn is_stalled(&self, now: Duration) -> bool {
        let stalls = [&self.writes.watch, &self.reads.watch, &self.registers.watch]
            .map(|watch| watch.stalled_since);
        stalls.into_iter().flatten().any(|since| now - since >= self.limits.suspect_after)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.crowded_out.iter().map(Unit::weight).sum::<usize>()
            + self.writes.buffered_bytes()
            + self.registers.buffered_bytes()
    }
}
