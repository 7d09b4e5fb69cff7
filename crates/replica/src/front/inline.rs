//! Inline commands: a line of words, quoted as for `redis-cli`.

use recipe_core::{Command, CommandWriter};

/// The longest line, as in Redis.
pub(super) const MAX_BYTES: usize = 64 << 10;

fn hex(digit: u8) -> Option<u8> {
    char::from(digit).to_digit(16).map(|value| value as u8)
}

/// Reads from after an opening quote to after the closing one.
fn unquote(quote: u8, rest: &mut &[u8], word: &mut Vec<u8>) -> Option<()> {
    loop {
        let (byte, length) = match (quote, *rest) {
            (b'"', &[b'\\', b'x', high, low, ..]) if hex(high).and(hex(low)).is_some() => {
                (hex(high)? << 4 | hex(low)?, 4)
            }
            (b'"', [b'\\', b'n', ..]) => (b'\n', 2),
            (b'"', [b'\\', b'r', ..]) => (b'\r', 2),
            (b'"', [b'\\', b't', ..]) => (b'\t', 2),
            (b'"', [b'\\', b'b', ..]) => (8, 2),
            (b'"', [b'\\', b'a', ..]) => (7, 2),
            (b'"', &[b'\\', byte, ..]) | (_, &[b'\\', byte @ b'\'', ..]) => (byte, 2),
            _ if *rest.first()? == quote => return rest.split_off_first().map(drop),
            _ => (rest[0], 1),
        };
        word.push(byte);
        *rest = &rest[length..];
    }
}

/// Shows `take` each word of a line. `None` if a quote is left open.
pub(super) fn split(line: &[u8], mut take: impl FnMut(&[u8])) -> Option<()> {
    let (mut rest, mut word) = (line.trim_ascii_start(), Vec::new());
    while !rest.is_empty() {
        word.clear();
        while let Some(&byte) = rest.split_off_first().filter(|byte| !byte.is_ascii_whitespace()) {
            match byte {
                b'"' | b'\'' => unquote(byte, &mut rest, &mut word)?,
                _ => word.push(byte),
            }
        }
        take(&word);
        rest = rest.trim_ascii_start();
    }
    Some(())
}

/// Appends a line's command to `out`, if it has one. Its quotes are known to be closed.
#[inline(never)]
pub(super) fn translate<'a>(line: &[u8], out: &'a mut Vec<u8>) -> Option<Command<'a>> {
    line.trim_ascii_start().first()?;
    let mut writer = CommandWriter::new(out);
    split(line, |word| writer.word(word));
    Some(writer.finish())
}
