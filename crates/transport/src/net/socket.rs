//! One connection and its unsent output.

use std::io;
use std::net::Shutdown;
use std::task::{Context, Poll, Waker, ready};

use socket2::SockRef;
use tokio::net::TcpStream;

use super::Stream;

/// What an emptied output buffer may keep, so that one burst does not cost memory for ever.
const KEPT_OUTPUT_BYTES: usize = 256 * 1024;

/// A connection in a [`SocketSet`](super::SocketSet). No call blocks or makes more than one system
/// call that moves bytes; the socket comes up as ready again when there is more to do.
#[derive(Debug)]
pub struct Socket<S, T = TcpStream> {
    /// Whatever the set's user keeps about this connection.
    pub state: S,
    stream: T,
    waker: Waker,
    output: Vec<u8>,
    written: usize,
}

impl<S> Socket<S> {
    /// Tells the other side that nothing more will come. Reading goes on.
    pub fn finish_writing(&mut self) -> io::Result<()> {
        SockRef::from(&self.stream).shutdown(Shutdown::Write)
    }
}

impl<S, T: Stream> Socket<S, T> {
    pub(super) fn new(stream: T, waker: Waker, state: S) -> Self {
        Socket { state, stream, waker, output: Vec::new(), written: 0 }
    }

    /// Reads once into `buffer`. No bytes means that the other side has finished sending.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> Poll<io::Result<&'b [u8]>> {
        let mut cx = Context::from_waker(&self.waker);
        let count = ready!(self.stream.poll_read(&mut cx, buffer))?;
        Poll::Ready(Ok(&buffer[..count]))
    }

    /// The buffer that [`write`](Self::write) sends from. Only append to it.
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    /// How much output the kernel has not taken yet.
    pub fn unsent_bytes(&self) -> usize {
        self.output.len() - self.written
    }

    /// Writes once, if there is output, and returns how many bytes the kernel took.
    pub fn write(&mut self) -> io::Result<usize> {
        if self.unsent_bytes() == 0 {
            return Ok(0);
        }
        let count = write_once(&mut self.stream, &self.waker, &self.output[self.written..])?;
        self.written += count;
        self.reclaim_output();
        Ok(count)
    }

    /// Like [`write`](Self::write), for a user that keeps the output itself.
    pub fn write_from(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_once(&mut self.stream, &self.waker, bytes)
    }

    /// Makes the socket come up as ready, whether or not anything happens on it.
    pub fn revisit(&self) {
        self.waker.wake_by_ref();
    }

    fn reclaim_output(&mut self) {
        // Waiting for half to be written keeps the copying linear.
        if self.written >= self.unsent_bytes() {
            self.output.drain(..self.written);
            self.written = 0;
        }
        if self.output.is_empty() && self.output.capacity() > KEPT_OUTPUT_BYTES {
            self.output = Vec::new();
        }
    }
}

fn write_once(stream: &mut impl Stream, waker: &Waker, bytes: &[u8]) -> io::Result<usize> {
    match stream.poll_write(&mut Context::from_waker(waker), bytes) {
        Poll::Ready(written) => written,
        Poll::Pending => Ok(0),
    }
}
