//! What a protocol or a service needs, for `use recipe_sdk::prelude::*`.

pub use std::process::ExitCode;

pub use crate::sim::{Specification, conformance, service_conformance};
pub use crate::store::{Contents, StoreError, Writer};
pub use crate::{
    Access, Batch, Command, CommandLine, Context, Entropy, Entry, Handover, Index, Protocol,
    ProtocolKind, Rank, Reply, Seat, Seats, Service, Slot, message,
};
