//! Following the owner's charter, in two views: one announces it, and a later one takes its seats.

use bytes::Bytes;
use recipe_attestation::Seating;
use recipe_core::{Seats, quorum};

use super::{View, Views};
use crate::wire;

impl Views {
    /// The charter and its version, if the next view should announce it.
    pub(super) fn due_announcement(&self, view: &View) -> Option<(u64, Bytes)> {
        let version = self.charter.charter().version;
        (version > view.announced).then(|| (version, wire::encode(&self.charter).into()))
    }

    /// The seats that the next view should change to, if the `fit` ones are enough for that. Every
    /// new seat has to be among them, or the cluster would tolerate fewer faults than before.
    pub(super) fn due_seating(&self, view: &View, fit: Seats) -> Option<Seating> {
        let (version, seats) = (self.charter.charter().version, self.charter.charter().seats);
        let is_recorded = self.is_announced
            && version == view.announced
            && self.own().progress.applied.view == view.id;
        let is_manned =
            (seats & fit).len() >= quorum(seats.len()) && (seats - view.seats - fit).is_empty();
        (version > view.seated && is_recorded && is_manned).then_some(Seating { version, seats })
    }
}
