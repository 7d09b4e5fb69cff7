//! RESP as it is sent, for tests that care about each byte of a reply.

use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};

/// A reply in RESP2 or RESP3: its first line, with any string, and the replies that it contains.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Answer {
    pub head: Vec<u8>,
    pub parts: Vec<Answer>,
}

/// Such as `*2 [$a, :1]`.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.head.escape_ascii().to_string().replace("\\'", "'"))?;
        if self.parts.is_empty() { Ok(()) } else { write!(f, " {:?}", self.parts) }
    }
}

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut command = redis::Cmd::new();
    words.iter().for_each(|word| _ = command.arg(word.as_ref()));
    command.get_packed_command()
}

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

pub struct Wire(BufReader<Box<dyn Stream>>);

impl Wire {
    pub fn new(stream: impl Read + Write + 'static) -> Self {
        Wire(BufReader::new(Box::new(stream)))
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
        self.0.get_mut().flush().unwrap();
    }

    pub fn receive(&mut self) -> Answer {
        let mut head = Vec::new();
        self.0.read_until(b'\n', &mut head).unwrap();
        assert!(head.ends_with(b"\r\n"), "a reply ends in {:?}", head.escape_ascii().to_string());
        head.truncate(head.len() - 2);
        let count = str::from_utf8(&head[1..]).ok().and_then(|digits| digits.parse::<usize>().ok());
        let parts = match (head[0], count) {
            (b'$', Some(length)) => {
                head.resize(1 + length + 2, 0);
                self.0.read_exact(&mut head[1..]).unwrap();
                assert_eq!(head.split_off(1 + length), b"\r\n");
                0
            }
            (b'*', Some(length)) => length,
            (b'%', Some(length)) => 2 * length,
            _ => 0,
        };
        Answer { head, parts: (0..parts).map(|_| self.receive()).collect() }
    }

    /// Sends inline commands, which `; ` divides, at once. Their replies are divided alike.
    pub fn ask(&mut self, lines: &str) -> String {
        self.send((lines.replace("; ", "\r\n") + "\r\n").as_bytes());
        let replies: Vec<_> = lines.split("; ").map(|_| format!("{:?}", self.receive())).collect();
        replies.join("; ")
    }
}
