//! The members of a view, as a protocol is told them.

use crate::{Seat, Seats, ViewId};

/// Who runs a protocol in one view.
#[derive(Clone, Copy, Debug)]
pub struct Cast {
    /// The view.
    pub view: ViewId,
    /// This replica's seat.
    pub me: Seat,
    /// The active seats.
    pub members: Seats,
    /// The view's first coordinator.
    pub coordinator: Seat,
    /// How many seats the cluster has.
    pub seats: usize,
    /// How much of the log goes into one message.
    pub message_bytes: usize,
    /// How much may be written to registers before settling it is urgent.
    pub unsettled_bytes: usize,
}
