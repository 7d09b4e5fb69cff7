//! The trusted part of a Recipe node, as a state machine without I/O.
//!
//! A [`Replica`] takes bytes, ticks and disk replies from its host, and gives back bytes and disk
//! requests. It trusts none of what it is given, and all that it gives back is sealed. The
//! [`owner`] module holds the other side of a cold start, in the same style.

#![forbid(unsafe_code)]

mod capacity;
mod certificates;
mod clock;
mod disk;
mod failure;
mod front;
mod journal;
mod key_value;
mod limits;
mod links;
mod member;
#[cfg(test)]
mod model;
mod replica;
mod requests;
mod rights;
mod secrets;
mod session;
mod stall_clock;
mod state;
mod status;
mod stored;
mod surroundings;
mod transfer;
mod views;
mod wire;
mod words;

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
pub mod owner;

pub use capacity::Capacity;
pub use clock::{Clock, TICK};
pub use disk::{DiskReply, DiskRequest, FileKind, FileName};
pub use failure::{Failure, SetupError};
pub use front::{ConnectionId, Flow};
pub use key_value::KeyValue;
pub use limits::Limits;
pub use recipe_attestation::{Charter, ClusterId, Durability, SignedCharter};
pub use replica::{Replica, Setup};
pub use rights::Rights;
pub use status::{Counters, Hindrance, SeatState, Status};
pub use stored::{FormatError, Stored};
