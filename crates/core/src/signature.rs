//! What a service says about its commands without running them.

use crate::Command;

/// What a command needs from the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing: its answer does not depend on the store, so any replica gives it at once.
    None,
    /// It only reads.
    Read,
    /// It may write.
    Write,
}

/// The keys of the store that a command may read or write.
///
/// ```
/// use recipe_core::{Command, Scope};
///
/// let bytes = Command::encode(&[b"MSET", b"a", b"1", b"b", b"2"]);
/// let command = Command::all_in(&bytes).next().unwrap();
/// assert!(Scope::PAIRS.keys(command).unwrap().eq([b"a", b"b"]));
/// assert!(Scope::Keyspace.keys(command).is_none());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Any key, whether it is named or not.
    Keyspace,
    /// Those that some of its arguments name.
    Arguments {
        /// The first such argument, counted from 0.
        first: usize,
        /// How many arguments lie between each of them and the next.
        gap: usize,
        /// The most that there are.
        most: usize,
    },
}

impl Scope {
    /// No key at all.
    pub const NOTHING: Scope = Scope::Arguments { first: 0, gap: 0, most: 0 };
    /// The first argument.
    pub const FIRST: Scope = Scope::Arguments { first: 0, gap: 0, most: 1 };
    /// Every argument.
    pub const EACH: Scope = Scope::Arguments { first: 0, gap: 0, most: usize::MAX };
    /// The first of each pair of arguments.
    pub const PAIRS: Scope = Scope::Arguments { first: 0, gap: 1, most: usize::MAX };

    /// The keys that a command of this scope names. `None` for the whole keyspace.
    pub fn keys(self, command: Command<'_>) -> Option<impl Iterator<Item = &[u8]>> {
        let Scope::Arguments { first, gap, most } = self else { return None };
        Some(command.arguments().skip(first).step_by(gap.saturating_add(1)).take(most))
    }
}

/// A command, as Redis's `COMMAND` describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    /// Its name, in lower case.
    pub name: &'static str,
    /// How many words it has, with its name. If negative, it has at least that many.
    pub arity: i8,
    /// What it needs from the store.
    pub access: Access,
    /// Its keys.
    pub scope: Scope,
}

impl Signature {
    /// Whether a command has a number of words that its arity allows.
    pub fn fits(&self, command: Command<'_>) -> bool {
        let least = usize::from(self.arity.unsigned_abs());
        let words = 1 + command.arguments().take(least).count();
        words == least || words > least && self.arity < 0
    }
}
