//! Which charter a log has got to. Each view's opening entry says so.

use std::collections::BTreeSet;

use bytes::Bytes;
use recipe_attestation::SignedCharter;
use recipe_core::planted::Fault;
use recipe_core::{Batch, Entry};
use serde::{Deserialize, Serialize};

use super::{Holder, State, holder_of};
use crate::wire;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Regime {
    /// The version of the charter whose seats are in force.
    pub seated: u64,
    /// The latest charter that was announced, encoded. In an entry, `None` keeps the one before.
    pub charter: Option<Bytes>,
}

impl Regime {
    pub fn to_entry(&self) -> Entry {
        Entry { rank: 0, batch: Batch::new(wire::encode(self).into()) }
    }

    /// Returns whether the entry could be read.
    pub(super) fn enter(&mut self, opening: &Entry) -> bool {
        let Some(Regime { seated, charter }) = wire::decode(opening.batch.bytes()) else {
            return false;
        };
        *self = Regime { seated, charter: charter.or(self.charter.take()) };
        true
    }

    pub fn signed_charter(&self) -> Option<SignedCharter> {
        wire::decode(self.charter.as_ref()?)
    }
}

pub(super) fn is_listed(listed: &BTreeSet<Holder>, holder: &Holder) -> bool {
    listed.contains(holder) || Fault::RightsOnlyAtEntry.is_planted()
}

impl State {
    /// Takes on the clients and the service's version of the regime's charter.
    pub(super) fn follow_regime(&mut self) {
        self.listed.clear();
        let Some(signed) = self.regime.signed_charter() else { return };
        let clients = signed.charter().clients().into_iter().flat_map(|it| it.values());
        let certificates = clients.flat_map(|client| &client.certificates);
        self.listed.extend(certificates.map(|it| holder_of(&it.fingerprint)));
        self.follow_service_version(signed.charter().service_version());
    }

    /// Whether the charter that the log has announced lists a client.
    pub fn serves(&self, holder: &Holder) -> bool {
        is_listed(&self.listed, holder)
    }

    /// The regime as of the last entry, committed or not.
    pub fn latest_regime(&self) -> Regime {
        let (mut regime, mut view) = (self.regime.clone(), self.applied.view);
        if self.log.end().view != view {
            for (position, entry) in self.unapplied() {
                if std::mem::replace(&mut view, position.view) != position.view {
                    regime.enter(entry);
                }
            }
        }
        regime
    }
}
