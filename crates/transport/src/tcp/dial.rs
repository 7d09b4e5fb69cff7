//! Reaching a seat, for as long as it takes.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::framing;
use crate::net::Address;

pub const RETRY_DELAY: Duration = Duration::from_millis(50);
/// Longer, to spare the name server.
const UNRESOLVED_DELAY: Duration = Duration::from_millis(500);
/// The kernel would back off for minutes, and miss the end of a partition.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_QUEUED_BYTES: usize = 256 * 1024;

type Attempt = Pin<Box<dyn Future<Output = io::Result<TcpStream>> + Send>>;

/// Repeated attempts to connect, and the frames that wait for the current one.
pub struct Dial {
    address: Address,
    attempt: Attempt,
    queued: Vec<u8>,
}

impl Dial {
    /// Makes the first attempt after `delay`.
    pub fn new(address: Address, delay: Duration) -> Self {
        Dial { attempt: Box::pin(connect(address.clone(), delay)), address, queued: Vec::new() }
    }

    pub fn queue(&mut self, frame: &[u8]) {
        if self.queued.len() + frame.len() <= MAX_QUEUED_BYTES {
            framing::encode(frame, &mut self.queued);
        }
    }

    /// The connection, with the encoded frames that waited for it.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<(TcpStream, Vec<u8>)> {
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

async fn connect(address: Address, delay: Duration) -> io::Result<TcpStream> {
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
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(candidate)).await {
            // Dialling a closed local port in the ephemeral range can connect a socket to itself.
            Ok(Ok(stream)) if stream.local_addr()? == candidate => stream.set_zero_linger()?,
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => failure = error,
            Err(elapsed) => failure = elapsed.into(),
        }
    }
    Err(failure)
}
