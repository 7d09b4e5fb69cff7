//! A replica that has its secrets and has read its disk: it follows the views, fetches what it
//! lacks, and runs the protocol while it is active.

mod catch_up;
mod handover;
mod invariants;
mod readiness;
mod reporting;
mod steering;
mod timing;

use std::time::Duration;

use recipe_attestation::Party;
use recipe_core::{Position, ProtocolKind, Seat};

use self::handover::Handover;
use self::timing::Timing;
use crate::capacity::Capacities;
use crate::journal::Journal;
use crate::links::Peer;
use crate::requests::Requests;
use crate::session::Session;
use crate::state::{Scrub, State};
use crate::surroundings::Surroundings;
use crate::transfer::Transfer;
use crate::views::{Halt, Report, Views};
use crate::wire::{Bulk, Control};
use crate::{DiskReply, Failure, SeatState};

/// A few milliseconds of work.
const JOINED_PER_TICK: usize = 16 << 10;

pub(crate) struct Member {
    seat: Seat,
    protocol: ProtocolKind,
    pub state: State,
    /// `None` where the charter keeps the data in memory.
    pub journal: Option<Journal>,
    pub views: Views,
    transfer: Transfer,
    requests: Requests,
    session: Option<Session>,
    scrub: Scrub,
    capacities: Capacities,
    timing: Timing,
    /// When requests last had a way to the protocol.
    could_serve_at: Option<Duration>,
    has_voted: bool,
    is_leaving: bool,
    /// Something happened that may concern the views.
    must_steer: bool,
    /// The last step left its committed entries for this one.
    owes_apply: bool,
    /// The position that the log should be brought to, in place of what it holds.
    target: Option<Position>,
    handover: Handover,
    ready_until: Duration,
    fetch_after: Duration,
    reported: (Report, Duration),
    is_report_owed: bool,
}

impl Member {
    pub fn new(
        seat: Seat,
        protocol: ProtocolKind,
        state: State,
        journal: Option<Journal>,
        env: &mut Surroundings,
    ) -> Self {
        steering::adopt_announced(&state.latest_regime(), env);
        let mut views = Views::new(seat, protocol, &env.links, env.limits.suspect_after, env.now);
        views.set_stall_time(&env.stall_clock);
        Member {
            seat,
            protocol,
            state,
            journal,
            views,
            transfer: Transfer::default(),
            requests: Requests::new(env.limits, protocol),
            session: None,
            scrub: Scrub::default(),
            capacities: Capacities::default(),
            timing: Timing::default(),
            could_serve_at: None,
            has_voted: false,
            is_leaving: false,
            must_steer: true,
            owes_apply: false,
            target: None,
            handover: Handover::default(),
            ready_until: Duration::ZERO,
            fetch_after: Duration::ZERO,
            reported: Default::default(),
            is_report_owed: false,
        }
    }

    pub fn seat_state(&self) -> SeatState {
        match self.views.voter() {
            _ if !self.views.hears_quorum() => SeatState::Waiting,
            None => SeatState::Joining,
            Some(_) if self.session.is_some() => SeatState::Active,
            Some(_) => SeatState::Inactive,
        }
    }

    pub fn coordinator(&self) -> Option<Seat> {
        self.session.as_ref()?.coordinator()
    }

    pub fn buffered_bytes(&self) -> usize {
        let session = self.session.as_ref().map_or(0, Session::buffered_bytes);
        let log = &self.state.log;
        (log.weight_after(0) + log.notebook().weight()) as usize
            + self.requests.buffered_bytes()
            + session
    }

