//! Who takes part in a cluster.

use std::fmt;

use recipe_core::{NoSuchSeat, Seat};
use serde::{Deserialize, Serialize};

/// Someone who can take part in a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Party {
    /// The cluster's owner.
    Owner,
    /// A replica on this seat.
    Seat(Seat),
}

impl Party {
    /// Its seat, unless it is the owner.
    pub fn seat(self) -> Option<Seat> {
        if let Party::Seat(seat) = self { Some(seat) } else { None }
    }
}

impl From<Party> for u8 {
    fn from(party: Party) -> u8 {
        match party {
            Party::Owner => 0,
            Party::Seat(seat) => seat.number(),
        }
    }
}

impl TryFrom<u8> for Party {
    type Error = NoSuchSeat;

    fn try_from(number: u8) -> Result<Self, NoSuchSeat> {
        if number == 0 { Ok(Party::Owner) } else { Seat::try_from(number).map(Party::Seat) }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Party::Owner => f.write_str("the owner"),
            Party::Seat(seat) => write!(f, "seat {seat}"),
        }
    }
}

/// Names one start of a replica. It is random, and dies with the replica's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation(pub(crate) [u8; 16]);
