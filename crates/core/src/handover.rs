//! Turning a stopped view's records into the end of its log.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::breach::Breach;
use crate::{Batch, Slot};

/// The [records](crate::Context::record) of at least a quorum of a view that has stopped, for the
/// slots after the last that any of them saw decided. See [`Protocol::handover`](crate::Protocol::handover).
pub struct Handover {
    pub(crate) records: BTreeMap<Slot, Vec<Bytes>>,
    pub(crate) decided: BTreeMap<Slot, Batch>,
    pub(crate) breach: Option<Breach>,
}

impl Handover {
    /// Each slot's records, in no particular order. The same record may be there more than once.
    pub fn records<R: DeserializeOwned>(&mut self) -> BTreeMap<Slot, Vec<R>> {
        let decode = |(&slot, records): (&Slot, &Vec<Bytes>)| {
            let records = records.iter().map(|record| postcard::from_bytes(record).ok());
            Some((slot, records.collect::<Option<_>>()?))
        };
        self.records.iter().map(decode).collect::<Option<_>>().unwrap_or_else(|| {
            self.breach.get_or_insert(Breach::BadRecord);
            BTreeMap::new()
        })
    }

    /// Decides a slot. Slots run in order, whatever the order of these calls.
    pub fn decide(&mut self, slot: Slot, batch: Batch) {
        if self.decided.insert(slot, batch).is_some() {
            self.breach.get_or_insert(Breach::DecidedTwice);
        }
    }
}
