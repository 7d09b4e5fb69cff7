//! Durable records: what a member has promised about slots that it has not seen decided.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Slot;
use crate::{Position, ViewId};

/// Some records of one view, on their way to a disk or a handover.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Records {
    /// The view in which they were made.
    pub view: ViewId,
    /// Each with its slot.
    pub records: Vec<(Slot, Bytes)>,
}

fn weight(record: &Bytes) -> u64 {
    record.len() as u64 + 64
}

impl Records {
    /// Roughly the memory that they take.
    pub fn weight(&self) -> u64 {
        self.records.iter().map(|(_, record)| weight(record)).sum()
    }

    /// Cuts them into parts of about `max_weight`.
    pub fn into_parts(self, max_weight: usize) -> impl Iterator<Item = Records> {
        let (view, mut rest) = (self.view, self.records.into_iter().peekable());
        std::iter::from_fn(move || {
            let (mut records, mut total) = (Vec::new(), 0);
            while let Some(record) = rest.next_if(|_| total < max_weight.max(1) as u64) {
                total += weight(&record.1);
                records.push(record);
            }
            (total > 0).then_some(Records { view, records })
        })
    }
}

/// The records that one replica keeps. They are its own: no state transfer replaces them.
#[derive(Default)]
pub struct Notebook {
    view: ViewId,
    /// By slot, and then in the order in which they were made.
    kept: BTreeMap<(Slot, u64), Bytes>,
    kept_weight: u64,
    unwritten: Vec<(Slot, Bytes)>,
    unwritten_weight: u64,
    /// How many records were ever made, handed to the disk, and synced.
    pub(super) made: u64,
    written: u64,
    pub(super) synced: u64,
}

impl Notebook {
    /// The view of its records, and the lowest and highest of their slots.
    pub fn span(&self) -> Option<(ViewId, Slot, Slot)> {
        let slot = |(&(slot, _), _): (&(Slot, u64), &Bytes)| slot;
        Some((self.view, slot(self.kept.first_key_value()?), slot(self.kept.last_key_value()?)))
    }

    /// Roughly the memory that its records take.
    pub fn weight(&self) -> u64 {
        self.kept_weight
    }

    /// The weight of the records that the disk has yet to be given.
    pub fn unwritten_weight(&self) -> u64 {
        self.unwritten_weight
    }

    /// The records for the slots after `slot`.
    pub fn after(&self, slot: Slot) -> Records {
        let later = self.kept.range((slot.saturating_add(1), 0)..);
        let records = later.map(|(&(slot, _), record)| (slot, record.clone())).collect();
        Records { view: self.view, records }
    }

    /// A view makes records only once it is open, and by then it has taken over all earlier ones.
    pub(super) fn add(&mut self, view: ViewId, slot: Slot, record: Bytes) {
        if view > self.view {
            self.forget_all();
            self.view = view;
        }
        if view == self.view {
            self.made += 1;
            self.kept_weight += weight(&record);
            self.unwritten_weight += weight(&record);
            self.unwritten.push((slot, record.clone()));
            self.kept.insert((slot, self.made), record);
        }
    }

    fn forget_all(&mut self) {
        self.kept.clear();
        self.unwritten.clear();
        (self.kept_weight, self.unwritten_weight) = (0, 0);
    }

    /// Forgets what a log that ends at `end` has made needless. A handover may yet give way to
    /// another, so it does not count until the next view's first entry follows it.
    pub(super) fn forget_behind(&mut self, end: Position) {
        let is_behind = |slot| {
            end.view > self.view || end.view == self.view && !end.is_handover() && slot <= end.rank
        };
        while let Some(first) = self.kept.first_entry().filter(|first| is_behind(first.key().0)) {
            self.kept_weight -= weight(&first.remove());
        }
    }

    pub(super) fn has_unwritten(&self) -> bool {
        self.written < self.made
    }

    pub(super) fn start_write(&mut self) -> Records {
        (self.written, self.unwritten_weight) = (self.made, 0);
        Records { view: self.view, records: std::mem::take(&mut self.unwritten) }
    }

    pub(super) fn finish_write(&mut self) {
        self.synced = self.written;
    }
}
