//! Views: the one mechanism for failure, restart and joining.

mod change;
mod feuds;
mod health;
#[cfg(test)]
mod probe;
mod report;
mod seating;

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_attestation::{Incarnation, SignedCharter};
use recipe_core::log::Log;
use recipe_core::{Index, Position, ProtocolKind, Seat, Seats};

pub(crate) use self::change::Need;
use self::feuds::Feuds;
use self::health::{Backoff, Churn};
pub(crate) use self::report::{Condition, Gathering, Halt, Progress, Report, View, Vitals, Voter};
use crate::links::Links;
use crate::stall_clock::{StallClock, time_for};
use crate::transfer::{Goal, Want};

/// A seat's latest report.
#[cfg_attr(test, derive(Clone))]
struct Heard {
    incarnation: Incarnation,
    report: Report,
    at: Duration,
    /// The round trip to the seat.
    round_trip: Duration,
}

/// What one replica knows of the views and of its peers.
#[cfg_attr(test, derive(Clone))]
pub(crate) struct Views {
    me: Seat,
    now: Duration,
    /// The time by the [`StallClock`].
    stall_time: Duration,
    suspect_after: Duration,
    /// How long the members of a new view have to report on it.
    grace: Duration,
    /// Our own report is among these.
    peers: BTreeMap<Seat, Heard>,
    /// The latest charter that is known here, and whether a view is known to have announced it.
    charter: SignedCharter,
    is_announced: bool,
    /// A view that the owner has begun.
    begun: Option<View>,
    /// The latest generation that any log is known to have reached. Earlier ones are refused.
    fence: u64,
    entered_at: Duration,
    /// These two are by the stall clock.
    entered_at_stall_time: Duration,
    round_started_at: Duration,
    churn: Churn,
    backoffs: BTreeMap<Seat, Backoff>,
    protocol: ProtocolKind,
    feuds: Feuds,
    /// The seats from which a fetch has failed in this view, latest last.
    failed_sources: Vec<Seat>,
}

impl Views {
    pub fn new(
        me: Seat,
        protocol: ProtocolKind,
        links: &Links,
        suspect_after: Duration,
        now: Duration,
    ) -> Self {
        let own = Heard {
            incarnation: links.admission().incarnation(),
            report: Report::default(),
            at: now,
            round_trip: Duration::ZERO,
        };
        Views {
            me,
            now,
            stall_time: Duration::ZERO,
            suspect_after,
            grace: suspect_after,
            peers: BTreeMap::from([(me, own)]),
            charter: links.admission().signed_charter().clone(),
            is_announced: false,
            begun: None,
            fence: 0,
            entered_at: now,
            entered_at_stall_time: Duration::ZERO,
            round_started_at: Duration::ZERO,
            churn: Churn::default(),
            backoffs: BTreeMap::new(),
            protocol,
            feuds: Feuds::new(),
            failed_sources: Vec::new(),
        }
    }

    /// Takes over the links' charter, and forgets the seats that it has cut off.
    pub fn follow_charter(&mut self, links: &mut Links) {
        self.is_announced = links.edition().is_announced;
        if self.charter != *links.admission().signed_charter() {
            self.charter = links.admission().signed_charter().clone();
            self.peers.retain(|&seat, _| seat == self.me || links.seat(seat).is_some());
        }
    }

    /// The seats of the view, and those that the charter would add.
    fn prospective_seats(&self, view: &View) -> Seats {
        view.seats | self.charter.charter().seats
    }

    pub fn own(&self) -> &Report {
        &self.peers[&self.me].report
    }

    fn own_mut(&mut self) -> &mut Report {
        &mut self.peers.get_mut(&self.me).expect("our own report is never removed").report
    }

    pub fn view(&self) -> Option<&View> {
        self.own().view.as_ref()
    }

    /// This incarnation, if it has a vote.
    pub fn voter(&self) -> Option<Voter> {
        self.view()?.voter(self.me, self.peers[&self.me].incarnation)
    }

    pub fn is_active(&self) -> bool {
        self.voter().is_some() && self.view().is_some_and(|view| view.active.contains(self.me))
    }

    /// Whether this replica has promised to take no further part in its view.
    pub fn is_stopped(&self) -> bool {
        self.own().ballot.promised > 0
    }

    /// By the stall clock.
    pub fn time_in_view(&self) -> Duration {
        self.stall_time - self.entered_at_stall_time
    }

    /// A lost packet, or TCP's slow start, holds a report up for a few round trips.
    fn is_fresh(&self, heard: &Heard) -> bool {
        (self.now - heard.at).saturating_sub(3 * heard.round_trip) < self.suspect_after
    }

