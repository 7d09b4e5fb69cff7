//! The replicated state: the store, the tables of clients and sessions, and the log that leads on from them.

mod clients;
mod execution;
mod history;
mod image;
mod kept;
mod regime;
mod run;
mod scrub;
mod sessions;
mod versions;

use std::collections::BTreeSet;
use std::sync::Arc;

use recipe_core::log::Log;
use recipe_core::planted::Fault;
use recipe_core::registers::Written;
use recipe_core::store::{Store, StoreError};
use recipe_core::{Position, Service, Slot, ViewId};

pub(crate) use self::clients::{ClientId, Clients, Replies, Stamp};
pub(crate) use self::execution::{Reader, bytes_read};
pub(crate) use self::history::{History, Marks};
pub(crate) use self::image::{
    Basis, Export, Image, Import, ImportError, head_regime, is_last_part, restored_head,
};
pub(crate) use self::regime::Regime;
pub(crate) use self::run::{REVOKED, Run};
pub(crate) use self::scrub::Scrub;
pub(crate) use self::sessions::{Holder, Label, NO_SESSION, SessionId, Sessions, holder_of};
pub(crate) use self::versions::service_versions;
use crate::Failure;

/// How many flushed pages are freed in each tick: about 5,000 keys.
const SWEPT_PAGES: usize = 32;

pub(crate) struct State {
    pub store: Store,
    pub clients: Clients,
    sessions: Sessions,
    pub regime: Regime,
    /// The clients that the regime's charter lists.
    listed: BTreeSet<Holder>,
    history: History,
    /// The entry that the store and the clients stand at. It is committed, and the log holds it.
    pub applied: Position,
    pub log: Log,
    /// The version that the regime names.
    pub service: Arc<dyn Service>,
    newest_service: Arc<dyn Service>,
    /// The version that the regime names, if this build lacks it.
    lacking_version: Option<u32>,
    /// Why the next entry cannot be applied. Nothing more is then.
    pub failure: Option<Failure>,
    kept_reply_bytes: usize,
    /// Batches that were committed again or out of turn.
    pub ignored_batches: u64,
    /// Clients, sessions and unanswered replies that were dropped from their tables.
    pub evictions: u64,
}

/// Where a batch comes from.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Client(Stamp),
    Registers { view: ViewId, slot: Slot, is_whole: bool },
}

impl State {
    pub fn new(store: Store, service: Arc<dyn Service>, kept_reply_bytes: usize) -> Self {
        let (clients, sessions, regime, applied, log) = Default::default();
        State {
            store,
            clients,
            sessions,
            regime,
            listed: BTreeSet::new(),
            history: History::default(),
            applied,
            log,
            newest_service: service.clone(),
            service,
            lacking_version: None,
            failure: None,
            kept_reply_bytes,
            ignored_batches: 0,
            evictions: 0,
        }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { service: &*self.service, contents: &self.store, complete: self.applied.index }
    }

    /// Does one tick's share of freeing what was flushed.
    pub fn sweep(&mut self) {
        self.store.sweep(SWEPT_PAGES);
    }

    /// Applies all that is committed. `watch` may step through a batch's writes itself, to read
    /// between them.
    pub fn apply(
        &mut self,
        mut watch: impl FnMut(Origin, &mut Run) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        while self.apply_next(&mut watch)?.is_some() {}
        Ok(())
    }

    /// The weight of the entries that are committed and not yet applied.
    pub fn backlog_weight(&self) -> u64 {
        self.log.weight_after(self.applied.index) - self.log.weight_after(self.log.committed())
    }

    /// Applies the next entry, if it is committed. Returns its weight plus that of its long replies.
    pub fn apply_next(
        &mut self,
        watch: impl FnOnce(Origin, &mut Run) -> Result<(), StoreError>,
    ) -> Result<Option<usize>, StoreError> {
        let index = self.applied.index + 1;
        let next = self.log.position(index).zip(self.log.entry(index));
        let Some((position, entry)) = next.filter(|_| index <= self.log.committed()) else {
            return Ok(None);
        };
        let weight = entry.weight();
        if self.applied.view != position.view {
            if !self.regime.enter(entry) {
                self.failure = Some(Failure::UnreadableEntry(index));
                return Ok(None);
            }
            self.history.follow(std::mem::replace(&mut self.applied, position), position, entry);
            self.follow_regime();
            return Ok(Some(weight));
        } else if let Some(version) = self.lacking_version {
            self.failure = Some(Failure::ServiceVersion(version));
            return Ok(None);
        }
        let before = std::mem::replace(&mut self.applied, position);
        self.history.follow(before, position, entry);
        let (origin, commands) = match Written::read(entry.batch.bytes()) {
            Some(written) => {
                let (view, slot, is_whole) = (position.view, written.slot, written.is_whole());
                (Origin::Registers { view, slot, is_whole }, written.commands)
            }
            None if entry.batch.bytes().is_empty() => return Ok(Some(weight)),
            None => {
                let Some((stamp, commands)) = Stamp::read(&entry.batch) else {
                    (self.applied, self.failure) = (before, Some(Failure::UnreadableEntry(index)));
                    return Ok(None);
                };
                if self.clients.next_sequence(stamp.client) != Some(stamp.sequence)
                    && !Fault::NoDeduplication.is_planted()
                {
                    tracing::trace!(
                        index,
                        ?stamp,
                        "ignoring a batch that is repeated or out of turn"
                    );
                    self.ignored_batches += 1;
                    return Ok(Some(weight));
                }
                (Origin::Client(stamp), commands)
            }
        };
        let (store, tables) =
            ((&*self.service, self.store.writer(index)), (&mut self.sessions, &self.listed));
        let mut run =
            Run::new(store, tables, commands, position.view.generation, self.kept_reply_bytes);
        watch(origin, &mut run)?;
        while run.next_write()?.is_some() {}
        let reply_bytes = run.reply_bytes + run.recalled_bytes;
        if let Origin::Client(stamp) = origin {
            let (replies, is_cut) = run.finish();
            self.evictions +=
                u64::from(is_cut) + self.clients.record(stamp, replies, self.kept_reply_bytes);
        }
        self.evictions += std::mem::take(&mut self.sessions.evictions);
        Ok(Some(weight + reply_bytes))
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::cipher::Secret;
    use recipe_core::store::MappedArena;
    use recipe_core::{Batch, Entropy, Entry};

    use super::*;

    #[test]
    fn an_entry_that_cannot_be_read_is_not_skipped() {
        for view in [ViewId::default(), ViewId { generation: 1, epoch: 1 }] {
            let entropy = &mut Entropy::from_system();
            let store =
                Store::new(Box::new(MappedArena::anonymous()), &Secret::generate(entropy), entropy);
            let mut state = State::new(store, Arc::new(crate::KeyValue), 100);
            state.log.append(ViewId::default(), Entry::default());
            state.log.append(view, Entry { rank: 1, batch: Batch::new(vec![0xff].into()) });
            state.log.commit(2).unwrap();
            state.apply(|_, _| Ok(())).unwrap();
            assert_eq!(
                (state.applied.index, state.failure),
                (1, Some(Failure::UnreadableEntry(2)))
            );
        }
    }
}
