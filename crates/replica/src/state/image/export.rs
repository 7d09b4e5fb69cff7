//! Writing a state out as an image.

use std::collections::VecDeque;

use recipe_core::log::Records;
use recipe_core::store::{StoreError, Value, Walk};
use recipe_core::{Index, Position};
use serde_bytes::Bytes;

use super::{Basis, Part, Piece, Standing};
use crate::state::sessions::Session;
use crate::state::{Sessions, State};
use crate::wire;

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

struct PageCursor {
    walk: Walk,
    since: Option<Index>,
    entry: usize,
    values: Vec<u8>,
}

impl PageCursor {
    fn write_next(&mut self, max_bytes: usize, out: &mut Vec<u8>) -> Result<bool, StoreError> {
        let page = loop {
            match self.walk.page() {
                Some(page) if self.since.is_some_and(|since| page.version() <= since) => {
                    self.walk.advance()
                }
                Some(page) => break page,
                None => return Ok(false),
            }
        };
        let (mut taken, mut bytes) = (Vec::new(), 0);
        let mut rest = page.entries().skip(self.entry).peekable();
        while let Some((key, value)) = rest.next_if(|_| bytes < max_bytes) {
            taken.push((key, value));
            bytes += key.len() + value.size();
        }
        let has_more = rest.next().is_some();
        drop(rest);

        self.values.clear();
        Value::append_all(taken.iter().map(|&(_, value)| value), &mut self.values)?;
        let mut end = 0;
        let entries = taken.iter().map(|&(key, value)| {
            end += value.size();
            (Bytes::new(key), value.version(), Bytes::new(&self.values[end - value.size()..end]))
        });
        let piece = Piece { id: page.id(), version: page.version(), entries: entries.collect() };
        wire::encode_into(&Part::Page(piece, page.deletions().clone()), out);
        if has_more {
            self.entry += taken.len();
        } else {
            self.entry = 0;
            self.walk.advance();
        }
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
            walk: state.store.snapshot().into(),
            since: since.map(|position: Position| position.index),
            entry: 0,
            values: Vec::new(),
        });

        let sessions = since.map(|_| session_parts(&state.sessions, part_bytes));
        let (mut tail, mut index) = (sessions.unwrap_or_default(), after.index);
        if since.is_some() {
            tail.push_front(Part::History(state.history.clone().into()));
        }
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
