//! The keys and charters of the modelled cluster, and the real parts that are made from them.

use std::sync::Arc;
use std::time::Duration;

use recipe_attestation::{
    Admission, Charter, Incarnation, Party, Seating, SignedCharter, Software,
};
use recipe_core::{Entropy, ProtocolKind, Seat, Seats};

use super::bounds::{Bounds, Mistake};
use crate::links::{Edition, Links};
use crate::owner::{Founding, NewCluster, OwnerSetup, Steward};
use crate::views::Views;
use crate::{Clock, Limits};

pub const FIRST_SEATS: usize = 3;
pub const GROWN_SEATS: usize = 5;
/// The charter that `recipe init` wrote.
pub const FIRST_EDITION: Edition = Edition { version: 1, is_announced: false };

const FRAME_BYTES: usize = 4096;
/// From one run of the owner's command to the next: more than the generations that one can take.
const BETWEEN_RUNS: Duration = Duration::from_millis(100);

pub struct Cast {
    pub bounds: Bounds,
    founded: NewCluster,
    /// By version: the first seats, and then the grown ones.
    charters: [SignedCharter; 2],
}

impl Cast {
    pub fn new(bounds: Bounds) -> Self {
        let founding =
            Founding { platform: Software::NAME, seats: GROWN_SEATS, ..Founding::default() };
        let founded = founding.found(&mut Entropy::dangerous_from_seed(0)).unwrap();
        let (all, seats) = (founded.charter.charter(), Seat::all(FIRST_SEATS).collect::<Seats>());
        let mut first = Charter { seats, ..all.clone() };
        first.tickets.retain(|&seat, _| seats.contains(seat));
        let earlier = vec![Seating { version: 1, seats }];
        let grown = Charter { version: 2, earlier, ..all.clone() };
        Cast { bounds, charters: [first, grown].map(|it| founded.keys.sign(it)), founded }
    }

    pub fn charter(&self, edition: Edition) -> SignedCharter {
        self.charters[edition.version as usize - 1].clone()
    }

    /// The views of a replica that has just started. Its host has kept no later charter than it must.
    pub fn views(&self, seat: Seat, life: u8) -> (Incarnation, Views) {
        let life = if self.bounds.has(Mistake::KeepsIncarnation) { 0 } else { life };
        let mut entropy = Entropy::dangerous_from_seed(u64::from(life) << 8 | seat.index() as u64);
        let charter = self.charters[usize::from(seat.index() >= FIRST_SEATS)].clone();
        let (me, ticket) = (Party::Seat(seat), self.founded.tickets[seat.index()].clone());
        let admission = Admission::new(charter, Arc::new(Software), me, ticket, &mut entropy);
        let links =
            Links::new(admission.unwrap(), Limits::default(), FRAME_BYTES, entropy).unwrap();
        let protocol = ProtocolKind::of::<recipe_raft::Raft>();
        let views = Views::new(seat, protocol, &links, Duration::MAX, Duration::ZERO);
        (links.admission().incarnation(), views)
    }

    /// One run of the owner's command, once it has learned of this edition.
    pub fn steward(&self, run: u8, edition: Edition) -> Steward {
        let last = Seat::all(FIRST_SEATS).skip(FIRST_SEATS - 1);
        let setup = OwnerSetup {
            keys: self.founded.keys.clone(),
            charter: self.charter(FIRST_EDITION),
            record: self.founded.record,
            platform: Arc::new(Software),
            policy_edit: None,
            may_start: true,
            without: last
                .filter(|_| run > 0 && self.bounds.has(Mistake::StartsFromMajority))
                .collect(),
            entropy: Entropy::dangerous_from_seed(!u64::from(run)),
            max_frame_bytes: FRAME_BYTES,
        };
        let runs = if self.bounds.has(Mistake::IgnoresDate) { 0 } else { run.into() };
        let clock = Clock { unix: BETWEEN_RUNS * runs, ..Clock::default() };
        let mut steward = Steward::new(setup, clock).unwrap();
        steward.probe_links().adopt_charter(self.charter(edition), edition.is_announced);
        steward
    }
}
