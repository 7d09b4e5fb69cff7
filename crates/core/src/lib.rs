//! The core of Recipe, which turns a crash-tolerant replication protocol into one that withstands
//! Byzantine hosts.
//!
//! | To | Use |
//! |---|---|
//! | write a replication protocol | [`Protocol`] and its [`Context`] |
//! | order each key by itself | [`registers`] |
//! | write what is replicated | [`Service`] |
//! | seal messages between two parties | [`shield`] |
//! | keep values in memory that you do not trust | [`store`] |
//! | carry frames between hosts | [`transport`] |
//!
//! Nothing here opens a socket or a file, or reads a clock.

mod breach;
mod cast;
mod command;
mod context;
#[cfg(feature = "describe-messages")]
mod describe;
mod entropy;
mod handover;
mod internal;
mod protocol;
mod reply;
mod seat;
mod service;
mod signature;
mod stage;
mod view;

pub mod cipher;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
pub mod lease;
pub mod registers;
pub mod shield;
pub mod store;
pub mod transport;

// For Recipe's replica and simulator. These change freely.
#[doc(hidden)]
pub mod audit;
#[doc(hidden)]
pub mod log;
#[doc(hidden)]
pub mod planted;
#[doc(hidden)]
pub mod runtime;

#[doc(hidden)]
pub use command::CommandWriter;
pub use command::{Command, Commands};
pub use context::Context;
pub use entropy::Entropy;
pub use handover::Handover;
#[doc(hidden)]
pub use internal::{Internal, Watches};
#[doc(inline)]
pub use log::{Batch, Entry, Slot};
pub use protocol::Protocol;
pub use reply::Reply;
#[doc(inline)]
pub use runtime::ProtocolKind;
pub use seat::{MAX_SEATS, NoSuchSeat, Seat, Seats, quorum};
pub use service::{Register, Service};
pub use signature::{Access, Scope, Signature};
pub use view::{Index, MAX_RANK, Position, Rank, ViewId};
