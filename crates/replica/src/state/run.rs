//! Runs the writes of one batch.
//!
//! The seat that took a request judged it by what it knew then. It may have been cut off, or the store may
//! have changed since. So two things are judged again here, where every replica knows the same:
//! - A client that the log's charter no longer lists gets `NOAUTH` for each command.
//! - Once the replies are longer than the batch said they would be, the rest of it is left out, and its
//!   seat sends that again. Values can grow while a batch is on its way, and one that read a large
//!   value thousands of times would hold every replica up, again at each restart.

use std::collections::BTreeSet;

use recipe_core::store::{StoreError, Writer};
use recipe_core::{Command, Commands, Internal, Reply, Service};

use super::execution::{self, Reader};
use super::regime::is_listed;
use super::{Holder, Label, NO_SESSION, Replies, SessionId, Sessions};
use crate::limits::SESSIONS_REPLY_BYTES;
use crate::wire;

pub(crate) const REVOKED: &str = "NOAUTH the owner has revoked this client certificate, or never listed it; ask for one from `recipe client add`";

/// Shorter replies do not count against a batch. They cost little, and may be the framework's own errors,
/// whose wording must not decide which writes run.
const COUNTED_REPLY_BYTES: usize = 1024;

/// The writes of one batch, as they run.
pub(crate) struct Run<'a> {
    service: &'a dyn Service,
    writer: Writer<'a>,
    commands: Commands<'a>,
    sessions: &'a mut Sessions,
    listed: &'a BTreeSet<Holder>,
    /// The position of the latest write.
    at: SessionId,
    /// The present commands are those of a client that is not listed.
    is_refused: bool,
    /// `None` in a batch of registers, or of data format 3, which name no clients.
    allowed_bytes: Option<usize>,
    /// The length of the replies that count.
    pub(super) reply_bytes: usize,
    /// The length of those that were recalled for repeats.
    pub(super) recalled_bytes: usize,
    /// The first replies, as far as the table of clients keeps them, and then the latest.
    replies: Vec<u8>,
    max_kept_bytes: usize,
    /// Where the replies that are kept end, once one has not fitted.
    cut: Option<usize>,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        (service, writer): (&'a dyn Service, Writer<'a>),
        (sessions, listed): (&'a mut Sessions, &'a BTreeSet<Holder>),
        commands: Commands<'a>,
        generation: u64,
        max_kept_bytes: usize,
    ) -> Self {
        Run {
            service,
            at: SessionId { generation, index: writer.version(), place: 0 },
            writer,
            commands,
            sessions,
            listed,
            is_refused: false,
            allowed_bytes: None,
            reply_bytes: 0,
            recalled_bytes: 0,
            replies: Vec::new(),
            max_kept_bytes,
            cut: None,
        }
    }

    /// The store between two writes.
    pub fn reader(&self) -> Reader<'_> {
        Reader::within(self.service, &self.writer)
    }

    /// Whether the log's charter lists a client.
    pub fn serves(&self, holder: &Holder) -> bool {
        is_listed(self.listed, holder)
    }

    /// Runs the next write, and returns its reply. `None` if there is none, or the rest is left out.
    pub fn next_write(&mut self) -> Result<Option<&[u8]>, StoreError> {
        if let Some(cut) = self.cut {
            self.replies.truncate(cut);
        }
        let Some(command) = self.next_command() else { return Ok(None) };
        self.replies.extend_from_slice(&[0; 4]);
        let start = self.replies.len();
        let has_run = self.write(command)?;
        if self.replies.len() > self.max_kept_bytes {
            self.cut = Some(start - 4);
        }
        let (before, reply) = self.replies.split_at_mut(start);
        before[start - 4..].copy_from_slice(&(reply.len() as u32).to_le_bytes());
        if !has_run {
            self.recalled_bytes += reply.len();
        } else if reply.len() >= COUNTED_REPLY_BYTES {
            self.reply_bytes += reply.len();
        }
        Ok(Some(reply))
    }

    #[inline]
    fn next_command(&mut self) -> Option<Command<'a>> {
        if self.allowed_bytes.is_some_and(|allowed| self.reply_bytes > allowed) {
            return None;
        }
        loop {
            let command = self.commands.next()?;
            let Some(Internal::From { holder, reply_bytes }) = Internal::read(command) else {
                return Some(command);
            };
            self.is_refused = !holder.try_into().is_ok_and(|holder| self.serves(holder));
            *self.allowed_bytes.get_or_insert(0) += reply_bytes as usize;
        }
    }

    /// Returns `false` for a repeat, whose reply was merely recalled.
    #[inline]
    fn write(&mut self, command: Command) -> Result<bool, StoreError> {
        // Only a batch that asks for the same replies again and again can need more than all that are kept.
        let may_recall = self.recalled_bytes <= SESSIONS_REPLY_BYTES;
        let Run { service, writer, replies: out, sessions, at, .. } = self;
        at.place += 1;
        match Internal::read(command) {
            _ if self.is_refused => Reply::new(out).error(REVOKED),
            Some(Internal::Open(holder)) if holder.len() == size_of::<Holder>() => {
                sessions.open(holder.try_into().unwrap_or_default(), *at, Reply::new(out))
            }
            Some(Internal::Labelled { label, command }) => {
                let mut has_run = false;
                match wire::decode::<Label>(label) {
                    None => Reply::new(out).error(NO_SESSION),
                    Some(label) => sessions.once(label, at.index, may_recall, out, |out| {
                        has_run = true;
                        match label.reads {
                            true => Reader::within(*service, writer).answer(command, out),
                            false => execution::write(command, *service, writer, out),
                        }
                    })?,
                }
                return Ok(has_run);
            }
            _ => execution::write(command, *service, writer, out)?,
        }
        Ok(true)
    }

    /// The replies that the table of clients keeps, and whether any did not fit.
    pub(super) fn finish(mut self) -> (Replies, bool) {
        if self.cut.is_some() {
            self.replies.shrink_to_fit();
        }
        (Replies(self.replies.into()), self.cut.is_some())
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::Entropy;
    use recipe_core::cipher::Secret;
    use recipe_core::store::{MappedArena, Store};

    use super::*;
    use crate::KeyValue;

    const LISTED: Holder = [1; 16];

    /// Runs a batch on a store in which `k` has 2,000 bytes. Returns each reply's start, and the kept ones.
    fn run(batch: &[&[u8]]) -> (Vec<String>, Replies) {
        let entropy = &mut Entropy::from_system();
        let mut store =
            Store::new(Box::new(MappedArena::anonymous()), &Secret::generate(entropy), entropy);
        store.writer(1).set(b"k", &[0; 2000]).unwrap();
        let (batch, tables) = (batch.concat(), (&mut Sessions::default(), &[LISTED].into()));
        let mut run =
            Run::new((&KeyValue, store.writer(2)), tables, Command::all_in(&batch), 1, 4500);
        let mut replies = Vec::new();
        while let Some(reply) = run.next_write().unwrap() {
            replies.push(String::from_utf8_lossy(&reply[..reply.len().min(5)]).trim().to_owned());
            assert!(run.replies.len() < 4500 + 2020);
        }
        (replies, run.finish().0)
    }

    fn from(holder: Holder, reply_bytes: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        Internal::From { holder: &holder, reply_bytes }.append_to(&mut bytes);
        bytes
    }

    fn reads_k(times: usize) -> Vec<u8> {
        Command::encode(&[b"SET", b"k", b"", b"NX", b"GET"]).repeat(times)
    }

    fn deletes_k() -> Vec<u8> {
        Command::encode(&[b"DEL", b"k"])
    }

    #[test]
    fn a_batch_that_names_no_client_runs_whole_but_only_its_first_replies_are_held() {
        let (replies, kept) = run(&[&reads_k(100), &deletes_k()]);
        assert_eq!(replies, [vec!["$2000"; 100], vec![":1"]].concat());
        assert_eq!(kept.iter().map(<[u8]>::len).collect::<Vec<_>>(), [2009; 2]);
    }

    #[test]
    fn the_rest_is_left_out_once_the_replies_are_longer_than_announced() {
        let (replies, _) =
            run(&[&from(LISTED, 5000), &reads_k(100), &from(LISTED, 9999), &deletes_k()]);
        assert_eq!(replies, ["$2000"; 3]);
    }

    #[test]
    fn one_batch_recalls_only_so_much() {
        let mut open = Vec::new();
        Internal::Open(&LISTED).append_to(&mut open);
        let session = SessionId { generation: 1, index: 2, place: 1 };
        let label =
            wire::encode(&Label { holder: LISTED, session, number: 0, answered: 0, reads: false });
        let mut numbered = reads_k(1);
        Internal::label_last(&label, &mut numbered, 0);
        let (replies, _) = run(&[&open, &numbered.repeat(20_000)]);
        let recalled = replies.iter().filter(|reply| *reply == "$2000").count() - 1;
        assert_eq!((recalled, &*replies[20_000]), (SESSIONS_REPLY_BYTES.div_ceil(2009), "-NORE"));
    }

    #[test]
    fn only_a_listed_clients_commands_run() {
        let (replies, _) = run(&[&from([2; 16], 0), &deletes_k(), &from(LISTED, 0), &deletes_k()]);
        assert_eq!(replies, ["-NOAU", ":1"]);
    }
}
