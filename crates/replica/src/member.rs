//! A replica that has its secrets and has read its disk: it follows the views, fetches what it
//! lacks, and runs the protocol while it is active.

use std::time::Duration;

use recipe_attestation::Party;
use recipe_core::{Entry, Position, ProtocolKind, Seat};

use crate::journal::Journal;
use crate::links::Peer;
use crate::replica::Surroundings;
use crate::requests::Requests;
use crate::session::Session;
use crate::state::{Basis, ClientId, Image, ImportError, State};
use crate::transfer::{Goal, Outcome, Transfer};
use crate::views::{Condition, Halt, Report, View, Views};
use crate::wire::Control;
use crate::{DiskReply, Failure, SeatState};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// Under load a replica that is catching up is level only now and then.
const READY_FOR: Duration = Duration::from_millis(500);

pub(crate) struct Member {
    seat: Seat,
    protocol: ProtocolKind,
    pub state: State,
    pub journal: Journal,
    pub views: Views,
    transfer: Transfer,
    requests: Requests,
    session: Option<Session>,
    /// Something happened that may concern the views.
    must_steer: bool,
    /// The position that the log should be brought to, in place of what it holds.
    target: Option<Position>,
    ready_until: Duration,
    fetch_after: Duration,
    reported: (Report, Duration),
}

