//! Reading an image in, and taking it on as the state.

use recipe_core::log::{Mismatch, Records, Suffix};
use recipe_core::store::{Staging, Store, StoreError};
use recipe_core::{Index, Position};

use super::{Basis, Part, Piece, Standing};
use crate::state::{History, Sessions, State};
use crate::wire;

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
    /// These two stand where the pages do.
    sessions: Sessions,
    history: Option<History>,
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
                let (sessions, history, records) = Default::default();
                self.0 = Some(Image { pages, sessions, history, suffix, committed, records });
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
            (Part::History(history), Some(image @ Image { pages: Some(_), .. })) => {
                image.history = Some(*history)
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

impl Piece<'_> {
    fn stage(&self, store: &mut Store, staging: &mut Staging) -> Result<(), StoreError> {
        let entries =
            self.entries.iter().map(|&(key, version, value)| (&key[..], version, &value[..]));
        store.stage(staging, self.id, self.version, entries)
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
            self.adopt_history(image.history);
            self.follow_regime();
            self.log.jump_to(self.applied);
        }
        self.log.merge(image.suffix)?;
        self.log.restore(image.records);
        Ok(self.log.commit(image.committed)?)
    }
}
