//! `SCAN`: one call does a bounded amount of work, whatever it is asked.

use std::ops::ControlFlow;

use recipe_core::store::{Contents, StoreError};
use recipe_core::{Command, Reply};

use super::pattern::Pattern;
use crate::words::{NOT_AN_INTEGER, SYNTAX_ERROR, integer, is, quoted};

/// A call stops once it has looked at this many bytes of keys, or fewer under a long pattern.
pub(super) const MAX_BYTES: usize = 1 << 20;
const MAX_COUNT: usize = 10_000;
const MAX_PATTERN_BYTES: usize = 1024;
/// Pages stay when their keys are deleted, and an empty one is quickly passed.
const MAX_PAGES: usize = 1024;

const OTHER_TYPES: [&str; 5] = ["list", "set", "zset", "hash", "stream"];

struct Scan {
    cursor: u64,
    count: usize,
    pattern: Option<Pattern>,
    wants_strings: bool,
}

fn parse(command: Command) -> Result<Scan, String> {
    let mut arguments = command.arguments();
    let cursor = arguments.next().and_then(|word| str::from_utf8(word).ok()?.parse().ok());
    let cursor = cursor.ok_or("ERR invalid cursor")?;
    let (mut count, mut pattern, mut wants_strings) = (10, &b"*"[..], true);
    while let Some(option) = arguments.next() {
        match arguments.next() {
            Some(word) if is(option, "COUNT") => {
                let asked = integer(word).ok_or(NOT_AN_INTEGER)?.min(MAX_COUNT as i64);
                count = usize::try_from(asked).ok().filter(|&it| it > 0).ok_or(SYNTAX_ERROR)?;
            }
            Some(word) if is(option, "MATCH") => pattern = word,
            Some(word) if is(option, "TYPE") => {
                wants_strings = is(word, "string");
                if !wants_strings && !OTHER_TYPES.iter().any(|name| is(word, name)) {
                    return Err(format!("ERR unknown type name {}", quoted(word)));
                }
            }
            _ => return Err(SYNTAX_ERROR.into()),
        }
    }
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("ERR a pattern may have at most {MAX_PATTERN_BYTES} bytes"));
    }
    let pattern = (pattern != b"*").then(|| Pattern::new(pattern));
    Ok(Scan { cursor, count, pattern, wants_strings })
}

impl Scan {
    fn run(mut self, store: &Contents) -> (u64, Vec<&[u8]>) {
        let (mut keys, mut seen, mut work) = (Vec::new(), 0, 0);
        if !self.wants_strings {
            return (0, keys);
        }
        let cost_per_byte = self.pattern.as_ref().map_or(1, Pattern::cost_per_byte);
        let next = store.scan(self.cursor, MAX_PAGES, |key| {
            if self.pattern.as_mut().is_none_or(|pattern| pattern.matches(key)) {
                keys.push(key);
            }
            (seen, work) = (seen + 1, work + key.len() * cost_per_byte);
            match seen < self.count && work < MAX_BYTES {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        });
        (next, keys)
    }
}

pub(super) fn scan(command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
    let (next, keys) = match parse(command) {
        Ok(scan) => scan.run(store),
        Err(text) => {
            reply.error(&text);
            return Ok(());
        }
    };
    let answer_bytes = |bytes: &[u8], reply: Reply| {
        reply.bytes(bytes);
        Ok(())
    };
    reply.list(0..2, |part, reply| match part {
        0 => answer_bytes(next.to_string().as_bytes(), reply),
        _ => reply.list(keys.iter().copied(), answer_bytes),
    })
}
