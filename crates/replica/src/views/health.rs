//! Who is fit to be active, and when a new view is due. Only liveness rests on any of this.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use recipe_attestation::Incarnation;
use recipe_core::{Index, Seat, Seats};

use super::{Heard, View, Views};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
const FORGIVEN_AFTER: Duration = Duration::from_secs(10);

/// Spaces out the view changes that one seat causes, so that a host cannot keep the cluster busy
/// with restarts or complaints.
#[derive(Clone, Copy, Default)]
pub(super) struct Backoff {
    until: Duration,
    delay: Duration,
}

impl Backoff {
    pub fn strike(&mut self, now: Duration, delays: RangeInclusive<Duration>) {
        let (first, longest) = delays.into_inner();
        let is_forgiven = now > self.until + FORGIVEN_AFTER;
        self.delay = if is_forgiven { first } else { (2 * self.delay).clamp(first, longest) };
        self.until = now + self.delay;
    }

    pub fn lasts(&self, now: Duration) -> bool {
        now < self.until
    }
}

/// Why a new view is due.
#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("seat {0} is silent, has restarted, is shutting down or is too far behind")]
    Lost(Seat),
    #[error("seat {0} has caught up")]
    Ready(Seat),
    #[error("seat {0} finds that work has stalled")]
    Complaint(Seat),
    #[error("the owner has changed the charter")]
    Charter,
}

/// Spaces out view changes whatever causes them. Seats that hear different peers can each keep undoing
/// the other's choice, and no seat's own backoff covers that.
#[derive(Clone, Copy, Default)]
pub(super) struct Churn {
    /// How many views in a row were short.
    short_views: u32,
}

impl Churn {
    /// An upgrade or a change of seats takes a few views in a row, and should not wait.
    const FREE_VIEWS: u32 = 3;
    const FIRST_WAIT: Duration = Duration::from_millis(25);
    const LONGEST_WAIT: Duration = Duration::from_millis(1600);
    /// A view is short if it ends within this time of when it first could.
    const SHORT: Duration = Duration::from_millis(100);

    fn wait(&self) -> Duration {
        let doublings = self.short_views.checked_sub(Self::FREE_VIEWS);
        doublings.map_or(Duration::ZERO, |it| {
            Self::LONGEST_WAIT.min(Self::FIRST_WAIT * (1 << it.min(8)))
        })
    }

    pub fn note_change(&mut self, view_lasted: Duration) {
        let is_short = view_lasted < self.wait() + Self::SHORT;
        self.short_views = if is_short { self.short_views.saturating_add(1) } else { 0 };
    }

    pub fn allows(&self, time_in_view: Duration) -> bool {
        time_in_view >= self.wait()
    }
}

impl Views {
    pub fn may_be_heeded(&self, seat: Seat) -> bool {
        self.backoffs.get(&seat).is_none_or(|backoff| !backoff.lasts(self.now))
    }

    /// Notes which seats the change from the present view to `next` was made for.
    pub(super) fn charge_for(&mut self, next: &View) {
        let Some(view) = self.view().filter(|view| view.id.generation == next.id.generation) else {
            return;
        };
        let admitted = next.voters.iter().filter(|&(&seat, voter)| {
            let is_new = view.voter(seat, voter.incarnation).is_none();
            is_new || next.active.contains(seat) && !view.active.contains(seat)
        });
        let complainers = self.voters(view).filter(|(_, heard)| heard.report.condition.complains);
        let charged: Seats =
            admitted.map(|(&seat, _)| seat).chain(complainers.map(|(seat, _)| seat)).collect();
        // A way also breaks when its seat restarts, which is charged when the seat comes back.
        for seat in (charged | self.own().condition.broken & next.active).iter() {
            self.backoffs
                .entry(seat)
                .or_default()
                .strike(self.now, FIRST_BACKOFF..=LONGEST_BACKOFF);
        }
    }

