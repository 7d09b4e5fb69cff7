//! The checks of what comes from peers.

mod meeting;
mod messages;
mod streams;

pub use self::meeting::LINKS;
pub use self::messages::MESSAGES;
pub use self::streams::{LANE, PIECES};
