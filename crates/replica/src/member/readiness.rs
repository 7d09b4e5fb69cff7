//! Whether a request through this seat would succeed.

use super::Member;
use crate::surroundings::Surroundings;
use crate::{Hindrance, SeatState};

impl Member {
    /// Whether requests have a way to the protocol: through this member, or relayed through another.
    fn has_way_for_requests(&self, env: &Surroundings) -> bool {
        let relays = self.is_kept_out(env) && !self.protocol.registers();
        self.coordinator().is_some() || relays && self.views.relay(0).is_some()
    }

    /// Call it at each tick.
    pub(super) fn note_readiness(&mut self, env: &Surroundings) {
        if self.has_way_for_requests(env) {
            self.could_serve_at = Some(env.now);
        }
    }

    pub fn hindrance(&self, env: &Surroundings) -> Option<Hindrance> {
        // Requests outlast an election or a change of view, so a balancer should not see those.
        let patience = env.stall_clock.stretch(env.limits.suspect_after);
        let is_between_views = self.could_serve_at.is_some_and(|at| env.now - at < patience);
        Some(match self.seat_state() {
            _ if self.timing.syncs.is_stalled(env.now) => Hindrance::DiskStalled,
            SeatState::Waiting => Hindrance::NoMajority,
            SeatState::Joining => Hindrance::NotAdmitted,
            _ if !self.views.hears_quorum_that(|it| !it.vitals.is_disk_stalled) => {
                Hindrance::MajorityDoesNotSync
            }
            _ if !self.has_way_for_requests(env) && !is_between_views => Hindrance::NotServing,
            _ if self.requests.is_stuck(env.stall_clock.now()) => Hindrance::RequestsStalled,
            _ => return None,
        })
    }
}
