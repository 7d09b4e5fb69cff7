//! What this process does about its machine's settings.

use std::path::Path;

use recipe_bench::local::is_in_memory;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::config::Durability;

/// A core dump would put keys and values on a disk in clear. `prlimit` can allow one again.
pub fn forbid_core_dumps() {
    let mut limit = getrlimit(Resource::Core);
    // Linux ignores 0 where dumps go to a program, but heeds 1, which is too small for a file too.
    limit.current = Some(limit.maximum.unwrap_or(1).min(1));
    if let Err(error) = setrlimit(Resource::Core, limit) {
        tracing::warn!("cannot turn core dumps off: {error}; one would hold secrets in clear");
    }
}

/// A sync there succeeds, and keeps nothing.
pub fn warn_if_volatile(data: &Path, durability: Durability) {
    if durability == Durability::Disk && is_in_memory(data) {
        tracing::warn!(
            "{} is in memory, and is lost at a reboot; move it to a disk to keep the data",
            data.display()
        );
    }
}
