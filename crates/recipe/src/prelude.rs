//! What a protocol or a service needs, for `use recipe_sdk::prelude::*`.

pub use std::process::ExitCode;

pub use crate::sim::conformance;
pub use crate::store::{Contents, StoreError, Writer};
pub use crate::{
    Access, Batch, Command, CommandLine, Context, Entry, Index, Protocol, ProtocolKind, Rank,
    Reply, Seat, Seats, Service, message,
};
