//! Gathering a stopped view's records, and having the protocol end the log with them.

use std::collections::BTreeMap;

use recipe_attestation::Incarnation;
use recipe_core::log::Records;
use recipe_core::{Position, Seat};

use super::Member;
use crate::Failure;
use crate::state::{Image, ImportError};
use crate::transfer::{Goal, Want};
use crate::views::Gathering;

#[derive(Default)]
pub(super) struct Handover {
    /// What a change of view or the owner asks for.
    pub due: Option<Gathering>,
    /// What the owner last asked for.
    pub ordered: Option<Gathering>,
    gathered: BTreeMap<(Seat, Incarnation), Records>,
}

impl Member {
    /// The next records to fetch.
    pub(super) fn missing_records(&self) -> Option<Goal> {
        let Handover { due, gathered, .. } = &self.handover;
        let mut holders = due.as_ref()?.holders.iter().map(|(&seat, &holder)| (seat, holder));
        let (source, incarnation) =
            holders.find(|holder| holder.0 != self.seat && !gathered.contains_key(holder))?;
        let want = Want::Records { source, after: self.state.log.end() };
        Some(Goal { source, incarnation, want })
    }

    /// Keeps a holder's records, unless its log has passed ours: it may have dropped some for that.
    pub(super) fn gather(
        &mut self,
        goal: Goal,
        after: Position,
        image: Image,
    ) -> Result<(), ImportError> {
        let end = self.state.log.end();
        if after.view != end.view || after.max(image.end()) > end {
            return Err(ImportError::Misfit);
        }
        self.handover.gathered.insert((goal.source, goal.incarnation), image.into_records());
        Ok(())
    }

    /// Ends the log with a handover, if one is due and all its records are here. Returns whether.
    pub(super) fn hand_over(&mut self) -> Result<bool, Failure> {
        let end = self.state.log.end();
        self.handover.due.take_if(|due| end.is_handover() || end.view != due.view);
        let is_ready = self.missing_records().is_none();
        let Some(due) = self.handover.due.take_if(|_| is_ready) else { return Ok(false) };
        let own = self.state.log.notebook().after(end.rank);
        let all = std::mem::take(&mut self.handover.gathered).into_values().chain([own]);
        let records = all.filter(|records| records.view == end.view).flat_map(|it| it.records);
        self.protocol.hand_over(records, due.attempt, &mut self.state.log)?;
        Ok(true)
    }
}
