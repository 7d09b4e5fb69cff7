//! Measures how slow the links and disks are, and sets the [stall clock](crate::stall_clock) by that.
//!
//! Only liveness rests on any of this. A host can make its own seat look slow, so one seat's delays count
//! only up to what a slow network or disk could explain, or up to twice those of a quorum.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_core::runtime::Delays;
use recipe_core::{Seat, Seats, quorum};

use super::Member;
use crate::TICK;
use crate::surroundings::Surroundings;
use crate::views::Vitals;

const PLAUSIBLE_ROUND_TRIP: Duration = Duration::from_secs(1);
const PLAUSIBLE_SYNC: Duration = Duration::from_millis(2500);
/// A disk that was frozen for an hour is not expected to take an hour again.
const LONGEST_EXPECTED_SYNC: Duration = Duration::from_secs(10);

/// Times this replica's syncs.
#[derive(Default)]
pub(super) struct SyncTimer {
    waiting_since: Option<Duration>,
    /// A slow sync's share in this halves with each that follows.
    recent: Duration,
}

impl SyncTimer {
    pub fn note_waiting(&mut self, is_waiting: bool, now: Duration) {
        self.waiting_since = self.waiting_since.or(Some(now)).filter(|_| is_waiting);
    }

    pub fn note_synced(&mut self, now: Duration) {
        self.recent = self.waited(now).min(LONGEST_EXPECTED_SYNC).max(self.recent / 2);
        self.waiting_since = None;
    }

    /// Time moves only at ticks, which must not make a fast disk look slow.
    fn waited(&self, now: Duration) -> Duration {
        self.waiting_since.map_or(Duration::ZERO, |since| (now - since).saturating_sub(TICK))
    }

    /// How long a sync takes, going by the last ones and the one under way.
    pub fn duration(&self, now: Duration) -> Duration {
        self.recent.max(self.waited(now))
    }

    /// Whether the sync under way has taken too long to be merely slow.
    pub fn is_stalled(&self, now: Duration) -> bool {
        self.waited(now) > PLAUSIBLE_SYNC.max(2 * self.recent)
    }
}

/// Running totals for one peer, as of the last tick.
#[derive(Default)]
struct Totals {
    received_bytes: u64,
    protocol_bytes: u64,
    bulk_bytes: u64,
    reported_bytes: u64,
}

/// By how much a total has grown. One that has fallen belongs to a new link or incarnation.
fn growth(total: &mut u64, latest: u64) -> u64 {
    latest.saturating_sub(std::mem::replace(total, latest))
}

#[derive(Default)]
pub(super) struct Timing {
    pub syncs: SyncTimer,
    /// Among the members.
    pub delays: Delays,
    /// The longest round trip from here to a member.
    round_trip: Duration,
    carried_bytes: u64,
    totals: BTreeMap<Seat, Totals>,
}

/// The longest delay that is believed of one seat, given one for each seat that has any.
fn most_believed(
    delays: impl Iterator<Item = Duration>,
    seats: usize,
    plausible: Duration,
) -> Duration {
    let mut delays: Vec<_> = delays.collect();
    delays.sort_unstable();
    // So many are at least this slow that one of them is honest.
    let of_honest_seat = delays.into_iter().nth_back(seats - quorum(seats));
    plausible.max(2 * of_honest_seat.unwrap_or_default())
}

impl Member {
    /// What peers need to know of this seat's host.
    pub fn vitals(&self, env: &Surroundings) -> Vitals {
        let Timing { syncs, round_trip, carried_bytes, .. } = &self.timing;
        Vitals {
            capacity: Some(env.limits.capacity),
            round_trip: *round_trip,
            sync: syncs.duration(env.now),
            is_disk_stalled: syncs.is_stalled(env.now),
            carried_bytes: *carried_bytes,
        }
    }

    /// Does one tick's measuring, and advances the stall clock.
    pub(super) fn keep_time(&mut self, env: &mut Surroundings) {
        let awaited = self.views.awaited_seats();
        let seats = env.links.charter().seats.len();
        let round_trips = env.links.all().filter(|link| link.peer.seat().is_some());
        let most_round_trip =
            most_believed(round_trips.map(|link| link.round_trip()), seats, PLAUSIBLE_ROUND_TRIP);
        let mut carried_bytes = self.measure_links(awaited, most_round_trip, env);

        let own = self.vitals(env);
        let peers = || self.views.fresh_peers().filter(|&(seat, _)| awaited.contains(seat));
        for (seat, report) in peers() {
            let total = &mut self.timing.totals.entry(seat).or_default().reported_bytes;
            carried_bytes =
                carried_bytes.saturating_add(growth(total, report.vitals.carried_bytes));
        }
        let all = || peers().map(|(_, report)| &report.vitals).chain([&own]);
        let round_trip =
            all().map(|it| it.round_trip.min(most_round_trip)).max().unwrap_or_default();
        // Waiting longer would not help with a disk that has stalled.
        let syncs = || all().filter(|it| !it.is_disk_stalled).map(|it| it.sync);
        let most_sync = most_believed(syncs(), seats, PLAUSIBLE_SYNC);
        let sync = syncs().filter(|&sync| sync <= most_sync).max().unwrap_or_default();

        self.timing.delays = Delays { round_trip, sync, ..Delays::default() };
        env.stall_clock.set_delays(round_trip, sync, awaited.len());
        env.stall_clock.advance(env.now, carried_bytes);
    }

    /// Returns how many bytes this seat's links have carried towards requests since the last tick.
    fn measure_links(
        &mut self,
        awaited: Seats,
        most_round_trip: Duration,
        env: &mut Surroundings,
    ) -> u64 {
        // A transfer to a seat without a vote holds up no request, however long it takes.
        let awaits_bulk = self.session.is_none() && self.views.voter().is_some();
        let (timing, mut carried_bytes) = (&mut self.timing, 0);
        timing.round_trip = Duration::ZERO;
        for link in env.links.all() {
            let Some(seat) = link.peer.seat() else { continue };
            let round_trip = link.round_trip().min(most_round_trip);
            if awaited.contains(seat) {
                timing.round_trip = timing.round_trip.max(round_trip);
            }
            let (protocol, bulk) = (link.protocol_traffic(), link.bulk_traffic());
            let totals = timing.totals.entry(seat).or_default();
            let received_bytes = growth(
                &mut totals.received_bytes,
                protocol.received_work_bytes + bulk.received_work_bytes,
            );
            // The peer's next report, which would tell of these bytes, is in the queue behind them.
            if self.views.note_link(seat, link.incarnation, round_trip, received_bytes) {
                carried_bytes += received_bytes;
            }
            carried_bytes += growth(&mut totals.protocol_bytes, protocol.carried_bytes);
            carried_bytes +=
                growth(&mut totals.bulk_bytes, bulk.carried_bytes) * u64::from(awaits_bulk);
        }
        timing.carried_bytes += carried_bytes;
        carried_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minority_cannot_raise_what_is_believed() {
        for (seconds, believed) in [([0, 0, 0, 9, 9], 1), ([0, 0, 3, 9, 9], 6)] {
            let delays = seconds.map(Duration::from_secs).into_iter();
            assert_eq!(most_believed(delays, 5, PLAUSIBLE_ROUND_TRIP).as_secs(), believed);
        }
    }
}
