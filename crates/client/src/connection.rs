//! One connection to one server.

use std::{
    fmt,
    future::poll_fn,
    io,
    task::{Context, Poll, ready},
    time::Duration,
};

use crate::{
    Credentials, Error, Reply,
    inbox::Inbox,
    reply::Assembler,
    resp::{self, Frame, Malformed},
    stream::{self, Stream},
};

/// Twice the time within which a replica on a fast network answers every request, if only to refuse it.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The buffers on the way take about this much at once, whether or not anyone reads.
const BUFFERED_BYTES: usize = 64 << 10;

/// A RESP2 connection. It never reconnects or retries: after an [`Error`], open another.
///
/// [`call`](Self::call) runs one command. To pipeline, [`queue`](Self::queue) many, then alternate
/// [`exchange`](Self::exchange) and [`next_frame`](Self::next_frame) until all are answered:
///
/// ```no_run
/// # async fn example(mut connection: recipe_client::Connection) -> Result<(), recipe_client::Error> {
/// connection.queue(&[b"GET", b"a"]);
/// connection.queue(&[b"GET", b"b"]);
/// while connection.awaits_replies() {
///     connection.exchange().await?;
///     while let Some(frame) = connection.next_frame()? {
///         println!("{frame:?}");
///     }
/// }
/// # Ok(())
/// # }
/// ```
pub struct Connection {
    pub(crate) address: String,
    stream: Stream,
    /// The server's, in DER.
    pub(crate) certificate: Vec<u8>,
    outbox: Vec<u8>,
    sent_bytes: usize,
    inbox: Inbox,
    assembler: Assembler,
    /// One for each unanswered command, and one for each element that an array has yet to deliver.
    awaited_frames: usize,
    /// The generation that the server last named. Only a seat that has named one sends pulses.
    pub(crate) generation: Option<u64>,
}

impl Connection {
    /// Connects to `host:port` or `[v6]:port`, giving that and the handshake five seconds each.
    ///
    /// With `credentials` the connection uses mutual TLS 1.3, and the server's certificate must
    /// name the host. Without them it is plain TCP.
    pub async fn open(address: &str, credentials: Option<&Credentials>) -> Result<Self, Error> {
        let (stream, certificate) = stream::open_certified(address, credentials).await?;
        Ok(Self {
            stream,
            certificate,
            address: address.to_owned(),
            outbox: Vec::new(),
            sent_bytes: 0,
            inbox: Inbox::default(),
            assembler: Assembler::default(),
            awaited_frames: 0,
            generation: None,
        })
    }

    /// Sends one command and waits for its reply, until no byte has moved for ten seconds.
    ///
    /// If an earlier call failed or was cancelled, this returns [`Error::OutOfStep`] rather than
    /// risk handing back that call's reply.
    pub async fn call(&mut self, args: &[&[u8]]) -> Result<Reply, Error> {
        if !self.is_idle() {
            return Err(Error::OutOfStep { address: self.address.clone() });
        }
        self.queue(args);
        self.next_reply(CALL_TIMEOUT).await
    }

    /// Buffers a command for the next [`exchange`](Self::exchange).
    #[inline]
    pub fn queue(&mut self, args: &[&[u8]]) {
        resp::encode(args, &mut self.outbox);
        self.awaited_frames += 1;
    }

    /// Buffers `count` commands that are encoded already.
    pub(crate) fn queue_encoded(&mut self, commands: &[u8], count: usize) {
        // Under steady load the buffer may never run empty.
        if self.sent_bytes > self.outbox.len() / 2 {
            self.outbox.drain(..std::mem::take(&mut self.sent_bytes));
        }
        self.outbox.extend_from_slice(commands);
        self.awaited_frames += count;
    }

    /// Takes the frames that have arrived, as far as they complete a reply.
    pub(crate) fn take_reply(&mut self) -> Result<Option<Reply>, Error> {
        if self.generation.as_mut().is_some_and(|named| !self.inbox.take_pulses(named)) {
            return Ok(None);
        }
        let mut assembler = std::mem::take(&mut self.assembler);
        while let Some(frame) = self.next_frame()? {
            let reply = assembler.push(frame);
            if let Some(reply) = reply.map_err(|cause| malformed(&self.address, cause))? {
                return Ok(Some(reply));
            }
        }
        self.assembler = assembler;
        Ok(None)
    }

    /// Sends what is queued, in one write if the socket has room, until more bytes have arrived.
    ///
    /// It reads while it writes, so a long pipeline cannot deadlock with a server that waits for
    /// its replies to be read. It has no time limit of its own, and is safe to cancel.
    pub async fn exchange(&mut self) -> Result<(), Error> {
        let outcome = poll_fn(|cx| {
            let sent = self.poll_send(cx);
            // What was received comes first: it may say why the server stopped listening.
            match (self.inbox.poll_fill(cx, self.stream.as_mut()), sent) {
                (Poll::Pending, Poll::Ready(Err(cause))) => Poll::Ready(Err(cause)),
                (received, _) => received,
            }
        });
        outcome.await.map_err(|cause| stream::failure(&self.address, cause))
    }

    /// Takes the next awaited frame, if it has all arrived. It neither waits nor allocates.
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, Error> {
        if !self.awaits_replies() {
            return Ok(None);
        }
        let frame = self.inbox.next_frame();
        let frame = frame.map_err(|cause| malformed(&self.address, cause))?;
        if let Some(frame) = frame {
            self.awaited_frames -= 1;
            if let Frame::Array(length) = frame {
                self.awaited_frames = self.awaited_frames.saturating_add(length);
            }
        }
        Ok(frame)
    }

    /// Whether any part of a reply to a queued command has yet to be taken.
    pub fn awaits_replies(&self) -> bool {
        self.awaited_frames > 0
    }

    /// Whether every command has been sent and answered, and nothing else has been received.
    pub fn is_idle(&self) -> bool {
        !self.awaits_replies() && self.outbox.is_empty() && self.inbox.is_empty()
    }

    /// The next reply, unless no byte moves for as long as `patience`.
    pub(crate) async fn next_reply(&mut self, patience: Duration) -> Result<Reply, Error> {
        loop {
            if let Some(reply) = self.take_reply()? {
                return Ok(reply);
            }
            let unsent_bytes = self.outbox.len() - self.sent_bytes;
            match tokio::time::timeout(patience, self.exchange()).await {
                Ok(exchanged) => exchanged?,
                // A long command is still leaving.
                Err(_) if self.outbox.len() - self.sent_bytes + BUFFERED_BYTES < unsent_bytes => {}
                Err(_) => {
                    return Err(Error::Timeout { address: self.address.clone(), waited: patience });
                }
            }
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent_bytes < self.outbox.len() {
            let unsent = &self.outbox[self.sent_bytes..];
            match ready!(self.stream.as_mut().poll_write(cx, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.sent_bytes += written,
            }
        }
        self.outbox.clear();
        self.sent_bytes = 0;
        self.stream.as_mut().poll_flush(cx)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("address", &self.address).finish_non_exhaustive()
    }
}

#[cold]
fn malformed(address: &str, cause: Malformed) -> Error {
    Error::Protocol { address: address.to_owned(), cause }
}
