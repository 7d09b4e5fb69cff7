//! Leaving one view and entering the next.

use super::Member;
use crate::Failure;
use crate::session::Session;
use crate::state::{ClientId, Regime};
use crate::surroundings::Surroundings;
use crate::views::{Need, View};

pub(super) fn adopt_announced(regime: &Regime, env: &mut Surroundings) {
    if let Some(charter) = regime.signed_charter() {
        env.links.adopt_charter(charter, true);
    }
}

impl Member {
    pub(super) fn leave_view(&mut self, env: &mut Surroundings) {
        let client =
            self.views.voter().map(|voter| ClientId { seat: self.seat, admitted: voter.admitted });
        self.requests.enter_view(client, env.stall_clock.now(), &mut env.front);
        self.requests.start_over();
        (self.session, self.target, self.handover, env.promise) = Default::default();
    }

    pub(super) fn steer(&mut self, env: &mut Surroundings) -> Result<(), Failure> {
        let mut needed;
        loop {
            self.views.follow_charter(&mut env.links);
            self.open_view(env)?;
            let condition = self.condition(env);
            let is_bound = env.promise_and_time().is_some_and(|(it, now)| it.binds(now));
            let mut need =
                self.views.update(condition, self.state.applied, &self.state.log, is_bound);
            if self.views.leave_if_superseded() {
                tracing::warn!("stopped serving, since the owner has begun a later generation");
                self.leave_view(env);
                need = None;
            }
            if self.views.is_stopped() {
                self.session = None;
            }
            (needed, self.handover.due) = match need {
                Some(Need::Log(position)) => (Some(position), None),
                Some(Need::Handover(gathering)) => (None, Some(gathering)),
                None => (None, self.handover.ordered.clone()),
            };
            if self.hand_over()? {
                env.counters.handovers += 1;
                continue;
            }
            let Some(view) = self.views.learn() else { break };
            tracing::info!("entered epoch {}, with seats {} active", view.id.epoch, view.active);
            env.counters.views += 1;
            env.links.enter_view(view.id);
            adopt_announced(&view.regime(), env);
            self.leave_view(env);
        }
        // Our own report may have completed the quorum that opens the view.
        self.must_steer |= self.views.is_open() && self.awaited_opening().is_some();

        let unreached = self
            .views
            .view()
            .filter(|view| self.views.is_active() && self.state.log.end().view < view.id);
        self.target = needed.or(unreached.map(|view| view.start));

        // A removed seat stays until the view without it is open: it may hold that view's start.
        let (charter, view) = (env.links.charter(), self.views.view());
        let is_seated_without = view
            .is_some_and(|view| view.seated == charter.version && !view.seats.contains(self.seat));
        if is_seated_without && self.views.is_open() { Err(Failure::Removed) } else { Ok(()) }
    }

    /// The view, if our log holds its opening entry uncommitted.
    pub(super) fn awaited_opening(&self) -> Option<&View> {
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
            log.append(view.id, view.regime().to_entry());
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
                Some(Session::start(self.protocol, &view, self.seat, &mut self.state, env));
            self.requests.resume(&self.state, &mut env.front);
        }
        Ok(())
    }
}
