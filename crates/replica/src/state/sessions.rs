//! The table of sessions, which makes a client's write take effect once wherever it is sent again.
//!
//! A client numbers its commands, and starts each connection at the first that has no reply. A
//! connection keeps its order, so a write is a repeat exactly if a number as high has run.

use std::collections::BTreeMap;
use std::fmt;

use recipe_core::store::StoreError;
use recipe_core::{Index, Reply};
use serde::{Deserialize, Serialize};

use super::kept::KeptReplies;
use crate::limits::{MAX_SESSIONS, SESSION_REPLY_BYTES, SESSIONS_REPLY_BYTES};

pub(crate) const NO_SESSION: &str = "NOSESSION this did not run, for lack of a session; open one";
const NO_REPLY: &str = "NOREPLY this is a repeat, and its reply is no longer kept";

/// The start of the fingerprint of a client's certificate. No other certificate finds its sessions.
pub(crate) type Holder = [u8; 16];

pub(crate) fn holder_of(fingerprint: &[u8; 32]) -> Holder {
    std::array::from_fn(|at| fingerprint[at])
}

/// The position that registered a session, so it never returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SessionId {
    pub generation: u64,
    pub index: Index,
    /// Counts the writes of that entry.
    pub place: u64,
}

impl SessionId {
    pub fn parse(word: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(word).ok()?.splitn(3, '.');
        let mut next = || parts.next()?.parse().ok();
        Some(SessionId { generation: next()?, index: next()?, place: next()? })
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.generation, self.index, self.place)
    }
}

/// What goes before a session's command in the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Label {
    pub holder: Holder,
    pub session: SessionId,
    pub number: u64,
    /// The client wants no reply to a command before this one.
    pub answered: u64,
    /// The command only reads, and is in the log to keep its place among writes.
    pub reads: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    /// The entry that last used it.
    used: Index,
    latest: Option<u64>,
    replies: KeptReplies,
}

impl Session {
    pub fn reply_bytes(&self) -> usize {
        self.replies.weight()
    }

    pub fn is_consistent(&self) -> bool {
        self.replies.is_consistent()
    }
}

/// Part of the replicated state.
///
/// Whichever certificate holds the most gives way, so no client can crowd out a more modest one.
#[derive(Default)]
pub(crate) struct Sessions {
    holders: BTreeMap<Holder, BTreeMap<SessionId, Session>>,
    count: usize,
    reply_bytes: usize,
    /// Sessions, and sets of unanswered replies, that were dropped since this was last taken.
    pub evictions: u64,
}

impl Sessions {
    pub(super) fn iter(&self) -> impl Iterator<Item = (Holder, SessionId, &Session)> {
        self.holders.iter().flat_map(|(&holder, sessions)| {
            sessions.iter().map(move |(&id, session)| (holder, id, session))
        })
    }

    pub(super) fn insert(&mut self, holder: Holder, id: SessionId, session: Session) {
        self.count += 1;
        self.reply_bytes += session.reply_bytes();
        if let Some(replaced) = self.holders.entry(holder).or_default().insert(id, session) {
            self.count -= 1;
            self.reply_bytes -= replaced.reply_bytes();
        }
    }

    pub(super) fn open(&mut self, holder: Holder, id: SessionId, reply: Reply) {
        if self.count >= MAX_SESSIONS {
            self.evict_sessions();
        }
        self.insert(holder, id, Session { used: id.index, latest: None, replies: <_>::default() });
        reply.status(&id.to_string());
    }

