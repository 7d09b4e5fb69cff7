//! Reading a client's words, and complaining about them, as Redis does.

pub(crate) const NOT_AN_INTEGER: &str = "ERR value is not an integer or out of range";
pub(crate) const SYNTAX_ERROR: &str = "ERR syntax error";

/// A client's word, made fit to stand in an error.
pub(crate) fn quoted(word: &[u8]) -> String {
    format!("'{}'", word[..word.len().min(64)].escape_ascii())
}

pub(crate) fn wrong_arity(name: &str) -> String {
    format!("ERR wrong number of arguments for '{name}' command")
}

/// Whether a word is this one, in any case.
pub(crate) fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

/// Redis counts only the canonical spelling as a number: no sign, space or zero to spare.
pub(crate) fn integer(word: &[u8]) -> Option<i64> {
    let is_canonical = matches!(word, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    str::from_utf8(word).ok().filter(|_| is_canonical)?.parse().ok()
}
