//! Choosing members for a protocol that needs them all, when some hold the others up.
//!
//! Nobody can tell which end of a slow way is to blame, so the two seats are kept apart for a while.
//! Honest seats have no feuds among themselves, and each stall adds one with a hostile seat, so the
//! search ends. Only liveness rests on this.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_core::{Seat, Seats};

use super::health::Backoff;
use super::{Condition, View, Views};

const FIRST_FEUD: Duration = Duration::from_millis(500);
const LONGEST_FEUD: Duration = Duration::from_secs(32);

/// Each is two seats, the lower first.
pub(super) type Feuds = BTreeMap<(Seat, Seat), Backoff>;

/// The largest set of at least `quorum` candidates that holds no whole pair.
fn peaceful(candidates: Seats, pairs: &[Seats], quorum: usize) -> Option<Seats> {
    let Some(pair) = pairs.iter().find(|&&pair| pair & candidates == pair) else {
        return (candidates.len() >= quorum).then_some(candidates);
    };
    let rest = pair.iter().filter(|_| candidates.len() > quorum);
    rest.filter_map(|seat| peaceful(candidates.without(seat), pairs, quorum))
        .max_by_key(|it| it.len())
}

impl Views {
    /// The pairs of members that have held each other up, if anyone complains.
    fn quarrels(&self, view: &View) -> Vec<(Seat, Seat)> {
        let conditions = || self.voters(view).map(|(seat, heard)| (seat, &heard.report.condition));
        if !conditions().any(|(_, condition)| condition.complains) {
            return Vec::new();
        }
        let accused = |condition: &Condition| condition.slow | condition.broken;
        // Registers serve around a slow way, but not at a seat that is left out. So there only a
        // seat that holds up a whole quorum, and therefore an honest seat, has to go.
        let counts = |seat: &Seat| {
            let accusers = conditions().filter(|(_, condition)| accused(condition).contains(*seat));
            self.protocol.needs_all()
                || self.protocol.registers() && accusers.count() >= view.quorum()
        };
        let pairs = conditions().flat_map(|(seat, condition)| {
            let others = accused(condition).iter().filter(counts);
            others.map(move |other| (seat.min(other), seat.max(other)))
        });
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }

    fn lasting_feuds(&self) -> impl Iterator<Item = (Seat, Seat)> {
        self.feuds.iter().filter(|(_, feud)| feud.lasts(self.now)).map(|(&pair, _)| pair)
    }

    pub(super) fn note_feuds(&mut self) {
        for pair in self.view().map(|view| self.quarrels(view)).unwrap_or_default() {
            self.feuds.entry(pair).or_default().strike(self.now, FIRST_FEUD..=LONGEST_FEUD);
        }
    }

    /// Whether a voter has to stay inactive. Where it can relay meanwhile, a feud also lasts until the
    /// two hear each other, or a link that stays cut would stall the cluster again and again.
    pub(super) fn is_kept_out(&self, view: &View, seat: Seat) -> bool {
        let hears =
            |one, other| self.peers.get(&one).is_some_and(|it| it.report.hears.contains(other));
        let is_cut =
            |other| self.protocol.needs_all() && !(hears(seat, other) && hears(other, seat));
        view.active.iter().any(|other| {
            let feud = self.feuds.get(&(seat.min(other), seat.max(other)));
            feud.is_some_and(|feud| feud.lasts(self.now) || is_cut(other))
        })
    }

    /// The most of the `fit` seats that get on, with `spares` if they are too few. Where feuds leave
    /// no quorum, the old ones are overlooked first.
    pub(super) fn keep_peace(
        &self,
        view: &View,
        fit: Seats,
        spares: Seats,
        quorum: usize,
    ) -> Seats {
        let as_set = |(a, b)| Seats::from_iter([a, b]);
        let new: Vec<_> = self.quarrels(view).into_iter().map(as_set).collect();
        let all: Vec<_> = self.lasting_feuds().map(as_set).chain(new.iter().copied()).collect();
        let attempts = [(fit, &all), (fit | spares, &all), (fit, &new), (fit | spares, &new)];
        attempts
            .into_iter()
            .find_map(|(seats, pairs)| peaceful(seats, pairs, quorum))
            .unwrap_or(fit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(seats: usize, pairs: &[[u8; 2]]) -> Option<Vec<u8>> {
        let set = |pair: &[u8; 2]| pair.iter().map(|&it| Seat::try_from(it).unwrap()).collect();
        let pairs: Vec<Seats> = pairs.iter().map(set).collect();
        let kept = peaceful(Seat::all(seats).collect(), &pairs, recipe_core::quorum(seats))?;
        Some(kept.iter().map(Seat::number).collect())
    }

    #[test]
    fn as_few_seats_as_possible_are_left_out() {
        assert_eq!(kept(3, &[]), Some(vec![1, 2, 3]));
        assert_eq!(kept(3, &[[1, 2], [1, 3]]), Some(vec![2, 3]));
        assert_eq!(kept(5, &[[1, 3], [2, 3], [3, 5]]), Some(vec![1, 2, 4, 5]));
        assert_eq!(kept(5, &[[1, 3], [1, 4], [2, 4], [2, 5], [1, 5]]), Some(vec![3, 4, 5]));
        assert_eq!(kept(3, &[[1, 2], [1, 3], [2, 3]]), None);
    }
}