    pub fn tick(&mut self, env: &mut Surroundings) -> Result<(), Failure> {
        self.views.set_time(env.now);
        self.keep_time(env);
        self.views.set_stall_time(&env.stall_clock);

        self.requests.tick(env.stall_clock.now(), &mut env.front);
        self.note_readiness(env);
        if let Some(session) = &mut self.session {
            session.tick(self.timing.delays, &mut self.requests, &mut self.state, env)?;
        }
        self.must_steer = true;
        self.state.sweep();
        if self.capacities.of_quorum.is_some_and(|it| it.is_splintered(&self.state.store)) {
            self.state.store.join_gaps(JOINED_PER_TICK);
        }
        env.front.pool.follow_store(&self.state.store);
        if self.hindrance(env).is_none() {
            env.front.pulse();
        }
        Ok(self.scrub.tick(&self.state.store, env.now, env.limits.scrub_pause)?)
    }

    pub fn handle_disk(&mut self, reply: &DiskReply, env: &mut Surroundings) {
        if self
            .journal
            .as_mut()
            .is_some_and(|journal| journal.handle(reply, &mut self.state.log, &mut env.counters))
        {
            self.timing.syncs.note_synced(env.now);
            self.note_synced();
        }
    }

    fn note_synced(&mut self) {
        self.must_steer |= !self.views.own().condition.has_synced_opening;
        self.session.iter_mut().for_each(Session::note_synced);
    }

    /// Starts the disk's work. Returns whether that has already synced something.
    fn persist(&mut self, env: &mut Surroundings) -> Result<bool, Failure> {
        if let Some(journal) = &mut self.journal {
            journal.step(&mut self.state, &mut env.counters)?;
            // A checkpoint of the whole store takes as long as it takes, and is no sync.
            let is_waiting = !self.state.log.is_all_synced() && !journal.is_blocked();
            self.timing.syncs.note_waiting(is_waiting, env.now);
        } else if env.sync_in_memory(&mut self.state.log) {
            self.note_synced();
            return Ok(true);
        }
        Ok(false)
    }

    /// Asks the others to carry on without this seat. Returns whether it may stop now.
    pub fn leave(&mut self) -> bool {
        self.must_steer |= !std::mem::replace(&mut self.is_leaving, true);
        self.views.can_be_spared()
    }

    pub fn damage(&self) -> Option<String> {
        self.journal.as_ref()?.damage().cloned()
    }

    fn is_journal_blocked(&self) -> bool {
        self.journal.as_ref().is_some_and(Journal::is_blocked)
    }

    /// Whether its state has reached an open view.
    pub fn is_in_open_view(&self) -> bool {
        self.views.view().is_some_and(|view| self.state.applied.view == view.id)
    }

    pub fn handle_control(&mut self, from: Peer, message: Control, env: &mut Surroundings) {
        match (from.party, message, &mut self.session) {
            (Party::Seat(seat), Control::AskLease { view, round }, Some(session)) => {
                if let Some(grant) = session.grant(seat, view, &self.state.log, env) {
                    env.links.reply(from, &Control::GrantLease { view, round, grant });
                }
                return;
            }
            (Party::Seat(seat), Control::GrantLease { view, round, grant }, Some(session)) => {
                return session.handle_grant(seat, view, round, grant);
            }

            (Party::Seat(seat), Control::Report(_, report), _) => {
                self.capacities.hear(seat, report.vitals.capacity, env.now);
                self.views.handle_report(seat, from.incarnation, *report)
            }
            (Party::Seat(seat), Control::Starting { .. }, _) => {
                self.views.handle_report(seat, from.incarnation, Report::default())
            }
            (Party::Owner, Control::Begin(view), _) => self.views.handle_begin(view),
            (Party::Owner, Control::Halt { generation }, _) => {
                if self.views.handle_halt(Halt { generation, owner: from.incarnation }) {
                    tracing::info!("stopped for the owner's cold start");
                    self.transfer.cancel();
                    self.leave_view(env);
                }
            }
            (Party::Owner, Control::HandOver { generation, source, gathering }, _) => {
                let halt = Halt { generation, owner: from.incarnation };
                if source == env.links.admission().incarnation()
                    && self.views.own().halt == Some(halt)
                {
                    self.handover.ordered = Some(gathering);
                }
            }
            (_, Control::Charter { .. }, _) => {}
            _ => return,
        }
        self.must_steer = true;
    }

