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

/// Where an earlier generation ended, and with which writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ancestor {
    pub end: Position,
    pub marks: Marks,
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

/// A log's earlier generations, and its writes. The state's own has only writes to registers, since the
/// table of clients tells the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct History {
    /// Oldest first.
    ancestors: Vec<Ancestor>,
    pub marks: Marks,
}

impl History {
    /// Takes in the entry after `last`.
    pub(super) fn follow(&mut self, last: Position, position: Position, entry: &Entry) {
        if last.view.generation != position.view.generation {
            // A cluster that was restored from a backup begins again at generation 0.
            self.ancestors.retain(|it| it.end.view.generation < last.view.generation);
            self.ancestors.push(Ancestor { end: last, marks: self.marks });
            self.ancestors.drain(..self.ancestors.len().saturating_sub(MAX_ANCESTORS));
        }
        match Written::read(entry.batch.bytes()) {
            _ if last.view != position.view => self.marks.count_settled(position),
            Some(_) if !position.is_handover() => self.marks.count_settled(position),
            Some(written) if written.is_whole() => written
                .writer()
                .into_iter()
                .for_each(|it| self.marks.raise(it, (position.view.epoch, written.slot))),
            _ => {}
        }
    }

    /// This generation, or else the last one before it that is remembered.
    pub fn ancestor(&self, generation: u64) -> Option<&Ancestor> {
        let mut known = self.ancestors.iter().filter(|_| !Fault::AnyLaterGeneration.is_planted());
        known.rfind(|ancestor| ancestor.end.view.generation <= generation)
    }

    /// For a log that ends at `end`, in a later generation than the committed position `earlier`: where it
    /// parts from the history that led there and had these `marks`, if it does.
    pub fn fork_before(&self, end: Position, earlier: Position, marks: &Marks) -> Option<Position> {
        if end.view.generation <= earlier.view.generation || Fault::AnyLaterGeneration.is_planted()
        {
            return None;
        }
        let Some(&Ancestor { end: ended, marks: reached }) = self.ancestor(earlier.view.generation)
        else {
            // Indexes rise through all generations, so this much can still be told.
            let oldest = self.ancestors.first().map_or(end, |it| it.end);
            return (oldest.index < earlier.index).then_some(oldest);
        };
        // A handover has an entry for each slot that was decided, and one more.
        let least_index = earlier.index + u64::from(ended.is_handover() && !earlier.is_handover());
        let is_behind = ended < earlier || ended.index < least_index;
        (is_behind || reached.seat_behind(marks).is_some()).then_some(ended)
    }
}

impl State {
    /// The entries after the last applied one.
    pub(super) fn unapplied(&self) -> impl Iterator<Item = (Position, &Entry)> {
        let indexes = self.applied.index + 1..;
        indexes.map_while(|index| self.log.position(index).zip(self.log.entry(index)))
    }

    /// The history that the state will have once the whole log is applied.
    pub fn history_at_end(&self, has_registers: bool) -> History {
        let (mut history, mut batches) = (self.history.clone(), self.clients.marks());
        let mut last = self.applied;
        for (position, entry) in self.unapplied() {
            history.follow(last, position, entry);
            if std::mem::replace(&mut last, position).view == position.view {
                batches.count_batch(entry);
            }
        }
        // The numbers of batches go on through views and generations, so the latest tell of all.
        if !has_registers {
            history.marks = batches;
            history.ancestors.iter_mut().for_each(|ancestor| ancestor.marks = batches);
        }
        history
    }

    /// Takes on the history of an image. Data of format 3 has none.
    pub(super) fn adopt_history(&mut self, history: Option<History>) {
        self.history = history.unwrap_or_else(|| {
            let mut marks = Marks::default();
            marks.count_settled(self.applied);
            History { ancestors: Vec::new(), marks }
        });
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
        let mut history = History::default();
        history.follow(at((10, 100)), at((30, 101)), &Entry::default());
        history.follow(at((30, 200)), at((50, 201)), &Entry::default());
        for (seen, fork) in [
            ((10, 100), None),
            ((10, 101), Some((10, 100))),
            ((20, 50), Some((10, 100))),
            ((30, 200), None),
            ((30, 600), Some((30, 200))),
            ((5, 100), None),
            ((5, 101), Some((10, 100))),
        ] {
            assert_eq!(
                history.fork_before(at((50, 9999)), at(seen), &Marks::default()),
                fork.map(at),
                "{seen:?}"
            );
        }
    }
}
