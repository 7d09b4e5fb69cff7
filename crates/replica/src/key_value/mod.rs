//! The built-in service: Redis's commands on strings.

mod cost;
mod counters;
mod pattern;
mod scan;
mod set;
mod strings;
#[cfg(test)]
mod tests;
mod verbs;

use recipe_core::store::{Contents, StoreError, Value, Writer};
use recipe_core::{Access, Command, Register, Reply, Scope, Service, Signature};

use self::set::Set;
use self::verbs::{VERBS, Verb, key_and_value, look_up};
use crate::words::{SYNTAX_ERROR, is, wrong_arity};

/// The key-value service: Redis's commands on strings, with Redis's replies, and without expiry.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyValue;

/// The key of a `GET`. Most commands are this or the next, and skip the table.
#[inline]
fn plain_get(command: Command<'_>) -> Option<[&[u8]; 1]> {
    command.is("GET").then(|| command.exactly())?
}

/// The key and value of a `SET` without options.
#[inline]
fn plain_set(command: Command<'_>) -> Option<[&[u8]; 2]> {
    command.is("SET").then(|| command.exactly())?
}

#[inline(never)]
fn access(command: Command) -> Access {
    look_up(command).map_or(Access::None, |(_, signature)| signature.access)
}

#[inline(never)]
fn read(command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
    let (key, _) = key_and_value(command);
    match look_up(command).map(|&(verb, _)| verb) {
        Ok(Verb::MGet) => strings::get_many(command, store, reply)?,
        Ok(Verb::Exists) => {
            reply.integer(command.arguments().filter_map(|key| store.get(key)).count() as i64)
        }
        Ok(Verb::StrLen) => reply.integer(store.get(key).map_or(0, Value::size) as i64),
        Ok(Verb::Type) => reply.status(store.get(key).map_or("none", |_| "string")),
        Ok(Verb::DbSize) => reply.integer(store.key_count() as i64),
        Ok(Verb::Scan) => scan::scan(command, store, reply)?,
        Ok(Verb::Ping) => match command.arguments().count() {
            0 => reply.status("PONG"),
            1 => reply.bytes(key),
            _ => reply.error(&wrong_arity("ping")),
        },
        Ok(_) => reply.error("ERR this command writes"),
        Err(refusal) => reply.error(&refusal.text()),
    }
    Ok(())
}

#[inline(never)]
fn write(command: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
    let Ok(&(verb, signature)) = look_up(command) else { return read(command, store, reply) };
    let (key, value) = key_and_value(command);
    match verb {
        Verb::Set => match Set::parse(command) {
            Ok(set) => set.run(store, reply)?,
            Err(_) => reply.error(SYNTAX_ERROR),
        },
        Verb::Del => {
            reply.integer(command.arguments().filter(|key| store.remove(key)).count() as i64)
        }
        Verb::GetDel => {
            strings::answer(store.get(key), reply)?;
            store.remove(key);
        }
        Verb::MSet | Verb::MSetNx if command.arguments().count() % 2 == 1 => {
            reply.error(&wrong_arity(signature.name))
        }
        Verb::MSet => strings::set_many(command, store).map(|()| reply.status("OK"))?,
        Verb::SetNx | Verb::MSetNx => {
            match strings::pairs(command).any(|(key, _)| store.get(key).is_some()) {
                true => reply.integer(0),
                false => strings::set_many(command, store).map(|()| reply.integer(1))?,
            }
        }
        Verb::Append => strings::append(key, value, store, reply)?,
        Verb::Incr => counters::add(key, 1, command.arguments().nth(1), store, reply)?,
        Verb::Decr => counters::add(key, -1, command.arguments().nth(1), store, reply)?,
        Verb::IncrByFloat => counters::add_decimal(key, value, store, reply)?,
        Verb::Flush => match command.arguments().count() {
            count if count == 0 || count == 1 && (is(key, "SYNC") || is(key, "ASYNC")) => {
                store.clear();
                reply.status("OK")
            }
            _ => reply.error(SYNTAX_ERROR),
        },
        _ => read(command, store, reply)?,
    }
    Ok(())
}

#[inline(never)]
fn register(command: Command<'_>) -> Option<Register<'_>> {
    let (key, value) = key_and_value(command);
    match (look_up(command).ok()?.0, command.arguments().take(3).count()) {
        (Verb::Set, _) if Set::parse(command).ok()?.is_blind() => Some(Register::Set(key, value)),
        (Verb::MSet, 2) => Some(Register::Set(key, value)),
        (Verb::Del, 1) => Some(Register::Del(key)),
        (Verb::Exists, 1) => Some(Register::Exists(key)),
        (Verb::StrLen, _) => Some(Register::Length(key)),
        (Verb::Type, _) => Some(Register::Type(key)),
        _ => None,
    }
}

impl Service for KeyValue {
    fn name(&self) -> &str {
        "key-value"
    }

    fn access(&self, command: Command) -> Access {
        if plain_get(command).is_some() {
            Access::Read
        } else if plain_set(command).is_some() {
            Access::Write
        } else {
            access(command)
        }
    }

    fn read(&self, command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
        match plain_get(command) {
            Some([key]) => strings::answer(store.get(key), reply),
            None => read(command, store, reply),
        }
    }

    fn write(&self, command: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
        match plain_set(command) {
            Some([key, value]) => store.set(key, value).map(|()| reply.status("OK")),
            None => write(command, store, reply),
        }
    }

    fn register<'a>(&self, command: Command<'a>) -> Option<Register<'a>> {
        if let Some([key]) = plain_get(command) {
            Some(Register::Get(key))
        } else if let Some([key, value]) = plain_set(command) {
            Some(Register::Set(key, value))
        } else {
            register(command)
        }
    }

    fn only_removes(&self, command: Command) -> bool {
        matches!(look_up(command), Ok((Verb::Del | Verb::GetDel | Verb::Flush, _)))
    }

    fn scope(&self, command: Command) -> Scope {
        look_up(command).map_or(Scope::NOTHING, |(_, signature)| signature.scope)
    }

    fn signatures(&self) -> Vec<Signature> {
        VERBS.iter().map(|&(_, signature)| signature).collect()
    }

    fn has_transactions(&self) -> bool {
        true
    }

    fn bytes_read(
        &self,
        commands: &mut dyn Iterator<Item = Command<'_>>,
        size_of: &dyn Fn(&[u8]) -> usize,
    ) -> usize {
        cost::bytes_read(commands, size_of)
    }
}
