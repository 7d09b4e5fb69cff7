//! What the model checker needs of a [`Steward`], which cannot be cloned: the part that changes.

use std::time::Duration;

use recipe_attestation::{Charter, Incarnation, SignedCharter};
use recipe_core::Seat;
use serde::Serialize;

use super::cold_start::Phase;
use super::roll::{Heard, Roll};
use super::{OwnerKeys, OwnerRecord, Progress, Steward};
use crate::links::Edition;
use crate::views::Report;
use crate::wire::Control;

/// Time stands still here, long after the owner's command began.
const NOW: Duration = Duration::from_secs(3600);

/// What a steward keeps from one step to the next, apart from its links and the reports.
#[derive(Clone, Serialize)]
pub(crate) struct Mind {
    pub record: OwnerRecord,
    phase: Phase,
    hopeful_at: Duration,
}

impl Mind {
    pub fn new(record: OwnerRecord) -> Self {
        Mind { record, phase: Phase::Watching, hopeful_at: Duration::ZERO }
    }

    pub fn generation(&self) -> u64 {
        self.record.generation
    }

    pub fn order(&self) -> Option<Control> {
        self.phase.order()
    }

    /// Has `steward` take a step with this mind, when all but these seats have fallen silent.
    pub fn step(
        &mut self,
        steward: &mut Steward,
        reports: impl Iterator<Item = (Seat, Incarnation, Edition, Report)>,
    ) -> Progress {
        Mind { record: steward.record, phase: steward.phase, hopeful_at: steward.hopeful_at } =
            self.clone();
        (steward.now, steward.roll, steward.attempts) = (NOW, Roll::default(), 0);
        for (seat, incarnation, edition, report) in reports {
            steward.roll.set(seat, Some(Heard { incarnation, edition, report, at: NOW }));
        }
        let progress = steward.advance();
        let Steward { record, ref phase, hopeful_at, .. } = *steward;
        *self = Mind { record, phase: phase.clone(), hopeful_at };
        progress
    }
}

impl Steward {
    pub(crate) fn probe_links(&mut self) -> &mut crate::links::Links {
        &mut self.links
    }
}

impl OwnerKeys {
    pub(crate) fn sign(&self, charter: Charter) -> SignedCharter {
        SignedCharter::new(charter, &self.signing).expect("it names this owner")
    }
}
