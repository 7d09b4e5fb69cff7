//! A state as a stream of bounded parts. Checkpoints and state transfers are both such streams.
//!
//! The parts are a head, then pages, then the history, then sessions, then entries, then records, then an end.

mod export;
mod import;

use recipe_core::log::{Records, Suffix};
use recipe_core::store::{Deletions, PageId};
use recipe_core::{Index, Position};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

pub(crate) use self::export::Export;
pub(crate) use self::import::{Image, Import, ImportError};
use super::sessions::Session;
use super::{Clients, History, Holder, Regime, SessionId};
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

#[derive(Serialize, Deserialize)]
enum Part<'a> {
    Head {
        pages: Option<Standing>,
        after: Position,
        committed: Index,
    },
    /// Never written or accepted. Stored parts carry their variant's number, which this keeps in place.
    Unused,
    Entries(Suffix),
    End,
    Records(Records),
    Page(#[serde(borrow)] Piece<'a>, Deletions),
    Sessions(Vec<(Holder, SessionId, Session)>),
    History(Box<History>),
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
