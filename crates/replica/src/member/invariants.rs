//! What holds after each step, whatever hosts, peers and clients have sent. Debug builds and the simulator
//! assert it, so that a bug shows where it is and not in a wrong reply much later.

use recipe_core::audit::Audit;

use super::Member;
use crate::Limits;

pub(super) fn are_checked() -> bool {
    cfg!(debug_assertions) || Audit::is_running()
}

impl Member {
    pub(super) fn assert_invariants(&self) {
        let (log, applied) = (&self.state.log, self.state.applied);
        let indexes = [log.base().index, applied.index, log.committed(), log.last_index()];
        assert!(indexes.is_sorted(), "base, applied, committed and last are {indexes:?}");
        assert!(log.synced() <= log.last_index(), "more is synced than the log holds");
        assert!(log.agrees_up_to(applied), "the log does not lead to the state, at {applied}");

        let ballot = &self.views.own().ballot;
        let accepted = ballot.accepted.as_ref().map_or(0, |&(round, _)| round);
        assert!(accepted <= ballot.promised, "it accepted in a round that it has not joined");
        if let Some(view) = self.views.view() {
            let voters = view.voters.keys().copied().collect();
            assert!(view.active.is_subset(voters) && voters.is_subset(view.seats), "{view:?}");
            assert!(view.active.len() >= view.quorum(), "too few are active in {view:?}");
            assert!(view.active.contains(view.coordinator), "no member coordinates {view:?}");
        }
        if self.session.is_some() {
            assert!(
                self.views.is_active() && !self.views.is_stopped(),
                "the protocol runs without leave"
            );
            assert!(self.is_in_open_view(), "the protocol runs before its view is open");
        }
        self.requests.assert_invariants();
    }

    /// Only entries that are not yet applied or synced may take the log past its limit.
    pub(super) fn assert_trimmed(&self, limits: &Limits) {
        let (log, most) = (&self.state.log, limits.log_bytes.max(limits.catch_up_log_bytes));
        let needless =
            log.index_within(most as u64).min(self.state.applied.index).min(log.synced());
        assert!(
            log.base().index >= needless,
            "the log keeps {} bytes, past {most}",
            log.weight_after(0)
        );
    }
}
