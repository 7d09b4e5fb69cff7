//! Bytes that have been received but not yet parsed.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

use crate::resp::{self, Frame, Malformed};

/// Room for one TLS record, the most that a read through TLS is sure to need.
const MIN_READ_BYTES: usize = 16 << 10;
const MAX_PULSE_BYTES: usize = 32;

/// A buffer that grows with the bytes that arrive, never with the lengths that they claim.
#[derive(Default)]
pub(crate) struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Inbox {
    pub(crate) fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Takes the pulses that a seat has put before the next reply, and notes the generation that they
    /// name. Returns false if the rest of one has yet to arrive.
    pub(crate) fn take_pulses(&mut self, generation: &mut u64) -> bool {
        while let [b'>', rest @ ..] = &self.buffer[self.start..self.end] {
            let Some(length) = rest.iter().take(MAX_PULSE_BYTES).position(|&it| it == b'\n') else {
                // One that is too long is left for the parser to refuse.
                return rest.len() >= MAX_PULSE_BYTES;
            };
            let digits = str::from_utf8(rest[..length].trim_ascii());
            let Some(named) = digits.ok().and_then(|it| it.parse().ok()) else { break };
            *generation = named;
            self.start += length + 2;
        }
        true
    }

    #[inline]
    pub(crate) fn next_frame(&mut self) -> Result<Option<Frame<'_>>, Malformed> {
        let parsed = resp::parse(&self.buffer[self.start..self.end])?;
        Ok(parsed.map(|(frame, length)| {
            self.start += length;
            frame
        }))
    }

    /// Reads at least one byte. The end of the stream is an error, as a reply is always awaited.
    pub(crate) fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        stream: Pin<&mut (impl AsyncRead + ?Sized)>,
    ) -> Poll<io::Result<()>> {
        self.make_room();
        let mut room = ReadBuf::new(&mut self.buffer[self.end..]);
        ready!(stream.poll_read(cx, &mut room))?;
        if room.filled().is_empty() {
            return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
        }
        self.end += room.filled().len();
        Poll::Ready(Ok(()))
    }

    fn make_room(&mut self) {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        if self.buffer.len() - self.end < MIN_READ_BYTES {
            self.buffer.resize(2 * self.end + MIN_READ_BYTES, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pulses_are_taken_whole_and_junk_is_left() {
        for (bytes, is_whole, generation, rest) in [
            (">7\r\n>8\r\n+OK\r\n", true, 8, "+OK\r\n"),
            (">7\r\n>8", false, 7, ">8"),
            (">x\r\n", true, 0, ">x\r\n"),
        ] {
            let (mut inbox, mut named) =
                (Inbox { buffer: bytes.into(), start: 0, end: bytes.len() }, 0);
            assert_eq!((inbox.take_pulses(&mut named), named), (is_whole, generation));
            assert_eq!(&inbox.buffer[inbox.start..], rest.as_bytes());
        }
    }
}
