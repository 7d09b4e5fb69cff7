//! The commands that the service knows, and why it refuses the rest.

use recipe_core::Access::{Read, Write};
use recipe_core::{Access, Command, Scope, Signature};

use super::set::{BadOption, Set};
use crate::words::{quoted, wrong_arity};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Append,
    DbSize,
    Decr,
    Del,
    Exists,
    Flush,
    Get,
    GetDel,
    Incr,
    IncrByFloat,
    MGet,
    MSet,
    MSetNx,
    Ping,
    Scan,
    Set,
    SetNx,
    StrLen,
    Type,
}

type Row = (Verb, Signature);

const fn row(verb: Verb, name: &'static str, arity: i8, access: Access, scope: Scope) -> Row {
    (verb, Signature { name, arity, access, scope })
}

pub(super) static VERBS: [Row; 23] = [
    row(Verb::Get, "get", 2, Read, Scope::FIRST),
    row(Verb::Set, "set", -3, Write, Scope::FIRST),
    row(Verb::Del, "del", -2, Write, Scope::EACH),
    row(Verb::Del, "unlink", -2, Write, Scope::EACH),
    row(Verb::Exists, "exists", -2, Read, Scope::EACH),
    row(Verb::Incr, "incr", 2, Write, Scope::FIRST),
    row(Verb::Incr, "incrby", 3, Write, Scope::FIRST),
    row(Verb::Decr, "decr", 2, Write, Scope::FIRST),
    row(Verb::Decr, "decrby", 3, Write, Scope::FIRST),
    row(Verb::IncrByFloat, "incrbyfloat", 3, Write, Scope::FIRST),
    row(Verb::Ping, "ping", -1, Access::None, Scope::NOTHING),
    row(Verb::MGet, "mget", -2, Read, Scope::EACH),
    row(Verb::MSet, "mset", -3, Write, Scope::PAIRS),
    row(Verb::MSetNx, "msetnx", -3, Write, Scope::PAIRS),
    row(Verb::SetNx, "setnx", 3, Write, Scope::FIRST),
    row(Verb::GetDel, "getdel", 2, Write, Scope::FIRST),
    row(Verb::Append, "append", 3, Write, Scope::FIRST),
    row(Verb::StrLen, "strlen", 2, Read, Scope::FIRST),
    row(Verb::Type, "type", 2, Read, Scope::FIRST),
    row(Verb::Scan, "scan", -2, Read, Scope::Keyspace),
    row(Verb::DbSize, "dbsize", 1, Read, Scope::Keyspace),
    row(Verb::Flush, "flushdb", -1, Write, Scope::Keyspace),
    row(Verb::Flush, "flushall", -1, Write, Scope::Keyspace),
];

const ABOUT_EXPIRY: [&str; 13] = [
    "EXPIRE",
    "EXPIREAT",
    "EXPIRETIME",
    "GETEX",
    "MSETEX",
    "PERSIST",
    "PEXPIRE",
    "PEXPIREAT",
    "PEXPIRETIME",
    "PSETEX",
    "PTTL",
    "SETEX",
    "TTL",
];

/// Why a command is not run. It also spoils a transaction that it is sent in.
pub(super) enum Refusal<'a> {
    Unknown(Command<'a>),
    Arity(&'static str),
    /// The command or option that asks for it.
    Expiry(&'a [u8]),
}

impl Refusal<'_> {
    pub fn text(&self) -> String {
        match *self {
            Refusal::Unknown(command) => {
                let name = quoted(command.name());
                let first: String =
                    command.arguments().take(8).map(|it| quoted(it) + " ").collect();
                format!("ERR unknown command {name}, with args beginning with: {first}")
            }
            Refusal::Arity(name) => wrong_arity(name),
            Refusal::Expiry(word) => format!(
                "ERR {} is not supported, because expiry needs a clock that hosts cannot bend; nothing was changed, so delete keys yourself when they are due",
                quoted(word)
            ),
        }
    }
}

pub(super) fn look_up(command: Command<'_>) -> Result<&'static Row, Refusal<'_>> {
    match VERBS.iter().find(|(_, signature)| command.is(signature.name)) {
        Some((_, signature)) if !signature.fits(command) => Err(Refusal::Arity(signature.name)),
        Some(row @ (Verb::Set, _)) => match Set::parse(command) {
            Err(BadOption::Expiry(option)) => Err(Refusal::Expiry(option)),
            _ => Ok(row),
        },
        Some(row) => Ok(row),
        None if ABOUT_EXPIRY.iter().any(|name| command.is(name)) => {
            Err(Refusal::Expiry(command.name()))
        }
        None => Err(Refusal::Unknown(command)),
    }
}

/// A command's first two arguments, where its arity has promised them.
pub(super) fn key_and_value(command: Command<'_>) -> (&[u8], &[u8]) {
    let mut arguments = command.arguments();
    (arguments.next().unwrap_or_default(), arguments.next().unwrap_or_default())
}
