//! The service that simulated replicas run: the real one, with a witness beside it.
//!
//! Each command starts with its operation's number. The witness notes which replica ran which
//! operation at which entry, and passes the rest of the command on.

use std::hash::{Hash, Hasher};
use std::sync::mpsc::Sender;

use recipe_core::store::{Contents, Page, StoreError, Writer};
use recipe_core::{Access, Command, Index, Reply, Service};
use recipe_replica::KeyValue;
use siphasher::sip::SipHasher13;

use crate::operation::filler;

/// One replica ran one operation.
pub(crate) struct Execution {
    pub process: usize,
    pub operation: usize,
    /// The entry that it belongs to, if it writes.
    pub index: Option<Index>,
}

pub(crate) struct Witness {
    pub process: usize,
    pub executions: Sender<Execution>,
}

/// The same for the same keys and values, in any order.
pub(super) fn digest<'a>(entries: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> i64 {
    entries.fold(0, |sum, entry| {
        let mut hasher = SipHasher13::new();
        entry.hash(&mut hasher);
        sum ^ hasher.finish() as i64
    })
}

fn number(word: &[u8]) -> usize {
    str::from_utf8(word).ok().and_then(|word| word.parse().ok()).unwrap_or(usize::MAX)
}

fn with_inner<T>(command: Command, run: impl FnOnce(Command) -> T) -> T {
    let bytes = Command::encode(&command.arguments().collect::<Vec<_>>());
    run(Command::all_in(&bytes).next().expect("it was just encoded"))
}

impl Witness {
    fn note(&self, command: Command, index: Option<Index>) {
        let execution =
            Execution { process: self.process, operation: number(command.name()), index };
        self.executions.send(execution).expect("the cluster outlives its replicas");
    }
}

impl Service for Witness {
    fn access(&self, command: Command) -> Access {
        with_inner(command, |inner| match inner.name() {
            b"FILL" => Access::Write,
            b"DIGEST" => Access::Read,
            _ => KeyValue.access(inner),
        })
    }

    fn read(&self, command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
        self.note(command, None);
        with_inner(command, |inner| {
            if !inner.is("DIGEST") {
                return KeyValue.read(inner, store, reply);
            }
            let opened = store
                .pages()
                .flat_map(Page::entries)
                .map(|(key, value)| Ok((key, value.to_vec()?)));
            let entries = opened.collect::<Result<Vec<_>, StoreError>>()?;
            reply.integer(digest(entries.iter().map(|(key, value)| (*key, &value[..]))));
            Ok(())
        })
    }

    fn write(&self, command: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
        self.note(command, Some(store.version()));
        with_inner(command, |inner| match inner.exactly().filter(|_| inner.is("FILL")) {
            Some([count]) => {
                (0..number(count))
                    .map(filler)
                    .try_for_each(|key| store.set(key.as_bytes(), key.as_bytes()))?;
                reply.status("OK");
                Ok(())
            }
            None => KeyValue.write(inner, store, reply),
        })
    }
}
