//! Telling a cluster that is slow from one that is not there.

use recipe_core::{Position, Seats};

use super::Steward;
use crate::links::Edition;

/// The furthest that a cluster has been seen to get. It only ever rises, so a seat that comes and
/// goes, or views that never open, do not pass for progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headway {
    heard: Seats,
    edition: Edition,
    applied: Position,
}

impl Steward {
    /// `earlier`, with whatever the seats have done since.
    pub fn headway(&self, earlier: Headway) -> Headway {
        // A minority may apply entries without end, while the rest stays out of the owner's reach.
        let counted = self.roll.iter().filter(|_| self.has_live_majority());
        let applied = counted.map(|(_, heard)| heard.report.progress.applied);
        Headway {
            heard: earlier.heard | self.heard_seats(),
            edition: earlier.edition.max(self.links.edition()),
            applied: applied.fold(earlier.applied, Position::max),
        }
    }

    pub(super) fn heard_seats(&self) -> Seats {
        self.roll.iter().map(|(seat, _)| seat).collect()
    }

    /// Whether a majority of the voters answers, so that the cluster will serve without the owner.
    pub fn has_live_majority(&self) -> bool {
        self.roll.has_majority_of_voters()
    }

    /// The seats that serve by their peers' word, but have neither reported nor been refused yet.
    pub fn stragglers(&self) -> Seats {
        let active = self.roll.serving().map(|(view, _)| view.active).unwrap_or_default();
        active - self.heard_seats() - self.refusals().map(|(seat, _)| seat).collect()
    }
}
