//! Runs one command: a client's through the service, and a transaction as all of its own.

use recipe_core::store::{Contents, StoreError, Value, Writer};
use recipe_core::{Access, Command, Index, Internal, Reply, Service, Watches};

use crate::limits::MAX_READ_BYTES;

/// The store as reads see it.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(super) service: &'a dyn Service,
    pub(super) contents: &'a Contents,
    /// The last entry whose writes have all run.
    pub(super) complete: Index,
}

impl<'a> Reader<'a> {
    /// The store between two writes of an entry.
    pub(super) fn within(service: &'a dyn Service, writer: &'a Writer) -> Self {
        Reader { service, contents: writer, complete: writer.version().saturating_sub(1) }
    }

    /// About how much of the store a command would read, up to where it would be refused.
    pub fn bytes_read(&self, command: Command) -> usize {
        let size_of = |key: &[u8]| self.contents.get(key).map_or(0, Value::size);
        MAX_READ_BYTES.min(match Internal::read(command) {
            None => self.service.bytes_read(&mut std::iter::once(command), &size_of),
            Some(Internal::Transaction { commands, .. }) => {
                bytes_read(self.service, commands, &size_of)
            }
            Some(_) => 0,
        })
    }

    /// Answers a command that does not write, at the end of `out`.
    #[inline]
    pub fn answer(&self, command: Command, out: &mut Vec<u8>) -> Result<(), StoreError> {
        match Internal::read(command) {
            None => Reply::collect(out, |reply| self.service.read(command, self.contents, reply)),
            Some(internal) => self.answer_internal(internal, out),
        }
    }

    #[inline(never)]
    fn answer_internal(&self, internal: Internal, out: &mut Vec<u8>) -> Result<(), StoreError> {
        match internal {
            Internal::Position => Reply::new(out).integer(self.complete as i64),
            Internal::Answered(reply) => out.extend_from_slice(reply),
            Internal::Open(_) | Internal::Labelled { .. } | Internal::From { .. } => {
                Reply::new(out).error("ERR this command writes")
            }
            Internal::Transaction { watches, commands } => {
                if self.admits(watches, commands, out) {
                    answer_each(commands, out, |command, out| self.answer(command, out))?
                }
            }
        }
        Ok(())
    }

    /// Decides whether a transaction runs, and answers it if not. Every replica decides alike.
    fn admits(&self, watches: Watches, commands: &[u8], out: &mut Vec<u8>) -> bool {
        if watches.iter().any(|(key, since)| self.contents.version_of(key) > since) {
            Reply::new(out).nil_list();
            return false;
        }
        let size_of = |key: &[u8]| self.contents.get(key).map_or(0, Value::size);
        let fits = bytes_read(self.service, commands, &size_of) <= MAX_READ_BYTES;
        if !fits {
            Reply::new(out).error(&format!(
                "EXECABORT Transaction discarded because it may read more than {MAX_READ_BYTES} bytes; split it up"
            ));
        }
        fits
    }
}

/// How much a transaction's commands read, by the service's reckoning.
pub(crate) fn bytes_read(
    service: &dyn Service,
    commands: &[u8],
    size_of: &dyn Fn(&[u8]) -> usize,
) -> usize {
    let mut unanswered = Command::all_in(commands).filter(|&it| Internal::read(it).is_none());
    service.bytes_read(&mut unanswered, size_of)
}

/// Runs all of a transaction's commands, and lists their replies.
fn answer_each(
    commands: &[u8],
    out: &mut Vec<u8>,
    mut run: impl FnMut(Command, &mut Vec<u8>) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    const TOO_LONG: &str = "ERR this command ran, but the transaction's replies are too long";
    // Only replies that the service did not reckon with get this far.
    let end = out.len() + MAX_READ_BYTES + MAX_READ_BYTES / 2;
    Reply::new(out).start_list(Command::all_in(commands).count());
    for command in Command::all_in(commands) {
        let start = out.len();
        match Internal::read(command) {
            // No replica makes such an entry, and nesting would take the stack.
            Some(Internal::Transaction { .. }) => {
                Reply::new(out).error("ERR transactions do not nest")
            }
            _ => run(command, out)?,
        }
        if out.len() > end.max(start + TOO_LONG.len()) {
            out.truncate(start);
            Reply::new(out).error(TOO_LONG);
        }
    }
    Ok(())
}

/// Runs a command that may write, and answers it at the end of `out`.
#[inline]
pub(super) fn write(
    command: Command,
    service: &dyn Service,
    writer: &mut Writer,
    out: &mut Vec<u8>,
) -> Result<(), StoreError> {
    match Internal::read(command) {
        Some(Internal::Transaction { watches, commands }) => {
            transact(watches, commands, service, writer, out)
        }
        _ => Reply::collect(out, |reply| service.write(command, writer, reply)),
    }
}

#[inline(never)]
fn transact(
    watches: Watches,
    commands: &[u8],
    service: &dyn Service,
    writer: &mut Writer,
    out: &mut Vec<u8>,
) -> Result<(), StoreError> {
    if !Reader::within(service, writer).admits(watches, commands, out) {
        return Ok(());
    }
    answer_each(commands, out, |command, out| {
        match Internal::read(command).is_none() && service.access(command) == Access::Write {
            true => write(command, service, writer, out),
            false => Reader::within(service, writer).answer(command, out),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_within_another_does_not_run() {
        let transaction = |commands: &[u8]| {
            let mut bytes = Vec::new();
            Internal::Transaction { watches: Watches(&[]), commands }.append_to(&mut bytes);
            bytes
        };
        let mut out = Vec::new();
        answer_each(&transaction(&transaction(&[])), &mut out, |_, _| panic!("it ran")).unwrap();
        assert_eq!(out, b"*1\r\n-ERR transactions do not nest\r\n");
    }
}
