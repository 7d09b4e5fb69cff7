//! What all of a replica's parts share.

use std::sync::Arc;
use std::time::Duration;

use recipe_attestation::Platform;
use recipe_core::Entropy;
use recipe_core::lease::Promise;
use recipe_core::planted::Fault;

use crate::front::Front;
use crate::links::Links;
use crate::{Counters, Limits};

pub(crate) struct Surroundings {
    pub links: Links,
    pub front: Front,
    pub now: Duration,
    pub limits: Limits,
    pub entropy: Entropy,
    pub counters: Counters,
    /// The platform, if the charter trusts its clock.
    pub trusted_clock: Option<Arc<dyn Platform>>,
    /// What this replica last promised a lease's holder.
    pub promise: Option<Promise>,
    /// The rotation whose secrets are in use.
    pub rotation: u64,
}

impl Surroundings {
    /// Reads the platform's own clock, if the charter trusts it.
    pub fn trusted_time(&self) -> Option<Duration> {
        self.trusted_clock.as_ref()?.clock()
    }

    /// The last promise, if there is one, and the time to hold against it.
    pub fn promise_and_time(&self) -> Option<(Promise, Duration)> {
        Some((self.promise.filter(|_| !Fault::BrokenPromise.is_planted())?, self.trusted_time()?))
    }
}
