//! Runs each entry under the version of the service that its charter names.
//!
//! Builds change one seat at a time, but all seats have to answer a command alike. So a new build
//! keeps running the old version until a view's opening entry announces the new one.

use std::iter::successors;
use std::ops::RangeInclusive;
use std::sync::Arc;

use recipe_core::Service;

use super::State;

fn all(newest: &Arc<dyn Service>) -> impl Iterator<Item = Arc<dyn Service>> {
    successors(Some(newest.clone()), |service| {
        service.previous().filter(|it| it.version().checked_add(1) == Some(service.version()))
    })
}

/// The versions that a build can run.
pub(crate) fn service_versions(newest: &Arc<dyn Service>) -> RangeInclusive<u32> {
    all(newest).map(|service| service.version()).fold(u32::MAX, u32::min)..=newest.version()
}

impl State {
    pub(super) fn follow_service_version(&mut self, version: u32) {
        let found = all(&self.newest_service).find(|service| service.version() == version);
        self.lacking_version = found.is_none().then_some(version);
        self.service = found.unwrap_or_else(|| self.newest_service.clone());
    }
}
