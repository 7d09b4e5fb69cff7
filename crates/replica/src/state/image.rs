//! A state as a stream of bounded parts. Checkpoints and state transfers are both such streams.
//!
//! The parts are a head, then pages, then sessions, then entries, then records, then an end.

use std::collections::VecDeque;

use recipe_core::log::{Mismatch, Records, Suffix};
use recipe_core::store::{Deletions, PageId, Snapshot, Staging, Store, StoreError};
use recipe_core::{Index, Position};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::sessions::Session;
use super::{Clients, Holder, Regime, SessionId, Sessions, State};
use crate::wire;

/// What the reader of an image has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    /// A position that our log holds: it needs only entries.
    Log(Position),
    /// Our store as it stood at this position: it needs the pages that changed since.
    Store(Position),
    Nothing,
}

/// Where an image's pages stand.
#[derive(Serialize, Deserialize)]
struct Standing {
    /// Pages that have not changed since this position are left out.
    since: Option<Position>,
    clients: Clients,
    regime: Regime,
}

/// A page, or the next piece of a large one.
#[derive(Serialize, Deserialize)]
struct Piece<'a> {
    id: PageId,
    version: u64,
    /// Keys, versions and values.
    #[serde(borrow)]
    entries: Vec<(&'a Bytes, u64, &'a Bytes)>,
}

impl Piece<'_> {
    fn stage(&self, store: &mut Store, staging: &mut Staging) -> Result<(), StoreError> {
        let entries =
            self.entries.iter().map(|&(key, version, value)| (&key[..], version, &value[..]));
        store.stage(staging, self.id, self.version, entries)
    }
}

#[derive(Serialize, Deserialize)]
enum Part<'a> {
    Head {
        pages: Option<Standing>,
        after: Position,
        committed: Index,
    },
    /// From formats 1 and 2, which kept no deletions. Its absent keys take its version. That is before
    /// any `WATCH`, so replicas decide alike wherever they last checkpointed in such a format.
    BarePage(#[serde(borrow)] Piece<'a>),
    Entries(Suffix),
    End,
    Records(Records),
    Page(#[serde(borrow)] Piece<'a>, Deletions),
    Sessions(Vec<(Holder, SessionId, Session)>),
}

fn session_parts(sessions: &Sessions, part_bytes: usize) -> VecDeque<Part<'static>> {
    let (mut parts, mut rest) = (VecDeque::new(), sessions.iter().peekable());
    while rest.peek().is_some() {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        while let Some((holder, id, session)) = rest.next_if(|_| bytes < part_bytes) {
            bytes += size_of::<Session>() + session.reply_bytes();
            taken.push((holder, id, session.clone()));
        }
        parts.push_back(Part::Sessions(taken));
    }
    parts
}

pub(crate) fn is_last_part(part: &[u8]) -> bool {
    part == wire::encode(&Part::End)
}

pub(crate) fn head_regime(head: &[u8]) -> Option<Regime> {
    let Part::Head { pages, .. } = wire::decode(head)? else { return None };
    Some(pages?.regime)
}

/// Turns the head of a whole state into one that a new cluster can start from, and says where that
/// stands: before all its generations, with the index kept so that versions go on rising.
pub(crate) fn restored_head(head: &[u8]) -> Option<(Vec<u8>, Position)> {
    let Part::Head { pages: Some(Standing { since: None, .. }), mut after, committed } =
        wire::decode(head)?
    else {
        return None;
    };
    after.view.generation = 0;
    let standing = Standing { since: None, clients: Clients::default(), regime: Regime::default() };
    Some((wire::encode(&Part::Head { pages: Some(standing), after, committed }), after))
}

struct PageCursor {
    snapshot: Snapshot,
    since: Option<Index>,
    page: usize,
    entry: usize,
    values: Vec<u8>,
}

