//! The state of a benchmark that all of its connections see.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
};

use crate::{Options, Target, tally::Tally, wire::Wire, workload::Workload};

/// About how much all connections together have in flight during the preload, at the least.
const PRELOAD_WINDOW_BYTES: usize = 64 << 10;

/// What the workers have in common. They run on one thread, so none of it needs a lock.
pub(crate) struct Shared {
    pub(crate) target: Target,
    pub(crate) options: Options,
    pub(crate) tally: RefCell<Tally>,
    /// Once set, each worker ends after the batch that it has in flight.
    pub(crate) stopping: Cell<bool>,
    pub(crate) workload: Workload,
    keys_claimed: Cell<usize>,
}

impl Shared {
    pub(crate) fn new(target: &Target, options: &Options) -> Self {
        Self {
            target: target.clone(),
            options: options.clone(),
            tally: RefCell::new(Tally::new()),
            stopping: Cell::new(false),
            workload: Workload::new(options),
            keys_claimed: Cell::new(0),
        }
    }

    pub(crate) fn address(&self, turn: usize) -> &str {
        &self.target.addresses[turn % self.target.addresses.len()]
    }

    pub(crate) async fn connect(&self, turn: usize) -> Result<Wire, recipe_client::Error> {
        Wire::open(self.address(turn), &self.target).await
    }

    /// Hands out the next keys to preload, if any are left.
    pub(crate) fn claim_keys(&self) -> Option<Range<usize>> {
        let options = &self.options;
        // A benchmark of one request at a time should not have to preload like that.
        let count = PRELOAD_WINDOW_BYTES / options.value_size / options.connections;
        let start = self.keys_claimed.get();
        let end = options.keys.min(start + count.max(options.pipeline));
        self.keys_claimed.set(end);
        (start < end).then_some(start..end)
    }
}
