//! What a log holds, in a form by which the owner can tell whether it lacks something seen before.
//!
//! Positions alone cannot tell that. Any log of a later generation ends at a higher position, even one that
//! began from an old state, and where a protocol keeps records a write is acknowledged before it has one.

use recipe_core::planted::Fault;
use recipe_core::registers::Written;
use recipe_core::{Entry, MAX_SEATS, Position, Seat};
use serde::{Deserialize, Serialize};

use super::{Stamp, State};

/// Only an owner who missed this many cold starts has seen an earlier generation than is remembered.
const MAX_ANCESTORS: usize = 16;

/// Where each earlier generation ended, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ancestors(Vec<Position>);

impl Ancestors {
    /// Notes that the entry after `last` is at `next`.
    pub(super) fn follow(&mut self, last: Position, next: Position) {
        if last.view.generation == next.view.generation {
            return;
        }
        // A cluster that was restored from a backup begins again at generation 0.
        self.0.retain(|ancestor| ancestor.view.generation < last.view.generation);
        self.0.push(last);
        self.0.drain(..self.0.len().saturating_sub(MAX_ANCESTORS));
    }

    /// Where this generation ended, or else the last one before it that is remembered.
    pub fn end_of(&self, generation: u64) -> Option<Position> {
        let mut known = self.0.iter().copied().filter(|_| !Fault::AnyLaterGeneration.is_planted());
        known.rfind(|ancestor| ancestor.view.generation <= generation)
    }

    /// For a log that ends at `end`, in a later generation than the committed position `earlier`: where it
    /// parts from the history that led there, if it does.
    pub fn fork_before(&self, end: Position, earlier: Position) -> Option<Position> {
        if end.view.generation <= earlier.view.generation || Fault::AnyLaterGeneration.is_planted()
        {
            return None;
        }
        match self.end_of(earlier.view.generation) {
            Some(ended) => (ended < earlier || ended.index < earlier.index).then_some(ended),
            // Indexes rise through all generations, so this much can still be told.
            None => Some(*self.0.first().unwrap_or(&end)).filter(|it| it.index < earlier.index),
        }
    }
}

/// An epoch, and within it the number of a seat's next batch, or the slot of its last write to registers.
type Mark = (u64, u64);

/// How far each seat's writes have got. A log or a disk that holds one of them holds the earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Marks([Mark; MAX_SEATS as usize]);

impl Marks {
    pub fn raise(&mut self, seat: Seat, mark: Mark) {
        self.0[seat.index()] = self.0[seat.index()].max(mark);
    }

    pub fn merge(&mut self, other: Marks) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = other.max(*own));
    }

    /// A seat that has got further in `other`.
    pub fn seat_behind(&self, other: &Marks) -> Option<Seat> {
        Seat::all(MAX_SEATS.into()).find(|seat| self.0[seat.index()] < other.0[seat.index()])
    }

    /// Counts a batch as the table of clients would: only if it is its seat's next.
    fn count_batch(&mut self, entry: &Entry) {
        let Some((Stamp { client, sequence, .. }, _)) = Stamp::read(&entry.batch) else { return };
        if sequence == 0 || self.0[client.seat.index()] == (client.admitted, sequence) {
            self.raise(client.seat, (client.admitted, sequence.saturating_add(1)));
        }
    }

    /// Writes settle in the order of their slots, so all up to a settled one are there.
    fn count_settled(&mut self, position: Position) {
        self.merge(Marks([(position.view.epoch, position.rank); _]));
    }
}

/// What a replica tells the owner of its log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct History {
    pub ancestors: Ancestors,
    pub marks: Marks,
}

impl State {
    /// The entries after the last applied one.
    pub(super) fn unapplied(&self) -> impl Iterator<Item = (Position, &Entry)> {
        let indexes = self.applied.index + 1..;
        indexes.map_while(|index| self.log.position(index).zip(self.log.entry(index)))
    }

    /// The ancestors of the last entry, committed or not.
    pub fn latest_ancestors(&self) -> Ancestors {
        let (mut ancestors, mut last) = (self.ancestors.clone(), self.applied);
        if self.log.end().view.generation != last.view.generation {
            for (position, _) in self.unapplied() {
                ancestors.follow(std::mem::replace(&mut last, position), position);
            }
        }
        ancestors
    }

    /// The writes that will have run once the whole log is applied.
    pub fn marks_at_end(&self, has_registers: bool) -> Marks {
        let (mut marks, mut view) = (self.clients.marks(), self.applied.view);
        if has_registers {
            marks.count_settled(self.applied);
        }
        for (position, entry) in self.unapplied() {
            let is_opening = std::mem::replace(&mut view, position.view) != position.view;
            if has_registers && !position.is_handover() {
                marks.count_settled(position);
            } else if let Some(written) = Written::read(entry.batch.bytes()) {
                let writer = written.writer().filter(|_| written.is_whole() && !is_opening);
                writer.into_iter().for_each(|seat| marks.raise(seat, (view.epoch, written.slot)));
            } else if !is_opening {
                marks.count_batch(entry);
            }
        }
        marks
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::ViewId;

    use super::*;

    fn at((generation, index): (u64, u64)) -> Position {
        Position { view: ViewId { generation, epoch: 1 }, rank: 1, index }
    }

    #[test]
    fn a_later_generation_counts_only_if_it_began_from_what_was_seen() {
        let mut ancestors = Ancestors::default();
        ancestors.follow(at((10, 100)), at((30, 101)));
        ancestors.follow(at((30, 200)), at((50, 201)));
        for (seen, fork) in [
            ((10, 100), None),
            ((10, 101), Some((10, 100))),
            ((20, 50), Some((10, 100))),
            ((30, 200), None),
            ((30, 600), Some((30, 200))),
            ((5, 100), None),
            ((5, 101), Some((10, 100))),
        ] {
            assert_eq!(ancestors.fork_before(at((50, 9999)), at(seen)), fork.map(at), "{seen:?}");
        }
    }
}
