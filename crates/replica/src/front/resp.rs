//! Reads commands in RESP: arrays of bulk strings, or [inline](super::inline) ones.

use recipe_core::{Command, CommandWriter};

use super::inline;

/// A sign and the digits of any length that could be allowed.
const MAX_NUMBER_BYTES: usize = 20;

/// Why a connection's input cannot be read any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("ERR Protocol error: expected '{}', got '{}'", *.0 as char, .1.escape_ascii())]
    Unexpected(u8, u8),
    #[error("ERR Protocol error: invalid length")]
    Length,
    #[error("ERR Protocol error: a string does not end where its length says")]
    Unterminated,
    #[error("ERR Protocol error: a command may have at most {0} bytes")]
    TooLong(usize),
    #[error("ERR Protocol error: too big inline request")]
    LongLine,
    #[error("ERR Protocol error: unbalanced quotes in request")]
    Quotes,
}

/// Reads a line such as `$5\r\n` at `at`. Returns its number and where it ends, if it is all there.
#[inline]
fn length_line(input: &[u8], at: usize, kind: u8) -> Result<Option<(usize, usize)>, Malformed> {
    let Some((&first, digits)) = input.get(at..).and_then(<[u8]>::split_first) else {
        return Ok(None);
    };
    if first != kind {
        return Err(Malformed::Unexpected(kind, first));
    }
    let mut number = 0usize;
    for (place, &byte) in digits.iter().enumerate() {
        match (byte, digits.get(place + 1)) {
            (b'0'..=b'9', _) if place < MAX_NUMBER_BYTES => {
                number = number.saturating_mul(10).saturating_add(usize::from(byte - b'0'));
            }
            (b'\r', Some(b'\n')) if place > 0 => return Ok(Some((number, at + place + 3))),
            (b'\r', None) => break,
            _ => return Err(Malformed::Length),
        }
    }
    Ok(None)
}

/// Finds where commands end. It remembers how far it got, so a command that trickles in is still
/// scanned once.
#[derive(Default)]
pub(super) struct Parser {
    /// How many words are missing from the command at the start of the input, and where they start.
    unfinished: Option<(usize, usize)>,
    /// How much of an inline command has been searched for its end.
    searched: usize,
}

impl Parser {
    /// The length of the command at the start of `input`, if it is all there.
    #[inline]
    pub fn scan(&mut self, input: &[u8], max_bytes: usize) -> Result<Option<usize>, Malformed> {
        const SHORTEST_WORD: usize = b"$0\r\n\r\n".len();
        let (mut words, mut at) = match self.unfinished.take() {
            Some(progress) => progress,
            None if input.first().is_some_and(|&first| first != b'*') => {
                return self.scan_line(input, max_bytes);
            }
            None => match length_line(input, 0, b'*')? {
                Some((words, _)) if words > max_bytes / SHORTEST_WORD => {
                    return Err(Malformed::TooLong(max_bytes));
                }
                Some(start) => start,
                None => return Ok(None),
            },
        };
        while words > 0 {
            let Some((length, start)) = length_line(input, at, b'$')? else { break };
            let end = start.saturating_add(length).saturating_add(2);
            if end > max_bytes {
                return Err(Malformed::TooLong(max_bytes));
            }
            match input.get(end - 2..end) {
                Some(b"\r\n") => (words, at) = (words - 1, end),
                Some(_) => return Err(Malformed::Unterminated),
                None => break,
            }
        }
        self.unfinished = (words > 0).then_some((words, at));
        Ok((words == 0).then_some(at))
    }

    #[inline(never)]
    fn scan_line(&mut self, input: &[u8], max_bytes: usize) -> Result<Option<usize>, Malformed> {
        let max_bytes = max_bytes.min(inline::MAX_BYTES);
        let (start, end) = (std::mem::take(&mut self.searched), input.len().min(max_bytes));
        match memchr::memchr(b'\n', &input[start..end]).map(|at| start + at + 1) {
            Some(length) => inline::split(&input[..length], |_| {})
                .map(|()| Some(length))
                .ok_or(Malformed::Quotes),
            None if end == max_bytes => Err(Malformed::LongLine),
            None => {
                self.searched = end;
                Ok(None)
            }
        }
    }
}

/// Appends a command that [`Parser::scan`] has found to `out`. An empty one is no command.
#[inline]
pub(super) fn translate<'a>(scanned: &[u8], out: &'a mut Vec<u8>) -> Option<Command<'a>> {
    if scanned.first() != Some(&b'*') {
        return inline::translate(scanned, out);
    }
    let (_, mut at) = length_line(scanned, 0, b'*').ok()?.filter(|&(words, _)| words > 0)?;
    let mut writer = CommandWriter::new(out);
    while let Ok(Some((length, start))) = length_line(scanned, at, b'$') {
        writer.word(&scanned[start..start + length]);
        at = start + length + 2;
    }
    Some(writer.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_however_it_is_split() {
        let input = b"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\n\r\n$1\r\n*1";
        let length = input.len() - 2;
        let mut parser = Parser::default();
        for end in 0..length {
            assert_eq!(parser.scan(&input[..end], 100), Ok(None));
            assert_eq!(Parser::default().scan(&input[..end], 100), Ok(None));
        }
        assert_eq!(parser.scan(input, 100), Ok(Some(length)));
        let mut out = Vec::new();
        let command = translate(&input[..length], &mut out).unwrap();
        assert!(command.is("SET"));
        assert_eq!(command.exactly(), Some([&b""[..], b"\r\n$1"]));
    }

    #[test]
    fn an_inline_command_is_found_however_it_is_split() {
        let input = b" set 'a \\'b' \"\\x00\\n\"\r\n";
        let mut parser = Parser::default();
        (0..input.len()).for_each(|end| assert_eq!(parser.scan(&input[..end], 100), Ok(None)));
        assert_eq!(parser.scan(input, 100), Ok(Some(input.len())));
        assert_eq!(parser.scan(b"\n", 100), Ok(Some(1)));
        let mut out = Vec::new();
        assert!(translate(b" \r\n", &mut out).is_none() && out.is_empty());
        assert_eq!(translate(input, &mut out).unwrap().exactly(), Some([&b"a 'b"[..], b"\0\n"]));
    }

    #[test]
    fn malformed_and_oversized_input_is_refused_as_soon_as_it_shows() {
        for (input, error) in [
            (&[b'a'; 100][..], Malformed::LongLine),
            (b"GET 'a\r\n", Malformed::Quotes),
            (b"*1\r\n:1", Malformed::Unexpected(b'$', b':')),
            (b"*x", Malformed::Length),
            (b"*\r\n", Malformed::Length),
            (b"*1\r\n$-1", Malformed::Length),
            (b"*1\n", Malformed::Length),
            (b"*000000000000000000000", Malformed::Length),
            (b"*1\r\n$1\r\nab\r\n", Malformed::Unterminated),
            (b"*1\r\n$100\r\n", Malformed::TooLong(100)),
            (b"*1\r\n$99999999999999999999\r\n", Malformed::TooLong(100)),
            (b"*1000000\r\n", Malformed::TooLong(100)),
        ] {
            assert_eq!(Parser::default().scan(input, 100), Err(error), "{}", input.escape_ascii());
        }
    }
}
