//! The check of the parser of commands.

use recipe_core::fuzzing::{Target, choice, choose, reads};
use recipe_core::{Command, Reply};

use crate::front::inline;
use crate::front::resp::{self, Malformed, Parser};

/// Commands are the same however they are split, keep to their limit, and read back the same as
/// arrays and as inline commands.
pub const RESP: Target = Target { name: "resp", seeds, check };

const LIMITS: [usize; 3] = [40, 300, 17 << 20];
/// Past the limit, only a line with a length can still be incomplete.
const LENGTH_LINE_BYTES: usize = 23;

fn seeds() -> Vec<Vec<u8>> {
    let streams: [&[u8]; 2] = [
        b"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\n\r\n$1\r\n*0\r\n*1\r\n$4\r\nPING\r\n",
        b" set 'a \\'b' \"\\x00\\n\"\r\n\r\nGET a\n*1\r\n$1\r\nx\r\n",
    ];
    (0..LIMITS.len()).flat_map(|limit| streams.map(|stream| choose(limit, stream))).collect()
}

/// The encoded commands, and how many bytes are left over.
fn parse<'a>(
    reads: impl IntoIterator<Item = &'a [u8]>,
    max_bytes: usize,
) -> (Vec<u8>, Result<usize, Malformed>) {
    let (mut parser, mut pending, mut commands) = (Parser::default(), Vec::new(), Vec::new());
    let outcome = reads.into_iter().try_for_each(|read| {
        pending.extend_from_slice(read);
        while let Some(length) = parser.scan(&pending, max_bytes)? {
            assert!((1..=max_bytes).contains(&length));
            resp::translate(&pending[..length], &mut commands);
            pending.drain(..length);
        }
        assert!(pending.len() < max_bytes + LENGTH_LINE_BYTES);
        Ok(())
    });
    (commands, outcome.map(|()| pending.len()))
}

/// The commands that a client's input starts with, [encoded](Command::all_in).
pub fn commands(input: &[u8]) -> Vec<u8> {
    parse([input], LIMITS[2]).0
}

fn check(input: &[u8]) -> bool {
    let (limit, input) = choice(input, LIMITS.len());
    let whole = parse([input], LIMITS[limit]);
    assert_eq!(parse(reads(input), LIMITS[limit]), whole);
    let (found, outcome) = whole;

    let (mut arrays, mut lines) = (Vec::new(), Vec::new());
    for command in Command::all_in(&found) {
        Reply::new(&mut arrays).start_list(1 + command.arguments().count());
        for word in [command.name()].into_iter().chain(command.arguments()) {
            Reply::new(&mut arrays).bytes(word);
            lines.extend(format!("\"{}\" ", word.escape_ascii()).into_bytes());
        }
        lines.push(b'\n');
    }
    assert_eq!(commands(&arrays), found);
    assert!(lines.len() > inline::MAX_BYTES || commands(&lines) == found);
    !found.is_empty() && outcome.is_ok()
}
