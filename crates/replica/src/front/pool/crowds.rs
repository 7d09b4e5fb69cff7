//! Connections in groups, so that the largest group is the one that makes room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::ConnectionId;

/// Each connection is in at most one crowd, which a `K` names.
pub(super) struct Crowds<K> {
    keys: BTreeMap<ConnectionId, K>,
    members: BTreeMap<K, BTreeSet<ConnectionId>>,
    /// Each crowd's size and its oldest member.
    ranking: BTreeSet<(usize, Reverse<ConnectionId>)>,
}

impl<K: Copy + Ord> Crowds<K> {
    pub fn new() -> Self {
        Crowds { keys: BTreeMap::new(), members: BTreeMap::new(), ranking: BTreeSet::new() }
    }

    /// How many connections are in all crowds together.
    pub fn total(&self) -> usize {
        self.keys.len()
    }

    pub fn size_of(&self, key: K) -> usize {
        self.members.get(&key).map_or(0, BTreeSet::len)
    }

    /// The oldest connection of all.
    pub fn oldest(&self) -> Option<ConnectionId> {
        self.keys.keys().next().copied()
    }

    /// The members of the largest crowd, oldest first. Of equal crowds it is the oldest.
    pub fn largest(&self) -> Option<&BTreeSet<ConnectionId>> {
        let (_, Reverse(oldest)) = self.ranking.last()?;
        self.members.get(self.keys.get(oldest)?)
    }

    pub fn insert(&mut self, id: ConnectionId, key: K) {
        self.remove(id);
        self.keys.insert(id, key);
        self.change(key, |members| members.insert(id));
    }

    /// Returns the crowd that it was in.
    pub fn remove(&mut self, id: ConnectionId) -> Option<K> {
        let key = self.keys.remove(&id)?;
        self.change(key, |members| members.remove(&id));
        Some(key)
    }

    fn change(&mut self, key: K, change: impl FnOnce(&mut BTreeSet<ConnectionId>) -> bool) {
        let rank = |members: &BTreeSet<_>| Some((members.len(), Reverse(*members.first()?)));
        let mut members = self.members.remove(&key).unwrap_or_default();
        if let Some(before) = rank(&members) {
            self.ranking.remove(&before);
        }
        change(&mut members);
        if let Some(after) = rank(&members) {
            self.ranking.insert(after);
            self.members.insert(key, members);
        }
    }
}
