//! The API for scripted schedules. Random runs use the same one.

mod hosts;
mod observe;
mod owner;
mod requests;
mod time;

pub(crate) use self::time::PATIENCE;