    /// Whether an active member can stay so. `kept_from` is where our log begins: a member that has
    /// not applied that far cannot be brought up to date by the protocol.
    fn is_fit(&self, view: &View, seat: Seat, kept_from: Index) -> bool {
        let has_grace = self.now - self.entered_at < self.grace;
        match self.peers.get(&seat) {
            Some(heard) if view.voter(seat, heard.incarnation).is_none() => false,
            Some(heard) => {
                self.is_fresh(heard)
                    && !heard.report.condition.is_leaving
                    && (has_grace || heard.report.progress.applied.index >= kept_from)
            }
            None => has_grace,
        }
    }

    fn may_join(&self, view: &View, seat: Seat, heard: &Heard) -> bool {
        // No feud keeps a seat from its vote.
        let is_kept_out =
            view.voter(seat, heard.incarnation).is_some() && self.is_kept_out(view, seat);
        // Knowing this view proves that it outlived the seat's voter, or has a hostile host.
        heard.report.view_id() == Some(view.id)
            // Its ticket was checked against our charter, which has to be current.
            && self.charter.charter().version >= view.announced
            && heard.report.condition.is_ready
            && self.is_fresh(heard)
            && (self.may_be_heeded(seat) && !is_kept_out || self.own().condition.complains)
    }

    pub(super) fn vouch(&self, view: &View, kept_from: Index) -> BTreeMap<Seat, Incarnation> {
        let vouched = self.prospective_seats(view).without(self.me).iter().filter_map(|seat| {
            let staying = view
                .voters
                .get(&seat)
                .filter(|_| view.active.contains(seat) && self.is_fit(view, seat, kept_from));
            let joining = self.peers.get(&seat).filter(|heard| self.may_join(view, seat, heard));
            Some((
                seat,
                staying.map(|voter| voter.incarnation).or(joining.map(|heard| heard.incarnation))?,
            ))
        });
        vouched.collect()
    }

    /// Whether this replica can stop without holding up requests more than it must: an open view
    /// does without it, or none could.
    pub fn can_be_spared(&self) -> bool {
        let Some(view) = self.view() else { return true };
        let staying = self.fresh_peers().filter(|&(seat, report)| {
            view.voter(seat, self.peers[&seat].incarnation).is_some()
                && !report.condition.is_leaving
        });
        let has_successors = staying.count() >= view.quorum();
        !has_successors || !self.is_active() && self.is_open()
    }

    pub(super) fn cause_for_change(&self, view: &View) -> Option<Cause> {
        let own = self.own();
        let is_active = view.active.contains(self.me);
        let seated = || own.vouched.iter().filter(|&(&seat, _)| view.seats.contains(seat));
        let fit = own.vouched.keys().copied().chain([self.me]).collect();
        let is_amended =
            self.due_announcement(view).is_some() || self.due_seating(view, fit).is_some();
        let gained = seated().find(|&(&seat, &incarnation)| !view.is_active(seat, incarnation));
        // A member that any voter vouches for would stay, so asking to drop it would only repeat.
        let is_vouched = |seat| {
            self.voters(view)
                .any(|(_, heard)| self.is_fresh(heard) && heard.report.vouched.contains_key(&seat))
        };
        let lost = view.active.without(self.me).iter().find(|&seat| !is_vouched(seat));
        // An inactive voter counts itself, since it would take the place of whoever is lost.
        let has_quorum_left = seated().count() + 1 >= view.quorum();
        let has_spare_voter = self
            .voters(view)
            .any(|(seat, heard)| self.is_fresh(heard) && !view.active.contains(seat));
        let complainer = self.voters(view).find(|&(seat, heard)| {
            heard.report.condition.complains
                && self.is_fresh(heard)
                && (seat == self.me || self.may_be_heeded(seat))
        });
        let is_left_idle = !is_active && own.condition.is_ready && !self.is_kept_out(view, self.me);
        (lost.filter(|_| has_quorum_left || has_spare_voter).map(Cause::Lost))
            .or(gained.map(|(&seat, _)| Cause::Ready(seat)))
            .or(complainer.map(|(seat, _)| Cause::Complaint(seat)))
            .or(is_amended.then_some(Cause::Charter))
            .or(is_left_idle.then_some(Cause::Ready(self.me)))
    }
}
