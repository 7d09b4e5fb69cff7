//! How much a store may hold.
//!
//! The seat that takes a write refuses it if the store is full, before it enters the log. Replicas
//! therefore need not agree on the limit, and stored entries do not depend on it.

use std::collections::BTreeMap;
use std::time::Duration;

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

    pub(crate) fn is_filled_by(self, store: &Store) -> bool {
        self.percent_used_by(store) >= 100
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
}

impl Capacities {
    /// Notes that a seat is alive, and its capacity if it has named one.
    pub fn hear(&mut self, seat: Seat, capacity: Option<Capacity>, now: Duration) {
        let heard = self.heard.entry(seat).or_insert((Capacity::UNLIMITED, now));
        *heard = (capacity.unwrap_or(heard.0), now);
    }

    /// The most that a quorum can store. So a large seat does not fill the others until they fail,
    /// and a minority of hosts cannot stop writes by claiming to be small.
    pub fn of_quorum(&self, own: Capacity, seats: Seats, now: Duration) -> Capacity {
        let live = self
            .heard
            .iter()
            .filter(|&(&seat, &(_, at))| seats.contains(seat) && now - at < FORGET_AFTER);
        let of_quorum = |bytes: fn(&Capacity) -> u64| {
            let mut all: Vec<_> = live.clone().map(|(_, (it, _))| bytes(it)).collect();
            all.push(bytes(&own));
            all.sort_unstable();
            all.into_iter().nth_back(quorum(seats.len()) - 1).unwrap_or(bytes(&own))
        };
        Capacity {
            store_bytes: of_quorum(|it| it.store_bytes),
            index_bytes: of_quorum(|it| it.index_bytes),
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
            while !capacity.is_filled_by(&store) {
                store.writer(1).set(key(count).as_bytes(), &value).unwrap();
                count += 1;
            }
            for number in (0..count).filter(|number| number % 8 != 0) {
                store.writer(1).remove(key(number).as_bytes());
            }
        }
        assert!(capacity.is_filled_by(&store) && store.payload_bytes() < 32 << 20);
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
        assert_eq!(heard.of_quorum(sized(90), seats, Duration::ZERO), sized(90));
        heard.hear(b, Some(sized(0)), Duration::ZERO);
        heard.hear(c, Some(sized(50)), Duration::ZERO);
        assert_eq!(heard.of_quorum(sized(90), seats, Duration::ZERO), sized(50));
        heard.hear(b, None, FORGET_AFTER);
        assert_eq!(heard.of_quorum(sized(90), seats, FORGET_AFTER), sized(0));
    }
}
