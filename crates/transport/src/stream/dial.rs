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
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_QUEUED_BYTES: usize = 256 * 1024;

type Attempt<T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send>>;

/// Repeated attempts to connect, and the frames that wait for the current one.
pub struct Dial<N: Network> {
    address: Address,
    attempt: Attempt<N::Stream>,
    queued: Vec<u8>,
}

impl<N: Network> Dial<N> {
    /// Makes the first attempt after `delay`.
    pub fn new(address: Address, delay: Duration) -> Self {
        Dial {
            attempt: Box::pin(connect::<N>(address.clone(), delay)),
            address,
            queued: Vec::new(),
        }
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
        loop {
            match ready!(self.attempt.as_mut().poll(cx)) {
                Ok(stream) => return Poll::Ready((stream, std::mem::take(&mut self.queued))),
                Err(error) => {
                    tracing::trace!(address = %self.address, %error, "cannot connect");
                    // Dropping the queue keeps a returning peer from getting stale frames first.
                    *self = Dial::new(self.address.clone(), RETRY_DELAY);
                }
            }
        }
    }
}

async fn connect<N: Network>(address: Address, delay: Duration) -> io::Result<N::Stream> {
    if !delay.is_zero() {
        sleep(delay).await;
    }
    // Tokio resolves names on its blocking pool.
    let candidates = match lookup_host((address.host.as_str(), address.port)).await {
        Ok(candidates) => candidates,
        Err(error) => {
            sleep(UNRESOLVED_DELAY).await;
            return Err(error);
        }
    };
    let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
    for candidate in candidates {
        match timeout(CONNECT_TIMEOUT, N::connect(candidate)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => failure = error,
            Err(elapsed) => failure = elapsed.into(),
        }
    }
    Err(failure)
}
