//! What a page remembers of the keys that it has lost.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::PageId;

/// How many deletions a page tells apart. Replicas must agree on it, so stored data depends on it.
const REMEMBERED: usize = 32;

/// A page's latest deletions, which give its absent keys their versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deletions {
    /// No deletion that is forgotten had a later version.
    forgotten: u64,
    /// Hashes and versions, oldest first.
    latest: VecDeque<(u64, u64)>,
}

impl Deletions {
    /// Any key may have been deleted, at this version or before.
    pub(super) fn unknown_until(version: u64) -> Self {
        Deletions { forgotten: version, latest: VecDeque::new() }
    }

    pub(super) fn note(&mut self, hash: u64, version: u64) {
        // A key that comes and goes, such as a lock, crowds out no others.
        self.latest.retain(|&(other, _)| other != hash);
        if self.latest.len() >= REMEMBERED {
            self.forgotten = self.latest.pop_front().map_or(version, |(_, oldest)| oldest);
        }
        self.latest.push_back((hash, version));
    }

    /// No key with this hash was deleted later than this.
    pub(super) fn version_of(&self, hash: u64) -> u64 {
        let found = self.latest.iter().find(|&&(other, _)| other == hash);
        found.map_or(self.forgotten, |&(_, version)| version)
    }

    /// Those that concern one half of the page.
    pub(super) fn within(&self, half: PageId) -> Self {
        let latest = self.latest.iter().copied().filter(|&(hash, _)| half.covers(hash)).collect();
        Deletions { forgotten: self.forgotten, latest }
    }
}
