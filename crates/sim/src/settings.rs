//! What a simulated cluster is like.

use std::time::Duration;

use recipe_replica::{Durability, Limits};

use crate::ServiceKind;

/// With this drift either way, one clock runs just under a tenth faster than another.
pub const MOST_DRIFT_PERCENT: u32 = 4;

/// What a simulated cluster is like.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Decides every random choice.
    pub seed: u64,
    /// How many seats there are.
    pub seats: usize,
    /// Where the data is kept.
    pub durability: Durability,
    /// Gives leases a real term, with platform clocks that run at up to this many percent more or
    /// less than true time. Leases are safe up to [`MOST_DRIFT_PERCENT`].
    pub trusted_clock: Option<u32>,
    /// A user's service, which random runs then call in place of the key-value service.
    pub service: Option<ServiceKind>,
    /// The replicas' bounds and timeouts.
    pub limits: Limits,
    /// The longest that a disk takes over a request.
    pub disk_latency: Duration,
    /// Whether to keep a readable [`Trace`](crate::Trace).
    pub is_traced: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            seed: 0,
            seats: 3,
            durability: Durability::Disk,
            trusted_clock: None,
            service: None,
            limits: Limits::default(),
            disk_latency: Duration::from_millis(1),
            is_traced: false,
        }
    }
}
