//! What the replica has measured, for a protocol's timeouts.

use std::time::Duration;

use crate::Seats;

/// How slow the members' links and disks are at present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delays {
    /// See [`Context::round_trip`](crate::Context::round_trip).
    pub round_trip: Duration,
    /// See [`Context::sync_time`](crate::Context::sync_time).
    pub sync: Duration,
    /// See [`Context::is_arriving`](crate::Context::is_arriving).
    pub arriving: Seats,
}
