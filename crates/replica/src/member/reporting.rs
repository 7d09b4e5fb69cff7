//! Telling peers and the owner how things stand here.

use std::time::Duration;

use recipe_attestation::Party;

use super::Member;
use crate::TICK;
use crate::session::Session;
use crate::state::History;
use crate::surroundings::Surroundings;
use crate::views::{Condition, Report, View};
use crate::wire::Control;

const REPORT_INTERVAL: Duration = Duration::from_millis(200);
/// Under load a replica that is catching up is level only now and then.
const READY_FOR: Duration = Duration::from_millis(500);

impl Member {
    pub(super) fn condition(&mut self, env: &Surroundings) -> Condition {
        let log = &self.state.log;
        // A voter's empty disk would count as a fault at a cold start.
        let is_durable = log.synced() > 0
            && !self.is_journal_blocked()
            && log.weight_after(log.synced()) <= env.limits.pending_bytes as u64;
        if self.is_leaving {
            self.ready_until = Duration::ZERO;
        } else if self.session.is_none() && is_durable && self.views.is_level(self.state.applied) {
            self.ready_until = env.now + env.stall_clock.stretch(READY_FOR);
        }
        let opening = self.views.view().filter(|view| log.end().view == view.id).map(View::opening);
        let broken = self.session.as_ref().map(Session::broken).unwrap_or_default();
        let complains = match &self.session {
            // A host can break the way to itself at will, so that is charged to its seat.
            Some(session) => {
                broken.iter().any(|seat| self.views.may_be_heeded(seat))
                    || self.requests.is_stalled(env.stall_clock.now())
                    || session.has_stuck_records(log, env)
            }
            None if self.views.is_active() => {
                let has_missed_view = opening.is_some_and(|opening| log.last_index() > opening);
                let is_working = self.transfer.is_busy() || self.is_journal_blocked();
                let is_overdue =
                    self.views.time_in_view() >= env.limits.suspect_after && !is_working;
                has_missed_view && env.now < self.ready_until || is_overdue
            }
            // The member that it relays through does not time those requests.
            None => {
                self.is_kept_out(env)
                    && !self.protocol.registers()
                    && self.requests.is_stalled(env.stall_clock.now())
            }
        };
        self.has_voted |= opening.is_some() && self.views.voter().is_some();
        Condition {
            has_synced_opening: opening.is_some_and(|opening| log.synced() >= opening),
            holds_start: opening.is_some()
                || self.views.view().is_some_and(|view| log.holds(view.start)),
            is_ready: self.session.is_none() && env.now < self.ready_until,
            is_leaving: self.is_leaving,
            is_running: self.session.is_some(),
            complains,
            broken,
            slow: self
                .session
                .as_ref()
                .map(|it| it.slow(self.timing.delays, &env.limits))
                .unwrap_or_default(),
            coordinator: self.coordinator(),
            damage: self.damage(),
            has_voted: self.has_voted,
            seated: self.state.latest_regime().seated,
            settled: self.state.regime.seated,
            sealed_under: match &self.journal {
                Some(journal) if journal.has_former_key() => 0,
                _ => env.rotation().unwrap_or(0),
            },
        }
    }

    pub(super) fn is_far_past(&self, index: u64, env: &Surroundings) -> bool {
        let log = &self.state.log;
        let weight =
            log.weight_after(index).saturating_sub(log.weight_after(self.state.applied.index));
        weight > env.limits.log_bytes as u64 / 16
    }

    pub(super) fn report(&mut self, env: &mut Surroundings) {
        let (report, (last, at)) = (self.views.own(), &self.reported);
        let is_news =
            (&report.view, &report.halt, &report.condition, &report.vouched, &report.ballot)
                != (&last.view, &last.halt, &last.condition, &last.vouched, &last.ballot)
                || report.progress != last.progress
                    && (self.session.is_none()
                        || self.is_far_past(last.progress.applied.index, env));
        let is_changing = self.views.is_stopped() || self.awaited_opening().is_some();
        let usual = REPORT_INTERVAL.min(env.limits.suspect_after / 4);
        let interval = if is_changing && self.views.hears_quorum() { TICK } else { usual };
        if std::mem::take(&mut self.is_report_owed) || is_news || env.now - *at >= interval {
            self.reported = (report.clone(), env.now);
            let report = Box::new(Report { vitals: self.vitals(env), ..report.clone() });
            let edition = env.links.edition();
            let for_seats = Control::Report(edition, report.clone());
            for link in env.links.all() {
                match link.peer {
                    Party::Seat(_) => link.send(&for_seats),
                    Party::Owner => {
                        let report = Report { history: self.history(), ..(*report).clone() };
                        link.send(&Control::Report(edition, report.into()))
                    }
                }
            }
        }
    }

    /// While it serves, the writes that it knows to be acknowledged. Otherwise those that its log holds.
    fn history(&self) -> History {
        let has_registers = self.protocol.registers();
        let mut history = self.state.history_at_end(has_registers);
        if self.views.own().condition.is_running {
            history.marks = match has_registers {
                true => self.requests.acknowledged(self.seat),
                false => self.state.clients.marks(),
            };
        }
        history
    }

    /// Has the next step report, so that a new link never starts with news older than itself.
    pub fn introduce(&mut self) {
        (self.is_report_owed, self.must_steer) = (true, true);
    }
}
