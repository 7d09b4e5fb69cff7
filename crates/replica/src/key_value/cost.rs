//! How much of the store commands will read, before they run.
//!
//! Transactions are refused by this figure as they are applied, so stored entries depend on it.

use std::collections::BTreeMap;

use recipe_core::Command;

use super::set::Set;
use super::verbs::{Verb, key_and_value, look_up};
use super::{scan, strings};

pub(super) fn bytes_read(
    commands: &mut dyn Iterator<Item = Command<'_>>,
    size_before: &dyn Fn(&[u8]) -> usize,
) -> usize {
    let mut commands = commands.peekable();
    // The longest that the commands so far can have left each value that they wrote.
    let mut written = BTreeMap::new();
    let mut total = 0usize;
    while let Some(command) = commands.next() {
        let Ok(&(verb, _)) = look_up(command) else { continue };
        let (key, value) = key_and_value(command);
        let size_of = |key| written.get(key).copied().unwrap_or_else(|| size_before(key));
        let set = (verb == Verb::Set).then(|| Set::parse(command).ok()).flatten();
        total = total.saturating_add(match verb {
            Verb::Get | Verb::GetDel => size_of(key),
            Verb::Set if set.as_ref().is_some_and(Set::reads_old) => size_of(key),
            Verb::MGet => command.arguments().map(size_of).sum(),
            Verb::Scan => scan::MAX_BYTES,
            _ => 0,
        });
        match verb {
            _ if commands.peek().is_none() => {}
            Verb::Append => _ = written.insert(key, size_of(key) + value.len()),
            Verb::Set if set.as_ref().is_some_and(Set::is_blind) => {
                written.insert(key, value.len());
            }
            Verb::Set | Verb::SetNx => _ = written.insert(key, size_of(key).max(value.len())),
            Verb::MSet | Verb::MSetNx => {
                for (key, value) in strings::pairs(command) {
                    let size = written.entry(key).or_insert_with(|| size_before(key));
                    *size = value.len().max(*size);
                }
            }
            _ => {}
        }
    }
    total
}