impl Member {
    pub fn new(
        seat: Seat,
        protocol: ProtocolKind,
        state: State,
        journal: Journal,
        env: &Surroundings,
    ) -> Self {
        Member {
            seat,
            protocol,
            state,
            journal,
            views: Views::new(
                seat,
                env.links.admission().incarnation(),
                env.limits.suspect_after,
                env.now,
            ),
            transfer: Transfer::default(),
            requests: Requests::new(env.limits, protocol.leases()),
            session: None,
            must_steer: true,
            target: None,
            ready_until: Duration::ZERO,
            fetch_after: Duration::ZERO,
            reported: Default::default(),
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
        self.state.log.weight_after(0) as usize + self.requests.buffered_bytes() + session
    }

    pub fn tick(&mut self, env: &mut Surroundings) {
        self.views.set_time(env.now);
        self.requests.tick(env.now, &mut env.front);
        if let Some(session) = &mut self.session {
            session.tick(&mut self.requests, &mut self.state.log, &mut env.links, env.now);
        }
        self.must_steer = true;
    }

    pub fn handle_disk(&mut self, reply: &DiskReply, env: &mut Surroundings) {
        if self.journal.handle(reply, &mut self.state.log, &mut env.counters) {
            self.must_steer |= !self.views.own().condition.has_synced_opening;
            if let Some(session) = &mut self.session {
                session.note_synced(&mut self.state.log);
            }
        }
    }

    pub fn handle_control(&mut self, from: Peer, message: Control, env: &mut Surroundings) {
        match (from.party, message, &mut self.session) {
            (Party::Seat(_), Control::AskLease { view, round }, Some(session)) => {
                if let Some(grant) = session.grant(view, &self.state.log) {
                    env.links.reply(from, &Control::GrantLease { view, round, grant });
                }
                return;
            }
            (Party::Seat(seat), Control::GrantLease { view, round, grant }, Some(session)) => {
                return session.handle_grant(seat, view, round, grant);
            }
            (Party::Seat(seat), Control::Report(report), _) => {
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
            _ => return,
        }
        self.must_steer = true;
    }

    /// Returns whether it could do more without further input.
    pub fn step(&mut self, env: &mut Surroundings) -> Result<bool, Failure> {
        if let Some((goal, outcome)) = self.transfer.receive(&mut self.state, env)? {
            self.finish_fetch(goal, outcome, env)?;
        }
        if std::mem::take(&mut self.must_steer) {
            self.steer(env)?;
            self.fetch(env);
            self.trim(env);
            self.report(env);
        }
        self.requests.collect(&mut env.front, &self.state, env.now)?;
        let mut has_more = false;
        if let Some(session) = &mut self.session {
            has_more = session.step(&mut self.requests, &mut self.state.log, env)?;
        }
        self.journal.step(&mut self.state, &mut env.counters)?;
        let applied = self.state.applied;
        self.requests.apply(&mut self.state, &mut env.front)?;
        // Answered batches make room for waiting ones.
        has_more |= self.state.applied != applied && self.requests.has_waiting();
        // Peers judge by our reports how much log to keep for us.
        let reported = self.reported.0.progress.applied.index;
        self.must_steer |= self.state.applied != applied && self.is_far_past(reported, env);
        Ok(self.transfer.serve(env)? || has_more || self.must_steer || env.front.has_work())
    }

    fn is_far_past(&self, index: u64, env: &Surroundings) -> bool {
        let log = &self.state.log;
        let weight =
            log.weight_after(index).saturating_sub(log.weight_after(self.state.applied.index));
        weight > env.limits.log_bytes as u64 / 16
    }

    fn leave_view(&mut self, env: &mut Surroundings) {
        let client =
            self.views.voter().map(|voter| ClientId { seat: self.seat, admitted: voter.admitted });
        self.requests.enter_view(client, &mut env.front);
        (self.session, self.target) = (None, None);
    }

    fn steer(&mut self, env: &mut Surroundings) -> Result<(), Failure> {
        let mut needed;
        loop {
            self.open_view(env)?;
            let condition = self.condition(env);
            needed = self.views.update(condition, self.state.applied, &self.state.log);
            if self.views.is_stopped() {
                self.session = None;
            }
            let Some(view) = self.views.learn() else { break };
            tracing::info!("entered epoch {}, with seats {} active", view.id.epoch, view.active);
            env.counters.views += 1;
            env.links.enter_view(view.id);
            self.leave_view(env);
        }
        // Our own report may have completed the quorum that opens the view.
        self.must_steer |= self.views.is_open() && self.awaited_opening().is_some();

        let unreached = self
            .views
            .view()
            .filter(|view| self.views.is_active() && self.state.log.end().view < view.id);
        self.target = needed.or(unreached.map(|view| view.start));
        Ok(())
    }

    /// The view, if our log holds its opening entry uncommitted.
    fn awaited_opening(&self) -> Option<&View> {
        let log = &self.state.log;
        self.views
            .view()
            .filter(|view| log.end().view == view.id && log.committed() < view.opening())
    }

    /// Takes the steps into a view as they become possible: its opening entry, the commit of all
    /// before it, and the protocol.
    fn open_view(&mut self, env: &mut Surroundings) -> Result<(), Failure> {
        let Some(view) = self.views.view().cloned() else { return Ok(()) };
        let log = &mut self.state.log;
        if self.views.voter().is_some()
            && log.end().view < view.id
            && log.holds(view.start)
            && log.truncate_after(view.start.index).is_ok()
        {
            log.append(view.id, Entry { rank: 0, batch: Default::default() });
        }
        if self.views.is_open()
            && self.awaited_opening().is_some()
            && self.state.log.commit(view.opening()).is_ok()
        {
            self.requests.apply(&mut self.state, &mut env.front)?;
        }
        // An active member that had to catch up past the opening has missed this view.
        let is_at_opening =
            self.state.applied.view == view.id && self.state.log.last_index() == view.opening();
        if self.session.is_none()
            && is_at_opening
            && self.views.is_active()
            && !self.views.is_stopped()
        {
            self.transfer.cancel();
            self.session =
                Some(Session::start(self.protocol, &view, self.seat, &mut self.state.log, env));
        }
        Ok(())
    }

    fn condition(&mut self, env: &Surroundings) -> Condition {
        let log = &self.state.log;
        let is_durable = !self.journal.is_blocked()
            && log.weight_after(log.synced()) <= env.limits.pending_bytes as u64;
        if self.session.is_none() && is_durable && self.views.is_level(self.state.applied) {
            self.ready_until = env.now + READY_FOR;
        }
        let opening = self.views.view().filter(|view| log.end().view == view.id).map(View::opening);
        let complains = match &self.session {
            Some(session) => session.is_broken() || self.requests.is_stalled(env.now),
            None if self.views.is_active() => {
                let has_missed_view = opening.is_some_and(|opening| log.last_index() > opening);
                let is_working = self.transfer.is_busy() || self.journal.is_blocked();
                let is_overdue =
                    self.views.time_in_view() >= env.limits.suspect_after && !is_working;
                has_missed_view && env.now < self.ready_until || is_overdue
            }
            None => false,
        };
        Condition {
            has_synced_opening: opening.is_some_and(|opening| log.synced() >= opening),
            is_ready: self.session.is_none() && env.now < self.ready_until,
            is_running: self.session.is_some(),
            complains,
            coordinator: self.coordinator(),
            damage: self.journal.damage().cloned(),
        }
    }

    fn fetch(&mut self, env: &mut Surroundings) {
        let log = &self.state.log;
        let may_catch_up = self.views.view().is_some()
            && self.awaited_opening().is_none()
            && !self.views.is_stopped()
            && log.weight_after(log.synced()) < self.longest_log(env);
        if self.session.is_some() || env.now < self.fetch_after {
            return;
        }
        let towards_target = self.target.and_then(|target| self.views.goal(Some(target)));
        if let Some(goal) =
            towards_target.or_else(|| self.views.goal(None).filter(|_| may_catch_up))
        {
            self.transfer.pursue(goal, &self.state, env);
        }
    }

    fn finish_fetch(
        &mut self,
        goal: Goal,
        outcome: Outcome,
        env: &mut Surroundings,
    ) -> Result<(), Failure> {
        // The target must still stand in the light of all that has been heard.
        self.steer(env)?;
        let adopted = match outcome {
            Outcome::Fetched(image) => self.adopt(image, env),
            Outcome::Failed => Err(ImportError::Misfit),
        };
        match adopted {
            Ok(()) => self.requests.apply(&mut self.state, &mut env.front)?,
            Err(ImportError::Store(error)) => return Err(error.into()),
            Err(ImportError::Misfit) => {
                self.views.note_failed_source(goal.source);
                self.fetch_after = env.now + crate::TICK;
            }
        }
        self.must_steer = true;
        Ok(())
    }

    /// The target may replace our log. Anything else may only add committed entries to it, since
    /// ours may be one of the copies that a write's durability rests on.
    fn adopt(&mut self, mut image: Image, env: &mut Surroundings) -> Result<(), ImportError> {
        if self.session.is_some() || self.views.view().is_none() {
            return Ok(());
        }
        let basis = image.basis();
        let has_pages = !matches!(basis, Basis::Log(_));
        if Some(image.end()) != self.target {
            image.keep_committed();
            if self.state.log.holds(image.end()) {
                return Ok(self.state.log.commit(image.end().index)?);
            } else if has_pages && image.end() < self.state.log.end() {
                return Err(ImportError::Misfit);
            }
        }
        self.state.adopt(image)?;
        if has_pages {
            env.counters.page_transfers += 1;
            self.journal.note_jump(basis);
            self.requests.note_jump(&self.state, &mut env.front);
        } else {
            env.counters.log_transfers += 1;
        }
        Ok(())
    }

    /// Copying all pages takes time in proportion to the data, and the writes of that time must
    /// still be in the log afterwards.
    fn longest_log(&self, env: &Surroundings) -> u64 {
        self.state.store.payload_bytes().max(env.limits.log_bytes as u64)
    }

    fn trim(&mut self, env: &Surroundings) {
        let (slowest, is_catching_up) = self.views.slowest();
        let kept = if is_catching_up { self.longest_log(env) } else { env.limits.log_bytes as u64 };
        let log = &mut self.state.log;
        log.trim(slowest.max(log.index_within(kept)).min(self.state.applied.index));
    }

    fn report(&mut self, env: &mut Surroundings) {
        let (report, (last, at)) = (self.views.own(), &self.reported);
        let is_news = (&report.view, &report.halt, &report.condition, &report.ballot)
            != (&last.view, &last.halt, &last.condition, &last.ballot)
            || report.progress != last.progress
                && (self.session.is_none() || self.is_far_past(last.progress.applied.index, env));
        let is_changing = self.views.is_stopped() || self.awaited_opening().is_some();
        let interval =
            if is_changing && self.views.hears_quorum() { crate::TICK } else { REPORT_INTERVAL };
        if is_news || env.now - *at >= interval {
            self.reported = (report.clone(), env.now);
            let message = Control::Report(Box::new(report.clone()));
            env.links.all().for_each(|link| link.send(&message));
        }
    }

    pub fn introduce(&self, to: Peer, env: &mut Surroundings) {
        env.links.reply(to, &Control::Report(Box::new(self.reported.0.clone())));
    }
}
