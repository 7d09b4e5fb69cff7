//! The replicated state: the store, the tables of clients and sessions, and the log that leads on from them.

mod clients;
mod execution;
mod image;
mod kept;
mod regime;
mod scrub;
mod sessions;
mod versions;

use std::sync::Arc;

use recipe_core::log::Log;
use recipe_core::planted::Fault;
use recipe_core::registers::Written;
use recipe_core::store::{Store, StoreError, Writer};
use recipe_core::{Command, Commands, Internal, Position, Reply, Service, Slot, ViewId};

pub(crate) use self::clients::{ClientId, Clients, Replies, Stamp};
pub(crate) use self::execution::{Reader, bytes_read};
pub(crate) use self::image::{
    Basis, Export, Image, Import, ImportError, head_regime, is_last_part, restored_head,
};
pub(crate) use self::regime::Regime;
pub(crate) use self::scrub::Scrub;
pub(crate) use self::sessions::{Holder, Label, NO_SESSION, SessionId, Sessions};
pub(crate) use self::versions::service_versions;
use crate::wire;

/// How many flushed pages are freed in each tick: about 5,000 keys.
const SWEPT_PAGES: usize = 32;

pub(crate) struct State {
    pub store: Store,
    pub clients: Clients,
    sessions: Sessions,
    pub regime: Regime,
    /// The entry that the store and the clients stand at. It is committed, and the log holds it.
    pub applied: Position,
    pub log: Log,
    /// The version that the regime names.
    pub service: Arc<dyn Service>,
    newest_service: Arc<dyn Service>,
    /// The version that the regime names, if this build lacks it.
    lacking_version: Option<u32>,
    /// That version, once an entry has needed it. Nothing more is applied then.
    pub stopped_for_version: Option<u32>,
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

/// The writes of one batch, as they run.
pub(crate) struct Run<'a> {
    service: &'a dyn Service,
    writer: Writer<'a>,
    commands: Commands<'a>,
    sessions: &'a mut Sessions,
    /// The position of the latest write.
    at: SessionId,
    /// The first replies, as far as the table of clients keeps them, and then the latest.
    replies: Vec<u8>,
    max_kept_bytes: usize,
    /// Where the replies that are kept end, once one has not fitted.
    cut: Option<usize>,
}

impl Run<'_> {
    /// The store between two writes.
    pub fn reader(&self) -> Reader<'_> {
        Reader::within(self.service, &self.writer)
    }

    /// Runs the next write, and returns its reply.
    pub fn next_write(&mut self) -> Result<Option<&[u8]>, StoreError> {
        if let Some(cut) = self.cut {
            self.replies.truncate(cut);
        }
        let Some(command) = self.commands.next() else { return Ok(None) };
        self.replies.extend_from_slice(&[0; 4]);
        let start = self.replies.len();
        self.write(command)?;
        if self.replies.len() > self.max_kept_bytes {
            self.cut = Some(start - 4);
        }
        let (before, reply) = self.replies.split_at_mut(start);
        before[start - 4..].copy_from_slice(&(reply.len() as u32).to_le_bytes());
        Ok(Some(reply))
    }

    #[inline]
    fn write(&mut self, command: Command) -> Result<(), StoreError> {
        let Run { service, writer, replies: out, sessions, at, .. } = self;
        at.place += 1;
        match Internal::read(command) {
            Some(Internal::Open(holder)) if holder.len() == size_of::<Holder>() => {
                sessions.open(holder.try_into().unwrap_or_default(), *at, Reply::new(out));
                Ok(())
            }
            Some(Internal::Labelled { label, command }) => {
                let Some(label) = wire::decode::<Label>(label) else {
                    Reply::new(out).error(NO_SESSION);
                    return Ok(());
                };
                sessions.once(label, at.index, out, |out| match label.reads {
                    true => Reader::within(*service, writer).answer(command, out),
                    false => execution::write(command, *service, writer, out),
                })
            }
            _ => execution::write(command, *service, writer, out),
        }
    }
}

