//! Writing the answer to a command, in RESP.

use crate::store::{StoreError, Value};

/// The place for one command's answer. Each method uses it up, so a command is answered once.
pub struct Reply<'a>(&'a mut Vec<u8>);

impl<'a> Reply<'a> {
    /// An answer that goes to the end of `out`.
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Reply(out)
    }

    /// Has `answer` give one answer at the end of `out`. If it gives none, an error stands in, or
    /// the client would take the next command's answer for this one's.
    #[inline]
    pub fn collect<E>(
        out: &mut Vec<u8>,
        answer: impl FnOnce(Reply<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = out.len();
        answer(Reply(out))?;
        if out.len() == start {
            Reply(out).error("ERR the service gave no answer");
        }
        Ok(())
    }

    /// A short status, such as `OK`.
    pub fn status(self, text: &str) {
        self.line(b'+', text);
    }

    /// An error. By custom its first word, such as `ERR`, names its kind.
    pub fn error(self, text: &str) {
        self.line(b'-', text);
    }

    /// A number.
    pub fn integer(mut self, number: i64) {
        self.number(b':', number);
    }

    /// No value.
    pub fn nil(mut self) {
        self.number(b'$', -1);
    }

    /// No list, which is how an aborted transaction is answered.
    pub fn nil_list(mut self) {
        self.number(b'*', -1);
    }

    /// Starts a list. The caller goes on to put this many answers at the end of the same buffer.
    pub fn start_list(mut self, length: usize) {
        self.number(b'*', length as i64);
    }

    /// A string of any bytes.
    pub fn bytes(mut self, bytes: &[u8]) {
        self.number(b'$', bytes.len() as i64);
        self.0.extend_from_slice(bytes);
        self.0.extend_from_slice(b"\r\n");
    }

    /// A value from the store, opened straight into the answer.
    #[inline]
    pub fn value(mut self, value: Value<'_>) -> Result<(), StoreError> {
        let start = self.0.len();
        self.number(b'$', value.size() as i64);
        value.append_to(self.0).inspect_err(|_| self.0.truncate(start))?;
        self.0.extend_from_slice(b"\r\n");
        Ok(())
    }

    /// A list, with one answer for each of `items`.
    pub fn list<T>(
        mut self,
        items: impl ExactSizeIterator<Item = T>,
        mut answer: impl FnMut(T, Reply<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.number(b'*', items.len() as i64);
        items.into_iter().try_for_each(|item| Reply::collect(self.0, |reply| answer(item, reply)))
    }

    #[inline]
    fn number(&mut self, kind: u8, number: i64) {
        self.0.push(kind);
        self.0.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self.0.extend_from_slice(b"\r\n");
    }

    /// Line breaks become spaces, so that a client's text cannot pose as a further reply.
    fn line(self, kind: u8, text: &str) {
        self.0.push(kind);
        self.0.extend(
            text.bytes().map(|byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }),
        );
        self.0.extend_from_slice(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_holds_one_answer_per_item() {
        let mut out = Vec::new();
        let listed = Reply::new(&mut out).list(0..3, |item, reply| {
            match item {
                0 => reply.nil(),
                1 => reply.integer(-7),
                _ => reply.bytes(b"a\r\n"),
            }
            Ok(())
        });
        assert_eq!(listed, Ok(()));
        assert_eq!(out, b"*3\r\n$-1\r\n:-7\r\n$3\r\na\r\n\r\n");
    }

    #[test]
    fn a_missing_answer_becomes_an_error() {
        let mut out = Vec::new();
        assert_eq!(Reply::new(&mut out).list(0..1, |_, _| Ok(())), Ok(()));
        assert_eq!(out, b"*1\r\n-ERR the service gave no answer\r\n");
    }

    #[test]
    fn text_cannot_start_a_second_reply() {
        let mut out = Vec::new();
        Reply::new(&mut out).error("ERR no 'x\r\n+OK'");
        assert_eq!(out, b"-ERR no 'x  +OK'\r\n");
    }
}
