//! RESP2 from the client's side: commands out, frames in. No I/O, and parsing never allocates.

/// The longest bulk string that is accepted, as in Redis.
const MAX_BULK_BYTES: usize = 512 << 20;
/// The longest line that is accepted, so that a peer which never ends one cannot fill memory.
const MAX_LINE_BYTES: usize = 64 << 10;
const CRLF: &[u8; 2] = b"\r\n";

/// One element of a reply, borrowed from the bytes that it was parsed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A status, such as `OK`.
    Simple(&'a [u8]),
    /// A refusal, whose first word is its kind.
    Error(&'a [u8]),
    /// A number.
    Integer(i64),
    /// A binary string.
    Bulk(&'a [u8]),
    /// The null string or the null array.
    Nil,
    /// The start of an array. This many elements follow, as frames of their own.
    Array(usize),
}

/// Bytes that cannot be RESP2, whatever follows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// The first byte names no RESP2 type.
    #[error("a reply that is not RESP2 (it starts with byte {0:#04x})")]
    Type(u8),
    /// An integer or a length does not parse, or is out of range.
    #[error("a reply with a bad number or length")]
    Number,
    /// A line or a string does not end with CR LF where it must.
    #[error("a reply without its line ending")]
    Ending,
    /// Arrays are nested beyond reason.
    #[error("a reply that is nested too deeply")]
    Depth,
}

/// Appends one command to `output`.
#[inline]
pub fn encode(args: &[&[u8]], output: &mut Vec<u8>) {
    encode_words(args, output);
}

#[inline]
pub(crate) fn encode_words(args: &[impl AsRef<[u8]>], output: &mut Vec<u8>) {
    output.reserve(16 + args.iter().map(|arg| arg.as_ref().len() + 16).sum::<usize>());
    encode_header(b'*', args.len(), output);
    for arg in args.iter().map(AsRef::as_ref) {
        encode_header(b'$', arg.len(), output);
        output.extend_from_slice(arg);
        output.extend_from_slice(CRLF);
    }
}

#[inline]
fn encode_header(kind: u8, length: usize, output: &mut Vec<u8>) {
    let digit = |number: usize| b'0' + number as u8;
    // Nearly every length is short, and a copy of fixed size needs no call to memcpy.
    match length {
        0..10 => output.extend_from_slice(&[kind, digit(length), b'\r', b'\n']),
        10..100 => {
            output.extend_from_slice(&[kind, digit(length / 10), digit(length % 10), b'\r', b'\n'])
        }
        _ => {
            output.push(kind);
            output.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
            output.extend_from_slice(CRLF);
        }
    }
}

/// Parses the frame at the start of `input`, and returns it with its length in bytes.
/// `None` means that it has not all arrived.
#[inline]
pub fn parse(input: &[u8]) -> Result<Option<(Frame<'_>, usize)>, Malformed> {
    let Some((&kind, rest)) = input.split_first() else {
        return Ok(None);
    };
    if !matches!(kind, b'+' | b'-' | b':' | b'$' | b'*') {
        return Err(Malformed::Type(kind));
    }
    let Some(line) = first_line(rest)? else {
        return Ok(None);
    };
    let header_bytes = 1 + line.len() + CRLF.len();
    let frame = match kind {
        b'+' => Frame::Simple(line),
        b'-' => Frame::Error(line),
        b':' => Frame::Integer(integer(line).ok_or(Malformed::Number)?),
        _ if line == b"-1" => Frame::Nil,
        b'*' => Frame::Array(length(line).ok_or(Malformed::Number)?),
        _ => {
            let end = header_bytes + length(line).ok_or(Malformed::Number)?;
            return match input.get(end..end + CRLF.len()) {
                None => Ok(None),
                Some(ending) if ending != CRLF => Err(Malformed::Ending),
                Some(_) => Ok(Some((Frame::Bulk(&input[header_bytes..end]), end + CRLF.len()))),
            };
        }
    };
    Ok(Some((frame, header_bytes)))
}

#[inline]
fn first_line(input: &[u8]) -> Result<Option<&[u8]>, Malformed> {
    let window = &input[..input.len().min(MAX_LINE_BYTES)];
    match memchr::memchr(b'\n', window) {
        Some(end) => match window[..end].strip_suffix(b"\r") {
            Some(line) => Ok(Some(line)),
            None => Err(Malformed::Ending),
        },
        None if window.len() == MAX_LINE_BYTES => Err(Malformed::Ending),
        None => Ok(None),
    }
}

fn integer(digits: &[u8]) -> Option<i64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

#[inline]
fn length(digits: &[u8]) -> Option<usize> {
    // Nine digits hold the largest length, and cannot overflow.
    if !(1..=9).contains(&digits.len()) {
        return None;
    }
    let length = digits.iter().try_fold(0, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + usize::from(digit - b'0'))
    })?;
    (length <= MAX_BULK_BYTES).then_some(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_lengths_of_every_width() {
        for length in [0, 9, 10, 99, 100, 12_345] {
            let arg = "x".repeat(length);
            let mut output = Vec::new();
            encode(&[b"ECHO", arg.as_bytes()], &mut output);
            let expected = format!("*2\r\n$4\r\nECHO\r\n${length}\r\n{arg}\r\n");
            assert_eq!(output, expected.as_bytes());
        }
    }

    #[test]
    fn parses_each_frame_only_once_it_is_whole() {
        let cases: [(&[u8], Frame); 8] = [
            (b"+OK\r\n", Frame::Simple(b"OK")),
            (b"-ERR no\r\n", Frame::Error(b"ERR no")),
            (b":-9223372036854775808\r\n", Frame::Integer(i64::MIN)),
            (b"$4\r\na\r\nb\r\n", Frame::Bulk(b"a\r\nb")),
            (b"$0\r\n\r\n", Frame::Bulk(b"")),
            (b"$-1\r\n", Frame::Nil),
            (b"*-1\r\n", Frame::Nil),
            (b"*12\r\n", Frame::Array(12)),
        ];
        for (bytes, frame) in cases {
            for cut in 0..bytes.len() {
                assert_eq!(parse(&bytes[..cut]), Ok(None));
            }
            let followed = [bytes, b"+next"].concat();
            assert_eq!(parse(&followed), Ok(Some((frame, bytes.len()))));
        }
    }

    #[test]
    fn refuses_what_is_not_resp() {
        let endless = vec![b'+'; MAX_LINE_BYTES + 1];
        let cases: [(&[u8], Malformed); 9] = [
            (b"HTTP/1.1", Malformed::Type(b'H')),
            (b":9223372036854775808\r\n", Malformed::Number),
            (b"$\r\n", Malformed::Number),
            (b"$-2\r\n", Malformed::Number),
            (b"$536870913\r\n", Malformed::Number),
            (b"*99999999999999999999999\r\n", Malformed::Number),
            (b"+OK\n", Malformed::Ending),
            (b"$1\r\nabc", Malformed::Ending),
            (&endless, Malformed::Ending),
        ];
        for (bytes, cause) in cases {
            assert_eq!(parse(bytes), Err(cause));
        }
    }
}
