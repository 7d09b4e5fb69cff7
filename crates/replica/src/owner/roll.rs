//! What the owner has lately heard from each seat.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_attestation::{Charter, Incarnation};
use recipe_core::{Seat, Seats};

use crate::links::Edition;
use crate::views::{Report, View};

const SILENT_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Heard {
    pub incarnation: Incarnation,
    pub edition: Edition,
    pub report: Report,
    pub at: Duration,
}

#[derive(Default)]
pub(super) struct Roll(BTreeMap<Seat, Heard>);

impl Roll {
    /// `None` for a replica that cannot report yet.
    pub fn set(&mut self, seat: Seat, heard: Option<Heard>) {
        self.0.remove(&seat);
        self.0.extend(heard.map(|heard| (seat, heard)));
    }

    /// Forgets the seats that have fallen silent, or that are no longer linked. `round_trip` tells of a
    /// seat's link.
    pub fn expire(&mut self, now: Duration, mut round_trip: impl FnMut(Seat) -> Option<Duration>) {
        self.0.retain(|&seat, heard| {
            round_trip(seat)
                .is_some_and(|round_trip| now - heard.at < SILENT_AFTER + 3 * round_trip)
        });
    }

    pub fn get(&self, seat: Seat) -> Option<&Heard> {
        self.0.get(&seat)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Seat, &Heard)> {
        self.0.iter().map(|(&seat, heard)| (seat, heard))
    }

    /// The voters of `view` that pass `test`, if they are a quorum.
    fn quorum_of(&self, view: &View, test: impl Fn(&Report) -> bool) -> Option<Seats> {
        let passing = self.iter().filter(|&(seat, heard)| {
            view.voter(seat, heard.incarnation).is_some() && test(&heard.report)
        });
        Some(passing.map(|(seat, _)| seat).collect())
            .filter(|seats: &Seats| seats.len() >= view.quorum())
    }

    fn views(&self) -> impl Iterator<Item = &View> {
        self.0.values().filter_map(|heard| heard.report.view.as_ref())
    }

    /// The latest generation that a seat knows to have begun.
    pub fn latest_generation(&self) -> u64 {
        let logs = self.0.values().map(|heard| heard.report.progress.end.view.generation);
        logs.chain(self.views().map(|view| view.id.generation)).max().unwrap_or(0)
    }

    /// The view in which a quorum serves, and the seats that do.
    pub fn serving(&self) -> Option<(&View, Seats)> {
        self.views().find_map(|view| {
            let serves = |report: &Report| {
                report.view_id() == Some(view.id)
                    && report.condition.is_running
                    && report.condition.coordinator.is_some()
            };
            Some((view, self.quorum_of(view, serves)?))
        })
    }

    pub fn has_majority_of_voters(&self) -> bool {
        self.views().any(|view| {
            let is_in_generation = |report: &Report| {
                report.view_id().is_some_and(|id| id.generation == view.id.generation)
            };
            self.quorum_of(view, is_in_generation).is_some()
        })
    }

    /// Whether a quorum of a generation's first voters is still there for it.
    pub fn can_begin(&self, view: &View) -> bool {
        self.quorum_of(view, |report| report.generation() == view.id.generation).is_some()
    }

    /// Whether one of `seats` is halted for a generation that nobody has begun.
    pub fn has_stranded(&self, seats: Seats) -> bool {
        let begun = self.views().map(|view| view.id.generation).max();
        let mut halts = seats.iter().filter_map(|seat| self.get(seat)?.report.halt);
        halts.any(|halt| Some(halt.generation) > begun)
    }

    /// The latest version of `charter`, or of an earlier one, that a seat has seen in force.
    pub fn settled(&self, charter: &Charter) -> u64 {
        let versions = self.0.values().map(|heard| heard.report.condition.settled);
        versions.filter(|&version| version <= charter.version).max().unwrap_or(0)
    }
}