impl PageCursor {
    fn write_next(&mut self, max_bytes: usize, out: &mut Vec<u8>) -> Result<bool, StoreError> {
        let page = loop {
            match self.snapshot.page(self.page) {
                Some(page) if self.since.is_some_and(|since| page.version() <= since) => {
                    self.page += 1
                }
                Some(page) => break page,
                None => return Ok(false),
            }
        };
        self.values.clear();
        let (mut taken, mut bytes) = (Vec::new(), 0);
        let mut rest = page.entries().skip(self.entry).peekable();
        while let Some((key, value)) = rest.next_if(|_| bytes < max_bytes) {
            let start = self.values.len();
            value.append_to(&mut self.values)?;
            taken.push((key, value.version(), start..self.values.len()));
            bytes += key.len() + value.size();
        }
        (self.page, self.entry) = match rest.peek() {
            Some(_) => (self.page, self.entry + taken.len()),
            None => (self.page + 1, 0),
        };
        let entry =
            |(key, version, range)| (Bytes::new(key), version, Bytes::new(&self.values[range]));
        let entries = taken.into_iter().map(entry).collect();
        let piece = Piece { id: page.id(), version: page.version(), entries };
        wire::encode_into(&Part::Page(piece, page.deletions().clone()), out);
        Ok(true)
    }
}

/// Writes out the state as it was at one moment, while it goes on changing.
pub(crate) struct Export {
    head: Option<Part<'static>>,
    pages: Option<PageCursor>,
    tail: VecDeque<Part<'static>>,
    part_bytes: usize,
}

impl Export {
    /// An image whose log goes up to the entry `end`.
    pub fn new(state: &mut State, basis: Basis, end: Index, part_bytes: usize) -> Self {
        let (after, since) = match basis {
            Basis::Log(after) => (after, None),
            Basis::Store(since) => (state.applied, Some(Some(since))),
            Basis::Nothing => (state.applied, Some(None)),
        };
        let standing = since.map(|since| Standing {
            since,
            clients: state.clients.clone(),
            regime: state.regime.clone(),
        });
        let pages = since.map(|since| PageCursor {
            snapshot: state.store.snapshot(),
            since: since.map(|position: Position| position.index),
            page: 0,
            entry: 0,
            values: Vec::new(),
        });

        let sessions = since.map(|_| session_parts(&state.sessions, part_bytes));
        let (mut tail, mut index) = (sessions.unwrap_or_default(), after.index);
        while let Some(mut run) =
            state.log.suffix(index, part_bytes).filter(|run| index < end && !run.entries.is_empty())
        {
            run.entries.truncate((end - index) as usize);
            index = run.end().index;
            tail.push_back(Part::Entries(run));
        }
        tail.push_back(Part::End);
        let head =
            Part::Head { pages: standing, after, committed: state.log.committed().min(index) };
        Export { head: Some(head), pages, tail, part_bytes }
    }

    /// Adds this replica's own records, which are no part of the state that peers copy.
    pub fn with_records(mut self, records: Records) -> Self {
        let end = self.tail.pop_back();
        self.tail.extend(records.into_parts(self.part_bytes).map(Part::Records).chain(end));
        self
    }

