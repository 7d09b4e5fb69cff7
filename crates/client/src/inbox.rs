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
