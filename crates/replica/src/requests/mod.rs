//! Clients' requests, from the front until they are answered.

mod reads;
mod unit;
mod writes;

use std::time::Duration;

use recipe_core::store::StoreError;
use recipe_core::{Access, Batch};

use self::reads::Reads;
pub(crate) use self::unit::Unit;
use self::unit::{Answers, Source};
use self::writes::Writes;
use crate::Limits;
use crate::front::Front;
use crate::state::{ClientId, State};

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
    pub reads: Reads,
    writes: Writes,
    answers: Answers,
    limits: Limits,
    /// Whether reads may bypass the log.
    has_leases: bool,
}

impl Requests {
    pub fn new(limits: Limits, has_leases: bool) -> Self {
        Requests {
            reads: Reads::default(),
            writes: Writes::default(),
            answers: Answers::new(&limits),
            limits,
            has_leases,
        }
    }

    /// Takes the units that have arrived.
    pub fn collect(
        &mut self,
        front: &mut Front,
        state: &State,
        now: Duration,
    ) -> Result<(), StoreError> {
        while let Some(unit) = front.next_unit(state, now) {
            match (unit.has(Access::Write), unit.has(Access::Read)) {
                (false, false) => {
                    self.answers.run(&unit, &*state.service, Source::Store(&state.store), front)?
                }
                (false, true) if self.has_leases => self.reads.push(unit),
                _ => self.writes.push(unit),
            }
        }
        Ok(())
    }

    pub fn enter_view(&mut self, client: Option<ClientId>, front: &mut Front) {
        self.writes.set_client(client, &mut self.answers, front);
        self.writes.watch.note_progress();
        self.reads.watch.note_progress();
    }

    /// The coordinator has changed, and may have lost what it was given.
    pub fn start_over(&mut self) {
        self.writes.offer_again();
        self.reads.ask_again();
    }

    pub fn has_waiting(&self) -> bool {
        self.writes.has_waiting()
    }

    pub fn next_batch(&mut self) -> Option<Batch> {
        self.writes.next_batch(&self.limits)
    }

    /// Applies what is committed and answers what waited for it.
    pub fn apply(&mut self, state: &mut State, front: &mut Front) -> Result<(), StoreError> {
        if state.applied.index < state.log.committed() {
            let service = state.service.clone();
            state.apply(|run| self.writes.watch_run(run, &*service, &mut self.answers, front))?;
        }
        self.reads.serve(state, &mut self.answers, front)
    }

    /// The state took on pages from a peer.
    pub fn note_jump(&mut self, state: &State, front: &mut Front) {
        self.writes.recall(&state.clients, &mut self.answers, front);
    }

    pub fn tick(&mut self, now: Duration, front: &mut Front) {
        self.writes.expire(now, &mut self.answers, front);
        self.reads.expire(now, &mut self.answers, front);
        if self.writes.watch.tick(self.writes.is_empty(), now) {
            self.writes.offer_again();
        }
        if self.reads.watch.tick(self.reads.is_empty(), now) {
            self.reads.ask_again();
        }
    }

    pub fn is_stalled(&self, now: Duration) -> bool {
        let stalls = [&self.writes.watch, &self.reads.watch].map(|watch| watch.stalled_since);
        stalls.into_iter().flatten().any(|since| now - since >= self.limits.suspect_after)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.writes.buffered_bytes()
    }
}