    /// Appends the next part to `out`, or returns `false` after the last.
    pub fn write_next(&mut self, out: &mut Vec<u8>) -> Result<bool, StoreError> {
        if let (None, Some(pages)) = (&self.head, &mut self.pages) {
            if pages.write_next(self.part_bytes, out)? {
                return Ok(true);
            }
            self.pages = None;
        }
        let part = self.head.take().or_else(|| self.tail.pop_front());
        Ok(part.map(|part| wire::encode_into(&part, out)).is_some())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ImportError {
    /// The parts do not make an image, or it does not fit the state.
    Misfit,
    Store(StoreError),
}

impl From<StoreError> for ImportError {
    fn from(error: StoreError) -> Self {
        if error == StoreError::Misfit { ImportError::Misfit } else { ImportError::Store(error) }
    }
}

impl From<Mismatch> for ImportError {
    fn from(_: Mismatch) -> Self {
        ImportError::Misfit
    }
}

/// A state that has been read in, and is kept apart until it is adopted.
pub(crate) struct Image {
    pages: Option<(Standing, Staging)>,
    /// They stand where the pages do.
    sessions: Sessions,
    suffix: Suffix,
    committed: Index,
    records: Records,
}

impl Image {
    pub fn end(&self) -> Position {
        self.suffix.end()
    }

    pub fn basis(&self) -> Basis {
        match &self.pages {
            None => Basis::Log(self.suffix.after),
            Some((Standing { since: Some(since), .. }, _)) => Basis::Store(*since),
            Some(_) => Basis::Nothing,
        }
    }

    pub fn into_records(self) -> Records {
        self.records
    }

    /// Drops the entries that its source did not know to be committed.
    pub fn keep_committed(&mut self) {
        self.suffix
            .entries
            .truncate(self.committed.saturating_sub(self.suffix.after.index) as usize);
    }
}

/// Reads an image in, part by part.
#[derive(Default)]
pub(crate) struct Import(Option<Image>);

impl Import {
    /// The number of the page that comes next, counted from 1 in this image.
    pub fn next_page(&self) -> Option<usize> {
        let Image { pages, suffix, .. } = self.0.as_ref()?;
        pages
            .as_ref()
            .filter(|_| suffix.entries.is_empty())
            .map(|(_, staging)| staging.page_count() + 1)
    }

    pub fn has_pages(&self) -> bool {
        self.0.as_ref().is_some_and(|image| image.pages.is_some())
    }

    /// Returns the image after its last part.
    pub fn take(&mut self, part: &[u8], store: &mut Store) -> Result<Option<Image>, ImportError> {
        match (wire::decode(part).ok_or(ImportError::Misfit)?, &mut self.0) {
            (Part::Head { pages, after, committed }, None)
                if pages.iter().all(|it| it.clients.is_consistent()) =>
            {
                let pages = pages.map(|standing| (standing, store.staging()));
                let suffix = Suffix { after, entries: Vec::new() };
                let (sessions, records) = Default::default();
                self.0 = Some(Image { pages, sessions, suffix, committed, records });
            }
            (Part::BarePage(piece), Some(Image { pages: Some((_, staging)), .. })) => {
                piece.stage(store, staging)?
            }
            (Part::Page(piece, deletions), Some(Image { pages: Some((_, staging)), .. })) => {
                piece.stage(store, staging)?;
                staging.set_deletions(piece.id, deletions);
            }
            (Part::Sessions(part), Some(Image { pages: Some(_), sessions, .. }))
                if part.iter().all(|(.., it)| it.is_consistent()) =>
            {
                part.into_iter().for_each(|(holder, id, it)| sessions.insert(holder, id, it))
            }
            (Part::Entries(run), Some(image)) if run.after == image.end() => {
                image.suffix.entries.extend(run.entries)
            }
            (Part::Records(Records { view, records }), Some(image)) => {
                image.records.view = view;
                image.records.records.extend(records);
            }
            (Part::End, image @ Some(_)) => return Ok(image.take()),
            _ => return Err(ImportError::Misfit),
        }
        Ok(None)
    }
}

impl State {
    /// Takes on an image. Its pages replace the log as well; its entries are merged.
    pub fn adopt(&mut self, image: Image) -> Result<(), ImportError> {
        if let Some((Standing { since, clients, regime }, staging)) = image.pages {
            if since.is_some_and(|since| since != self.applied) {
                return Err(ImportError::Misfit);
            }
            self.store.install(staging)?;
            (self.clients, self.regime, self.applied) = (clients, regime, image.suffix.after);
            self.sessions = image.sessions;
            self.follow_service_version();
            self.log.jump_to(self.applied);
        }
        self.log.merge(image.suffix)?;
        self.log.restore(image.records);
        Ok(self.log.commit(image.committed)?)
    }
}
