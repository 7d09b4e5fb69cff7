//! Agreeing, without a leader, on the writes that can leave the registers for the log.
//!
//! This is Lamport's total order, off the path of requests. A member's counter only rises, so once
//! it has told its counter, and its updates so far have arrived, no more with a counter as low will
//! come from it. When that holds for every member, the updates up to that counter are *complete*
//! here. What is complete and synced at every member is settled, in the order of slots.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Counter;
use super::encoding::{Written, counter_of, seat_of};
use crate::{Batch, Handover, Seat, Seats, Slot};

/// What members tell each other, once all that it speaks of is synced.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    counter: Counter,
    updates: u64,
    complete: Counter,
}

#[derive(Default)]
struct Member {
    told: Progress,
    /// How many of its updates have arrived, without a gap.
    updates: u64,
    /// All its updates up to this counter have.
    floor: Counter,
}

impl Member {
    fn floor(&self) -> Counter {
        if self.updates >= self.told.updates {
            self.floor.max(self.told.counter)
        } else {
            self.floor
        }
    }
}

pub(crate) struct Settling {
    me: Seat,
    counter: Counter,
    members: BTreeMap<Seat, Member>,
    updates: BTreeMap<Slot, Bytes>,
    told: Progress,
}

impl Settling {
    pub(super) fn new(me: Seat, members: Seats) -> Self {
        let members = members.iter().map(|seat| (seat, Member::default())).collect();
        Settling { me, counter: 0, members, updates: BTreeMap::new(), told: Progress::default() }
    }

    pub(super) fn counter(&self) -> Counter {
        self.counter
    }

    pub(super) fn own_updates(&self) -> u64 {
        self.members[&self.me].updates
    }

    pub(super) fn observe(&mut self, slot: Slot) {
        self.counter = self.counter.max(counter_of(slot));
    }

    pub(super) fn has_update(&self, slot: Slot) -> bool {
        self.updates.contains_key(&slot)
    }

    /// Returns whether the update is new.
    pub(super) fn add(&mut self, slot: Slot, serial: u64, update: Bytes) -> bool {
        self.observe(slot);
        let writer = seat_of(slot).and_then(|seat| self.members.get_mut(&seat));
        if let Some(writer) = writer.filter(|writer| writer.updates == serial) {
            (writer.updates, writer.floor) = (serial + 1, counter_of(slot));
        }
        self.updates.insert(slot, update).is_none()
    }

    pub fn handle(&mut self, from: Seat, told: Progress) {
        self.members.entry(from).and_modify(|member| {
            (member.floor, member.told) = (member.floor(), told);
        });
    }

    /// This member's progress, if the others have not been told it.
    pub fn take_news(&mut self) -> Option<Progress> {
        if self.counter == self.told.complete {
            return None;
        }
        let peers = self.members.iter().filter(|&(&seat, _)| seat != self.me);
        let complete = peers.map(|(_, peer)| peer.floor()).fold(self.counter, Counter::min);
        let progress = Progress { counter: self.counter, updates: self.own_updates(), complete };
        (std::mem::replace(&mut self.told, progress) != progress).then_some(progress)
    }

    pub(super) fn take_settled(&mut self) -> Option<(Slot, Bytes)> {
        let first = self.updates.first_entry()?;
        let is_everywhere = |member: &Member| member.told.complete >= counter_of(*first.key());
        self.members.values().all(is_everywhere).then(|| first.remove_entry())
    }
}

/// Takes over every write that any of a quorum has. Those that settled somewhere are whole on all
/// members, so they come out as they did there.
pub(crate) fn handover(handover: &mut Handover) {
    for (slot, records) in std::mem::take(&mut handover.records) {
        let place = |record: Bytes| Some((Written::read(&record)?.place, record));
        let mut by_place: BTreeMap<_, _> = records.into_iter().filter_map(place).collect();
        let bytes = by_place.remove(&0).unwrap_or_else(|| {
            let commands: Vec<_> =
                by_place.values().map(|it| &it[Written::HEADER_BYTES..]).collect();
            Written::encode(slot, 1, &commands.concat()).into()
        });
        handover.decide(slot, Batch::new(bytes));
    }
}
