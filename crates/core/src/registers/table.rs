//! The writes that have not settled, by key, and the requests that run on them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use siphasher::sip::SipHasher13;
use smallvec::SmallVec;

use super::encoding::{Request, Written, slot};
use super::settling::Settling;
use super::{Counter, Update, Version, Write};
use crate::breach::Breach;
use crate::cast::Cast;
use crate::command::take;
use crate::log::Log;
use crate::{Batch, Seat, Service, Slot, ViewId, audit};

/// What has become of a request to registers. This is for the replica.
pub enum Outcome {
    /// It was run.
    Ran {
        /// The request.
        id: u64,
        /// What its reads found, by their number. The others read the store.
        found: Vec<(usize, Write)>,
        /// The slot of its writes.
        slot: Option<Slot>,
    },
    /// The request with this id was answered.
    Answered(u64),
}

struct Register {
    key: SmallVec<u8, 32>,
    hash: u64,
    write: Write,
}

pub(crate) struct Table {
    me: Seat,
    view: ViewId,
    service: Option<Arc<dyn Service>>,
    hasher: SipHasher13,
    registers: HashTable<Register>,
    /// Above every write that has settled, and below all others.
    pub(super) settled: Version,
    pub settling: Settling,
    /// The requests that are not answered, and whether each has run.
    requests: BTreeMap<u64, bool>,
    pub outcomes: VecDeque<Outcome>,
}

impl Table {
    pub fn new(cast: &Cast, service: Option<Arc<dyn Service>>, hash_key: &[u8; 16]) -> Self {
        Table {
            me: cast.me,
            view: cast.view,
            service,
            hasher: SipHasher13::new_with_key(hash_key),
            registers: HashTable::new(),
            settled: Version::default(),
            settling: Settling::new(cast.me, cast.members),
            requests: BTreeMap::new(),
            outcomes: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn latest(&self, key: &[u8]) -> Option<&Write> {
        if self.registers.is_empty() {
            return None;
        }
        let register = self.registers.find(self.hasher.hash(key), |it| *it.key == *key)?;
        Some(&register.write)
    }

    /// Returns whether the key had another version.
    fn put(&mut self, write: Write) -> bool {
        let operation = self.service.as_ref().and_then(|service| service.register(write.command()));
        let Some(key) = operation.map(|operation| operation.key()) else { return false };
        let hash = self.hasher.hash(key);
        match self.registers.entry(hash, |it| *it.key == *key, |it| it.hash) {
            Entry::Occupied(old) if old.get().write.version == write.version => return false,
            Entry::Occupied(old) if old.get().write.version > write.version => {}
            Entry::Occupied(old) => old.into_mut().write = write,
            Entry::Vacant(place) => {
                _ = place.insert(Register { key: SmallVec::from(key), hash, write })
            }
        }
        true
    }

    pub(super) fn store(&mut self, write: Write, log: &mut Log) {
        let Version { slot, place } = write.version;
        self.settling.observe(slot);
        // Even a superseded write is recorded. A read may return it, and a handover without it would
        // tell its coordinator that it can run again.
        if write.version > self.settled
            && !self.settling.has_update(slot)
            && self.put(write.clone())
        {
            log.record(self.view, slot, Written::encode(slot, place, &write.command).into());
        }
    }

    pub(super) fn store_update(&mut self, Update { serial, bytes }: Update, log: &mut Log) {
        let Some(Written { slot, .. }) = Written::read(&bytes) else { return };
        if slot < self.settled.slot || !self.settling.add(slot, serial, bytes.clone()) {
            return;
        }
        let mut rest = &bytes[Written::HEADER_BYTES..];
        for place in 1.. {
            let start = bytes.len() - rest.len();
            let Some(_) = take(&mut rest) else { break };
            let command = bytes.slice(start..bytes.len() - rest.len());
            self.put(Write { version: Version { slot, place }, command });
        }
        log.record(self.view, slot, bytes);
    }

    pub fn note_request(&mut self, request: &Batch) {
        self.requests.extend(Request::read(request).id.map(|id| (id, false)));
    }

    pub(super) fn run(
        &mut self,
        request: &Batch,
        above: Counter,
        log: &mut Log,
    ) -> Result<Option<Update>, Breach> {
        let Request { id, keys, writes } = Request::read(request);
        let id = id.filter(|id| self.requests.get(id) == Some(&false)).ok_or(Breach::RanTwice)?;
        self.requests.insert(id, true);

        let find = |(number, key)| Some((number, self.latest(key)?.clone()));
        let found = keys.iter().enumerate().filter_map(find).collect();
        let counter = above.max(self.settling.counter()).saturating_add(1);
        if counter > crate::MAX_RANK >> 8 {
            return Err(Breach::RankTooHigh);
        }
        let slot = (!writes.is_empty()).then(|| slot(counter, self.me));
        self.outcomes.push_back(Outcome::Ran { id, found, slot });
        Ok(slot.map(|slot| {
            audit::note_writes(self.view, slot, writes);
            let bytes = Bytes::from(Written::encode(slot, 0, writes));
            let update = Update { serial: self.settling.own_updates(), bytes };
            self.store_update(update.clone(), log);
            update
        }))
    }

    pub(super) fn answer(&mut self, request: &Batch) -> Result<(), Breach> {
        match Request::read(request).id.and_then(|id| self.requests.remove_entry(&id)) {
            Some((id, true)) => self.outcomes.push_back(Outcome::Answered(id)),
            Some((_, false)) => return Err(Breach::AnsweredEarly),
            None => return Err(Breach::AnsweredTwice),
        }
        Ok(())
    }

    /// Returns whether it stopped at `step_bytes`.
    pub fn settle(&mut self, step_bytes: usize, log: &mut Log) -> bool {
        let (before, mut bytes) = (self.settled, 0);
        while bytes <= step_bytes
            && let Some((slot, update)) = self.settling.take_settled()
        {
            bytes += update.len();
            log.decide(self.view, slot, Batch::new(update));
            self.settled = Version { slot: slot + 1, place: 0 };
        }
        if self.settled != before {
            let most = self.registers.len();
            self.registers.retain(|register| register.write.version > self.settled);
            // Or one burst would make every later pass as slow as its own.
            self.registers.shrink_to(4 * most, |register| register.hash);
        }
        bytes > step_bytes
    }
}