impl State {
    pub fn new(store: Store, service: Arc<dyn Service>, kept_reply_bytes: usize) -> Self {
        let (clients, sessions, regime, applied, log) = Default::default();
        State {
            store,
            clients,
            sessions,
            regime,
            applied,
            log,
            newest_service: service.clone(),
            service,
            lacking_version: None,
            stopped_for_version: None,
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
        for index in self.applied.index + 1..=self.log.committed() {
            let Some((position, entry)) = self.log.position(index).zip(self.log.entry(index))
            else {
                break;
            };
            if self.applied.view != position.view {
                self.applied = position;
                self.regime.enter(entry);
                self.follow_service_version();
                continue;
            } else if self.lacking_version.is_some() {
                self.stopped_for_version = self.lacking_version;
                break;
            }
            self.applied = position;
            let (origin, commands) = match Written::read(entry.batch.bytes()) {
                Some(written) => {
                    let (view, slot, is_whole) = (position.view, written.slot, written.is_whole());
                    (Origin::Registers { view, slot, is_whole }, written.commands)
                }
                None => {
                    let Some((stamp, commands)) = Stamp::read(&entry.batch) else { continue };
                    if self.clients.next_sequence(stamp.client) != Some(stamp.sequence)
                        && !Fault::NoDeduplication.is_planted()
                    {
                        self.ignored_batches += 1;
                        continue;
                    }
                    (Origin::Client(stamp), commands)
                }
            };
            let writer = self.store.writer(index);
            let (service, max_kept_bytes) = (&*self.service, self.kept_reply_bytes);
            let (sessions, replies) = (&mut self.sessions, Vec::new());
            let at = SessionId { generation: position.view.generation, index, place: 0 };
            let mut run =
                Run { service, writer, commands, sessions, at, replies, max_kept_bytes, cut: None };
            watch(origin, &mut run)?;
            while run.next_write()?.is_some() {}
            if let Origin::Client(stamp) = origin {
                if run.cut.is_some() {
                    self.evictions += 1;
                    run.replies.shrink_to_fit();
                }
                let replies = Replies(run.replies.into());
                self.evictions += self.clients.record(stamp, replies, self.kept_reply_bytes);
            }
        }
        self.evictions += std::mem::take(&mut self.sessions.evictions);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::Entropy;
    use recipe_core::cipher::Secret;
    use recipe_core::store::MappedArena;

    use super::*;
    use crate::KeyValue;

    #[test]
    fn each_write_is_answered_but_only_the_first_replies_are_held() {
        let entropy = &mut Entropy::from_system();
        let mut store =
            Store::new(Box::new(MappedArena::anonymous()), &Secret::generate(entropy), entropy);
        store.writer(1).set(b"k", &[0; 1000]).unwrap();
        let large = Command::encode(&[b"SET", b"k", b"", b"NX", b"GET"]).repeat(100);
        let batch = [large, Command::encode(&[b"DEL", b"k"])].concat();
        let (writer, commands, replies) = (store.writer(2), Command::all_in(&batch), Vec::new());
        let (sessions, at) =
            (&mut Sessions::default(), SessionId { generation: 1, index: 2, place: 0 });
        let mut run = Run {
            service: &KeyValue,
            writer,
            commands,
            sessions,
            at,
            replies,
            max_kept_bytes: 2500,
            cut: None,
        };
        for _ in 0..100 {
            assert!(run.next_write().unwrap().unwrap().starts_with(b"$1000\r\n"));
            assert!(run.replies.len() < 2500 + 1020);
        }
        assert_eq!(run.next_write(), Ok(Some(&b":1\r\n"[..])));
        assert_eq!(run.next_write(), Ok(None));
        let kept = Replies(run.replies.into());
        assert_eq!(kept.iter().map(<[u8]>::len).collect::<Vec<_>>(), [1009; 2]);
    }
}
