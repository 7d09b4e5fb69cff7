//! What the model checker needs of [`Views`], whose time it keeps at zero.

use recipe_attestation::SignedCharter;
use serde::{Serialize, Serializer};

use super::Views;
use crate::links::Edition;

impl Views {
    pub fn edition(&self) -> Edition {
        Edition { version: self.charter.charter().version, is_announced: self.is_announced }
    }

    pub fn set_charter(&mut self, charter: SignedCharter, is_announced: bool) {
        (self.charter, self.is_announced) = (charter, is_announced);
    }

    /// What any timeout, suspicion or complaint leads to.
    pub fn join_next_round(&mut self) {
        self.own_mut().ballot.promised += 1;
    }

    /// Drops what only decides when a round starts.
    pub fn forget_timing(&mut self) {
        self.backoffs.clear();
        self.churn = Default::default();
        let own = self.own_mut();
        (own.hears, own.ballot.wanted) = Default::default();
    }

    /// Takes the peers that are still in an earlier view for silent. Returns whether there were any.
    pub fn forget_earlier_views(&mut self) -> bool {
        let (own, known) = (self.own().view_id(), self.peers.len());
        self.peers.retain(|_, heard| heard.report.view_id().is_none_or(|id| Some(id) >= own));
        self.peers.len() < known
    }
}

/// All that can differ between two of them in the model.
impl Serialize for Views {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let peers = self.peers.iter().map(|(seat, it)| (seat, it.incarnation, &it.report));
        (peers.collect::<Vec<_>>(), self.edition(), &self.failed_sources, self.fence)
            .serialize(serializer)
    }
}
