//! Commands on whole values.

use recipe_core::store::{Contents, StoreError, Value, Writer};
use recipe_core::{Command, Reply};

use crate::limits::MAX_READ_BYTES;

/// `APPEND` makes no value that a command could not have carried. Replicas must agree on this.
const MAX_APPENDED_BYTES: usize = 16 << 20;

#[inline]
pub(super) fn answer(value: Option<Value>, reply: Reply) -> Result<(), StoreError> {
    match value {
        Some(value) => reply.value(value)?,
        None => reply.nil(),
    }
    Ok(())
}

pub(super) fn get_many(command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
    let values: Vec<_> = command.arguments().map(|key| store.get(key)).collect();
    if values.iter().flatten().map(|value| value.size()).sum::<usize>() > MAX_READ_BYTES {
        reply.error(&format!(
            "ERR these values have more than {MAX_READ_BYTES} bytes; ask for fewer at once"
        ));
        return Ok(());
    }
    reply.list(values.into_iter(), answer)
}

/// A command's arguments as keys and values.
pub(super) fn pairs(command: Command<'_>) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut arguments = command.arguments();
    std::iter::from_fn(move || arguments.next().zip(arguments.next()))
}

pub(super) fn set_many(command: Command, store: &mut Writer) -> Result<(), StoreError> {
    pairs(command).try_for_each(|(key, value)| store.set(key, value))
}

pub(super) fn append(
    key: &[u8],
    tail: &[u8],
    store: &mut Writer,
    reply: Reply,
) -> Result<(), StoreError> {
    let length = store.get(key).map_or(0, Value::size) + tail.len();
    if length > MAX_APPENDED_BYTES {
        reply.error(&format!(
            "ERR string exceeds maximum allowed size ({MAX_APPENDED_BYTES} bytes)"
        ));
        return Ok(());
    }
    store.append(key, tail).map(|()| reply.integer(length as i64))
}
