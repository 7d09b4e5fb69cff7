//! The service that simulated replicas run: the real one, with a witness beside it.
//!
//! Each command starts with its operation's number. The witness notes which replica ran which
//! operation at which entry, and passes the rest of the command on. One without a number is passed
//! on unseen.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use recipe_core::store::{Contents, Page, StoreError, Writer};
use recipe_core::{Access, Command, Index, Register, Reply, Scope, Service};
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

#[derive(Clone)]
pub(crate) struct Witness {
    pub process: usize,
    /// Whether the protocol runs on registers, whose store lags and takes no digest in order.
    pub has_registers: bool,
    /// Takes the commands that start with `CALL`.
    pub own_service: Option<Arc<dyn Service>>,
    /// All versions behave alike, but the cluster has to change between them at one place in the log.
    pub version: u32,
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

pub(super) fn store_digest(store: &Contents) -> Result<i64, StoreError> {
    let entries = store.pages().flat_map(Page::entries);
    let opened = entries
        .filter(|(key, _)| !key.starts_with(super::LIST_MARKER.as_bytes()))
        .map(|(key, value)| Ok((key, value.to_vec()?)));
    let entries = opened.collect::<Result<Vec<_>, StoreError>>()?;
    Ok(digest(entries.iter().map(|(key, value)| (*key, &value[..]))))
}

pub(super) fn number(word: &[u8]) -> usize {
    str::from_utf8(word).ok().and_then(|word| word.parse().ok()).unwrap_or(usize::MAX)
}

fn is_numbered(command: Command) -> bool {
    command.name().first().is_some_and(u8::is_ascii_digit)
}

impl Witness {
    pub const NAME: &str = "witness";
    pub const LATEST_VERSION: u32 = 2;

    /// The service that a command is for, and the command as that sees it.
    fn route<'a>(&self, command: Command<'a>) -> (&dyn Service, Command<'a>) {
        match (&self.own_service, command.subcommand()) {
            _ if !is_numbered(command) => (&KeyValue, command),
            (Some(service), inner) if inner.is("CALL") => (&**service, inner.subcommand()),
            (_, inner) => (&KeyValue, inner),
        }
    }

    fn note(&self, command: Command, index: Option<Index>) {
        let execution =
            Execution { process: self.process, operation: number(command.name()), index };
        if is_numbered(command) {
            self.executions.send(execution).expect("the cluster outlives its replicas");
        }
    }
}

impl Service for Witness {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn version(&self) -> u32 {
        self.version
    }

    fn previous(&self) -> Option<Arc<dyn Service>> {
        (self.version > 1)
            .then(|| Arc::new(Witness { version: self.version - 1, ..self.clone() }) as _)
    }

    fn only_removes(&self, command: Command) -> bool {
        let (service, inner) = self.route(command);
        service.only_removes(inner)
    }

    fn scope(&self, command: Command) -> Scope {
        match KeyValue.scope(command.subcommand()) {
            Scope::Arguments { first, gap, most } if is_numbered(command) => {
                Scope::Arguments { first: first + 1, gap, most }
            }
            _ => Scope::Keyspace,
        }
    }

    fn access(&self, command: Command) -> Access {
        match command.subcommand().name() {
            b"FILL" => Access::Write,
            b"DIGEST" if self.has_registers => Access::None,
            b"DIGEST" => Access::Read,
            _ => {
                let (service, inner) = self.route(command);
                service.access(inner)
            }
        }
    }

    fn read(&self, command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
        if !self.has_registers {
            self.note(command, None);
        }
        if command.subcommand().is("DIGEST") {
            return store_digest(store).map(|digest| reply.integer(digest));
        }
        let (service, inner) = self.route(command);
        service.read(inner, store, reply)
    }

    fn write(&self, command: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
        self.note(command, Some(store.version()));
        let (service, inner) = self.route(command);
        let Some([count]) = inner.exactly().filter(|_| command.subcommand().is("FILL")) else {
            return service.write(inner, store, reply);
        };
        (0..number(count))
            .map(filler)
            .try_for_each(|key| store.set(key.as_bytes(), key.as_bytes()))?;
        reply.status("OK");
        Ok(())
    }

    fn register<'a>(&self, command: Command<'a>) -> Option<Register<'a>> {
        match command.subcommand() {
            // Nothing reads the fillers, so they may as well appear when this write settles.
            inner if inner.is("FILL") => Some(Register::Set(inner.name(), b"")),
            _ if !is_numbered(command) => KeyValue.register(command),
            inner => KeyValue.register(inner),
        }
    }

    fn has_transactions(&self) -> bool {
        true
    }
}
