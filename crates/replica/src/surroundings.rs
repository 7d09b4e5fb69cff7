//! What all of a replica's parts share.

use std::sync::Arc;
use std::time::Duration;

use recipe_attestation::{Durability, Platform};
use recipe_core::Entropy;
use recipe_core::lease::Promise;
use recipe_core::log::Log;
use recipe_core::planted::Fault;

use crate::front::Front;
use crate::links::Links;
use crate::secrets::Entrusted;
use crate::stall_clock::StallClock;
use crate::{Counters, Limits};

pub(crate) struct Surroundings {
    pub links: Links,
    pub front: Front,
    pub now: Duration,
    pub stall_clock: StallClock,
    pub limits: Limits,
    pub entropy: Entropy,
    pub counters: Counters,
    /// The platform, if the charter trusts its clock.
    pub trusted_clock: Option<Arc<dyn Platform>>,
    /// What this replica last promised a lease's holder.
    pub promise: Option<Promise>,
    /// The secrets that are in use.
    pub held: Option<Entrusted>,
}

impl Surroundings {
    /// The rotation whose secrets are in use.
    pub fn rotation(&self) -> Option<u64> {
        self.held.as_ref().map(|held| held.rotation)
    }

    /// Counts the log as synced if there is no disk to wait for. Returns whether that is news.
    pub fn sync_in_memory(&self, log: &mut Log) -> bool {
        let is_news = self.links.charter().durability == Durability::Memory && !log.is_all_synced();
        if is_news {
            log.mark_all_synced();
        }
        is_news
    }

    /// Reads the platform's own clock, if the charter trusts it.
    pub fn trusted_time(&self) -> Option<Duration> {
        self.trusted_clock.as_ref()?.clock()
    }

    /// The last promise, if there is one, and the time to hold against it.
    pub fn promise_and_time(&self) -> Option<(Promise, Duration)> {
        Some((self.promise.filter(|_| !Fault::BrokenPromise.is_planted())?, self.trusted_time()?))
    }
}
