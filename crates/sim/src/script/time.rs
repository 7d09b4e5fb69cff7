//! Letting time pass, and waiting.

use std::time::Duration;

use recipe_core::ProtocolKind;

use crate::{Cluster, Settings};

/// How long the methods that wait do so, in simulated time.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// How often [`Cluster::run_until`] looks.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

impl Cluster {
    /// A cluster that has had its first cold start, with all seats active and the owner gone.
    ///
    /// # Panics
    /// If it does not start.
    pub fn start(protocol: ProtocolKind, settings: Settings) -> Cluster {
        let mut cluster = Cluster::new(protocol, settings);
        cluster.start_owner(&[]);
        cluster.await_all_active();
        cluster.run_for(Duration::from_millis(200));
        cluster.stop_owner();
        cluster
    }

    /// The simulated time.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Lets time pass.
    pub fn run_for(&mut self, time: Duration) {
        let until = self.now + time;
        while self.advance(until).is_some() {}
    }

    /// Lets time pass until `condition` holds, for at most a minute. Returns whether it does.
    #[must_use]
    pub fn run_until(&mut self, mut condition: impl FnMut(&mut Cluster) -> bool) -> bool {
        let deadline = self.now + PATIENCE;
        while !condition(self) {
            if self.now >= deadline || self.violation.is_some() {
                return false;
            }
            self.run_for(POLL_INTERVAL);
        }
        true
    }

    /// Waits until every seat is active.
    ///
    /// # Panics
    /// If that does not happen.
    #[track_caller]
    pub fn await_all_active(&mut self) {
        let is_reached = self.run_until(|cluster| cluster.is_all_active());
        self.assert_guarantees();
        assert!(is_reached, "{}", self.stall("not all seats became active"));
    }

    /// Checks the guarantees.
    ///
    /// # Panics
    /// If one has been violated.
    #[track_caller]
    pub fn assert_guarantees(&self) {
        if let Err(violation) = self.check() {
            panic!("{violation}");
        }
    }
}
