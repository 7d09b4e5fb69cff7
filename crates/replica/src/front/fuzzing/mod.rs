//! The checks of what comes from clients.

mod commands;
mod conversation;

pub use self::commands::{RESP, commands};
pub use self::conversation::DIALOGUE;
