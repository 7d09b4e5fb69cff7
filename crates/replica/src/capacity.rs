//! How much a store may hold.
//!
//! The seat that takes a write refuses it if the store is full, before it enters the log. Replicas
//! therefore need not agree on the limit, and stored entries do not depend on it.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_core::planted::Fault;
use recipe_core::store::Store;
use recipe_core::{Seat, Seats, quorum};
use serde::{Deserialize, Serialize};

/// About what a key takes in the index, beyond its own length.
pub(crate) const KEY_OVERHEAD_BYTES: usize = 160;

/// Any value fits in a gap of this length.
const LONG_GAP_BYTES: u64 = 32 << 20;

/// A seat that is silent for this long no longer counts.
const FORGET_AFTER: Duration = Duration::from_secs(10);

/// How much one seat can store. Each key counts for 160 bytes more than its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    /// For keys and values.
    pub store_bytes: u64,
    /// For keys alone, which lie in trusted memory.
    pub index_bytes: u64,
}

impl Capacity {
    /// No limit.
    pub const UNLIMITED: Capacity = Capacity { store_bytes: u64::MAX, index_bytes: u64::MAX };

    /// How much of it `store` takes, in percent.
    pub(crate) fn percent_used_by(self, store: &Store) -> u64 {
        let overhead = store.key_count() * KEY_OVERHEAD_BYTES as u64;
        let percent = |used: u64, most| ((used + overhead) * 100).checked_div(most).unwrap_or(100);
        percent(store.payload_bytes(), self.store_bytes)
            .max(percent(store.key_bytes(), self.index_bytes))
            .max(if self.is_splintered(store) { 100 } else { 0 })
    }

    /// How much more `store` may take.
    pub(crate) fn room_beside(self, store: &Store) -> u64 {
        let overhead = store.key_count() * KEY_OVERHEAD_BYTES as u64;
        let for_values = self.store_bytes.saturating_sub(store.payload_bytes() + overhead);
        let for_keys = self.index_bytes.saturating_sub(store.key_bytes() + overhead);
        if self.is_splintered(store) { 0 } else { for_values.min(for_keys) }
    }

    /// Values never move, so a few small ones can keep much of the arena from larger ones.
    pub(crate) fn is_splintered(self, store: &Store) -> bool {
        // A transfer holds the values twice, in slots that are up to an eighth longer.
        let most = (self.store_bytes / 4).saturating_mul(9).saturating_add(2 * LONG_GAP_BYTES);
        store.arena_bytes_without_gaps_of(LONG_GAP_BYTES) >= most
    }
}

/// What the other seats say that they can store.
#[derive(Default)]
pub(crate) struct Capacities {
    heard: BTreeMap<Seat, (Capacity, Duration)>,
    /// The most that a quorum can store. So a large seat does not fill the others until they fail, and a
    /// minority of hosts cannot stop writes by claiming to be small. It is `None` until a quorum has been
    /// heard, and stays as it is while none is: a host could otherwise lift it by dropping frames.
    pub of_quorum: Option<Capacity>,
}

impl Capacities {
    pub fn hear(&mut self, seat: Seat, capacity: Option<Capacity>, now: Duration) {
        self.heard.extend(capacity.map(|capacity| (seat, (capacity, now))));
    }

    /// Brings [`of_quorum`](Self::of_quorum) up to date.
    pub fn review(&mut self, own: Capacity, seats: Seats, now: Duration) {
        let live = self
            .heard
            .iter()
            .filter(|&(&seat, &(_, at))| seats.contains(seat) && now - at < FORGET_AFTER);
        let of_quorum = |bytes: fn(&Capacity) -> u64| {
            let mut all: Vec<_> = live.clone().map(|(_, (it, _))| bytes(it)).collect();
            all.push(bytes(&own));
            all.sort_unstable();
            all.into_iter().nth_back(quorum(seats.len()) - 1)
        };
        let both = of_quorum(|it| it.store_bytes).zip(of_quorum(|it| it.index_bytes));
        if let Some((store_bytes, index_bytes)) = both {
            self.of_quorum = Some(Capacity { store_bytes, index_bytes });
        } else if Fault::SilenceIsRoom.is_planted() {
            self.of_quorum = Some(own);
        }
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::Entropy;
    use recipe_core::cipher::Secret;
    use recipe_core::store::MappedArena;

    use super::*;

    #[test]
    fn gaps_that_no_value_fits_fill_a_store_until_they_are_joined() {
        let (entropy, arena) = (&mut Entropy::from_system(), Box::new(MappedArena::anonymous()));
        let mut store = Store::new(arena, &Secret::generate(entropy), entropy);
        let capacity = Capacity { store_bytes: 64 << 20, ..Capacity::UNLIMITED };
        // Each round keeps a few values, too close together for the next round's to fit between.
        for value in [8 << 10, 128 << 10, 1 << 20, 8 << 20].map(|length| vec![0; length]) {
            let key = |number: usize| format!("{}:{number}", value.len());
            let mut count = 0;
            while capacity.room_beside(&store) > 0 {
                store.writer(1).set(key(count).as_bytes(), &value).unwrap();
                count += 1;
            }
            for number in (0..count).filter(|number| number % 8 != 0) {
                store.writer(1).remove(key(number).as_bytes());
            }
        }
        assert!(capacity.room_beside(&store) == 0 && store.payload_bytes() < 32 << 20);
        assert!(store.arena_bytes() <= (208 + 8) << 20, "{}", store.arena_bytes());
        store.writer(2).clear();
        store.sweep(usize::MAX);
        store.join_gaps(usize::MAX);
        assert_eq!(capacity.percent_used_by(&store), 0);
    }

    #[test]
    fn the_cluster_holds_what_a_quorum_of_live_seats_can() {
        let [a, b, c] = [1, 2, 3].map(|number| Seat::try_from(number).unwrap());
        let sized = |bytes| Capacity { store_bytes: bytes, index_bytes: bytes };
        let (seats, mut heard) = ([a, b, c].into_iter().collect(), Capacities::default());
        for (periods, news, expected) in [
            (0, &[][..], None),
            (0, &[(b, 0), (c, 50)], Some(50)),
            (1, &[(b, 20)], Some(20)),
            (2, &[], Some(20)),
        ] {
            let now = FORGET_AFTER * periods;
            news.iter().for_each(|&(seat, bytes)| heard.hear(seat, Some(sized(bytes)), now));
            heard.review(sized(90), seats, now);
            assert_eq!(heard.of_quorum, expected.map(sized));
        }
    }
}
