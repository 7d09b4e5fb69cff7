//! Tells peers' connections from strangers', and says what each may take.
//!
//! A stranger can send anything, and can draw replies in clear. But the layer above sends a *sealed*
//! frame only by the way that an admitted party's latest genuine frame came.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use recipe_core::Seat;
use recipe_core::shield::Header;
use recipe_core::transport::Route;

use crate::net::Origin;

pub const READ_BYTES: usize = 256 << 10;
/// The least that RDMA can read.
const STRANGER_READ_BYTES: usize = 16 << 10;
pub const UNSENT_BYTES: usize = 16 << 20;
/// Several times the longest message of a handshake.
const STRANGER_UNSENT_BYTES: usize = 1 << 20;
/// The owner may run several commands at once.
const KEPT_FOR_OWNER: usize = 8;

pub struct Standing {
    origin: Origin,
    dialled: Option<Seat>,
    /// The last sealed frame that left by it: its number among all frames sent, and whom it was for.
    last_sealed: Option<(u64, u8)>,
}

impl Standing {
    pub fn new(route: Route, origin: Origin) -> Self {
        let dialled = if let Route::Seat(seat) = route { Some(seat) } else { None };
        Standing { origin, dialled, last_sealed: None }
    }

    /// The seat that should be at its other end, if any.
    pub fn seat(&self) -> Option<Seat> {
        self.dialled.or_else(|| Seat::try_from(self.last_sealed?.1).ok())
    }

    pub fn note_sent(&mut self, number: u64, frame: &[u8]) {
        if let Some(header) = Header::peek(frame) {
            self.last_sealed = Some((number, header.channel.to));
        }
    }

    fn is_stranger(&self) -> bool {
        self.dialled.is_none() && self.last_sealed.is_none()
    }

    /// How much is read from it in one turn.
    pub fn read_bytes(&self) -> usize {
        if self.is_stranger() { STRANGER_READ_BYTES } else { READ_BYTES }
    }

    /// How much may wait for it to read, where a party gets `for_party`.
    pub fn unsent_bytes(&self, for_party: usize) -> usize {
        if self.is_stranger() { STRANGER_UNSENT_BYTES } else { for_party }
    }
}

/// The accepted connections that no party needs, oldest first. Each seat needs its latest, and only
/// that, since a hostile host can send its replica's frames by as many connections as it likes.
pub fn dispensable(mut accepted: Vec<(Route, &Standing)>) -> Vec<(Route, &Standing)> {
    accepted.sort_unstable_by_key(|(_, standing)| Reverse(standing.last_sealed));
    let mut counts = BTreeMap::<u8, usize>::new();
    accepted.retain(|(_, standing)| {
        let Some((_, party)) = standing.last_sealed else { return true };
        let count = counts.entry(party).or_default();
        *count += 1;
        *count > if Seat::try_from(party).is_ok() { 1 } else { KEPT_FOR_OWNER }
    });
    // Routes are numbered in the order in which they were accepted.
    accepted.sort_unstable_by_key(|&(route, _)| route);
    accepted
}

/// The accepted connection that makes room.
pub fn to_evict(accepted: Vec<(Route, &Standing)>) -> Option<Route> {
    let candidates = dispensable(accepted);
    let origins: Vec<_> = candidates.iter().map(|(_, standing)| standing.origin).collect();
    Origin::to_evict(&origins).map(|place| candidates[place].0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seat_keeps_its_latest_connection_and_the_owner_several() {
        let evicted = |parties: &[u8]| {
            let standing = |(number, &party)| Standing {
                last_sealed: Some((number, party)),
                ..Standing::new(Route::Return(number), Origin::default())
            };
            let standings: Vec<_> = (0..).zip(parties).map(standing).collect();
            to_evict((0..).map(Route::Return).zip(&standings).collect())
        };
        assert_eq!(evicted(&[1, 2, 2, 2]), Some(Route::Return(1)));
        assert_eq!(evicted(&[0; KEPT_FOR_OWNER]), None);
        assert_eq!(evicted(&[0; KEPT_FOR_OWNER + 1]), Some(Route::Return(0)));
    }
}
