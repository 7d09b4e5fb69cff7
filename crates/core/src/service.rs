//! What a cluster replicates.

use std::sync::Arc;

use crate::store::{Contents, StoreError, Writer};
use crate::{Access, Command, Reply, Scope, Signature};

/// A command as an operation on one key, which is all that [registers](crate::registers) can do.
/// The replies are those of Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register<'a> {
    /// Reads the key's value.
    Get(&'a [u8]),
    /// Reads whether the key has a value.
    Exists(&'a [u8]),
    /// Reads the length of the key's value, or 0.
    Length(&'a [u8]),
    /// Reads the key's type: `string` or `none`.
    Type(&'a [u8]),
    /// Gives the key this value.
    Set(&'a [u8], &'a [u8]),
    /// Reads whether the key has a value, and then, not in the same step, removes any that it has.
    Del(&'a [u8]),
}

impl<'a> Register<'a> {
    /// The key.
    pub fn key(self) -> &'a [u8] {
        match self {
            Self::Get(key) | Self::Exists(key) | Self::Length(key) | Self::Type(key) => key,
            Self::Set(key, _) | Self::Del(key) => key,
        }
    }
}

/// A deterministic function from a command and the store to a reply.
///
/// A service keeps all its state in the store, and so is durable and transferable for nothing.
///
/// The replica answers what Redis clients send on connecting (`HELLO`, `CLIENT`, `SELECT`, `COMMAND`,
/// `INFO`, `ECHO` and `QUIT`) if the service refuses it: with [`Access::None`], and an error.
///
/// # Duties
/// - The same command on the same contents gives the same reply and the same writes, on every
///   replica: no clock, randomness or state of its own.
/// - It answers each command, and panics on none, however odd.
/// - It passes on any [`StoreError`]. The replica then stops, and no reply is sent.
///
/// ```
/// use recipe_core::store::{Contents, StoreError, Writer};
/// use recipe_core::{Access, Command, Reply, Service};
///
/// /// `CLAIM name` succeeds once per name.
/// struct Names;
///
/// impl Service for Names {
///     fn access(&self, command: Command) -> Access {
///         if command.is("CLAIM") { Access::Write } else { Access::None }
///     }
///
///     fn read(&self, _: Command, _: &Contents, reply: Reply) -> Result<(), StoreError> {
///         reply.error("ERR the only command is CLAIM");
///         Ok(())
///     }
///
///     fn write(&self, command: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
///         match command.exactly() {
///             Some([name]) if store.get(name).is_some() => reply.integer(0),
///             Some([name]) => store.set(name, b"").map(|()| reply.integer(1))?,
///             None => reply.error("ERR CLAIM takes one name"),
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Service: Send + Sync {
    /// Its name. A cluster records it when it is founded, and refuses replicas with another.
    fn name(&self) -> &str {
        "unnamed"
    }

    /// Raise this by one with any change to what a command replies or writes, new commands included.
    ///
    /// A cluster runs one version at a time, which its owner changes once every seat has a build with
    /// the new one. Until then such a build runs the [previous](Self::previous) one.
    fn version(&self) -> u32 {
        1
    }

    /// The version before this one, for as long as a cluster or a journal may still need it.
    fn previous(&self) -> Option<Arc<dyn Service>> {
        None
    }

    /// Sorts a command by its words alone. The replica that takes the command calls this first.
    fn access(&self, command: Command<'_>) -> Access;

    /// Answers a command that does not write, at the replica that took it.
    fn read(
        &self,
        command: Command<'_>,
        store: &Contents,
        reply: Reply<'_>,
    ) -> Result<(), StoreError>;

    /// Runs a command that may write. Every replica does, once, in the same order.
    fn write(
        &self,
        command: Command<'_>,
        store: &mut Writer<'_>,
        reply: Reply<'_>,
    ) -> Result<(), StoreError>;

    /// What a command does to one key, if that is all it does. A protocol on registers serves only
    /// such commands. [`write`](Self::write) still runs those that write, later, and has to agree.
    fn register<'a>(&self, _command: Command<'a>) -> Option<Register<'a>> {
        None
    }

    /// Whether a command that writes can add nothing to the store. A full store takes only these,
    /// and answers the others with `OOM`.
    fn only_removes(&self, command: Command<'_>) -> bool {
        matches!(self.register(command), Some(Register::Del(_)))
    }

    /// The keys that a command may read or write, by its words alone.
    fn scope(&self, _command: Command<'_>) -> Scope {
        Scope::Keyspace
    }

    /// The commands that `COMMAND` lists.
    fn signatures(&self) -> Vec<Signature> {
        Vec::new()
    }

    /// Whether clients may put its commands between `MULTI` and `EXEC`, and `WATCH` the keys of its
    /// store. It then has to refuse those commands itself, and `DISCARD` and `UNWATCH`.
    fn has_transactions(&self) -> bool {
        false
    }

    /// About how many bytes of the store these commands read if they run in a row, where `size_of`
    /// gives the length of a key's value before the first.
    ///
    /// The replica cuts pipelines by this. It also refuses transactions by it, so a service that has
    /// them must give the same figure whenever an entry is applied.
    fn bytes_read(
        &self,
        commands: &mut dyn Iterator<Item = Command<'_>>,
        size_of: &dyn Fn(&[u8]) -> usize,
    ) -> usize {
        commands.flat_map(Command::arguments).map(size_of).fold(0, usize::saturating_add)
    }
}