    /// Whether this is a voter that has caught up, and that the view leaves inactive.
    fn is_kept_out(&self, env: &Surroundings) -> bool {
        self.views.voter().is_some() && !self.views.is_active() && env.now < self.ready_until
    }

    /// A voter that is kept out still serves its clients: it hands its batches to a member, and meets
    /// them again among the entries that it fetches.
    fn relay(&mut self, env: &mut Surroundings) -> Option<()> {
        let relays = self.is_kept_out(env) && !self.views.is_stopped() && self.is_in_open_view();
        let view = self.views.view().filter(|_| relays)?.id;
        let link = env.links.seat(self.views.relay(self.requests.retries)?)?;
        self.requests.forgo_lease();
        while link.bulk_backlog_bytes() < env.limits.message_bytes {
            link.send_bulk(&Bulk::Relay { view, batch: self.requests.next_batch()? });
            env.counters.relayed_batches += 1;
        }
        Some(())
    }

    /// Returns whether it could do more without further input.
    pub fn step(&mut self, env: &mut Surroundings) -> Result<bool, Failure> {
        let has_more = self.work(env)?;
        if invariants::are_checked() {
            self.assert_invariants();
        }
        Ok(has_more)
    }

    fn work(&mut self, env: &mut Surroundings) -> Result<bool, Failure> {
        self.requests.begin_step();
        if std::mem::take(&mut self.owes_apply) {
            return self.apply(env).map(|_| true);
        }
        if let Some((goal, image)) = self.transfer.receive(&mut self.state, env)? {
            self.finish_fetch(goal, image, env)?;
        }
        if std::mem::take(&mut self.must_steer) {
            self.steer(env)?;
            // The charter's seats may not all be running yet.
            let seats = self.views.view().map_or(env.links.charter().seats, |view| view.seats);
            self.capacities.review(env.limits.capacity, seats, env.now);
            self.fetch(env);
            self.trim(env);
            if invariants::are_checked() {
                self.assert_trimmed(&env.limits);
            }
            self.report(env);
        }
        env.front.follow(&env.links);
        let generation = self.views.own().view_id().map_or(0, |view| view.generation);
        env.front.advertise(self.session.is_some(), self.coordinator(), generation);
        self.requests.collect(self.capacities.of_quorum, &mut env.front, &self.state)?;
        let mut has_more = false;
        let relayed = std::mem::take(&mut self.transfer.relayed).into_iter();
        match &mut self.session {
            Some(session) => {
                relayed.for_each(|(view, batch)| session.pass_on(view, batch, &env.limits));
                has_more = session.step(&mut self.requests, &mut self.state, env)?;
            }
            None => _ = self.relay(env),
        }
        has_more |= self.persist(env)?;
        // Applying much takes a while, so the host gets to start the sync and the round trip first.
        // Registers cannot wait: what has settled is no longer in their table.
        let unapplied = self.state.backlog_weight();
        self.owes_apply =
            unapplied > env.limits.message_bytes as u64 / 16 && !self.protocol.registers();
        has_more |= self.owes_apply || self.apply(env)?;
        Ok(self.transfer.serve(env)? || has_more || self.must_steer || env.front.pool.has_work())
    }

    /// Returns whether more is left to apply or answer, or answered batches have made room for waiting ones.
    fn apply(&mut self, env: &mut Surroundings) -> Result<bool, Failure> {
        let applied = self.state.applied;
        // Registers have been cut into steps as they settled.
        let has_more = match self.session.is_some() && !self.protocol.registers() {
            true => self.requests.apply_step(&mut self.state, &mut env.front)?,
            false => self.requests.apply(&mut self.state, &mut env.front)?,
        };
        // Peers judge by our reports how much log to keep for us.
        let reported = self.reported.0.progress.applied.index;
        self.must_steer |= self.state.applied != applied && self.is_far_past(reported, env);
        Ok(has_more || self.state.applied != applied && self.requests.has_waiting())
    }
}
