//! The core.
mod seat;
pub mod transport;
pub use seat::{MAX_SEATS, NoSuchSeat, Seat, Seats, quorum};
