//! What a socket reads from and writes to.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::Origin;

/// A reliable stream of bytes in each direction.
///
/// Unlike tokio's traits, it wakes the task after a call that was `Ready` too, once there is more
/// to read or room for what was left unwritten. So nobody has to call until `Pending`.
pub trait Stream {
    /// Called before its first use.
    fn prepare(&self) {}

    /// Where its other end is.
    fn origin(&self) -> Origin {
        Origin::default()
    }

    /// Reads what has arrived. No bytes means that the other side has finished sending, and
    /// the error `FileTooLarge` that it sent a longer message than the network allows.
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>>;

    /// Writes as much as there is room for.
    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>>;
}

impl Stream for TcpStream {
    fn prepare(&self) {
        // Output is batched already. This fails only on a dead socket, which the first read finds.
        let _ = self.set_nodelay(true);
    }

    fn origin(&self) -> Origin {
        self.peer_addr().map(|address| address.ip().into()).unwrap_or_default()
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut unfilled = ReadBuf::new(buffer);
        ready!(AsyncRead::poll_read(Pin::new(self), cx, &mut unfilled))?;
        let count = unfilled.filled().len();
        // After a short read tokio knows that the socket is drained, and this only arms the waker.
        if count > 0 && self.poll_read_ready(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(count))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = ready!(AsyncWrite::poll_write(Pin::new(self), cx, bytes))?;
        if count < bytes.len() && self.poll_write_ready(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(count))
    }
}
