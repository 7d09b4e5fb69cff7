//! Going through a snapshot's pages once.

use super::index::Holding;
use super::space::Hold;
use super::vault::Vault;
use super::{Page, Snapshot};

/// A snapshot that lets go of each page as it passes it. The writer then has no need to copy that
/// page, and the pages that it did copy are not all freed in one long pause.
pub struct Walk {
    pages: std::vec::IntoIter<Holding>,
    vault: Vault,
    _pin: Hold,
}

impl From<Snapshot> for Walk {
    fn from(Snapshot { contents, _pin }: Snapshot) -> Self {
        Walk { pages: contents.index.pages.into_iter(), vault: contents.vault, _pin }
    }
}

impl Walk {
    /// The page at which it stands, or `None` after the last.
    pub fn page(&self) -> Option<Page<'_>> {
        Some(Page { table: self.pages.as_slice().first()?, vault: &self.vault })
    }

    /// Goes on to the next page.
    pub fn advance(&mut self) {
        self.pages.next();
    }
}
