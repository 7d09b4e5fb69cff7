//! Reaching a seat, for as long as it takes.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};

use super::{Network, framing};
use crate::net::Address;

pub const RETRY_DELAY: Duration = Duration::from_millis(50);
/// Longer, to spare the name server.
const UNRESOLVED_DELAY: Duration = Duration::from_millis(500);
/// The kernel would back off for minutes, and miss the end of a partition.
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// But one attempt at a time goes on for this long, in case the path is merely slow.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_QUEUED_BYTES: usize = 256 * 1024;

type Connecting<T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send>>;
type Attempt<T> = Pin<Box<dyn Future<Output = Result<T, Failed<T>>> + Send>>;

/// An attempt that has brought no connection so far.
struct Failed<T> {
    error: io::Error,
    unfinished: Option<Connecting<T>>,
}

/// Repeated attempts to connect, and the frames that wait for the current one.
pub struct Dial<N: Network> {
    address: Address,
    turn: usize,
    attempt: Attempt<N::Stream>,
    slow: Option<Connecting<N::Stream>>,
    queued: Vec<u8>,
}

impl<N: Network> Dial<N> {
    /// Makes the first attempt after `delay`. Each `turn` begins with another of the name's addresses,
    /// so that a wrong one which takes connections does not hide the others.
    pub fn new(address: Address, turn: usize, delay: Duration) -> Self {
        let attempt = Box::pin(attempt::<N>(address.clone(), turn, delay));
        Dial { address, turn, attempt, slow: None, queued: Vec::new() }
    }

    /// Returns whether there was room.
    pub fn queue(&mut self, frame: &[u8]) -> bool {
        let fits = self.queued.len() + frame.len() <= MAX_QUEUED_BYTES;
        if fits {
            framing::encode(frame, &mut self.queued);
        }
        fits
    }

    /// The connection, with the encoded frames that waited for it.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<(N::Stream, Vec<u8>)> {
        let stream = loop {
            match self.slow.as_mut().map(|slow| slow.as_mut().poll(cx)) {
                Some(Poll::Ready(Ok(stream))) => break stream,
                Some(Poll::Ready(Err(_))) => self.slow = None,
                Some(Poll::Pending) | None => {}
            }
            match ready!(self.attempt.as_mut().poll(cx)) {
                Ok(stream) => break stream,
                Err(Failed { error, unfinished }) => {
                    tracing::trace!(address = %self.address, %error, "cannot connect");
                    let slow = self.slow.take().or(unfinished);
                    // Dropping the queue keeps a returning peer from getting stale frames first.
                    *self = Dial {
                        slow,
                        ..Dial::new(self.address.clone(), self.turn + 1, RETRY_DELAY)
                    };
                }
            }
        };
        Poll::Ready((stream, std::mem::take(&mut self.queued)))
    }
}

async fn attempt<N: Network>(
    address: Address,
    turn: usize,
    delay: Duration,
) -> Result<N::Stream, Failed<N::Stream>> {
    if !delay.is_zero() {
        sleep(delay).await;
    }
    // Tokio resolves names on its blocking pool.
    let candidates: Vec<_> = match lookup_host((address.host.as_str(), address.port)).await {
        Ok(candidates) => candidates.collect(),
        Err(error) => {
            sleep(UNRESOLVED_DELAY).await;
            return Err(Failed { error, unfinished: None });
        }
    };
    let mut failed = Failed { error: ErrorKind::AddrNotAvailable.into(), unfinished: None };
    for place in 0..candidates.len() {
        let candidate = candidates[(turn + place) % candidates.len()];
        let mut connecting: Connecting<N::Stream> =
            Box::pin(async move { timeout(CONNECT_TIMEOUT, N::connect(candidate)).await? });
        match timeout(TRY_AGAIN_AFTER, &mut connecting).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => failed.error = error,
            Err(elapsed) => {
                failed.error = elapsed.into();
                failed.unfinished.get_or_insert(connecting);
            }
        }
    }
    Err(failed)
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::net::SocketAddr;

    use tokio::net::TcpStream;

    use super::*;
    use crate::net::Listener;

    struct Distant;

    impl Network for Distant {
        type Stream = TcpStream;

        fn poll_accept(&mut self, _: &mut Context<'_>) -> Poll<TcpStream> {
            Poll::Pending
        }

        async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
            sleep(2 * TRY_AGAIN_AFTER).await;
            TcpStream::connect(address).await
        }
    }

    #[tokio::test]
    async fn a_path_that_is_slower_than_the_attempts_come_is_connected() {
        let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let port = listener.local_address().unwrap().port();
        let mut dial =
            Dial::<Distant>::new(Address { host: "127.0.0.1".into(), port }, 0, Duration::ZERO);
        assert!(timeout(Duration::from_secs(60), poll_fn(|cx| dial.poll(cx))).await.is_ok());
    }
}
