//! Slow links, slow disks and heavy clients.
//!
//! The tests that are ignored cover the whole envelope, and take minutes. `.ci/long slow` runs them.

pub mod bystander;
mod commands;
mod disk;
mod envelope;
mod heavy_clients;
mod relay;
mod site;
mod stalled_disk;

use std::time::Duration;

/// The largest value that always fits.
pub const LARGEST_VALUE_BYTES: usize = 16 << 20;

/// Long enough for that value to go down a chain of seven over the slowest links, on a busy machine.
const LONG_PATIENCE: Duration = Duration::from_secs(300);
