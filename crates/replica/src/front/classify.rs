//! Decides who answers a command. Every command that a client sends passes through [`classify`],
//! once, before it is queued, watched or run.

use recipe_core::store::Contents;
use recipe_core::{Access, Command, Reply, Scope, Service, Signature};

use crate::Rights;
use crate::limits::{MAX_KEY_BYTES, MAX_WORDS};
use crate::words::wrong_arity;

/// Commands about the connection itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Errand {
    Client,
    Command,
    Echo,
    Hello,
    Info,
    Quit,
    Select,
}

/// Commands that shape a transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Control {
    Discard,
    Exec,
    Multi,
    Unwatch,
    Watch,
}

/// The commands that `recipe-client` sends on its own behalf. No service can have their names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Native {
    Evidence,
    Hello,
    Number,
    Open,
    Position,
    Watch,
}

const NATIVE_PREFIX: &[u8] = b"RECIPE.";

pub(super) const STORE_IS_FULL: &str =
    "OOM command not allowed when the store is full; delete keys, or give the seats more room";

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Class {
    /// The service runs it, on the keys of its [`Service::scope`].
    Service(Access),
    /// It touches no key.
    Errand(Errand),
    /// It touches no key, except that each argument of `WATCH` is one.
    Control(Control),
    /// It touches no key, except that each argument of `RECIPE.WATCH` after the first is one.
    Native(Native),
    /// It gets this error, and spoils a transaction that it was meant for.
    Refused(String),
}

impl Class {
    /// This class, or a refusal if its command may add to the store.
    #[inline(never)]
    pub fn without_growth(self, command: Command, service: &dyn Service) -> Class {
        match self {
            Class::Service(access) if may_grow(command, access, service) => {
                Class::Refused(STORE_IS_FULL.into())
            }
            class => class,
        }
    }

    /// This class, or a refusal if its command reads or writes keys.
    #[inline(never)]
    pub fn without_store(self) -> Class {
        match self {
            Class::Service(Access::Read | Access::Write) | Class::Control(Control::Watch) => Class::Refused(
                "ERR the last SELECT was refused, so no database is selected; send SELECT 0 to use the only one".into(),
            ),
            class => class,
        }
    }

    /// This class, or a refusal if its command goes beyond `rights`.
    #[inline(never)]
    pub fn within(self, rights: &Rights, command: Command, service: &dyn Service) -> Class {
        let scope = match self {
            Class::Service(Access::Write) | Class::Native(Native::Open) if rights.read_only => {
                return Class::Refused("NOPERM this client may only read".into());
            }
            Class::Service(Access::Read | Access::Write) => service.scope(command),
            Class::Control(Control::Watch) => Scope::EACH,
            Class::Native(Native::Watch) => Scope::Arguments { first: 1, gap: 0, most: usize::MAX },
            _ => return self,
        };
        let is_allowed = |key: &[u8]| rights.prefixes.iter().any(|prefix| key.starts_with(prefix));
        let why = match scope.keys(command).map(|mut keys| keys.all(is_allowed)) {
            _ if rights.prefixes.is_empty() => return self,
            Some(true) => return self,
            Some(false) => "names another",
            None => "concerns all keys",
        };
        Class::Refused(format!(
            "NOPERM this client is confined to keys with certain prefixes, and the command {why}"
        ))
    }
}

pub(super) fn may_grow(command: Command, access: Access, service: &dyn Service) -> bool {
    access == Access::Write && !service.only_removes(command)
}

const fn keyless(class: Class, name: &'static str, arity: i8) -> (Class, Signature) {
    (class, Signature { name, arity, access: Access::None, scope: Scope::NOTHING })
}

static OWN: [(Class, Signature); 12] = [
    keyless(Class::Control(Control::Multi), "multi", 1),
    keyless(Class::Control(Control::Exec), "exec", 1),
    keyless(Class::Control(Control::Discard), "discard", 1),
    keyless(Class::Control(Control::Unwatch), "unwatch", 1),
    (
        Class::Control(Control::Watch),
        Signature { name: "watch", arity: -2, access: Access::Read, scope: Scope::EACH },
    ),
    keyless(Class::Errand(Errand::Client), "client", -2),
    keyless(Class::Errand(Errand::Command), "command", -1),
    keyless(Class::Errand(Errand::Echo), "echo", 2),
    keyless(Class::Errand(Errand::Hello), "hello", -1),
    keyless(Class::Errand(Errand::Info), "info", -1),
    keyless(Class::Errand(Errand::Quit), "quit", -1),
    keyless(Class::Errand(Errand::Select), "select", 2),
];

/// The front's own commands that go with a service.
fn own(service: &dyn Service) -> impl Iterator<Item = &'static (Class, Signature)> {
    let has_transactions = service.has_transactions();
    OWN.iter().filter(move |(class, _)| has_transactions || !matches!(class, Class::Control(_)))
}