    /// Answers a command at the end of `out`: by `run`, unless it is a repeat or has no session.
    pub(super) fn once(
        &mut self,
        label: Label,
        index: Index,
        may_recall: bool,
        out: &mut Vec<u8>,
        run: impl FnOnce(&mut Vec<u8>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let sessions = self.holders.get_mut(&label.holder);
        let Some(session) = sessions.and_then(|sessions| sessions.get_mut(&label.session)) else {
            Reply::new(out).error(NO_SESSION);
            return Ok(());
        };
        session.used = index;
        if session.latest >= Some(label.number) {
            if !may_recall || !session.replies.recall(label.number, out) {
                Reply::new(out).error(NO_REPLY);
            }
            return Ok(());
        }
        let start = out.len();
        run(out)?;
        session.latest = Some(label.number);
        self.reply_bytes -= session.reply_bytes();
        session.replies.forget_before(label.answered);
        self.evictions += session.replies.keep(label.number, &out[start..], SESSION_REPLY_BYTES);
        self.reply_bytes += session.reply_bytes();
        while self.reply_bytes > SESSIONS_REPLY_BYTES {
            self.evict_replies();
        }
        Ok(())
    }

    /// The least recently used sessions that make up a sixteenth of the greatest holder's `weight`.
    /// Taking many at once pays for the search.
    fn victims(&self, weight: impl Fn(&Session) -> usize) -> Vec<(Holder, SessionId)> {
        let totals = self.holders.iter().map(|(&it, own)| (own.values().map(&weight).sum(), it));
        let Some((total, holder)): Option<(usize, _)> = totals.max() else { return Vec::new() };
        let mut oldest: Vec<_> =
            self.holders[&holder].iter().map(|(&id, it)| (it.used, id, weight(it))).collect();
        oldest.sort_unstable();
        let mut freed = 0;
        let enough = oldest.into_iter().filter(|&(.., weight)| weight > 0).take_while(|victim| {
            let is_needed = freed < total.div_ceil(16);
            freed += victim.2;
            is_needed
        });
        enough.map(|(_, id, _)| (holder, id)).collect()
    }

    /// This decides which writes run, so it goes by the log alone, and never by any reply.
    fn evict_sessions(&mut self) {
        for (holder, id) in self.victims(|_| 1) {
            let session = self.holders.get_mut(&holder).and_then(|own| own.remove(&id));
            self.reply_bytes -= session.map_or(0, |session| session.reply_bytes());
            self.count -= 1;
            self.evictions += 1;
        }
        self.holders.retain(|_, own| !own.is_empty());
    }

    fn evict_replies(&mut self) {
        for (holder, id) in self.victims(Session::reply_bytes) {
            if let Some(session) = self.holders.get_mut(&holder).and_then(|own| own.get_mut(&id)) {
                self.reply_bytes -= std::mem::take(&mut session.replies).weight();
                self.evictions += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(index: Index) -> SessionId {
        SessionId { generation: 1, index, place: 0 }
    }

    fn open(table: &mut Sessions, holder: u8, index: Index) {
        table.open([holder; 16], id(index), Reply::new(&mut Vec::new()));
    }

    /// The first word of the reply to a command that would answer `fresh`.
    fn send(
        table: &mut Sessions,
        (holder, session): (u8, Index),
        numbers: [u64; 2],
        fresh: &str,
    ) -> String {
        let ([number, answered], mut out) = (numbers, Vec::new());
        let label =
            Label { holder: [holder; 16], session: id(session), number, answered, reads: false };
        let run = |out: &mut Vec<u8>| {
            out.extend_from_slice(fresh.as_bytes());
            Ok(())
        };
        table.once(label, 1 << 40, true, &mut out, run).unwrap();
        String::from_utf8(out).unwrap().split(' ').next().unwrap().into()
    }

    #[test]
    fn a_repeat_gets_the_first_reply_until_that_is_answered() {
        let table = &mut Sessions::default();
        open(table, 1, 7);
        for (holder, numbers, fresh, expected) in [
            (1, [0, 0], "a", "a"),
            (1, [2, 0], "b", "b"),
            (1, [0, 0], "again", "a"),
            (1, [1, 0], "late", "-NOREPLY"),
            (2, [2, 9], "stranger", "-NOSESSION"),
            (1, [3, 2], "c", "c"),
            (1, [0, 0], "again", "-NOREPLY"),
            (1, [2, 0], "again", "b"),
        ] {
            assert_eq!(send(table, (holder, 7), numbers, fresh), expected);
        }
    }

    #[test]
    fn a_flood_of_sessions_evicts_only_its_holders_idle_ones() {
        let table = &mut Sessions::default();
        [(1, 0), (2, 1)].into_iter().for_each(|(holder, index)| open(table, holder, index));
        send(table, (2, 1), [0, 0], "busy");
        (2..3 * MAX_SESSIONS as u64).for_each(|index| open(table, 2, index));
        assert!(table.iter().count() == table.count && table.count <= MAX_SESSIONS);
        assert_eq!(send(table, (1, 0), [0, 0], "modest"), "modest");
        assert_eq!(send(table, (2, 1), [0, 0], "again"), "busy");
        assert_eq!(send(table, (2, 2), [0, 0], "idle"), "-NOSESSION");
    }

    #[test]
    fn a_flood_of_replies_evicts_only_its_holders_and_runs_nothing_twice() {
        let (table, large) = (&mut Sessions::default(), "x".repeat(SESSION_REPLY_BYTES / 3));
        open(table, 1, 0);
        send(table, (1, 0), [0, 0], "modest");
        for index in 1..40 {
            open(table, 2, index);
            (0..4).for_each(|number| _ = send(table, (2, index), [number, 0], &large));
        }
        let held: usize = table.iter().map(|(.., session)| session.reply_bytes()).sum();
        assert!(held == table.reply_bytes && held <= SESSIONS_REPLY_BYTES);
        assert_eq!(send(table, (1, 0), [0, 0], "again"), "modest");
        assert_eq!(send(table, (2, 1), [3, 0], "again"), "-NOREPLY");
        assert_eq!(send(table, (2, 39), [0, 0], "again"), "-NOREPLY");
        assert!(send(table, (2, 39), [3, 0], "again") == large);
    }

    /// Eviction would never get the counts back under their limits.
    #[test]
    fn a_session_that_an_image_lists_twice_counts_once() {
        let table = &mut Sessions::default();
        open(table, 1, 7);
        send(table, (1, 7), [0, 0], "kept");
        let (session, bytes) = (table.holders[&[1; 16]][&id(7)].clone(), table.reply_bytes);
        table.insert([1; 16], id(7), session);
        assert_eq!((table.count, table.reply_bytes), (1, bytes));
    }
}