    /// The seats that requests may be waiting for: the members, or all voters while the view changes.
    pub fn awaited_seats(&self) -> Seats {
        match self.view() {
            Some(view) if self.is_stopped() => view.seats,
            Some(view) => view.active,
            None => Seats::default(),
        }
    }

    /// Notes how a link has done since the last tick. Returns whether the seat's report is overdue, in
    /// which case the bytes that came instead count as a sign of life.
    pub fn note_link(
        &mut self,
        seat: Seat,
        incarnation: Incarnation,
        round_trip: Duration,
        received_bytes: u64,
    ) -> bool {
        let due_at = self.now.saturating_sub(self.suspect_after / 2);
        let heard = self.peers.get_mut(&seat).filter(|heard| heard.incarnation == incarnation);
        heard.is_some_and(|heard| {
            heard.round_trip = round_trip;
            let is_overdue = heard.at < due_at;
            if is_overdue {
                heard.at = due_at.min(heard.at + time_for(received_bytes));
            }
            is_overdue
        })
    }

    /// The voters of `view` whose latest reports are about it.
    fn voters<'a>(&'a self, view: &'a View) -> impl Iterator<Item = (Seat, &'a Heard)> {
        let heard = self.peers.iter().map(|(&seat, heard)| (seat, heard));
        heard.filter(|&(seat, heard)| {
            view.voter(seat, heard.incarnation).is_some() && heard.report.view_id() == Some(view.id)
        })
    }

    pub fn fresh_peers(&self) -> impl Iterator<Item = (Seat, &Report)> {
        let fresh =
            self.peers.iter().filter(|&(&seat, heard)| seat != self.me && self.is_fresh(heard));
        fresh.map(|(&seat, heard)| (seat, &heard.report))
    }

    pub fn hears_quorum(&self) -> bool {
        self.hears_quorum_that(|_| true)
    }

    /// Whether a quorum of live voters passes `test`. Our own report has no vitals.
    pub fn hears_quorum_that(&self, test: impl Fn(&Report) -> bool) -> bool {
        self.view().is_some_and(|view| {
            let is_live = |&(&seat, heard): &(&Seat, &Heard)| {
                view.voter(seat, heard.incarnation).is_some()
                    && self.is_fresh(heard)
                    && heard.report.view.is_some()
                    && test(&heard.report)
            };
            self.peers.iter().filter(is_live).count() >= view.quorum()
        })
    }

    pub fn set_time(&mut self, now: Duration) {
        self.now = now;
        self.peers.entry(self.me).and_modify(|own| own.at = now);
    }

    pub fn set_stall_time(&mut self, clock: &StallClock) {
        (self.stall_time, self.grace) = (clock.now(), clock.stretch(self.suspect_after));
    }

    pub fn handle_report(&mut self, seat: Seat, incarnation: Incarnation, report: Report) {
        let round_trip = self.peers.get(&seat).map_or(Duration::ZERO, |old| old.round_trip);
        self.fence = self.fence.max(report.progress.end.view.generation);
        self.peers.insert(seat, Heard { incarnation, report, at: self.now, round_trip });
    }

    /// Leaves the view for good if a later generation has begun. Returns whether it did.
    ///
    /// A cold start halts every seat that it does not leave out. This stops those that it left out, as
    /// soon as they meet a seat that took part, even one that has restarted since.
    pub fn leave_if_superseded(&mut self) -> bool {
        let is_superseded = self.view().is_some_and(|view| view.id.generation < self.fence);
        if is_superseded {
            let own = self.own_mut();
            *own = Report { progress: own.progress, ..Report::default() };
        }
        is_superseded
    }

    /// Leaves the present view for good, if the order is for a later generation.
    pub fn handle_halt(&mut self, halt: Halt) -> bool {
        let is_later = halt.generation > self.own().generation();
        if is_later {
            let own = self.own_mut();
            *own = Report { halt: Some(halt), progress: own.progress, ..Report::default() };
        }
        is_later
    }

    pub fn handle_begin(&mut self, view: View) {
        self.begun = Some(view);
    }

    pub fn note_failed_source(&mut self, source: Seat) {
        self.failed_sources.retain(|&seat| seat != source);
        self.failed_sources.push(source);
    }

    /// Enters the latest view that is known to be chosen, if it is a new one.
    pub fn learn(&mut self) -> Option<View> {
        let own = self.own().view_id();
        let floor = self.own().halt.map_or(0, |halt| halt.generation).max(self.fence);
        let is_news = |view: &View| Some(view.id) > own && view.id.generation >= floor;
        let relayed = self
            .peers
            .values()
            .filter_map(|heard| heard.report.view.as_ref())
            .filter(|view| is_news(view));
        let chosen = self.view().and_then(|view| self.chosen(view));
        let known: Vec<View> = relayed.cloned().chain(chosen).collect();
        let next = known
            .into_iter()
            .chain(self.begun.take().filter(is_news))
            .max_by_key(|view| view.id)?;

        self.charge_for(&next);
        self.note_feuds();
        self.failed_sources.clear();
        self.churn.note_change(self.now - self.entered_at);
        (self.entered_at, self.entered_at_stall_time) = (self.now, self.stall_time);
        let own = self.own_mut();
        *own = Report { view: Some(next.clone()), progress: own.progress, ..Report::default() };
        Some(next)
    }

    /// Whether a quorum has synced the view's opening entry. Until then nothing that the view took
    /// over is applied, since a cold start could still prefer another log.
    pub fn is_open(&self) -> bool {
        self.view().is_some_and(|view| {
            self.peers.values().any(|heard| heard.report.progress.applied.view == view.id)
                || self
                    .voters(view)
                    .filter(|(_, heard)| heard.report.condition.has_synced_opening)
                    .count()
                    >= view.quorum()
        })
    }

    /// Brings our report up to date, and does our part in any change of view. Returns what that
    /// waits for. While a lease's promise binds us, we help to choose no other view.
    pub fn update(
        &mut self,
        mut condition: Condition,
        applied: Position,
        log: &Log,
        is_bound: bool,
    ) -> Option<Need> {
        if self.is_stopped() {
            // These are the reasons for the change, and stopping would blur them.
            let Condition { complains, broken, slow, coordinator, .. } = self.own().condition;
            condition = Condition { complains, broken, slow, coordinator, ..condition };
        }
        self.fence = self.fence.max(log.end().view.generation);
        let recorded = log.notebook().span().map(|(view, _, highest)| (view, highest));
        let own = self.own_mut();
        (own.condition, own.progress) = (condition, Progress { end: log.end(), applied, recorded });
        self.own_mut().hears = self.fresh_peers().map(|(seat, _)| seat).collect();
        let view = self.view().filter(|_| self.voter().is_some())?.clone();
        self.own_mut().vouched = self.vouch(&view, log.base().index);
        self.vote(&view, log, is_bound)
    }

    /// Chooses a peer that holds `target`, or with no target one that has applied more than we have.
    pub fn goal(&self, target: Option<Position>) -> Option<Goal> {
        let applied = self.own().progress.applied;
        let sources = self.fresh_peers().filter(|(_, report)| match target {
            Some(target) => report.holds(target),
            None => report.progress.applied > applied,
        });
        let (source, _) = sources.min_by_key(|&(seat, report)| {
            let last_failure = self.failed_sources.iter().position(|&failed| failed == seat);
            (last_failure, !report.condition.is_running, report.condition.coordinator == Some(seat))
        })?;
        Some(Goal { source, incarnation: self.peers[&source].incarnation, want: Want::Log(target) })
    }

    /// A member that could pass on our requests. Each `attempt` takes the next.
    pub fn relay(&self, attempt: usize) -> Option<Seat> {
        let view = self.own().view_id();
        let running =
            self.fresh_peers().filter(|(_, it)| it.condition.is_running && it.view_id() == view);
        let running: Vec<_> = running.map(|(seat, _)| seat).collect();
        running.get(attempt.checked_rem(running.len())?).copied()
    }

    /// Whether we have applied as much as an active member last reported.
    pub fn is_level(&self, applied: Position) -> bool {
        self.view().is_some_and(|view| {
            let mut active = self
                .fresh_peers()
                .filter(|&(seat, _)| view.is_active(seat, self.peers[&seat].incarnation));
            active.any(|(_, report)| report.progress.applied <= applied)
        })
    }

    /// The most that any live peer has applied.
    pub fn furthest(&self) -> Index {
        self.fresh_peers().map(|(_, report)| report.progress.applied.index).max().unwrap_or(0)
    }

    /// The least that any seat has applied, and whether a live peer is catching up.
    pub fn slowest(&self) -> (Index, bool) {
        let seats = self.view().map(|view| self.prospective_seats(view)).unwrap_or_default();
        let applied = seats.iter().map(|seat| {
            self.peers.get(&seat).map_or(0, |heard| heard.report.progress.applied.index)
        });
        (
            applied.min().unwrap_or(0),
            self.fresh_peers().any(|(_, report)| !report.condition.is_running),
        )
    }
}