pub(super) fn signatures(service: &dyn Service) -> Vec<Signature> {
    own(service).map(|&(_, signature)| signature).chain(service.signatures()).collect()
}

/// The service's reply to a command of [`Access::None`]: `Err` if that is an error.
pub(super) fn ask(
    service: &dyn Service,
    command: Command,
    store: &Contents,
) -> Result<Vec<u8>, String> {
    let mut reply = Vec::new();
    Reply::collect(&mut reply, |reply| service.read(command, store, reply))
        .map_err(|error| format!("ERR {error}"))?;
    match reply.strip_prefix(b"-").and_then(|line| line.strip_suffix(b"\r\n")) {
        Some(text) => Err(String::from_utf8_lossy(text).into_owned()),
        None => Ok(reply),
    }
}

#[inline]
pub(super) fn classify(command: Command, service: &dyn Service, store: &Contents) -> Class {
    // Each word's length takes four bytes.
    if command.encoded_bytes() > 4 * MAX_WORDS && command.arguments().count() >= MAX_WORDS {
        return Class::Refused(format!(
            "ERR a command may have at most {MAX_WORDS} words; split it up"
        ));
    } else if let Some(name) = command.name().strip_prefix(NATIVE_PREFIX) {
        return classify_native(name);
    }
    match service.access(command) {
        Access::None => classify_unclaimed(command, service, store),
        Access::Write if command.encoded_bytes() > MAX_KEY_BYTES => {
            check_keys(command, service, store)
        }
        access => Class::Service(access),
    }
}

/// Keys lie in trusted memory, and `SCAN` goes through each in one step. One that is there already
/// can still be written and deleted.
#[inline(never)]
fn check_keys(command: Command, service: &dyn Service, store: &Contents) -> Class {
    let mut keys = service.scope(command).keys(command).into_iter().flatten();
    match keys.any(|key| key.len() > MAX_KEY_BYTES && store.get(key).is_none()) {
        true => Class::Refused(format!("ERR a key may have at most {MAX_KEY_BYTES} bytes")),
        false => Class::Service(Access::Write),
    }
}

#[inline(never)]
fn classify_native(name: &[u8]) -> Class {
    Class::Native(match name {
        b"EVIDENCE" => Native::Evidence,
        b"HELLO" => Native::Hello,
        b"NUMBER" => Native::Number,
        b"OPEN" => Native::Open,
        b"POSITION" => Native::Position,
        b"WATCH" => Native::Watch,
        _ => return Class::Refused("ERR this release lacks that command; upgrade it".into()),
    })
}

/// A service keeps any name that it gives a meaning of its own.
#[inline(never)]
fn classify_unclaimed(command: Command, service: &dyn Service, store: &Contents) -> Class {
    let found = own(service).find(|(_, signature)| command.is(signature.name));
    match found.filter(|_| ask(service, command, store).is_err()) {
        Some((class, signature)) if signature.fits(command) => class.clone(),
        Some((_, signature)) => Class::Refused(wrong_arity(signature.name)),
        None => Class::Service(Access::None),
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::Entropy;
    use recipe_core::cipher::Secret;
    use recipe_core::store::{MappedArena, Store, StoreError, Writer};

    use super::*;

    /// Has an `INFO` and a `SELECT` of its own, and no transactions.
    struct Own;

    impl Service for Own {
        fn access(&self, command: Command) -> Access {
            if command.is("SELECT") { Access::Read } else { Access::None }
        }

        fn read(&self, command: Command, _: &Contents, reply: Reply) -> Result<(), StoreError> {
            if command.is("INFO") {
                reply.status("mine")
            } else {
                reply.error("ERR no")
            }
            Ok(())
        }

        fn write(&self, _: Command, _: &mut Writer, _: Reply) -> Result<(), StoreError> {
            unreachable!("no command writes")
        }
    }

    #[test]
    fn the_front_takes_only_what_a_service_refuses() {
        let entropy = &mut Entropy::from_system();
        let store =
            Store::new(Box::new(MappedArena::anonymous()), &Secret::generate(entropy), entropy);
        for (name, class) in [
            ("hello", Class::Errand(Errand::Hello)),
            ("ECHO", Class::Refused(wrong_arity("echo"))),
            ("INFO", Class::Service(Access::None)),
            ("SELECT", Class::Service(Access::Read)),
            ("MULTI", Class::Service(Access::None)),
        ] {
            let bytes = Command::encode(&[name.as_bytes()]);
            let command = Command::all_in(&bytes).next().unwrap();
            assert!(classify(command, &Own, &store) == class, "{name}");
            assert_eq!(Own.scope(command), Scope::Keyspace);
        }
    }
}
